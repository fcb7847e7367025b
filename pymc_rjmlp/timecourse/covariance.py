"""Prior covariances of curves, free of the time unit.

Times are measured as shares of ``span``, the study's first and last time. It defaults to
the range of ``times``; pass it to keep one prior over several sets of times.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import BSpline

MATERN_POLYNOMIALS = {0.5: [1.0], 1.5: [1.0, 1.0], 2.5: [1 / 3, 1.0, 1.0]}
N_SEGMENTS = 20


def matern(
    times: ArrayLike,
    other: ArrayLike | None = None,
    *,
    length_scale: float,
    smoothness: float = 2.5,
    span: tuple[float, float] | None = None,
) -> np.ndarray:
    """Matérn correlations, times × other, with ``length_scale`` a share of the span.

    k = p(r) exp(-r), r = sqrt(2ν) |t - t'| / ℓ, and p = 1, 1 + r or 1 + r + r²/3.
    """
    if smoothness not in MATERN_POLYNOMIALS:
        raise ValueError(f"smoothness is {smoothness!r}. Choose 0.5, 1.5 or 2.5.")
    rows, columns = _shares(times, other, span)
    r = np.sqrt(2 * smoothness) * np.abs(rows[:, None] - columns) / length_scale
    return np.polyval(MATERN_POLYNOMIALS[smoothness], r) * np.exp(-r)


def pspline(
    times: ArrayLike,
    other: ArrayLike | None = None,
    *,
    length_scale: float,
    span: tuple[float, float] | None = None,
) -> np.ndarray:
    """Bayesian P-spline covariances Ψ K⁻¹ Ψ', times × other, for cubic B-splines Ψ.

    K = I + (ℓ/h)⁴ Δ'Δ is the penalty on second differences Δ at knot spacing h, made
    proper, and scaled so that the coefficients have mean variance 1. Outside the span
    a curve keeps its value at the nearer end.
    """
    knots = np.arange(-3, N_SEGMENTS + 4) / N_SEGMENTS
    rows, columns = (
        BSpline.design_matrix(np.clip(shares, 0, 1), knots, 3).toarray()
        for shares in _shares(times, other, span)
    )
    identity = np.eye(rows.shape[1])
    differences = np.diff(identity, 2, axis=0)
    prior = np.linalg.inv(identity + (length_scale * N_SEGMENTS) ** 4 * differences.T @ differences)
    return rows @ prior @ columns.T / prior.diagonal().mean()


def _shares(
    times: ArrayLike, other: ArrayLike | None, span: tuple[float, float] | None
) -> tuple[np.ndarray, np.ndarray]:
    rows = np.asarray(times, dtype=float)
    columns = rows if other is None else np.asarray(other, dtype=float)
    first, last = span or (rows.min(), rows.max())
    width = (last - first) or 1.0  # a single time has no range
    return (rows - first) / width, (columns - first) / width
