"""Estimates of the covariance S between one individual's residuals, from incomplete curves.

Residuals are individuals × times, with mean zero and NaN where not observed. ``floor`` is
a tiny variance that keeps S invertible.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize

RESIDUALS = ("unstructured", "independent", "ar1")
FLOOR = 1e-8  # the usual ``floor``, as a share of the trait's variance
MAX_ITERATIONS = 60
TOLERANCE = 2e-3
RIDGE = 1e-3


class Visits(NamedTuple):
    """The distinct sets of observed times (sets × times), and each individual's set."""

    sets: np.ndarray
    owners: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "Visits":
        seen = ~np.isnan(values)
        packed = np.ascontiguousarray(np.packbits(seen, axis=1))
        keys = packed.view(f"V{packed.shape[1]}").ravel()
        _, first, owners = np.unique(keys, return_index=True, return_inverse=True)
        return cls(seen[first], owners)

    def times_own(self, matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """Each individual's row of ``vectors`` times the symmetric matrix of its set."""
        if len(matrices) == 1:
            return vectors @ matrices[0]
        return np.einsum("irs,is->ir", matrices[self.owners], vectors)


class Unstructured(NamedTuple):
    """S = Φ Σ Φ' + σ² I: a free covariance Σ within the basis Φ, plus white noise."""

    inner: np.ndarray
    nugget: float

    def covariance(self, basis: np.ndarray) -> np.ndarray:
        return basis @ self.inner @ basis.T + self.nugget * np.eye(len(basis))


def fit_unstructured(
    residuals: np.ndarray, basis: np.ndarray, floor: float, start: Unstructured | None = None
) -> Unstructured:
    """Maximum likelihood by EM, with each individual's coefficients a_i as the missing data.

    With Φ_i the basis at its times, a_i has covariance C_i = (Σ⁻¹ + Φ_i'Φ_i / σ²)⁻¹ and mean
    C_i Φ_i' e_i / σ². A basis of full rank leaves no role for σ², which stays at ``floor``.
    """
    residuals = residuals[~np.isnan(residuals).all(axis=1)]
    seen, filled, visits = ~np.isnan(residuals), np.nan_to_num(residuals), Visits.of(residuals)
    (m, r), n = basis.shape, len(residuals)
    squares = (basis[:, :, None] * basis[:, None]).reshape(m, -1)
    grams = (visits.sets @ squares).reshape(-1, r, r)
    sizes, projected = np.bincount(visits.owners), filled @ basis
    variance = (filled**2).sum() / seen.sum() + floor
    inner, nugget = start or (
        variance * np.linalg.inv(basis.T @ basis) * (m / r),
        floor if r == m else variance / 2,
    )
    for _ in range(MAX_ITERATIONS):
        precision = np.linalg.inv(inner)
        spreads = np.linalg.inv(precision + grams / nugget)
        means = visits.times_own(spreads, projected / nugget)
        updated = (means.T @ means + np.tensordot(sizes, spreads, 1)) / n
        updated = (updated + updated.T) / 2 + np.diag(RIDGE / n * updated.diagonal() + floor)
        change = np.abs(np.linalg.eigvals(precision @ updated) - 1).max()
        inner = updated
        if r < m:
            misfit = ((filled - seen * (means @ basis.T)) ** 2).sum()
            unsure = sizes @ (spreads * grams).sum(axis=(1, 2))
            previous, nugget = nugget, (misfit + unsure) / seen.sum() + floor
            change = max(change, abs(nugget / previous - 1))
        if change < TOLERANCE:
            break
    return Unstructured(inner, nugget)


def fit_independent(residuals: np.ndarray, floor: float) -> np.ndarray:
    """S = σ² I."""
    return (np.nanmean(residuals**2) + floor) * np.eye(residuals.shape[1])


def fit_ar1(residuals: np.ndarray, times: np.ndarray, floor: float) -> np.ndarray:
    """S = σ² exp(-|t - t'| / τ) by maximum likelihood; each cell depends on the one before."""
    order = np.argsort(times)
    who, when = np.nonzero(~np.isnan(residuals[:, order]))
    cells, span = residuals[who, order[when]], np.ptp(times) or 1.0
    gaps = np.where(np.diff(who, prepend=-1), np.inf, np.diff(times[order][when], prepend=0))

    def profile(log_tau: float) -> tuple[float, float]:
        rates = gaps / (span * np.exp(log_tau))
        shares = -np.expm1(-2 * rates)
        variance = np.mean((cells - np.exp(-rates) * np.roll(cells, 1)) ** 2 / shares) + floor
        return np.log(variance) + np.log(shares).mean(), variance

    # The profile is flat where τ is far below every gap, so bracket the optimum first.
    near = min(np.arange(-10.0, 9.0), key=profile)
    best = optimize.minimize_scalar(lambda x: profile(x)[0], bounds=(near - 1, near + 1)).x
    return profile(best)[1] * np.exp(-np.abs(times[:, None] - times) / (span * np.exp(best)))
