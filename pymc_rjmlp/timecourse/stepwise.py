"""Forward selection of effect curves (Vanhatalo, Li and Sillanpää 2019)."""

from typing import NamedTuple

import numpy as np

from pymc_rjmlp.timecourse.candidates import Candidates
from pymc_rjmlp.timecourse.hyperparameters import Hyperparameters
from pymc_rjmlp.timecourse.model import CurveModel
from pymc_rjmlp.timecourse.posterior import CurvePosterior

MAX_STEPS = 50
N_FINALISTS = 10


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
    values: np.ndarray,
    times: np.ndarray,
    candidates: Candidates,
    *,
    covariates: np.ndarray | None = None,
    kinship: np.ndarray | None = None,
    kernel: str = "matern52",
    residuals: str = "unstructured",
    pi: float | None = None,
    max_active: int = MAX_STEPS,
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
    n_observed = int(np.count_nonzero(~np.isnan(values).all(axis=1)))
    fixed = np.empty((len(values), 0)) if covariates is None else covariates
    model = CurveModel(values, times, fixed, kernel, residuals, kinship)
    log_odds = None if pi is None else len(times) * np.log(pi / (1 - pi))
    # Half of the degrees of freedom stay with the residual covariance.
    max_columns = (n_observed + len(model.hyperparameters)) // 2
    steps: list[Step] = []
    while True:
        step = _best_step(model, candidates, steps, log_odds)
        if step is not None and len(steps) < max_active and step.rows.stop <= max_columns:
            model.add(candidates.read(step.pattern), step.hyperparameters)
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
    design, d = model.design, len(model.hyperparameters)
    rough = log_priors + candidates.scan(model.state.likelihood, model.priors, design, model.fitted)
    finalists = np.argsort(-rough, kind="stable")[: min(N_FINALISTS, n_open)]
    blocks = [candidates.read(pattern) for pattern in finalists]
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
