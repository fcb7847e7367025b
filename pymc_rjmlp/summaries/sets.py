"""Signals and their credible sets, as tables."""

from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from pymc_rjmlp.summaries.matching import SURE
from pymc_rjmlp.summaries.store import Fit

_SET_COLUMNS = ["trait", "set", "level", "member", "pip", "coverage", "purity", "group"]
_SIGNAL_COLUMNS = [
    *("trait", "set", "lead_snp", "chrom", "pos", "cm", "n_snps", "probability"),
    *("through_transcript", "transcripts", "variance_explained", "effect_allele", "effect"),
    *("effect_lower", "effect_upper", "sign_agrees", "outlier"),
]
_KEY = ["trait", "set", "level"]
_N_NAMED = 8
# Transcripts, each with its `pip` and its `group`.
Members = list[tuple[str, float, int]]


def credible_sets(idata: Any, coverage: float = SURE, *, name: str | None = None) -> pd.DataFrame:
    """For each signal, the fewest SNPs and the fewest transcripts that hold it with `coverage`.

    There is a row per member, best first. A set's `coverage` is the share of the draws in which at
    least one member is active, and its `purity` the smallest |r| between two members. Members that
    the data cannot tell apart share a `group`. A signal has no set if its probability is below
    `coverage` or it rests on one individual, and no transcript set if it may well be direct.
    """
    if not 0 < coverage <= 1:
        raise ValueError(f"coverage is {coverage!r}, but must be above 0 and at most 1, like 0.95.")
    fit = Fit(idata, name)
    found, table = fit.table("signals"), fit.table("sets")
    found = found.loc[(found["probability"] >= coverage) & (found["outlier"] == "")]
    table = table[table["before"] < coverage].merge(found[["trait", "set"]])
    whole = table.groupby(_KEY, sort=False)
    table = table.assign(
        coverage=whole["coverage"].transform("max"),
        purity=whole["purity"].transform("min").astype(float).round(6),
        number=whole.ngroup(),
    )
    table = table[table["coverage"] >= coverage]
    # The SNPs of one pattern are signals of their own, but they name their transcript only once.
    contents: dict[tuple[str, str, frozenset[str]], int] = {}
    rows = zip(
        *(table[key].tolist() for key in ("number", "trait", "level", "member")), strict=True
    )
    for (number, trait, level), members in groupby(rows, key=lambda row: row[:3]):
        contents.setdefault((trait, level, frozenset(row[3] for row in members)), number)
    table = table.loc[table["number"].isin(list(contents.values())), _SET_COLUMNS]
    return table.astype({"set": np.int64, "group": np.int64}).reset_index(drop=True)


def likely_transcripts(fit: Fit) -> dict[tuple[str, int], Members]:
    """By trait and set: the transcripts that hold 95% of what transcripts hold of the signal."""
    table = fit.table("sets")
    table = table[table["level"] == "transcript"]
    table = table[table["before"] < SURE * table.groupby(_KEY)["coverage"].transform("max")]
    columns = (table[key].tolist() for key in ("trait", "set", "member", "pip", "group"))
    return {
        key: [row[2:] for row in rows]
        for key, rows in groupby(zip(*columns, strict=True), key=lambda row: row[:2])
    }


def two_decimals(probability: float) -> str:
    """Never rounded up to the threshold of a finding, which it would then seem to have reached."""
    return f"{probability if probability >= SURE else min(probability, SURE - 0.01):.2f}"


def name_transcripts(members: Members) -> str:
    named = ", ".join(f"{member} ({two_decimals(pip)})" for member, pip, _ in members[:_N_NAMED])
    return named + (f" and {len(members) - _N_NAMED} more" if len(members) > _N_NAMED else "")


def signals(idata: Any, *, name: str | None = None) -> pd.DataFrame:
    """A row per signal whose `probability` of existing is at least a half.

    `through_transcript` and `variance_explained` are given that it exists. `effect`, with its 95%
    interval, is per copy of the lead SNP's effect allele, given that this SNP is included.
    `sign_agrees` is the probability that the allele that raises the leading transcript also raises
    the trait. `outlier` is the id of an individual without whom the signal vanishes, or "".
    A cross with a genetic map adds `cm`.
    """
    fit = Fit(idata, name)
    table, likely = fit.table("signals"), likely_transcripts(fit)
    text = [
        name_transcripts([member for member in likely.get(key, []) if member[1] >= 0.005])
        for key in zip(table["trait"], table["set"], strict=True)
    ]
    return table.assign(transcripts=pd.array(text, dtype="str")).filter(_SIGNAL_COLUMNS)
