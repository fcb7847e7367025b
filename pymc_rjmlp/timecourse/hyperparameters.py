"""Empirical Bayes for the magnitude and length-scale of a curve's prior."""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from pymc_rjmlp.timecourse.basis import Basis
from pymc_rjmlp.timecourse.covariance import KERNELS
from pymc_rjmlp.timecourse.posterior import covariance_root

# Length-scales are shares of the time span, and magnitudes shares of the trait's variance.
LENGTH_SCALES = 2.0 ** np.arange(-6, 3.1, 0.5)
MAGNITUDES = 2.0 ** np.arange(-20, 24.1, 0.25)
HYPERPRIOR = np.ix_(
    (LENGTH_SCALES >= 2**-4) & (LENGTH_SCALES <= 4), (MAGNITUDES >= 2**-11) & (MAGNITUDES <= 0.5)
)


class Hyperparameters(NamedTuple):
    """A curve's prior variance per standard deviation of its column, and its length-scale."""

    magnitude: float
    length_scale: float


class Evidence(NamedTuple):
    """Log Bayes factors at the best hyperparameters, and averaged over their prior."""

    hyperparameters: Hyperparameters
    log_best: float
    log_averaged: float


class CurvePriors:
    """One kernel's priors on the basis coefficients, over the grid of hyperparameters."""

    def __init__(self, kernel: str, times: np.ndarray, basis: Basis, variance: float) -> None:
        self.variance = variance
        self._roots = {
            float(scale): covariance_root(
                basis.project(KERNELS[kernel](times[basis.nodes], length_scale=scale))
            )
            for scale in LENGTH_SCALES
        }

    def root(self, hyperparameters: Hyperparameters) -> np.ndarray:
        return np.sqrt(hyperparameters.magnitude) * self._roots[hyperparameters.length_scale]

    def optimise(self, information: np.ndarray, score: np.ndarray, least: float = 0) -> Evidence:
        """Search the grid for columns that share hyperparameters, at magnitudes from ``least``."""
        magnitudes, rows = self.variance * MAGNITUDES, []
        for root in self._roots.values():
            strengths, turn = diagonalise(
                information, np.kron(np.eye(len(score) // len(root)), root)
            )
            rows.append(log_bayes_factor(strengths, score @ turn, magnitudes[:, None]))
        table = np.array(rows)
        i, j = np.unravel_index(np.where(magnitudes >= least, table, -np.inf).argmax(), table.shape)
        averaged = logsumexp(table[HYPERPRIOR]) - np.log(table[HYPERPRIOR].size)
        best = Hyperparameters(float(magnitudes[j]), float(LENGTH_SCALES[i]))
        return Evidence(best, float(table[i, j]), float(averaged))


def diagonalise(information: np.ndarray, root: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """λ and T such that TT' is the prior covariance and T' information T = diag(λ)."""
    strengths, directions = np.linalg.eigh(root.T @ information @ root)
    return strengths.clip(0), root @ directions


def log_bayes_factor(
    strengths: np.ndarray, scores: np.ndarray, magnitude: np.ndarray | float
) -> np.ndarray:
    """½ Σ a s² / (1 + aλ) - log(1 + aλ), over the last axis, at magnitude a."""
    inflation = 1 + magnitude * strengths
    return (magnitude * scores**2 / inflation - np.log(inflation)).sum(axis=-1) / 2
