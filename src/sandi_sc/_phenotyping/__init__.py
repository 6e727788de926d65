"""Phenotyping: patches around cells, self-supervised encoders, and classifiers that learn from a few references."""
