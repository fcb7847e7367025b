"""The mathematics of time courses, on arrays."""
