"""The sampler's priors on an effect curve: one covariance per length-scale and magnitude."""

from typing import NamedTuple

import numpy as np

from pymc_rjmlp.timecourse.covariance import KERNELS
from pymc_rjmlp.timecourse.residuals import FLOOR
from pymc_rjmlp.timecourse.visits import Observations

# Length-scales are shares of the time span, and magnitudes shares of the trait's variance.
LENGTH_SCALES = 2.0 ** np.arange(-3, 2)
MAGNITUDES = 0.0025 * 2.0 ** np.arange(8)


class Grid(NamedTuple):
    """B ~ MatrixNormal(0, (D'D)⁻¹, RR'), with R = `roots[length-scale, magnitude]`."""

    length_scales: np.ndarray
    magnitudes: np.ndarray
    roots: np.ndarray

    def place(self, length_scale: float, magnitude: float) -> tuple[int, int]:
        """The nearest point of the grid."""
        row = np.abs(self.length_scales - length_scale).argmin()
        return int(row), int(np.abs(self.magnitudes - magnitude).argmin())

    def log_evidence(self, white: np.ndarray, whitened: np.ndarray) -> np.ndarray:
        """At every point, up to a constant: that of a structure with the effects integrated out.

        white: W, with WW' = S⁻¹. whitened: the curves' fit on its orthonormal columns, times W.
        """
        half, (rank, n) = white.T @ self.roots, whitened.shape[::-1]
        # The factor of [[I + HH', F'], [F, cI]] has the solves with I + HH' in its last rows.
        both = np.zeros((*half.shape[:2], rank + n, rank + n))
        both[..., :rank, :rank], both[..., rank:, :rank] = half @ half.mT, whitened
        diagonal = np.einsum("...ii->...i", both)
        diagonal[..., :rank] += 1.0
        diagonal[..., rank:] = 1.0 + np.vdot(whitened, whitened)
        lower = np.linalg.cholesky(both)
        log_root = np.log(np.einsum("...ii->...i", lower)[..., :rank]).sum(axis=-1)
        return -0.5 * (lower[..., rank:, :rank] ** 2).sum(axis=(-2, -1)) - n * log_root


def new_grid(
    data: Observations,
    kernel: str,
    length_scales: np.ndarray,
    magnitudes: np.ndarray,
    variance: float,
    ceiling: np.ndarray | None,
) -> Grid:
    """RR' = n K, with K = magnitude · variance · kernel for a column of unit variance.

    No locus explains more than all of the variance in any direction. So given the trait's own
    covariance C as a `ceiling`, K becomes (K⁻¹ + C⁻¹)⁻¹. Otherwise every direction in which the
    curves hardly vary, as after smoothing or subtracting a baseline, would count against a locus.
    """
    times, identity = data.times[data.nodes], np.eye(data.rank)
    shapes = [data.on_basis(KERNELS[kernel](times, length_scale=scale)) for scale in length_scales]
    priors = np.array(shapes)[:, None] * (variance * magnitudes)[:, None, None]
    if ceiling is not None:
        priors = ceiling @ np.linalg.solve(
            priors + ceiling + FLOOR**1.5 * variance * identity, priors
        )
    values, vectors = np.linalg.eigh((priors + priors.mT) / 2)
    roots = vectors * np.sqrt(data.observed.sum() * values.clip(0))[..., None, :]
    return Grid(length_scales, magnitudes, roots)
