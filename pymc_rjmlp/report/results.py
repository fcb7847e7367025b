"""What is told of a fit, computed once for the folder, its page and the terminal."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import pandas as pd

from pymc_rjmlp.summaries.diagnostics import diagnose
from pymc_rjmlp.summaries.findings import describe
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


class Results:
    def __init__(self, idata: Any, name: str | None = None) -> None:
        self.fit = Fit(idata, name)

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """By the stems of their files."""
        fit = self.fit
        tables = {stem: summary(fit.idata, name=fit.name) for stem, summary in _SUMMARIES.items()}
        if "curves" in fit.about["tables"]:
            tables["curves"] = fit.table("curves")
        return tables

    @cached_property
    def problems(self) -> dict[str, str]:
        """By trait, why it has not converged."""
        failed = self.tables["diagnostics"].query("not converged")
        return dict(zip(failed["trait"], failed["problem"], strict=True))

    @cached_property
    def _ranked(self) -> list[str]:
        found = self.tables["signals"].query("outlier == ''")
        strength = found["probability"] * found["variance_explained"].fillna(1.0)
        totals = strength.groupby(found["trait"]).sum().reindex(self.fit.traits)
        return totals.sort_values(ascending=False, kind="stable").index.tolist()

    def leading(self, most: int) -> list[str]:
        """All traits in their order, or of more than `most`, those with the strongest signals."""
        return self.fit.traits if len(self.fit.traits) <= most else self._ranked[:most]

    def findings(self, most: int) -> dict[str, list[str]]:
        return describe(self.fit, self.leading(most))
