"""Gibbs draws of the covariance S of an individual's basis coefficients.

Each `draw(scatter, df, rng)` takes the residuals' cross-products E'E and returns W with WW' = S⁻¹.
`log_prior(S)` is up to a constant.
"""

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from pymc_rjmlp.timecourse.residuals import FLOOR, RIDGE
from pymc_rjmlp.timecourse.visits import Observations

# Times over which an AR(1) correlation falls to 1/e, as shares of the study's span.
DECAY_TIMES = 2.0 ** np.arange(-10, 10.1, 0.125)


class Wishart:
    """Any S, under the prior |S|^(−(ν+r+1)/2) exp(−tr(Ψ S⁻¹)/2).

    With complete data ν = 0 and Ψ is negligible: the usual ν = r + 2 with a small Ψ would shrink S,
    and so favour false loci. Gaps leave directions in which S could collapse, so in proportion to
    them the prior counts up to 2r curves with the trait's own covariance `total`.
    """

    def __init__(self, data: Observations, total: np.ndarray) -> None:
        self.weight = 2 * data.rank * max(data.missing_share, 0.0)
        ridge = RIDGE * total.diagonal() + FLOOR * data.variance
        self.scale = self.weight * total + np.diag(ridge)
        self._below = np.tri(data.rank, k=-1)

    def draw(self, scatter: np.ndarray, df: int, rng: np.random.Generator) -> np.ndarray:
        r = len(scatter)
        bartlett = rng.standard_normal((r, r)) * self._below
        bartlett.flat[:: r + 1] = np.sqrt(rng.chisquare(df + self.weight - np.arange(r)))
        return inverse_factor(scatter + self.scale).T @ bartlett

    def log_prior(self, covariance: np.ndarray) -> float:
        log_volume = (self.weight + len(covariance) + 1) * np.linalg.slogdet(covariance)[1]
        return -0.5 * (log_volume + np.linalg.solve(covariance, self.scale).trace())


class Scaled:
    """S = s² R, with p(s²) ∝ 1/s² and R uniform over some `shapes` (n_shapes, r, r)."""

    def __init__(self, shapes: np.ndarray) -> None:
        self._roots = np.array([inverse_factor(shape).T for shape in shapes])
        self._inverses = (self._roots @ self._roots.mT).reshape(len(shapes), -1)
        self._log_volumes = np.linalg.slogdet(shapes)[1]

    def draw(self, scatter: np.ndarray, df: int, rng: np.random.Generator) -> np.ndarray:
        squares, n_cells = self._inverses @ scatter.ravel(), df * len(scatter)
        log_weights = -0.5 * (df * self._log_volumes + n_cells * np.log(squares))
        chosen = np.argmax(log_weights + rng.gumbel(size=len(squares)))
        return self._roots[chosen] * np.sqrt(rng.chisquare(n_cells) / squares[chosen])

    def log_prior(self, covariance: np.ndarray) -> float:
        return -np.log(covariance.trace())


class Known:
    def __init__(self, covariance: np.ndarray) -> None:
        self._root = inverse_factor(covariance).T

    def draw(self, scatter: np.ndarray, df: int, rng: np.random.Generator) -> np.ndarray:
        return self._root

    def log_prior(self, covariance: np.ndarray) -> float:
        return 0.0


Noise = Wishart | Scaled | Known


def new_noise(residuals: str | np.ndarray, data: Observations, total: np.ndarray) -> Noise:
    if not isinstance(residuals, str):
        return Known(residuals)
    if residuals == "unstructured":
        return Wishart(data, total)
    if residuals == "independent":
        return Scaled(np.eye(data.rank)[None])
    order = np.argsort(data.times)
    gaps = np.diff(data.times[order]) / np.ptp(data.times)
    return Scaled(np.array([_autoregressive(gaps / tau, data.basis[order]) for tau in DECAY_TIMES]))


def _autoregressive(rates: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Φ'RΦ, where R = LL' has correlation exp(−rate) between neighbours, and L⁻¹ is bidiagonal."""
    scales = 1 / np.sqrt(np.r_[1.0, -np.expm1(-2 * rates)])
    half = linalg.solve_banded((0, 1), [np.r_[0.0, -np.exp(-rates)] * scales, scales], basis)
    return half.T @ half


def inverse_factor(matrix: np.ndarray) -> np.ndarray:
    """L⁻¹, where LL' = `matrix`. At these sizes scipy's wrappers cost more than LAPACK does."""
    factor, failure = lapack.dpotrf(matrix, lower=True)
    if failure:
        raise np.linalg.LinAlgError("A covariance of the curves is not positive definite.")
    return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
