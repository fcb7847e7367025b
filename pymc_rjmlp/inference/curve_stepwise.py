"""Forward selection, with its result in the form of a sampled `CurveRegression`."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from pymc_rjmlp.data.catalog import Catalog
from pymc_rjmlp.data.memory import require_memory
from pymc_rjmlp.inference.annotation import annotate
from pymc_rjmlp.inference.curve_regression import add_curves
from pymc_rjmlp.inference.curve_target import CurveOptions, CurveTarget
from pymc_rjmlp.inference.distributions import Patterns
from pymc_rjmlp.inference.fitting import Settings
from pymc_rjmlp.kernels.columns import column_values
from pymc_rjmlp.kernels.jit import NEVER
from pymc_rjmlp.kernels.state import MOVES
from pymc_rjmlp.summaries import store
from pymc_rjmlp.timecourse.candidates import Candidates
from pymc_rjmlp.timecourse.likelihood import n_coupled_cells
from pymc_rjmlp.timecourse.stepwise import MAX_STEPS, StepwiseFit, select_curves

MAX_COUPLED_CELLS = 12_000
_NOTE = (
    "Forward selection gives one structure: a pip of 1 means selected, not certain, and the bands "
    "take that structure for granted."
)


def fit_stepwise(
    catalog: Catalog, settings: Settings, options: CurveOptions, pi: float | None
) -> Any:
    """Independent draws of the curves under the one selected structure, annotated."""
    options = replace(options, robust=False)
    values = catalog.study.phenotypes.to_numpy(dtype=float)
    target = CurveTarget(catalog, values, options, settings.chains * settings.draws)
    _check_size(target.data.values, catalog.study.has_kinship)
    fit = _select(catalog, target, pi, settings.max_active)
    target.heritability = fit.h if catalog.study.has_kinship else None
    with pm.Model() as model:
        slots = len(fit.steps) + 1
        add_curves("y", Patterns("patterns", catalog, slots=slots), target)
    shape = settings.chains, settings.draws
    parts = _draws(catalog, target, fit, shape, np.random.default_rng(settings.random_seed))
    names = {rv.owner.op.part: rv.name for rv in model.free_RVs}
    coords = {"chain": np.arange(shape[0]), "draw": np.arange(shape[1])}
    posterior = xr.Dataset(
        {
            names[part]: (("chain", "draw", *model.named_vars_to_dims[names[part]]), values)
            for part, values in parts.items()
        },
        coords | {dim: list(model.coords[dim]) for dim in ("trait", "covariate")},
    )
    patterns = parts["patterns"]
    stats = {
        "visited": patterns,
        "mass": (patterns >= 0).astype(np.float32),
        "acceptance": np.zeros((*shape, 1, len(MOVES))),
        "log_evidence": np.full((*shape, 1), sum(step.log_bayes_factor for step in fit.steps)),
        "sweeps": np.zeros((*shape, 1), int),
        "work": np.zeros((*shape, 1)),
    }
    sample_stats = xr.Dataset(
        {
            f"patterns_{key}": (("chain", "draw", *(f"{key}_{i}" for i in range(2, x.ndim))), x)
            for key, x in stats.items()
        },
        coords,
    )
    idata = store.from_groups({"posterior": posterior, "sample_stats": sample_stats})
    annotate(idata, model, settings=asdict(settings) | {"tune": 0})
    _describe_steps(idata, catalog, target.name, fit)
    return idata


def _check_size(values: np.ndarray, has_kinship: bool) -> None:
    """Forward selection holds matrices of times × times, and under kinship of cells × cells."""
    n_coupled, n_times = has_kinship * n_coupled_cells(values), values.shape[1]
    remedy = "Merge nearby times"
    if has_kinship:
        remedy += ", or use principal components as covariates in place of the kinship"
    if n_coupled > MAX_COUPLED_CELLS:
        n_missing = np.isnan(values).sum()
        raise ValueError(
            f"With a kinship, either the missing cells ({n_missing:,}) or the observed ones "
            f"({values.size - n_missing:,}) must number at most {MAX_COUPLED_CELLS:,}. {remedy}."
        )
    size = 8 * 4 * (n_times**2 + n_coupled**2)
    require_memory(size, f"Forward selection at {n_times:,} times", remedy + ".")


def _select(
    catalog: Catalog, target: CurveTarget, pi: float | None, max_active: int | None
) -> StepwiseFit:
    layout, study, log_weights = catalog.layout, catalog.study, target.weights.log_pattern
    candidates = Candidates(
        lambda columns: column_values(layout.sources, columns),
        layout.start,
        layout.column,
        layout.candidate,
        np.where(log_weights > NEVER, log_weights, -np.inf),
    )
    return select_curves(
        target.data.values,
        target.data.times,
        candidates,
        covariates=target.cohort.covariates[:, 1:],
        kinship=study.kinship,
        kernel=target.options.kernel,
        residuals=target.options.residuals,
        pi=pi,
        max_active=MAX_STEPS if max_active is None else max_active,
    )


def _draws(
    catalog: Catalog,
    target: CurveTarget,
    fit: StepwiseFit,
    shape: tuple[int, int],
    rng: np.random.Generator,
) -> dict[str, np.ndarray]:
    """The variables of the model by part, as (chain, draw, 1, …)."""
    data, kept, n_draws = target.data, target.cohort.kept, shape[0] * shape[1]
    to_basis, mean = np.linalg.pinv(data.basis), fit.curves.mean.copy()
    mean[0] -= data.offset
    root = to_basis @ fit.curves.root.reshape(*mean.shape, -1)
    on_basis = fit.curves._replace(mean=mean @ to_basis.T, root=root.reshape(-1, root.shape[-1]))
    curves = on_basis.draw(n_draws, rng)
    coefficients = np.zeros((n_draws, 1 + catalog.study.covariates.shape[1], data.rank))
    coefficients[:, kept] = curves[:, : len(kept)]
    patterns = np.full(max(len(fit.steps), 1), -1, np.int32)
    effects = np.zeros((n_draws, len(patterns), catalog.layout.width, data.rank))
    for slot, step in enumerate(sorted(fit.steps)):
        patterns[slot], effects[:, slot, : len(step.rows)] = step.pattern, curves[:, step.rows]

    inner, nugget = to_basis @ fit.residual @ to_basis.T, 0.0
    if data.is_projected:
        outside = fit.residual.trace() - np.vdot(inner, data.basis.T @ data.basis)
        nugget = outside / (len(data.times) - data.rank)
        inner += nugget * (np.eye(data.rank) - to_basis @ to_basis.T)
    # Each locus has hyperparameters of its own; the model's stand for their geometric mean.
    own = [step.hyperparameters for step in fit.steps] or fit.hyperparameters[:1]
    magnitude, length_scale = np.exp(np.log(own).mean(axis=0))
    fixed = {
        "patterns": patterns,
        "covariance": inner,
        "nugget": nugget,
        "length_scale": length_scale,
        "magnitude": magnitude / data.variance,
    }
    drawn = {part: np.broadcast_to(x, (n_draws, *np.shape(x))) for part, x in fixed.items()}
    drawn |= {"effects": effects, "coefficients": coefficients}
    drawn["rate"] = rng.gamma(1 + len(fit.steps), 0.5, n_draws)
    return {part: x.reshape(*shape, 1, *x.shape[1:]) for part, x in drawn.items()}


def _describe_steps(idata: Any, catalog: Catalog, trait: str, fit: StepwiseFit) -> None:
    """Store the table `steps`, and say how to read the result."""
    order = np.array([step.pattern for step in fit.steps], int)
    steps = pd.DataFrame({"trait": trait, "step": 1 + np.arange(len(order)), "pattern": order})
    steps = steps.join(catalog.to_frame(order)[["transcript", "snps"]], on="pattern").assign(
        log_bayes_factor=np.array([step.log_bayes_factor for step in fit.steps]),
        log_prior_odds=np.array([step.log_prior_odds for step in fit.steps]),
        length_scale=np.array([step.hyperparameters.length_scale for step in fit.steps]),
        magnitude=np.array([step.hyperparameters.magnitude for step in fit.steps]),
    )
    store.set_group(idata, "y_steps", store.as_dataset(steps))
    facts = store.read_facts(idata)
    about = facts["regressions"]["y"]
    about["tables"].append("steps")
    about["notes"].append(_NOTE)
    if fit.reached_limit:
        about["notes"].append(f"The search stopped at its limit of {len(order)} patterns.")
    store.write_facts(idata, facts)
