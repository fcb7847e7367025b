"""Exact Bayesian selection of transcripts and multi-SNP patterns.

Names load when first used, so that `rjmlp --help` does not wait for PyMC.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "Study": "data.study",
    "Catalog": "data.catalog",
    "Patterns": "inference.distributions",
    "Regression": "inference.distributions",
    "ReversibleJump": "inference.step",
    "CurveRegression": "inference.curve_regression",
    "fit_curves": "inference.curve_fitting",
    "curves": "summaries.curves",
    "heritability": "summaries.curves",
    "genotype_curves": "summaries.curves",
    "plot_curves": "plots.curves",
    "plot_heritability": "plots.curves",
    "plot_genotype_curves": "plots.curves",
    "annotate": "inference.annotation",
    "fit": "batch.fitting",
    "predict": "summaries.prediction",
    "inclusion": "summaries.inclusion",
    "best": "summaries.inclusion",
    "credible_sets": "summaries.sets",
    "signals": "summaries.sets",
    "diagnose": "summaries.diagnostics",
    "summary": "summaries.diagnostics",
    "prior_sensitivity": "summaries.sensitivity",
    "plot_inclusion": "plots.genome",
    "plot_locus": "plots.locus",
    "plot_traits": "plots.traits",
    "plot_size": "plots.structure",
    "plot_trace": "plots.structure",
    "plot_effects": "plots.effects",
    "save": "report.folder",
    "load": "report.folder",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("pymc-rjmlp")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
