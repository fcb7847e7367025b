"""The few smooth directions in which curves are fitted when the times are too many."""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev

from pymc_rjmlp.timecourse.covariance import matern

MAX_TIMES = 30
MAX_RANK = 15
MAX_NODES = 256
LENGTH_SCALE = 0.25
MIN_COUNT = 10


class Basis(NamedTuple):
    """A curve is ``matrix @ coefficients``, with ``matrix`` times × rank.

    Its rows at ``nodes`` (all times, up to ``MAX_NODES``) have orthonormal columns Φ, so
    a prior covariance K over those times becomes Φ'KΦ on the coefficients.
    """

    matrix: np.ndarray
    nodes: np.ndarray

    def project(self, covariance: np.ndarray) -> np.ndarray:
        """The coefficients' covariance, from one between the nodes."""
        return self.matrix[self.nodes].T @ covariance @ self.matrix[self.nodes]


def supported_rank(seen: np.ndarray) -> int:
    """How many directions can have a free covariance, given the observed cells.

    Each needs ten individuals. With complete data that makes 5r³ products of two cells
    of one individual, and sparse data are held to the same number.
    """
    counts = seen.sum(axis=1)
    n_products = (counts * (counts + 1) / 2).sum()
    rank = max(1, int(min(np.count_nonzero(counts) / 10, np.cbrt(n_products / 5))))
    n_times = seen.shape[1]
    return n_times if n_times <= min(rank, MAX_TIMES) else min(rank, MAX_RANK)


def eigenbasis(times: np.ndarray, rank: int) -> Basis:
    """The leading Matérn eigenvectors, or the times themselves if ``rank`` covers them."""
    m = len(times)
    if rank >= m:
        return Basis(np.eye(m), np.arange(m))
    nodes = np.argsort(times)[np.linspace(0, m - 1, min(m, MAX_NODES)).round().astype(int)]
    cross = matern(times, times[nodes], length_scale=LENGTH_SCALE)
    variances, directions = np.linalg.eigh(cross[nodes])
    # Times that nearly coincide leave directions that are only rounding error.
    kept = np.flatnonzero(variances > 1e-11 * variances[-1])[::-1][:rank]
    return Basis(cross @ directions[:, kept] / variances[kept], nodes)


def mean_curve(values: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The mean at each time, or a polynomial through the means if some rest on few cells."""
    counts = (~np.isnan(values)).sum(axis=0)
    means = np.nansum(values, axis=0) / np.maximum(counts, 1)
    if counts.min() >= min(MIN_COUNT, len(values)) or len(times) == 1:
        return means
    degree = min(8, int(np.count_nonzero(counts)) - 1, int(counts.sum()) // MIN_COUNT)
    return Chebyshev.fit(times, means, degree, w=np.sqrt(counts))(times)


def variance_about(values: np.ndarray, mean: np.ndarray) -> float:
    """The variance of the observed cells about the mean curve, which scales every prior."""
    variance = float(np.nanmean((values - mean) ** 2))
    if not variance > 1e-24 * np.nanmean(values**2):
        raise ValueError("The curves do not differ between individuals. Check the values.")
    return variance


def offset_curve(mean: np.ndarray, basis: Basis) -> np.ndarray:
    """What to subtract from the data: the level of ``mean``, and all of it outside the basis."""
    inside = np.linalg.lstsq(basis.matrix, mean - mean.mean())[0]
    return mean - basis.matrix @ inside
