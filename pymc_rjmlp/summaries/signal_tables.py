"""The stored tables about signals: `signals`, `sets`, `marginal`, `chromosomes` and `genes`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pymc_rjmlp.data.catalog import Catalog
from pymc_rjmlp.data.targets import Cohort
from pymc_rjmlp.summaries.estimates import Columns, Estimates, TraitResult
from pymc_rjmlp.summaries.influence import find_outliers
from pymc_rjmlp.summaries.linkage import Linkage, residual
from pymc_rjmlp.summaries.marginal import scan
from pymc_rjmlp.summaries.signal_search import Signal, SignalSearch

_SIGNALS = {
    **dict.fromkeys(["set", "snp", "n_snps", "outlier"], "i8"),
    **dict.fromkeys(["probability", "through_transcript", "variance_explained"], "f8"),
    **dict.fromkeys(["effect", "effect_lower", "effect_upper", "sign_agrees"], "f8"),
}
_SETS = {"set": "i2", "is_snp": "?", "member": "i8", "group": "i4", "purity": "f4"}
_SETS |= dict.fromkeys(["pip", "before", "coverage"], "f8")
_MARGINAL = {"snp": "i8", "lod": "f4", "set": "i2", "r2": "f4"}


class SignalTables:
    """Collects the traits one by one, and labels all of their rows at once."""

    def __init__(self, catalog: Catalog, is_transcript: np.ndarray) -> None:
        self.catalog, self.is_transcript = catalog, is_transcript
        self._linkages: dict[Cohort, Linkage] = {}
        self._parts: dict[str, list[tuple[str, Columns]]] = {
            name: [] for name in ("signals", "sets", "marginal")
        }

    def add(self, result: TraitResult, estimates: Estimates) -> float:
        """Find a trait's signals, and return the most that two chains differ on any of them."""
        if result.cohort not in self._linkages:
            self._linkages[result.cohort] = Linkage(result.cohort)
        linkage, plain, total = self._linkages[result.cohort], result.cohort.plain, np.nan
        if result.values is not None:
            total = residual(plain, result.values) ** 2 @ plain.weight
        search = SignalSearch(linkage, result.draws, estimates, self.is_transcript)
        signals, spread = search.run(total)
        outliers = np.full(len(signals), -1)
        if result.values is not None and result.target is not None:
            if signals:
                outliers = find_outliers(result.target, result.values, [s.columns for s in signals])
                order = np.argsort(outliers >= 0, kind="stable")
                signals, outliers = [signals[s] for s in order], outliers[order]
            marginal = scan(linkage, result.target, result.values, [s.core for s in signals])
            self._parts["marginal"].append((result.name, marginal))
        for number, (signal, outlier) in enumerate(zip(signals, outliers, strict=True), 1):
            self._add_signal(result.name, number, signal, outlier)
        return spread

    def _add_signal(self, trait: str, number: int, signal: Signal, outlier: int) -> None:
        facts = signal.facts | {"set": number, "outlier": outlier}
        self._parts["signals"].append((trait, {k: np.array([v]) for k, v in facts.items()}))
        for is_snp, ranked in ((True, signal.snps), (False, signal.transcripts)):
            if ranked is not None:
                n = len(ranked["pip"])
                shared = {"set": np.full(n, number), "is_snp": np.full(n, is_snp)}
                self._parts["sets"].append((trait, shared | ranked))

    def finish(self) -> dict[str, pd.DataFrame]:
        study = self.catalog.study
        known = study.genotypes.snps

        def located(table: dict[str, Any], *names: str) -> dict[str, Any]:
            columns = known.filter([*names, "cm"]).items()
            return table | {name: column.array[table["snp"]] for name, column in columns}

        signals = _stack(self._parts["signals"], _SIGNALS)
        signals = located(signals, "snp", "chrom", "pos", "effect_allele")
        outlier, signals["outlier"] = signals["outlier"], np.full(len(signals["set"]), "", object)
        signals["outlier"][outlier >= 0] = study.individuals[outlier[outlier >= 0]]
        sets = _stack(self._parts["sets"], _SETS)
        is_snp, member = sets.pop("is_snp"), sets["member"]
        sets["level"] = np.array(["transcript", "snp"], object)[is_snp.astype(int)]
        sets["member"] = np.empty(len(member), object)
        sets["member"][is_snp] = known["snp"].array[member[is_snp]]
        sets["member"][~is_snp] = self.catalog.rows["transcript"].array[member[~is_snp]]
        marginal = located(_stack(self._parts["marginal"], _MARGINAL), "snp", "chrom", "pos")
        extent = {"start": ("pos", "min"), "end": ("pos", "max"), "n_snps": ("pos", "size")}
        if "cm" in known:
            extent |= {"cm_start": ("cm", "min"), "cm_end": ("cm", "max")}
        chromosomes = known.groupby("chrom", sort=False, observed=True).agg(**extent)
        return {
            "signals": pd.DataFrame(signals).rename(columns={"snp": "lead_snp"}),
            "sets": pd.DataFrame(sets),
            "marginal": pd.DataFrame(marginal),
            "chromosomes": chromosomes.reset_index(),
            "genes": _genes(self.catalog.genes),
        }


def _stack(parts: Sequence[tuple[str, Columns]], kinds: dict[str, str]) -> dict[str, Any]:
    """Columns of several traits, end to end; of the same types even if there are none."""
    lengths = [len(part["set"]) for _, part in parts]
    return {"trait": np.repeat(np.array([name for name, _ in parts], object), lengths)} | {
        key: np.concatenate([np.zeros(0, kind), *(part[key] for _, part in parts)]).astype(kind)
        for key, kind in kinds.items()
    }


def _genes(genes: pd.DataFrame | None) -> pd.DataFrame:
    if genes is None:
        text, numbers = np.zeros(0, object), np.zeros(0, np.int64)
        return pd.DataFrame({"gene": text, "chrom": text, "start": numbers, "end": numbers})
    return genes[["gene", "chrom", "start", "end"]]
