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
    """`summaries` may hold `signals` and `credible_sets`, where the caller has them already.

    In its tables `pos` is NaN where unknown, and in cM for a cross that has only a genetic map.
    """

    def __init__(
        self, fit: Fit, trait: str | None, summaries: Mapping[str, pd.DataFrame] | None = None
    ) -> None:
        if trait is None:
            trait = fit.traits[0]
        if str(trait) not in fit.traits:
            raise ValueError(f"The fit has no trait {trait!r}. It has {examples(fit.traits, 8)}.")
        self.fit, self.trait, self._summaries = fit, str(trait), summaries

    def _own(self, table: pd.DataFrame) -> pd.DataFrame:
        table = table[table["trait"] == self.trait].reset_index(drop=True)
        if "pos" in table:
            table["pos"] = table["cm"] if self.in_cm else table["pos"].where(table["pos"] > 0)
        return table

    @cached_property
    def in_cm(self) -> bool:
        table = self.fit.table("chromosomes")
        return "cm_end" in table and not table["end"].any()

    @cached_property
    def chromosomes(self) -> pd.DataFrame:
        """By `chrom`, the `start` and `end` of those whose SNPs have positions."""
        table = self.fit.table("chromosomes").drop_duplicates("chrom").set_index("chrom")
        if self.in_cm:
            return table.assign(start=table["cm_start"], end=table["cm_end"]).dropna()
        return table[table["end"] > 0]

    def unit(self, span: float) -> tuple[float, str]:
        """The size and name of a unit in which the ticks of a stretch this long are short."""
        if self.in_cm:
            return 1.0, "cM"
        return (1e6, "Mb") if span >= 5e4 else (1e3, "kb") if span >= 500 else (1.0, "bp")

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

    def transcripts(self, signal: int | None) -> list[str]:
        """Those that carry a signal in any draw."""
        table = self.table("sets")
        return table["member"][(table["level"] == "transcript") & (table["set"] == signal)].tolist()

    def _summary(self, name: str, compute: Any) -> pd.DataFrame:
        if self._summaries is not None:
            return self._summaries[name]
        return compute(self.fit.idata, name=self.fit.name)
