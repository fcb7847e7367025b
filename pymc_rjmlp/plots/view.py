"""One trait's rows of the summaries, as the figures need them."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pymc_rjmlp.io.files import examples
from pymc_rjmlp.summaries.sets import credible_sets, signals
from pymc_rjmlp.summaries.store import Fit


class TraitView:
    """`summaries` may hold `signals` and `credible_sets`, where the caller has them already."""

    def __init__(
        self, fit: Fit, trait: str | None, summaries: Mapping[str, pd.DataFrame] | None = None
    ) -> None:
        if trait is None:
            trait = fit.traits[0]
        if str(trait) not in fit.traits:
            raise ValueError(f"The fit has no trait {trait!r}. It has {examples(fit.traits, 8)}.")
        self.fit, self.trait, self._summaries = fit, str(trait), summaries

    def _own(self, table: pd.DataFrame) -> pd.DataFrame:
        return table[table["trait"] == self.trait].reset_index(drop=True)

    def table(self, name: str) -> pd.DataFrame:
        return self._own(self.fit.table(name))

    def draws(self, part: str) -> np.ndarray:
        """(chain, draw, …)"""
        return self.fit.draws(part)[:, :, self.fit.traits.index(self.trait)]

    @cached_property
    def snps(self) -> pd.DataFrame:
        return self.table("snps")

    @cached_property
    def marginal(self) -> pd.DataFrame:
        """Single-SNP association. A time course has none, and its likely SNPs stand in."""
        if self.has_marginal:
            return self.table("marginal")
        return self.snps.assign(lod=self.snps["pip"], set=0, r2=np.nan)

    @cached_property
    def has_marginal(self) -> bool:
        return bool((self.fit.table("marginal")["trait"] == self.trait).any())

    @cached_property
    def set_apart(self) -> list[str]:
        """The lead SNPs of the signals that rest on one individual."""
        table = self.table("signals")
        return table["lead_snp"][table["outlier"] != ""].tolist()

    @cached_property
    def signals(self) -> pd.DataFrame:
        """All but those that rest on one individual."""
        table = self._own(self._summary("signals", signals))
        return table[table["outlier"] == ""].reset_index(drop=True)

    @cached_property
    def sets(self) -> dict[int, list[str]]:
        """Each signal's credible set of SNPs, which is empty if it is only suggestive."""
        table = self._own(self._summary("credible_sets", credible_sets))
        table = table[table["level"] == "snp"]
        return {s: table["member"][table["set"] == s].tolist() for s in self.signals["set"]}

    def _summary(self, name: str, compute: Any) -> pd.DataFrame:
        if self._summaries is not None:
            return self._summaries[name]
        return compute(self.fit.idata, name=self.fit.name)
