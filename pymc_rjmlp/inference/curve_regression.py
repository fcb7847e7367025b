"""`CurveRegression`: the line of a `pm.Model()` for a trait that is followed over time."""

from typing import Any

import numpy as np
import pymc as pm

from pymc_rjmlp.inference.curve_likelihood import CurveLikelihood
from pymc_rjmlp.inference.curve_target import CurveOptions, CurveTarget
from pymc_rjmlp.inference.distributions import aligned, structure_prior_of
from pymc_rjmlp.inference.graph import Variable, add_dimension, add_part, params_of, part_of


def CurveRegression(
    name: str,
    patterns: Variable,
    *,
    observed: Any = None,
    kernel: str = "matern",
    residuals: Any = "unstructured",
    length_scale: Any = None,
    magnitude: Any = None,
    heritability: float | None = None,
    robust: bool = True,
) -> Variable:
    """A time course with a curve for the intercept, each covariate and each active column.

    It adds the variables `<name>_effects` and `<name>_coefficients`, which are curves on a basis,
    `<name>_covariance` and `<name>_nugget` for the residuals, and the prior's `<name>_length_scale`
    and `<name>_magnitude`. After `rj.annotate`, `rj.curves` gives the effects over time.

    Parameters
    ----------
    observed
        Individuals × times in the order of `study.phenotypes`, which is the default; NaN is a
        missed visit. A data frame is joined by id.
    kernel
        The prior of an effect curve: "matern" (the same as "matern52"), "matern32", "matern12" or
        "pspline".
    residuals
        The covariance over time of one individual's residuals: "unstructured", "ar1",
        "independent", or a known matrix of times × times.
    length_scale, magnitude
        A number, or a list of equally likely ones, in place of the default grid. The first is a
        share of the study's span. The second is the share of the variance that a column explains.
    heritability
        Under kinship, fixes the background's share of the noise instead of estimating it.
    robust
        With unstructured residuals, give each curve that is far from the rest a larger variance.
    """
    catalog = structure_prior_of(patterns, "CurveRegression").catalog
    options = CurveOptions(kernel, residuals, length_scale, magnitude, heritability, robust)
    values = aligned(catalog.study, observed)
    if not isinstance(values, np.ndarray):
        raise ValueError("observed must be an array or a data frame, not a variable of the model.")
    target = CurveTarget(catalog, values, options)
    target.search()
    return add_curves(name, patterns, target)


def add_curves(name: str, patterns: Variable, target: CurveTarget) -> Variable:
    """Add a prepared time course's variables to the model in context."""
    prior, model = patterns.owner.op.law, pm.modelcontext(None)
    prior.offer([target.name], [target.weights], [target.pilot.cap])
    law, study = CurveLikelihood(prior, target), prior.catalog.study
    trait, slot = _as_one_trait(model, patterns, target.name)
    column, basis, other = (add_dimension(dim, name) for dim in ("column", "basis", "basis_bis"))
    for dim, length in zip((slot, column, basis), law.effects_shape[1:], strict=True):
        model.set_dim(dim, length)
    model.set_dim(other, target.data.rank)
    terms = add_dimension("covariate", name, ["intercept", *study.covariates.columns])

    def add(part: str, label: str, *dims: str, **params: Variable) -> dict[str, Variable]:
        return {part: add_part(law, part, f"{name}_{part}", label, (trait, *dims), **params)}

    scales = add("length_scale", "Grid") | add("magnitude", "Grid")
    noise = add("covariance", type(target.problem.noise).__name__, basis, other)
    noise |= add("nugget", "Jeffreys")
    linear = {"patterns": patterns}
    linear |= add("effects", "GaussianProcess", slot, column, basis, **linear, **scales)
    linear |= add("coefficients", "Flat", terms, basis)
    rows, times = np.nonzero(target.data.seen)
    cells = study.individuals[rows] + ":" + study.phenotypes.columns[target.columns[times]]
    dims = (add_dimension("observation", name, list(cells)),)
    y = target.data.values[rows, times]
    return add_part(law, "outcome", name, "CurveRegression", dims, observed=y, **linear, **noise)


def _as_one_trait(model: Any, patterns: Variable, trait: str) -> tuple[str, str]:
    """`Patterns` took each time for a trait. Give its variables just one, and return its dims."""
    dims, params = model.named_vars_to_dims, params_of(patterns)
    for key, value in params.items():
        n_rows = (value.type.shape[: value.ndim - (key != "rate")] or (1,))[0]
        if n_rows not in (1, None):
            raise ValueError(f"{key} has {n_rows} rows, but a time course is a single trait.")
    old, slot = dims[patterns.name]
    own = {variable.name for variable in (patterns, *params.values()) if part_of(variable)}
    if all(name in own or old not in used for name, used in dims.items()):
        model.set_dim(old, 1, [trait])
        return old, slot
    new = add_dimension("curve", patterns.name, [trait])
    for name in own:
        dims[name] = tuple(new if dim == old else dim for dim in dims[name])
    return new, slot
