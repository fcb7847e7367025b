"""Prior covariances of curves. A length-scale is a share of the range of `times`."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.interpolate import BSpline

MATERN_POLYNOMIALS = {0.5: [1.0], 1.5: [1.0, 1.0], 2.5: [1 / 3, 1.0, 1.0]}
N_SEGMENTS = 20


def matern(
    times: np.ndarray,
    other: np.ndarray | None = None,
    *,
    length_scale: float,
    smoothness: float = 2.5,
) -> np.ndarray:
    """Matérn correlations, times × other.

    k = p(r) exp(-r), r = sqrt(2ν) |t - t'| / ℓ, and p = 1, 1 + r or 1 + r + r²/3.
    """
    rows, columns = _shares(times, times), _shares(times if other is None else other, times)
    r = np.sqrt(2 * smoothness) * np.abs(rows[:, None] - columns) / length_scale
    return np.polyval(MATERN_POLYNOMIALS[smoothness], r) * np.exp(-r)


def pspline(times: np.ndarray, *, length_scale: float) -> np.ndarray:
    """Bayesian P-spline covariances Ψ K⁻¹ Ψ', for cubic B-splines Ψ.

    K = I + (ℓ/h)⁴ Δ'Δ is the penalty on second differences Δ at knot spacing h, made
    proper, and scaled so that the coefficients have mean variance 1.
    """
    knots = np.arange(-3, N_SEGMENTS + 4) / N_SEGMENTS
    splines = BSpline.design_matrix(_shares(times, times), knots, 3).toarray()
    identity = np.eye(splines.shape[1])
    differences = np.diff(identity, 2, axis=0)
    prior = np.linalg.inv(identity + (length_scale * N_SEGMENTS) ** 4 * differences.T @ differences)
    return splines @ prior @ splines.T / prior.diagonal().mean()


def _shares(points: np.ndarray, times: np.ndarray) -> np.ndarray:
    return (points - times.min()) / (np.ptp(times) or 1.0)  # a single time has no range


KERNELS: dict[str, Callable[..., np.ndarray]] = {
    "matern12": partial(matern, smoothness=0.5),
    "matern32": partial(matern, smoothness=1.5),
    "matern52": partial(matern, smoothness=2.5),
    "pspline": pspline,
}
