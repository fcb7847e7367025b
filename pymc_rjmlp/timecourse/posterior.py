"""The evidence and Gaussian posterior of curves, given their prior and residual covariances."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg


class CurvePosterior(NamedTuple):
    """``mean`` is columns × times (or rank); flattened, it has covariance ``root @ root.T``."""

    log_evidence: float
    mean: np.ndarray
    root: np.ndarray

    def draw(self, n_draws: int, rng: np.random.Generator) -> np.ndarray:
        """Draws × columns × times."""
        noise = rng.standard_normal((n_draws, self.root.shape[1])) @ self.root.T
        return self.mean + noise.reshape(n_draws, *self.mean.shape)


def condition(
    information: np.ndarray, score: np.ndarray, roots: Sequence[np.ndarray], log_null: float = 0.0
) -> CurvePosterior:
    """Combine a likelihood's ``information`` J and ``score`` s with a prior root per column.

    With L the block diagonal of ``roots`` and A = I + L'JL, the Woodbury identity gives

    log p(Y) = log p(Y | curves = 0) - ½ log|A| + ½ s'L A⁻¹ L's.
    """
    prior_root = linalg.block_diag(*roots)
    inner = prior_root.T @ information @ prior_root
    factor = np.linalg.cholesky(np.eye(len(inner)) + inner)
    root = linalg.solve_triangular(factor, prior_root.T, lower=True).T
    whitened = root.T @ score
    log_evidence = log_null - np.log(factor.diagonal()).sum() + whitened @ whitened / 2
    return CurvePosterior(float(log_evidence), (root @ whitened).reshape(len(roots), -1), root)


def given(
    posterior: CurvePosterior, cross: np.ndarray, information: np.ndarray, score: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The information and score of new curves, once those of ``posterior`` are integrated out.

    ``cross`` is the information between the old coefficients and the new.
    """
    explained = posterior.root.T @ cross
    return information - explained.T @ explained, score - posterior.mean.ravel() @ cross


def covariance_root(covariance: np.ndarray) -> np.ndarray:
    """Smooth priors are singular to rounding, which rules out Cholesky."""
    variances, directions = np.linalg.eigh(covariance)
    kept = variances > 1e-14 * variances[-1]
    return directions[:, kept] * np.sqrt(variances[kept])
