"""`annotate`: make a trace stand on its own, without the model or the genotypes."""

from importlib.metadata import version
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from pymc_rjmlp.inference.graph import Variable, params_of, part_of, values_at
from pymc_rjmlp.inference.likelihood import Likelihood
from pymc_rjmlp.inference.runner import STATS
from pymc_rjmlp.inference.step import outcomes
from pymc_rjmlp.io.files import examples
from pymc_rjmlp.kernels.state import MOVES
from pymc_rjmlp.summaries import store
from pymc_rjmlp.summaries.estimates import TraitDraws, TraitResult
from pymc_rjmlp.summaries.tables import build_tables

_VERSIONS = {
    name: version(name) for name in ("pymc-rjmlp", "pymc", "pytensor", "arviz", "numba", "numpy")
}
_N_PRIOR_DRAWS = 20
_N_OFFSET_DRAWS = 250  # per chain


def annotate(idata: Any, model: Any = None, *, settings: dict[str, Any] | None = None) -> Any:
    """Store in `idata` what the summaries, plots and predictions need, and return it.

    Call it once after `pm.sample`, inside the model or with `model=`. It also names the dimensions
    of the step's statistics, trims the slots that no draw used, and adds each trait's number of
    active patterns and its variance explained to the posterior.
    """
    model = pm.Model.get_context(error_if_none=False) if model is None else model
    if model is None or not outcomes(model):
        raise ValueError("rj.annotate needs the model with its rj.Regression: pass model=.")
    if "rjmlp" in idata.posterior.attrs:
        return idata
    groups = {name: store.group_of(idata, name) for name in ("posterior", "sample_stats")}
    regressions = {rv.name: _annotate_regression(model, rv, groups) for rv in outcomes(model)}
    store.set_groups(idata, groups)
    sizes = groups["posterior"].sizes
    run = {"chains": sizes["chain"], "draws": sizes["draw"]}
    run["tune"] = int(groups["posterior"].attrs.get("tuning_steps", 0))
    facts = {"versions": _VERSIONS, "settings": run | (settings or {}), "regressions": regressions}
    store.write_facts(idata, facts)
    return idata


