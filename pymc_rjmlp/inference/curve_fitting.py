"""`fit_curves`: the default model for a time course."""

from dataclasses import fields
from functools import cache
from typing import Any

import pymc as pm
from threadpoolctl import threadpool_limits

from pymc_rjmlp.data.catalog import Catalog
from pymc_rjmlp.data.seeds import whole_seed
from pymc_rjmlp.inference.curve_regression import add_curves
from pymc_rjmlp.inference.curve_stepwise import fit_stepwise
from pymc_rjmlp.inference.curve_target import CurveOptions, CurveTarget
from pymc_rjmlp.inference.distributions import Patterns
from pymc_rjmlp.inference.fitting import Settings, fit_traits
from pymc_rjmlp.summaries import store

METHODS = ("mcmc", "stepwise")
# A move costs as many times more than a scalar trait's as there are basis curves.
PRECISION = 0.02
TUNE = 50  # the noise and the hyperparameters have to settle too
LARGE_CATALOG, LARGE_MAX_EFFORT = 2000, 12.0
_SAMPLER_ONLY = ("rate", "min_active", "length_scale", "magnitude", "heritability")


def fit_curves(
    catalog: Catalog,
    *,
    method: str = "mcmc",
    kernel: str = "matern",
    residuals: str = "unstructured",
    pi: float | None = None,
    random_seed: int | None = None,
    cores: int | None = None,
    progressbar: bool = True,
    **options: Any,
) -> Any:
    """Find the patterns that shape a time course, and their effect curves.

    The columns of the study's trait table are the times. The result serves the same summaries as
    that of `rj.fit`, and `rj.curves`.

    Parameters
    ----------
    method
        "mcmc" samples the posterior of `rj.CurveRegression`. "stepwise" is the forward selection of
        Vanhatalo, Li and Sillanpää (2019), and draws the curves under the structure it selects.
    kernel, residuals
        As for `rj.CurveRegression`.
    pi
        For "stepwise": the published prior, with odds (π / (1 − π))^m per marker at m times. The
        published settings are `residuals="independent", pi=0.2`.
    options
        `rate`, `min_active`, `max_active`, `proposals`, `chains`, `draws`, `tune`, `precision` and
        `max_effort` as for `rj.fit`; `length_scale`, `magnitude`, `heritability` and `robust` as
        for `rj.CurveRegression`. By default `precision` is 0.02 and `tune` is 50, and above 2,000
        patterns `max_effort` is 12.
    """
    _check(catalog, method, residuals, pi, options)
    own = {field.name: options.pop(field.name, field.default) for field in fields(CurveOptions)[2:]}
    model = CurveOptions(kernel, residuals, **own)
    seed = whole_seed(random_seed)
    options = {"precision": PRECISION, "tune": TUNE} | options
    if len(catalog) > LARGE_CATALOG:
        options.setdefault("max_effort", LARGE_MAX_EFFORT)
    settings = Settings(seed, **options)

    @cache
    def target() -> CurveTarget:
        values = catalog.study.phenotypes.to_numpy(dtype=float)
        prepared = CurveTarget(catalog, values, model, settings.chains * settings.draws)
        prepared.search()
        return prepared

    def build(catalog: Catalog, settings: Settings, slots: Any) -> Any:
        limits = {name: getattr(settings, name) for name in ("rate", "min_active", "max_active")}
        with pm.Model() as built:
            add_curves("y", Patterns("patterns", catalog, slots=slots, **limits), target())
        return built

    # The matrices are small, so more threads would only slow BLAS down.
    with threadpool_limits(1):
        if method == "stepwise":
            idata = fit_stepwise(catalog, settings, model, pi)
        else:
            counts = {catalog.study.curve_name: catalog.study.phenotypes.count().sum()}
            idata = fit_traits(
                catalog, settings, cores=cores, progressbar=progressbar, build=build, counts=counts
            )
    facts = store.read_facts(idata)
    facts["settings"].update(method=method, kernel=model.kernel, residuals=model.noise_kind, pi=pi)
    if method == "mcmc":
        facts["regressions"]["y"]["notes"] += target().notes
    # S would be most of the file, and the stored tables hold all that is read from it.
    covariance = facts["regressions"]["y"]["variables"].pop("covariance")
    store.set_group(idata, "posterior", store.group_of(idata, "posterior").drop_vars(covariance))
    store.write_facts(idata, facts)
    return idata


def _check(
    catalog: Any, method: str, residuals: Any, pi: float | None, options: dict[str, Any]
) -> None:
    if not isinstance(catalog, Catalog):
        raise ValueError(
            f"rj.fit_curves needs an rj.Catalog, not a {type(catalog).__name__}. To make every SNP "
            "a candidate, pass rj.Catalog.from_snps(study)."
        )
    if method not in METHODS:
        raise ValueError(f"method is {method!r}. Choose {' or '.join(METHODS)}.")
    if pi is not None and method != "stepwise":
        raise ValueError("pi is a setting of method='stepwise'. The sampler's prior takes rate.")
    if pi is not None and not 0 < pi < 1:
        raise ValueError(f"pi is {pi!r}. Give a probability between 0 and 1, such as 0.2.")
    if method == "stepwise" and not isinstance(residuals, str):
        raise ValueError("A matrix of residuals is a setting of method='mcmc'. Give a name.")
    if (options.get("max_active") or 0) < 0:
        raise ValueError(f"max_active is {options['max_active']!r}. Give a count of 0 or more.")
    known = [field.name for field in (*fields(Settings), *fields(CurveOptions))]
    for name, value in options.items():
        if name not in known:
            raise ValueError(f"rj.fit_curves has no option {name!r}. It takes {', '.join(known)}.")
        if name == "g" and value is not None:
            raise ValueError("g is for scalar traits. The size of effect curves is magnitude.")
        if name in _SAMPLER_ONLY and method == "stepwise" and value is not None and value != 0:
            raise ValueError(
                f"{name} is a setting of method='mcmc', and forward selection has none."
            )
