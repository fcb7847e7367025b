"""The PyMC model, its step method and the calls that fit it."""

# Whoever can build the model must have told PyMC about its step method.
from pymc_rjmlp.inference import step  # noqa: F401
