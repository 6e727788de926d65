"""Simulated tissue, as arrays."""
