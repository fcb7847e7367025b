"""A transcript's patterns and weights from its expression, on arrays."""
