"""Curves that are too unusual to be normal get a variance of their own.

Otherwise one mistyped visit becomes a locus: two markers that differ in that individual alone can
fit its whole curve. Such an individual's residual is e + δ, with e as for everyone and
δ ~ N(0, κS). The moves see the data less δ, so the columns' cross-products stay as they are.
"""

import numpy as np
from scipy.special import betainc

from pymc_rjmlp.timecourse.noise import inverse_factor

FALSE_DISCOVERY_RATE = 0.05


def excess_variances(residuals: np.ndarray, df: int) -> np.ndarray:
    """Each row's κ: zero, or what makes its Mahalanobis distance an average one.

    The genotypes play no part, so this cannot make an association.
    """
    scores, sizes, _ = np.linalg.svd(residuals, full_matrices=False)
    scores = scores[:, sizes > 1e-3 * sizes[0]]
    shares, r = (scores**2).sum(axis=1).clip(max=1 - 1e-6), scores.shape[1]
    chances = betainc((df - r) / 2, r / 2, 1 - shares)  # of a larger share, for a normal curve
    # Benjamini and Hochberg's rule
    ordered, levels = np.sort(chances), np.linspace(0, FALSE_DISCOVERY_RATE, len(chances) + 1)[1:]
    is_unusual = chances <= ordered[ordered < levels].max(initial=-1.0)
    # The distance from the others alone, since a gross error hides in the covariance it inflates.
    ratios = shares / (1 - shares) * (df - r) / r
    return np.where(is_unusual, ratios - 1, 0.0).clip(0)


class Excess:
    """The Gibbs draw of δ. `coupling` is the unusual individuals' rows of V⁻¹, under kinship."""

    def __init__(self, excess: np.ndarray, coupling: np.ndarray | None = None) -> None:
        self.rows = rows = np.flatnonzero(excess)
        self._scales, self._coupling = excess[rows, None] ** -0.5, coupling
        self._root = np.diag((1 + 1 / excess[rows]) ** -0.5)
        if coupling is not None and len(rows):
            self._root = inverse_factor(coupling[:, rows] + np.diag(1 / excess[rows]))

    def draw(self, errors: np.ndarray, colour: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """δ given everyone's e + δ, where S = colour·colour'."""
        pull = errors[self.rows] if self._coupling is None else self._coupling @ errors
        return self._root.T @ (self._root @ pull + rng.standard_normal(pull.shape) @ colour.T)

    def scatter(self, deviations: np.ndarray) -> np.ndarray:
        """What the δ say about S."""
        scaled = deviations * self._scales
        return scaled.T @ scaled
