"""The varying-coefficient model that forward selection grows, a term at a time."""

from typing import NamedTuple

import numpy as np

from pymc_rjmlp.timecourse import residuals as noise
from pymc_rjmlp.timecourse.basis import (
    MAX_TIMES,
    eigenbasis,
    mean_curve,
    offset_curve,
    supported_rank,
    variance_about,
)
from pymc_rjmlp.timecourse.candidates import standardise
from pymc_rjmlp.timecourse.hyperparameters import CurvePriors, Evidence, Hyperparameters
from pymc_rjmlp.timecourse.likelihood import (
    Likelihood,
    Related,
    Relatedness,
    Unrelated,
    n_coupled_cells,
)
from pymc_rjmlp.timecourse.posterior import CurvePosterior, condition, given

H_GRID = (0.0, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
N_ROUNDS = 2
MAX_ALTERNATIONS = 5
MAX_CHEAP_CELLS = 1_000


class State(NamedTuple):
    h: float
    residual: np.ndarray
    likelihood: Likelihood
    posterior: CurvePosterior


class CurveModel:
    """Curves on standardised columns, with a prior each, and the noise that they leave."""

    def __init__(
        self,
        values: np.ndarray,
        times: np.ndarray,
        covariates: np.ndarray,
        kernel: str,
        residuals: str,
        kinship: np.ndarray | None,
    ) -> None:
        self._times, self._residuals = times, residuals
        rank = supported_rank(~np.isnan(values)) if residuals == "unstructured" else MAX_TIMES
        basis, mean = eigenbasis(times, rank), mean_curve(values, times)
        self.basis, self._offset = basis.matrix, offset_curve(mean, basis)
        self._values, variance = values - self._offset, variance_about(values, mean)
        self.priors = CurvePriors(kernel, times, basis, variance)
        self._unstructured: noise.Unstructured | None = None
        self._related = None
        if kinship is not None:
            eigenvalues, eigenvectors = np.linalg.eigh(kinship)
            self._related = Relatedness(eigenvalues.clip(0) / eigenvalues.mean(), eigenvectors, 0)
        self._raw = covariates.T
        self.hyperparameters = [Hyperparameters(variance, 0.5)] * (1 + len(self._raw))
        self.state = self._state(values - mean, 0.0)
        for _ in range(N_ROUNDS):
            self._tune_fixed_terms()
            self.state = self._state(self._errors(), 0.0)
        self._is_costly = kinship is not None and n_coupled_cells(values) > MAX_CHEAP_CELLS
        self.is_stale = False
        if kinship is not None:
            self._refit()

    @property
    def design(self) -> np.ndarray:
        """Individuals × columns, the intercept first."""
        return np.column_stack([np.ones(len(self._values)), standardise(self._raw)[0].T])

    @property
    def fitted(self) -> np.ndarray:
        """Each individual's expected basis coefficients."""
        return self.design @ self.state.posterior.mean

    def evidence(self, patterns: list[np.ndarray]) -> list[Evidence]:
        """The exact evidence for adding each pattern (columns × individuals), all else fixed."""
        likelihood, posterior = self.state.likelihood, self.state.posterior
        design = np.column_stack([self.design, standardise(np.vstack(patterns))[0].T])
        information, score = _quadratic(likelihood, design)
        n_old = posterior.mean.size
        ends = n_old + self.basis.shape[1] * np.cumsum([0, *map(len, patterns)])
        return [
            self.priors.optimise(
                *given(posterior, information[:n_old, new], information[new, new], score[new])
            )
            for new in map(slice, ends[:-1], ends[1:])
        ]

    def add(self, pattern: np.ndarray, hyperparameters: Hyperparameters) -> None:
        """Add a pattern's columns, and estimate S and h given them.

        Where that takes a large factorisation, it waits for ``settle``.
        """
        self._raw = np.vstack([self._raw, pattern])
        self.hyperparameters += [hyperparameters] * len(pattern)
        self.state = self.state._replace(posterior=self._condition(self.state.likelihood))
        self.is_stale = True
        if not self._is_costly:
            self._refit()

    def curves(self) -> CurvePosterior:
        """The posterior on the observed times, for the columns in their own units."""
        _, means, scales = standardise(self._raw)
        units = np.diag(np.r_[1, 1 / scales])
        units[0, 1:] = -means / scales
        log_evidence, mean, root = self.state.posterior
        root = self.basis @ np.tensordot(units, root.reshape(*mean.shape, -1), 1)
        mean = units @ mean @ self.basis.T
        mean[0] += self._offset
        return CurvePosterior(log_evidence, mean, root.reshape(mean.size, -1))

    def _errors(self) -> np.ndarray:
        """Residuals, scaled up for the degrees of freedom that the curves took."""
        n = np.count_nonzero(~np.isnan(self._values).all(axis=1))
        inflation = np.sqrt(n / (n - len(self.hyperparameters)))
        return inflation * (self._values - self.fitted @ self.basis.T)

    def settle(self) -> None:
        """Alternate between S and the curves, which an S that held their effects has shrunk."""
        for _ in range(MAX_ALTERNATIONS):
            before = self.state.posterior.log_evidence
            self.state = self._state(self._errors(), self.state.h)
            if self.state.posterior.log_evidence < before + 1:
                break
        self._refit()
        self.is_stale = False

    def _refit(self) -> None:
        """Estimate S, and climb the grid of h from where it stands."""
        errors = self._errors()
        self.state = self._state(errors, self.state.h)
        if self._related is None:
            return
        start = H_GRID.index(self.state.h)
        for path in (H_GRID[:start][::-1], H_GRID[start + 1 :]):
            for h in path:
                trial = self._state(errors, h)
                if trial.posterior.log_evidence <= self.state.posterior.log_evidence:
                    break
                self.state = trial
            if self.state.h != H_GRID[start]:
                break

    def _state(self, errors: np.ndarray, h: float) -> State:
        likelihood: Likelihood
        if self._related is None or h == 0:
            residual = self._covariance(errors)
            likelihood = Unrelated(self._values, self.basis, residual)
        else:
            related = self._related._replace(h=h)
            # Gaps rule out the rotation; V has mean diagonal 1, so plain residuals estimate S too.
            has_gaps = np.isnan(errors).any()
            residual = self._covariance(errors if has_gaps else related.whiten(errors.T).T)
            likelihood = Related(self._values, self.basis, residual, related)
        return State(h, residual, likelihood, self._condition(likelihood))

    def _covariance(self, errors: np.ndarray) -> np.ndarray:
        floor = noise.FLOOR * self.priors.variance
        if self._residuals == "independent":
            return noise.fit_independent(errors, floor)
        if self._residuals == "ar1":
            return noise.fit_ar1(errors, self._times, floor)
        self._unstructured = noise.fit_unstructured(errors, self.basis, floor, self._unstructured)
        return self._unstructured.covariance(self.basis)

    def _roots(self) -> list[np.ndarray]:
        return [self.priors.root(each) for each in self.hyperparameters]

    def _condition(self, likelihood: Likelihood) -> CurvePosterior:
        return condition(*_quadratic(likelihood, self.design), self._roots(), likelihood.log_null)

    def _tune_fixed_terms(self) -> None:
        """Empirical Bayes for the intercept and each covariate, given the others' means.

        Their magnitude is at least the trait's variance: a covariate shrunk towards zero
        would leave its effect to the markers that correlate with it.
        """
        likelihood, mean = self.state.likelihood, self.state.posterior.mean
        information, score = _quadratic(likelihood, self.design)
        unexplained = score - information @ mean.ravel()
        for j, own in enumerate(np.arange(mean.size).reshape(mean.shape)):
            block = information[np.ix_(own, own)]
            self.hyperparameters[j] = self.priors.optimise(
                block, unexplained[own] + block @ mean[j], self.priors.variance
            ).hyperparameters
        self.state = self.state._replace(posterior=self._condition(likelihood))


def _quadratic(likelihood: Likelihood, design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return likelihood.information(design), (design.T @ likelihood.scores).ravel()
