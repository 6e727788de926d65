"""Profiling cells by their markers: scaling, clusters and gates, on `(cell, marker)` arrays."""
