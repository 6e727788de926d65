"""Statistics of named cells in space: arrays in, arrays out."""
