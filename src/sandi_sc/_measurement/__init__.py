"""Measuring cells: marker sums, areas and centres, over runs of pixels."""
