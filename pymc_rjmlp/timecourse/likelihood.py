"""The Gaussian likelihood of the observed cells, as a quadratic in the curves' coefficients.

Y = X C Φ' + E, with Φ the basis (times × rank) and E of covariance V ⊗ S. Q is the
precision of the observed cells, and zero at the others.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from pymc_rjmlp.timecourse.residuals import Visits


class Unrelated:
    """V = I, so Q has a block per individual, shared by those seen at the same times."""

    def __init__(self, values: np.ndarray, basis: np.ndarray, residual: np.ndarray) -> None:
        self._visits = visits = Visits.of(values)
        n, r = len(values), basis.shape[1]
        self._members = sparse.csr_array((np.ones(n), (visits.owners, np.arange(n))))
        self._precisions = np.zeros((len(visits.sets), r, r))
        self.scores, self.log_null = np.zeros((n, r)), 0.0
        groups = np.split(self._members.indices, self._members.indptr[1:-1])
        for number, (observed, members) in enumerate(zip(visits.sets, groups, strict=True)):
            if not len(seen := np.flatnonzero(observed)):
                continue
            factor = np.linalg.cholesky(residual[seen[:, None], seen])
            both = np.hstack([basis[seen], values[members[:, None], seen].T])
            both = linalg.solve_triangular(factor, both, lower=True, check_finite=False)
            phi, y = both[:, :r], both[:, r:]
            self._precisions[number], self.scores[members] = phi.T @ phi, y.T @ phi
            self.log_null -= len(members) * _log_normaliser(factor) + (y**2).sum() / 2
        self.mean_precision = self._precisions[visits.owners].mean(axis=0)
        shares = np.tensordot(self._precisions, np.linalg.pinv(self.mean_precision), 2) / r
        self._weights = np.sqrt(shares.clip(0))[visits.owners]

    def information(self, design: np.ndarray) -> np.ndarray:
        """(X ⊗ Φ)' Q (X ⊗ Φ)."""
        d, r = design.shape[1], self.scores.shape[1]
        grams = np.array([self._members @ (design * x[:, None]) for x in design.T])
        blocks = np.tensordot(grams, self._precisions, (1, 0))
        return blocks.transpose(0, 2, 1, 3).reshape(d * r, d * r)

    def residual_scores(self, fitted: np.ndarray) -> np.ndarray:
        """Q (Y - fitted Φ') Φ, individuals × rank. ``scores`` is this at zero."""
        return self.scores - self._visits.times_own(self._precisions, fitted)

    def whiten(self, columns: np.ndarray) -> np.ndarray:
        """Rows x̃ whose information is about x̃'x̃ · ``mean_precision``; exact if complete."""
        return columns if len(self._precisions) == 1 else columns * self._weights


class Relatedness(NamedTuple):
    """V = hK + (1 - h)I, held as the eigenvalues and eigenvectors of the kinship K."""

    eigenvalues: np.ndarray
    eigenvectors: np.ndarray
    h: float

    @property
    def variances(self) -> np.ndarray:
        return self.h * self.eigenvalues + 1 - self.h

    def whiten(self, columns: np.ndarray) -> np.ndarray:
        """Rotate and scale rows of length n so that V becomes I."""
        return columns @ self.eigenvectors / np.sqrt(self.variances)

    def solve(self, matrix: np.ndarray) -> np.ndarray:
        """V⁻¹ matrix."""
        return self.eigenvectors @ (self.eigenvectors.T @ matrix / self.variances[:, None])

    def power(self, exponent: int, individuals: np.ndarray) -> np.ndarray:
        """A power of V between ``individuals``, who may repeat."""
        distinct, places = np.unique(individuals, return_inverse=True)
        rows = self.eigenvectors[distinct]
        return ((rows * self.variances**exponent) @ rows.T)[np.ix_(places, places)]


class Related:
    """Any V. Gaps break the Kronecker form, so factorise over the fewer kind of cell.

    Over the observed cells o, Q = (V ⊗ S)_oo⁻¹. Over the missing cells u, with
    P = V⁻¹ ⊗ S⁻¹, Q = P - P_·u P_uu⁻¹ P_u· and |(V ⊗ S)_oo| = |V ⊗ S| |P_uu|.
    """

    def __init__(
        self, values: np.ndarray, basis: np.ndarray, residual: np.ndarray, related: Relatedness
    ) -> None:
        self._values, self._basis, self._related = values, basis, related
        self._alone = Unrelated(values, basis, residual)
        self.mean_precision = self._alone.mean_precision
        missing, (n, m) = np.isnan(values), values.shape
        self._is_sparse = missing.mean() > 0.5
        self._cells = who, when = np.nonzero(~missing if self._is_sparse else missing)
        self._across = residual if self._is_sparse else np.linalg.inv(residual)
        block = related.power(1 if self._is_sparse else -1, who)
        block *= self._across[np.ix_(when, when)]
        self._factor = linalg.cholesky(block.T, lower=True, overwrite_a=True, check_finite=False)
        log_det = 2 * np.log(self._factor.diagonal()).sum()
        if not self._is_sparse:
            log_det += m * np.log(related.variances).sum() + n * np.linalg.slogdet(residual)[1]
        weighted = self._solve(values)
        self.scores = weighted @ basis
        quadratic = np.vdot(np.nan_to_num(values), weighted)
        self.log_null = -((~missing).sum() * np.log(2 * np.pi) + log_det + quadratic) / 2

    def information(self, design: np.ndarray) -> np.ndarray:
        if self._is_sparse:
            return self._cell_gram(design, self._basis)
        x, phi = self._related.solve(design), self._across @ self._basis
        return np.kron(design.T @ x, self._basis.T @ phi) - self._cell_gram(x, phi)

    def residual_scores(self, fitted: np.ndarray) -> np.ndarray:
        return self._solve(self._values - fitted @ self._basis.T) @ self._basis

    def whiten(self, columns: np.ndarray) -> np.ndarray:
        return self._related.whiten(self._alone.whiten(columns))

    def _cell_gram(self, x: np.ndarray, phi: np.ndarray) -> np.ndarray:
        who, when = self._cells
        rows = (x[who, :, None] * phi[when, None]).reshape(len(who), x.shape[1] * phi.shape[1])
        if len(who):
            rows = linalg.solve_triangular(self._factor, rows, lower=True, check_finite=False)
        return rows.T @ rows

    def _solve(self, values: np.ndarray) -> np.ndarray:
        """Q applied to individuals × times."""
        if self._is_sparse:
            return self._solve_cells(values)
        full = self._related.solve(np.nan_to_num(values)) @ self._across
        return full - self._related.solve(self._solve_cells(full)) @ self._across

    def _solve_cells(self, values: np.ndarray) -> np.ndarray:
        solved = np.zeros(values.shape)
        if len(cells := values[self._cells]):
            solved[self._cells] = linalg.cho_solve((self._factor, True), cells, check_finite=False)
        return solved


Likelihood = Unrelated | Related


def n_coupled_cells(values: np.ndarray) -> int:
    """The size of the matrix that ``Related`` factorises."""
    n_missing = int(np.isnan(values).sum())
    return min(n_missing, values.size - n_missing)


def _log_normaliser(factor: np.ndarray) -> float:
    return np.log(np.sqrt(2 * np.pi) * factor.diagonal()).sum()
