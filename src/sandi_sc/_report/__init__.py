"""One HTML page about everything in an object."""
