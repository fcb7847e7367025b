"""A catalog as a table with one row per pattern."""

from typing import Any

import numpy as np
import pandas as pd

from pymc_rjmlp.data.patterns import SCORE, TERMS, PatternSet
from pymc_rjmlp.data.study import Study
from pymc_rjmlp.io.files import describe, examples
from pymc_rjmlp.io.numbers import to_numbers
from pymc_rjmlp.io.tables import read_table


def parse_terms(terms: Any) -> list[int]:
    """Places in TERMS, from a list of names or names separated by commas."""
    names = terms.replace(",", " ").split() if isinstance(terms, str) else list(terms)
    kinds = [name.lower() for name in names]
    if not kinds or not set(kinds) <= set(TERMS[:SCORE]):
        raise ValueError(f"terms is {terms!r}. Choose from {', '.join(TERMS[:SCORE])}.")
    return [TERMS.index(kind) for kind in kinds]


def parse(study: Study, source: Any) -> tuple[pd.DataFrame, PatternSet, list[str], Any]:
    """A catalog's rows, patterns, notes and gene positions."""
    name = describe(source, "the catalog")
    table = read_table(source, required=("transcript", "snps"))
    for column in ("trait", "terms", "weight", "transcript_weight"):
        table[column] = table.get(column, "")
    members = table["snps"].str.replace(",", " ").str.split()
    sizes = members.str.len().to_numpy(int)
    wanted = pd.DataFrame({"snp": [snp for row in members for snp in row]}, dtype=object)
    snp, _ = study.genotypes.locate(wanted)
    start = np.concatenate([[0], np.cumsum(sizes)])
    terms = np.array([TERMS.index(t.lower() or "additive") for t in table["terms"]], np.int8)
    patterns = PatternSet(start, snp, terms, np.ones(len(snp)))
    found = np.minimum.reduceat(snp, start[:-1]) >= 0
    if not found.any():
        raise ValueError(f"{name}: none of its SNPs ({examples(wanted['snp'])}) is genotyped.")
    weights = np.nan_to_num(to_numbers(table[["weight", "transcript_weight"]], name), nan=1.0)
    rows = table[["transcript", "trait"]].assign(
        weight=weights[:, 0], transcript_weight=weights[:, 1]
    )[found]
    key = rows["transcript"].where(rows["transcript"] != "", "\0" + table["snps"][found])
    rows["candidate"] = pd.factorize(key)[0]
    return rows, patterns.take(np.flatnonzero(found)), [], None


def write(catalog: Any, path: Any, overwrite: bool) -> None:
    catalog.to_frame().to_csv(path, sep="\t", index=False, mode="w" if overwrite else "x")