def _annotate_regression(
    model: Any, outcome: Variable, groups: dict[str, xr.Dataset]
) -> dict[str, Any]:
    law, patterns = outcome.owner.op.law, params_of(outcome)["patterns"]
    prior, catalog, posterior = law.prior, law.catalog, groups["posterior"]
    names = {
        op.part: rv.name for rv in model.free_RVs if (op := part_of(rv)) and op.law in (law, prior)
    }
    if absent := [name for name in names.values() if name not in posterior]:
        raise ValueError(f"rj.annotate needs {absent[0]!r} in the trace. Add it to var_names.")
    chain, draw, trait, slot = posterior[names["effects"]].dims[:4]
    if "patterns" not in names:  # fixed by an intervention
        (fixed,) = values_at({"x": model.rvs_to_values.get(patterns, patterns)}, model, [{}])
        shape = posterior[names["effects"]].shape[:4]
        names["patterns"] = patterns.name
        posterior[patterns.name] = (chain, draw, trait, slot), np.broadcast_to(fixed["x"], shape)
    sizes = (posterior[names["patterns"]].values >= 0).sum(axis=-1)
    posterior = posterior.isel({slot: slice(max(sizes.max(), 1))}).copy(deep=True)
    draws = {part: posterior[name].values for part, name in names.items()}

    raw = [f"{patterns.name}_{key}" for key in STATS]
    stats = {key: groups["sample_stats"][name].values for key, name in zip(STATS, raw, strict=True)}
    unnamed = [dim for name in raw for dim in groups["sample_stats"][name].dims[2:]]
    named = {
        "acceptance": ((chain, draw, trait, "move"), stats["acceptance"]),
        "log_evidence": ((chain, draw, trait), stats["log_evidence"]),
    }
    names |= {key: f"{patterns.name}_{key}" for key in named}
    groups["sample_stats"] = (
        groups["sample_stats"]
        .drop_dims(unnamed)
        .assign({names[key]: value for key, value in named.items()})
        .assign_coords({trait: prior.traits, "move": list(MOVES)})
    )

    size_prior, inclusion_prior = _prior_summary(model, patterns, prior, posterior)
    results, derived, notes = [], [], [*catalog.study.notes, *catalog.notes]
    for t, target in enumerate(law.targets):
        own = {part: array[:, :, t] for part, array in draws.items() if part != "rate"}
        facts = {
            "heritability": np.nan if target.heritability is None else target.heritability,
            "sweeps": int(stats["sweeps"][:, -1, t].mean()),
            "work": stats["work"][:, -1, t].mean(),
            "slots": prior.caps[t],
            "filled": bool(prior.is_room[t] and sizes[:, :, t].max() == prior.caps[t]),
        }
        values, effects, more = law.summarise(t, own)
        tallied = TraitDraws(
            own["patterns"], effects, stats["visited"][:, :, t], stats["mass"][:, :, t]
        )
        results.append(
            TraitResult(
                target.name,
                target.cohort,
                values,
                tallied,
                size_prior[t],
                inclusion_prior[t],
                facts,
                None if values is None else target,
            )
        )
        derived.append({"size": sizes[:, :, t]} | more)
        notes += _constant_patterns(catalog, target.cohort.plain.varies)
    for key in derived[0]:
        names[key] = f"{patterns.name if key == 'size' else outcome.name}_{key}"
        posterior[names[key]] = (chain, draw, trait), np.stack([d[key] for d in derived], axis=-1)
    groups["posterior"] = posterior

    tables = build_tables(catalog, results)
    is_polygenic = isinstance(law, Likelihood) and catalog.study.kinship_genotypes is not None
    if is_polygenic and "offset" in params_of(outcome):
        draws["less_offset"] = _less_offset(model, outcome, posterior)
    tables |= law.tables(draws, tables)
    groups |= {f"{outcome.name}_{name}": store.as_dataset(table) for name, table in tables.items()}
    return {
        "variables": names,
        "tables": list(tables),
        "notes": list(dict.fromkeys(notes)),
        "covariates": catalog.study.covariate_coding,
        "has_offset": "offset" in params_of(outcome),
        "n_snps": catalog.study.genotypes.n_snps,
        "n_patterns": len(catalog),
        "n_candidates": catalog.n_candidates,
    }


def _prior_summary(model: Any, patterns: Variable, prior: Any, posterior: xr.Dataset) -> Any:
    """Prior probabilities. A hyperparameter of the user's own is averaged over its posterior."""
    params = params_of(patterns) if part_of(patterns) else {}
    params = {name: value for name, value in params.items() if not part_of(value)}
    picks = np.linspace(0, posterior.sizes["draw"] - 1, _N_PRIOR_DRAWS).astype(int)
    own = [rv.name for rv in model.free_RVs if not part_of(rv) and rv.name in posterior]
    draws = [{name: posterior[name].values[0, i] for name in own} for i in picks]
    summaries = [prior.prior_summary(values) for values in values_at(params, model, draws)]
    return (np.mean(part, axis=0) for part in zip(*summaries, strict=True))


def _less_offset(model: Any, outcome: Variable, posterior: xr.Dataset) -> np.ndarray:
    """The traits less the offset's posterior mean; a target's values lack only its initial one."""
    own = {rv.name: posterior[rv.name].values for rv in model.free_RVs if rv.name in posterior}
    step = -(-posterior.sizes["draw"] // _N_OFFSET_DRAWS)
    draws = [
        {name: values[chain, draw] for name, values in own.items()}
        for chain in range(posterior.sizes["chain"])
        for draw in range(0, posterior.sizes["draw"], step)
    ]
    (observed,) = values_at({"y": model.rvs_to_values[outcome]}, model, [{}])
    offsets = values_at({"offset": params_of(outcome)["offset"]}, model, draws)
    mean = np.mean([at["offset"] for at in offsets], axis=0)
    return outcome.owner.op.law.as_matrix(observed["y"]) - mean


def _constant_patterns(catalog: Any, varies: np.ndarray) -> list[str]:
    constant = np.flatnonzero(~varies)
    if not len(constant):
        return []
    return [
        f"{len(constant):,} patterns ({examples(catalog.to_frame(constant[:4])['snps'])}) are "
        "constant among a trait's individuals, given its covariates, and have pip 0 for it."
    ]
