"""The evidence and Gaussian posterior of curves, given their prior and residual covariances."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg


class CurvePosterior(NamedTuple):
    """``mean`` is columns × times; the flattened curves have covariance ``root @ root.T``."""

    log_evidence: float
    mean: np.ndarray
    root: np.ndarray

    def draw(self, n_draws: int, rng: np.random.Generator) -> np.ndarray:
        """Draws × columns × times."""
        noise = rng.standard_normal((n_draws, self.root.shape[1])) @ self.root.T
        return self.mean + noise.reshape(n_draws, *self.mean.shape)


def curve_posterior(
    values: np.ndarray, design: np.ndarray, priors: Sequence[np.ndarray], residual: np.ndarray
) -> CurvePosterior:
    """Condition Y = X B + E on the cells of ``values`` (individuals × times) that are not NaN.

    Row j of B is N(0, priors[j]) and each row of E is N(0, residual). With L L' the prior,
    W_i the precision of individual i's observed cells, A = I + L' (Σ x_i x_i' ⊗ W_i) L and
    b = L' Σ x_i ⊗ W_i y_i, the Woodbury identity gives

    log p(Y) = log p(Y | B = 0) - ½ log|A| + ½ b' A⁻¹ b.
    """
    d, m = design.shape[1], values.shape[1]
    information, score, log_null = np.zeros((d, d, m, m)), np.zeros((d, m)), 0.0
    patterns, owners = np.unique(~np.isnan(values), axis=0, return_inverse=True)
    for number, pattern in enumerate(patterns):
        seen, members = np.flatnonzero(pattern), owners.ravel() == number
        x, y, block = design[members], values[members][:, seen], residual[np.ix_(seen, seen)]
        precision = np.linalg.inv(block)
        information[:, :, seen[:, None], seen] += np.multiply.outer(x.T @ x, precision)
        weighted = y @ precision
        score[:, seen] += x.T @ weighted
        log_null -= (len(y) * np.linalg.slogdet(2 * np.pi * block)[1] + np.vdot(y, weighted)) / 2
    prior_root = linalg.block_diag(*map(_root, priors))
    inner = prior_root.T @ information.transpose(0, 2, 1, 3).reshape(d * m, -1) @ prior_root
    factor = np.linalg.cholesky(np.eye(len(inner)) + inner)
    root = linalg.solve_triangular(factor, prior_root.T, lower=True).T
    whitened = root.T @ score.ravel()
    log_evidence = log_null - np.log(factor.diagonal()).sum() + whitened @ whitened / 2
    return CurvePosterior(float(log_evidence), (root @ whitened).reshape(d, m), root)


def _root(covariance: np.ndarray) -> np.ndarray:
    """Smooth priors are singular to rounding, which rules out Cholesky."""
    variances, directions = np.linalg.eigh(covariance)
    kept = variances > 1e-14 * variances[-1]
    return directions[:, kept] * np.sqrt(variances[kept])
