"""Forward selection of effect curves (Vanhatalo, Li and Sillanpää 2019)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pymc_rjmlp.timecourse.candidates import Candidates
from pymc_rjmlp.timecourse.hyperparameters import KERNELS, Hyperparameters
from pymc_rjmlp.timecourse.likelihood import n_coupled_cells
from pymc_rjmlp.timecourse.model import CurveModel
from pymc_rjmlp.timecourse.posterior import CurvePosterior

RESIDUALS = ("unstructured", "independent", "ar1")
N_FINALISTS = 10
MAX_COUPLED_CELLS = 12_000


class Step(NamedTuple):
    """A selected pattern, with its evidence and prior odds given the earlier steps.

    ``rows`` are its columns' places among the curves.
    """

    pattern: int
    rows: range
    hyperparameters: Hyperparameters
    log_bayes_factor: float
    log_prior_odds: float


class StepwiseFit(NamedTuple):
    """The selected patterns in order, and the model that holds them all.

    ``curves`` has a row for the intercept, each covariate and each selected column, in the
    data's own units, and ``hyperparameters`` an entry for each row. ``residual`` is
    times × times, and ``h`` the kinship's share of it. ``reached_limit`` says that the
    search ended for lack of room while a further pattern still had support.
    """

    steps: list[Step]
    curves: CurvePosterior
    hyperparameters: list[Hyperparameters]
    residual: np.ndarray
    h: float
    reached_limit: bool


def select_curves(
    values: ArrayLike,
    times: ArrayLike,
    candidates: Candidates,
    *,
    covariates: ArrayLike | None = None,
    kinship: ArrayLike | None = None,
    kernel: str = "matern52",
    residuals: str = "unstructured",
    pi: float | None = None,
    max_active: int = 50,
) -> StepwiseFit:
    """Add the pattern that most raises the posterior, until none does.

    ``values`` is individuals × times with NaN where not observed, and ``covariates``
    individuals × covariates without an intercept. Each step scans all patterns at fixed
    hyperparameters, then finds the exact evidence and best hyperparameters of the leaders.

    By default a model of k patterns has prior 2⁻ᵏ / C(q, k), and Bayes factors are averaged
    over the hyperparameters, because a maximised one overstates the evidence. With ``pi``
    the published rule applies: the maximised Bayes factor must exceed ((1 - π) / π)^m, for
    m times. The published settings are ``residuals="independent", pi=0.2``.
    """
    values, times = np.asarray(values, float), np.asarray(times, float)
    _check_options(kernel, residuals, pi, max_active)
    _check_curves(values, times)
    n = len(values)
    n_observed = int(np.count_nonzero(~np.isnan(values).all(axis=1)))
    fixed = _covariates(covariates, n, n_observed)
    model = CurveModel(values, times, fixed, kernel, residuals, _kinship(kinship, values))
    log_odds = None if pi is None else len(times) * np.log(pi / (1 - pi))
    # Half of the degrees of freedom stay with the residual covariance.
    max_columns = (n_observed + len(model.hyperparameters)) // 2
    steps: list[Step] = []
    while True:
        step = _best_step(model, candidates, steps, log_odds)
        if step is not None and len(steps) < max_active and step.rows.stop <= max_columns:
            model.add(candidates.read(candidates.indices(step.pattern), n), step.hyperparameters)
            steps.append(step)
        elif model.is_stale:
            model.settle()
        else:
            break
    h, residual = model.state.h, model.state.residual
    return StepwiseFit(steps, model.curves(), model.hyperparameters, residual, h, step is not None)


def _best_step(
    model: CurveModel, candidates: Candidates, steps: list[Step], log_odds: float | None
) -> Step | None:
    log_priors = candidates.log_prior_odds([step.pattern for step in steps], log_odds)
    n_open = np.isfinite(log_priors).sum()
    if not n_open:
        return None
    n, d = (design := model.design).shape
    rough = log_priors + candidates.scan(model.state.likelihood, model.priors, design, model.fitted)
    finalists = np.argsort(-rough, kind="stable")[: min(N_FINALISTS, n_open)]
    blocks = [candidates.read(candidates.indices(pattern), n) for pattern in finalists]
    offers = [
        Step(
            int(pattern),
            range(d, d + len(block)),
            evidence.hyperparameters,
            evidence.log_averaged if log_odds is None else evidence.log_best,
            float(log_priors[pattern]),
        )
        for pattern, block, evidence in zip(finalists, blocks, model.evidence(blocks), strict=True)
    ]
    # Prior odds can exceed 1, and must not admit a pattern that the data speak against.
    offers = [step for step in offers if step.log_bayes_factor > max(0, -step.log_prior_odds)]
    return max(offers, key=lambda step: step.log_bayes_factor + step.log_prior_odds, default=None)


def _check_options(kernel: str, residuals: str, pi: float | None, max_active: int) -> None:
    for name, value, choices in (("kernel", kernel, KERNELS), ("residuals", residuals, RESIDUALS)):
        if value not in choices:
            raise ValueError(f"{name} is {value!r}. Choose one of {', '.join(choices)}.")
    if pi is not None and not 0 < pi < 1:
        raise ValueError(f"pi is {pi!r}. Give a probability between 0 and 1, such as 0.2.")
    if max_active < 0:
        raise ValueError(f"max_active is {max_active!r}. Give a count of 0 or more.")


def _check_curves(values: np.ndarray, times: np.ndarray) -> None:
    if values.ndim != 2 or times.shape != values.shape[1:]:
        raise ValueError(
            f"values has shape {values.shape} and times {times.shape}. Give a row to each "
            "individual and a column to each time."
        )
    if not np.isfinite(times).all() or len(np.unique(times)) < len(times):
        raise ValueError("times has a repeated or non-finite entry. Give each time once.")
    if np.isinf(values).any():
        i, j = np.argwhere(np.isinf(values))[0]
        raise ValueError(f"values is infinite in row {i} at time {times[j]:g}. Use NaN for a gap.")


def _covariates(covariates: ArrayLike | None, n: int, n_observed: int) -> np.ndarray:
    matrix = np.empty((n, 0)) if covariates is None else np.asarray(covariates, float)
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    if matrix.ndim != 2 or len(matrix) != n or not np.isfinite(matrix).all():
        raise ValueError(
            f"covariates has shape {matrix.shape}. Give {n} rows, one per individual, without gaps."
        )
    if n_observed < matrix.shape[1] + 3:
        raise ValueError(
            f"Only {n_observed} individuals have a value. With {matrix.shape[1]} covariates, "
            f"at least {matrix.shape[1] + 3} are needed."
        )
    return matrix


def _kinship(kinship: ArrayLike | None, values: np.ndarray) -> np.ndarray | None:
    if kinship is None:
        return None
    matrix, n = np.asarray(kinship, float), len(values)
    if matrix.shape != (n, n) or not np.isfinite(matrix).all() or matrix.trace() <= 0:
        raise ValueError(
            f"kinship has shape {matrix.shape}. Give a finite {n} × {n} matrix with a positive "
            "diagonal."
        )
    if n_coupled_cells(values) > MAX_COUPLED_CELLS:
        n_missing = np.isnan(values).sum()
        raise ValueError(
            f"With a kinship, either the missing cells ({n_missing:,}) or the observed ones "
            f"({values.size - n_missing:,}) must number at most {MAX_COUPLED_CELLS:,}. Merge "
            "nearby times, or use principal components as covariates in place of the kinship."
        )
    return matrix
