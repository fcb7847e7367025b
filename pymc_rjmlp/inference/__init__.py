"""The PyMC model, its step method and the calls that fit it."""
