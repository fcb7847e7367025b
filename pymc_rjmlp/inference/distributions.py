"""`Patterns` and `Regression`: the model's two lines inside `pm.Model()`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable as GraphVariable

from pymc_rjmlp.data.catalog import Catalog
from pymc_rjmlp.data.study import Study, check_trait
from pymc_rjmlp.data.targets import Cohorts
from pymc_rjmlp.inference.graph import Variable, add_dimension, add_part, initial_values, part_of
from pymc_rjmlp.inference.likelihood import Likelihood
from pymc_rjmlp.inference.structure_prior import StructurePrior

_SIZE_PRIOR_TOP = 60


def Patterns(
    name: str,
    catalog: Catalog,
    *,
    rate: Any = None,
    size_prior: Any = None,
    transcript_weights: Any = None,
    pattern_weights: Any = None,
    min_active: int = 0,
    max_active: int | None = None,
    pooled: bool = False,
    slots: int | Mapping[str, int] = 0,
) -> Variable:
    """The active patterns of each trait: sorted rows of the catalog, padded with −1.

    Each of the first four options takes numbers or any PyMC expression, shared by the traits or
    with a leading axis of traits.

    Parameters
    ----------
    rate
        The Poisson rate of the number of active candidates. By default it is learned, as the
        variable `<name>_rate` ~ Exponential(1).
    size_prior
        In place of the Poisson: the probabilities of 0, 1, 2 … active candidates, or a discrete
        distribution such as `pm.NegativeBinomial.dist(mu=2, alpha=1)`.
    transcript_weights, pattern_weights
        Positive weights in place of the catalog's: one per row of `catalog.candidates`, and one per
        pattern. Only their ratios matter.
    min_active
        The fewest active candidates of each trait.
    max_active
        The most in a pool. By default there is no limit that the posterior would reach.
    pooled
        Let all traits share one size prior. By default each trait has its own.
    slots
        Room for at least this many active patterns, for all traits or by name. A pilot search
        chooses it, and sampling stops with an error if that ever proves too little.
    """
    if not isinstance(catalog, Catalog):
        raise ValueError(f"rj.Patterns needs an rj.Catalog, not a {type(catalog).__name__}.")
    if not catalog.study.traits:
        raise ValueError("The study has no traits. Give rj.Study a table of phenotypes.")
    for option, value in (("min_active", min_active), ("max_active", max_active or 0)):
        if not isinstance(value, int | np.integer) or value < 0:
            raise ValueError(f"{option} is {value!r}, but must be a whole number, 0 or more.")
    if rate is not None and size_prior is not None:
        raise ValueError("size_prior replaces the Poisson prior, so rate cannot be given with it.")
    if _is_bare_distribution(size_prior):
        top = _SIZE_PRIOR_TOP if max_active is None else max_active
        size_prior = pt.exp(pm.logp(size_prior, np.arange(top + 1)))
    n_traits = len(catalog.study.traits)
    n_pools = 1 if pooled else n_traits
    params = as_variables(
        rate=rate,
        size_prior=size_prior,
        transcript_weights=transcript_weights,
        pattern_weights=pattern_weights,
    )
    values, is_random = initial_values(params)
    n_sizes = np.atleast_1d(values.get("size_prior", 0)).shape[-1]
    check_values(values, "rate", (n_pools,))
    check_values(values, "size_prior", (n_pools, n_sizes), least_ndim=1, may_be_zero=True)
    check_values(
        values, "transcript_weights", (n_traits, catalog.n_candidates), 1, may_be_zero=True
    )
    check_values(values, "pattern_weights", (n_traits, len(catalog)), 1, may_be_zero=True)
    if size_prior is not None:
        max_active = n_sizes - 1 if max_active is None else min(max_active, n_sizes - 1)
    largest = float(np.max(values.get("rate", 1.0))) * (3 if is_random and rate is not None else 1)
    room = n_sizes if size_prior is not None else int(largest + 6 * np.sqrt(largest)) + 13
    if not isinstance(slots, Mapping):
        room, slots = max(room, slots - min_active), {}
    law = StructurePrior(catalog, int(min_active), max_active, pooled, room, slots)
    trait = add_dimension("trait", name, catalog.study.traits)
    if rate is None and size_prior is None:
        rate = add_part(law, "rate", f"{name}_rate", "Exponential", () if pooled else (trait,))
        params = {"rate": rate} | params
    dims = (trait, add_dimension("slot", name))
    return add_part(law, "patterns", name, "Patterns", dims, dtype="int32", **params)


def Regression(
    name: str,
    patterns: Variable,
    *,
    observed: Any = None,
    g: Any = None,
    noise_prior: Sequence[Any] | None = None,
    offset: Any = None,
    heritability: float | None = None,
) -> Variable:
    """Normal traits whose mean is an intercept, the study's covariates and the active patterns.

    It adds the variables `<name>_effects`, `<name>_sigma2` and `<name>_coefficients`.

    Parameters
    ----------
    observed
        Individuals × traits in the order of `study.phenotypes`, which is the default; NaN is
        missing. A data frame is joined by id.
    g
        The scale of Zellner's prior on the effects. By default it is learned, as `<name>_g`.
    noise_prior
        (ν, γ), for σ² ~ InverseGamma(ν/2, γ/2). The default (0, 0) is free of units, and improper.
    offset
        Any further term of the mean. It broadcasts to individuals × traits.
    heritability
        Under kinship, fixes the background's share of the noise instead of estimating it.
    """
    cohorts = Cohorts(structure_prior_of(patterns, "Regression").catalog)
    return add_regression(name, patterns, cohorts, g, observed, noise_prior, offset, heritability)


def add_regression(
    name: str,
    patterns: Variable,
    cohorts: Cohorts,
    g: Any,
    observed: Any = None,
    noise_prior: Sequence[Any] | None = None,
    offset: Any = None,
    heritability: float | None = None,
) -> Variable:
    """`Regression`, with designs and pilots that another model of the same traits may share."""
    prior = patterns.owner.op.law
    catalog, study = prior.catalog, prior.catalog.study
    if study.is_timecourse:
        raise ValueError("This study is a time course: use rj.CurveRegression or rj.fit_curves.")
    if noise_prior is not None and not (
        isinstance(noise_prior, Sequence) and len(noise_prior) == 2
    ):
        raise ValueError("noise_prior must be a pair (nu, gamma), for InverseGamma(nu/2, gamma/2).")
    if heritability is not None and not (study.has_kinship and 0 <= heritability < 1):
        raise ValueError("heritability must be from 0 to below 1, and needs a study with kinship.")
    nu, gamma = noise_prior or (None, None)
    shape = study.phenotypes.shape
    observed = aligned(study, observed)
    params = as_variables(g=g, nu=nu, gamma=gamma, offset=offset)
    if "offset" in params and params["offset"].ndim == 1 and shape[1] == 1:
        params["offset"] = params["offset"][:, None]
    values, _ = initial_values(params | {"observed": pt.as_tensor(observed)})
    check_values(values, "g", shape[1:])
    check_values(values, "nu", shape[1:], may_be_zero=True)
    check_values(values, "gamma", shape[1:], may_be_zero=True)
    _check_shape("offset", values.get("offset", 0.0), shape)
    if values["observed"].shape != shape:
        raise ValueError(
            f"observed has the shape {values['observed'].shape}, but the study has {shape[0]} "
            f"individuals and {shape[1]} traits. To model fewer traits, use catalog.select."
        )
    if not np.isfinite(values.get("offset", 0.0)).all():
        raise ValueError("offset holds a missing or infinite value.")

    targets, shifted = [], values["observed"] - values.get("offset", 0.0)
    for trait, column in zip(study.traits, shifted.T, strict=True):
        check_trait(trait, column)
        targets.append(cohorts.target(trait, column, heritability))
    prior.offer(study.traits, [t.weights for t in targets], [t.pilot.cap for t in targets])
    law = Likelihood(prior, targets)

    model = pm.modelcontext(None)
    trait, slot = model.named_vars_to_dims[patterns.name]
    column = add_dimension("column", name)
    model.set_dim(slot, prior.n_slots)
    model.set_dim(column, catalog.layout.width)
    terms = add_dimension("covariate", name, ["intercept", *study.covariates.columns])
    noise = {key: params[key] for key in ("nu", "gamma") if key in params}
    sigma2 = add_part(
        law, "sigma2", f"{name}_sigma2", "InverseGamma" if noise else "Jeffreys", (trait,), **noise
    )
    g = params["g"] if "g" in params else add_part(law, "g", f"{name}_g", "InverseGamma", (trait,))
    linear = {"patterns": patterns}
    linear["effects"] = add_part(
        law,
        "effects",
        f"{name}_effects",
        "Zellner",
        (trait, slot, column),
        **linear,
        g=g,
        sigma2=sigma2,
    )
    linear["coefficients"] = add_part(
        law, "coefficients", f"{name}_coefficients", "Flat", (trait, terms)
    )
    if "offset" in params:
        linear["offset"] = params["offset"]
    if law.is_complete:
        dims: tuple[str, ...] = (add_dimension("individual", name, list(study.individuals)), trait)
    else:
        rows, columns = np.nonzero(law.observed)
        cells = study.individuals[rows] + ":" + study.phenotypes.columns[columns]
        dims = (add_dimension("observation", name, list(cells)),)
    return add_part(
        law,
        "outcome",
        name,
        "Regression",
        dims,
        observed=law.as_outcome(observed),
        **linear,
        sigma2=sigma2,
    )


def structure_prior_of(patterns: Any, caller: str) -> StructurePrior:
    """The law of a `Patterns` variable that no regression has claimed yet."""
    op = part_of(patterns) if isinstance(patterns, GraphVariable) else None
    if op is None or op.part != "patterns":
        raise ValueError(f"rj.{caller} needs the variable that rj.Patterns returned.")
    for other in pm.modelcontext(None).observed_RVs:
        if part_of(other) and patterns in other.owner.inputs:
            raise ValueError(
                f"{patterns.name!r} already belongs to the regression {other.name!r}. "
                "Give each regression its own rj.Patterns."
            )
    return op.law


def aligned(study: Study, observed: Any) -> Any:
    """Observed values as individuals × columns of the study: an array, or a PyMC variable."""
    if observed is None:
        observed = study.phenotypes
    if isinstance(observed, pd.Series):
        observed = observed.to_frame(study.traits[0])
    if isinstance(observed, pd.DataFrame):
        table = observed.rename(index=str, columns=str)
        if not (set(table.index) >= set(study.individuals) and set(table) >= set(study.traits)):
            raise ValueError(
                "observed is a data frame without all of the study's ids as its index and all of "
                "its traits as columns. Pass study.phenotypes, or an array in its order."
            )
        observed = table.loc[study.individuals, study.traits]
    if not isinstance(observed, GraphVariable):
        observed = np.ma.filled(np.ma.asarray(observed, dtype=float), np.nan)
    return observed[:, None] if observed.ndim == 1 else observed


def as_variables(**params: Any) -> dict[str, Variable]:
    """The options that are set, as float variables."""
    for name, value in params.items():
        if _is_bare_distribution(value):
            raise ValueError(f"{name} is a .dist(). Give it a name, as a variable of the model.")
    return {
        name: pt.cast(value, "float64")
        if isinstance(value, GraphVariable)
        else pt.constant(np.array(value, dtype=float))
        for name, value in params.items()
        if value is not None
    }


def _is_bare_distribution(value: Any) -> bool:
    op = getattr(getattr(value, "owner", None), "op", None)
    is_random = isinstance(op, pm.logprob.abstract.MeasurableOp)
    return is_random and value not in pm.modelcontext(None).basic_RVs


def _check_shape(name: str, value: Any, shape: tuple[int, ...], least_ndim: int = 0) -> None:
    given = np.shape(value)
    fits = all(a in (1, b) for a, b in zip(given[::-1], shape[::-1], strict=False))
    if not fits or len(given) > len(shape) or (least_ndim and given[-1:] != shape[-1:]):
        raise ValueError(f"{name} has the shape {given}, which does not fit {shape}.")


def check_values(
    values: dict[str, Any],
    name: str,
    shape: tuple[int, ...],
    least_ndim: int = 0,
    may_be_zero: bool = False,
) -> None:
    """Refuse an option of the wrong shape, or one that is not positive."""
    if name not in values:
        return
    value = values[name]
    _check_shape(name, value, shape, least_ndim)
    if not np.all(np.isfinite(value) & ((value >= 0) if may_be_zero else (value > 0))):
        raise ValueError(f"{name} must be positive and finite, but holds {np.min(value):g}.")
