"""Incomplete curves as noisy views of a few coefficients per individual.

Individual i has coefficients u_i on a basis Φ. If Φ is the identity they are its values, of which
some are missing. Otherwise its observed cells o follow

    y_o | u_i ~ N(Φ_o u_i, σ² (I − Φ_o Φ_o')),

so that u_i ~ N(m, S) gives y_o the covariance Φ_o (S − σ²I) Φ_o' + σ²I. With complete data Φ is
orthonormal, u_i = Φ'y_i, and σ² is white noise outside the basis. Where everyone has few visits, Φ
is scaled up as far as I − Φ_o Φ_o' allows: u_i then stands for little more than was observed, and a
Gibbs sampler that imputes it forgets its past sooner.
"""

import numpy as np

from pymc_rjmlp.kernels.jit import kernel
from pymc_rjmlp.timecourse.basis import Basis, eigenbasis, mean_curve, variance_about
from pymc_rjmlp.timecourse.residuals import FLOOR, Visits, fit_unstructured

_SLACK = 1e-6  # keeps I − Φ_o Φ_o' invertible


class Observations:
    """`values` (n_individuals, n_times) with NaN for gaps, on a basis of at most `rank` curves.

    basis: Φ. offset: what is subtracted from every curve first.
    incomplete: the individuals who have both values and gaps.
    excess: each individual's coefficients have the covariance (1 + excess)·S.
    """

    def __init__(self, values: np.ndarray, times: np.ndarray, rank: int, stretch: bool) -> None:
        self.values, self.times, self.seen = values, times, ~np.isnan(values)
        counts, smooth = self.seen.sum(axis=1), eigenbasis(times, rank)
        self.observed, self.nodes = counts > 0, smooth.nodes
        self.incomplete = np.flatnonzero(self.observed & (counts < len(times)))
        self.excess = np.zeros(len(values))
        mean = mean_curve(values[self.observed], times)
        self.variance = variance_about(values, mean)
        self.rank = r = smooth.matrix.shape[1]
        self.is_projected = r < len(times)
        self.basis, triangle = smooth.matrix, np.eye(r)
        if self.is_projected:
            self.basis, triangle = np.linalg.qr(smooth.matrix)
        self.offset = mean

        visits = Visits.of(values[self.incomplete])
        self._owners, self._free = visits.owners, ~visits.sets | self.is_projected
        self._tension, self._pull = np.zeros((0, r, r)), np.zeros((0, r))
        self._scatter, self._n_cells = 0.0, 0
        self.known = np.nan_to_num(values - self.offset)
        if self.is_projected:
            triangle *= self._project(
                visits, stretch and len(self.incomplete) == np.sum(counts > 0)
            )
        self._smooth = Basis(smooth.matrix @ triangle.T, self.nodes)

    def _project(self, visits: Visits, stretch: bool) -> float:
        """Prepare the exponent of p(y | u): −(scatter − 2 u'pull + u' tension u) / 2σ²."""
        r, centred, rows = self.rank, self.known, self.incomplete
        grams = np.array([self.basis[seen].T @ self.basis[seen] for seen in visits.sets])
        grams = grams.reshape(-1, r, r)
        share = float(np.linalg.eigvalsh(grams).max()) if stretch else 1.0
        self.basis, grams = self.basis / np.sqrt(share), grams / share
        self.known = centred @ self.basis
        complete = self.seen.all(axis=1)
        self._scatter = np.sum((centred[complete] - self.known[complete] @ self.basis.T) ** 2)
        self._n_cells = self.seen.sum() - r * complete.sum()
        if len(rows):
            inverses = np.linalg.inv((1 + _SLACK) * np.eye(r) - grams)
            self._tension = inverses @ grams
            self._pull = visits.times_own(inverses, self.known[rows])
            self._scatter += np.sum(centred[rows] ** 2) + np.vdot(self._pull, self.known[rows])
        return np.sqrt(share)

    @property
    def missing_share(self) -> float:
        """How much of what the coefficients stand for was not observed."""
        return (
            1 - float((self.seen[self.observed] @ (self.basis**2).sum(axis=1)).mean()) / self.rank
        )

    def on_basis(self, covariance: np.ndarray) -> np.ndarray:
        """The coefficients' covariance, from a smooth curve's between the times at `nodes`."""
        return self._smooth.project(covariance)

    def variances(self, covariance: np.ndarray, nugget: np.ndarray) -> np.ndarray:
        """The noise variance at each of the `nodes`, for S (…, rank, rank) and σ² (…)."""
        phi = self.basis[self.nodes]
        inside = ((phi @ covariance) * phi).sum(axis=-1) * (1 + self.excess[self.observed].mean())
        return inside + np.multiply.outer(nugget, (1 - (phi**2).sum(axis=1)).clip(0))

    def start(self, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        """Coefficients and σ², drawn as if there were neither loci nor covariates."""
        coefficients = self.known.copy()
        if not len(self.incomplete):
            return coefficients, self.draw_nugget(0.0, rng)
        inner, nugget = fit_unstructured(
            self.values - self.offset, self.basis, FLOOR * self.variance
        )
        precision = np.linalg.inv(inner + nugget * np.eye(self.rank))
        return coefficients, self.impute(coefficients, coefficients.copy(), precision, nugget, rng)

    def impute(
        self,
        coefficients: np.ndarray,
        errors: np.ndarray,
        precision: np.ndarray,
        nugget: float,
        rng: np.random.Generator,
        coupling: np.ndarray | None = None,
    ) -> float:
        """Redraw the unknown `coefficients` in place, and return a draw of σ² given them.

        errors: the coefficients less their mean, also updated. precision: S⁻¹.
        coupling: under kinship, the rows of V⁻¹ for the incomplete individuals.
        """
        misfit = _draw_rows(
            coefficients,
            errors,
            self.incomplete,
            self._owners,
            self._free,
            self._tension,
            self._pull,
            np.ascontiguousarray(precision),
            1 / nugget if self.is_projected else 0.0,
            np.zeros((0, 0)) if coupling is None else coupling,
            rng,
        )
        return self.draw_nugget(misfit, rng)

    def draw_nugget(self, misfit: float, rng: np.random.Generator) -> float:
        if not self.is_projected:
            return 0.0
        scatter = max(self._scatter + misfit, FLOOR * self.variance * self._n_cells)
        return float(scatter / rng.chisquare(self._n_cells))


@kernel
def _draw_rows(
    u: np.ndarray,
    errors: np.ndarray,
    rows: np.ndarray,
    owners: np.ndarray,
    free: np.ndarray,
    tension: np.ndarray,
    pull: np.ndarray,
    precision: np.ndarray,
    weight: float,
    coupling: np.ndarray,
    rng: np.random.Generator,
) -> float:
    """A Gibbs draw of each row's free entries, as a Newton step plus noise: u += A⁻¹g + A^(−½)z.

    Returns Σ u' tension u − 2 u'pull.
    """
    r = u.shape[1]
    lower, step, error = np.empty((r, r)), np.empty(r), np.empty(r)
    places, misfit = np.empty(r, np.int64), 0.0
    for number in range(len(rows)):
        i, own, k, diagonal = rows[number], owners[number], 0, 1.0
        for a in range(r):
            places[k], error[a] = a, 0.0 if len(coupling) else errors[i, a]
            k += free[own, a]
        if len(coupling):
            diagonal = coupling[number, i]
            for j in range(len(errors)):
                for a in range(r):
                    error[a] += coupling[number, j] * errors[j, a]
        for a in range(k):
            slope = 0.0
            for b in range(r):
                slope -= precision[places[a], b] * error[b]
            for b in range(a + 1):
                lower[a, b] = diagonal * precision[places[a], places[b]]
            if weight > 0:
                slope += weight * pull[number, a]
                for b in range(r):
                    slope -= weight * tension[own, a, b] * u[i, b]
                for b in range(a + 1):
                    lower[a, b] += weight * tension[own, a, b]
            step[a] = slope
        # A Cholesky factor with reciprocals on its diagonal, and the forward solve beside it.
        for b in range(k):
            lower[b, b] = inverse = 1 / np.sqrt(lower[b, b])
            step[b] *= inverse
            for a in range(b + 1, k):
                error[a] = lower[a, b] = lower[a, b] * inverse
                step[a] -= error[a] * step[b]
                for c in range(b + 1, a + 1):
                    lower[a, np.uint64(c)] -= error[a] * error[np.uint64(c)]
        for a in range(k - 1, -1, -1):
            step[a] = (step[a] + rng.standard_normal()) * lower[a, a]
            for b in range(a):
                step[b] -= lower[a, b] * step[a]
            u[i, places[a]] += step[a]
            errors[i, places[a]] += step[a]
        for a in range(r if weight > 0 else 0):
            total = -2 * pull[number, a]
            for b in range(r):
                total += tension[own, a, b] * u[i, b]
            misfit += total * u[i, a]
    return misfit
