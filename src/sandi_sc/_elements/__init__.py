"""The one place that knows how SpatialData lays things out: keys, roles, pixel size and table links."""
