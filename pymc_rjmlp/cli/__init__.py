"""The rjmlp command."""
