"""Rigid registration of imaging cycles. Images are `(channel, y, x)` arrays, and points are `(y, x)` pixel indices."""
