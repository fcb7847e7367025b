"""The tables of a fit, computed once for both the folder and its page."""

from typing import Any

import pandas as pd

import pymc_rjmlp as rj
from pymc_rjmlp.summaries.store import Fit

TABLES = (
    *("transcripts", "patterns", "snps", "credible_sets"),
    *("best", "signals", "diagnostics", "curves"),
)


def result_tables(idata: Any) -> dict[str, pd.DataFrame]:
    tables = {f"{level}s": rj.inclusion(idata, level) for level in ("transcript", "pattern", "snp")}
    tables["best"] = rj.best(idata)
    for name, public in (("credible_sets",) * 2, ("signals",) * 2, ("diagnostics", "diagnose")):
        if hasattr(rj, public):
            tables[name] = getattr(rj, public)(idata)
    if "curves" in Fit(idata).about["tables"]:
        tables["curves"] = rj.curves(idata)
    return tables
