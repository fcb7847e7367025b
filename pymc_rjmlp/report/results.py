"""The tables of a fit, computed once for both the folder and its page."""

from collections.abc import Callable
from functools import partial

import pandas as pd

from pymc_rjmlp.summaries.diagnostics import diagnose
from pymc_rjmlp.summaries.inclusion import best, inclusion
from pymc_rjmlp.summaries.sets import credible_sets, signals
from pymc_rjmlp.summaries.store import Fit

_SUMMARIES: dict[str, Callable[..., pd.DataFrame]] = {
    **{f"{level}s": partial(inclusion, by=level) for level in ("transcript", "pattern", "snp")},
    "credible_sets": credible_sets,
    "best": best,
    "signals": signals,
    "diagnostics": diagnose,
}
TABLES = (*_SUMMARIES, "curves")


def result_tables(fit: Fit) -> dict[str, pd.DataFrame]:
    tables = {name: summary(fit.idata, name=fit.name) for name, summary in _SUMMARIES.items()}
    if "curves" in fit.about["tables"]:
        tables["curves"] = fit.table("curves")
    return tables
