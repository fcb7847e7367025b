"""A run's seed, as a whole number that can be stored with its result."""

import secrets
from typing import Any

import numpy as np


def whole_seed(random_seed: Any) -> Any:
    """The seed itself, a draw from a NumPy generator given in its place, or a new one for None."""
    if isinstance(random_seed, np.random.Generator):
        return int(random_seed.integers(2**31))
    return secrets.randbits(31) if random_seed is None else random_seed
