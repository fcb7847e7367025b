"""What every reader of genotypes returns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from pymc_rjmlp.io.chromosomes import Region, normalise_chroms

CHUNK_CELLS = 2**21
SNP_COLUMNS = ["snp", "chrom", "pos", "effect_allele", "other_allele"]

# Rows of the SNP table, and their values as SNPs x individuals: int8 calls that are negative
# where missing, or floats that are NaN there.
Chunk = tuple[pd.DataFrame, np.ndarray]
# One SNP: its five labels, and its values as floats.
Record = tuple[tuple[str, str, int, str, str], np.ndarray]


@dataclass
class GenotypeSource:
    """An opened file. `notes` and `design` are complete once `chunks` is exhausted."""

    name: str
    individuals: pd.Index
    chunks: Iterator[Chunk]
    n_snps: int | None = None  # where it is known before reading
    # Labels per individual ('' if unknown) that decide its sex chromosomes: sex, cross direction.
    design: dict[str, np.ndarray] = field(default_factory=dict)
    is_cross: bool = False
    phenotypes: pd.DataFrame | None = None  # cells as text, where the file carries traits
    missing_rate: np.ndarray | None = None  # per SNP, where the reader fills the gaps itself
    notes: list[str] = field(default_factory=list)


def snp_table(
    snp: Any, chrom: Any = "", pos: Any = 0, effect: Any = "", other: Any = ""
) -> pd.DataFrame:
    def text(values: Any) -> pd.Series:
        return pd.Series(np.broadcast_to(np.asarray(values, dtype=object), len(snp)), dtype=object)

    def allele(values: Any) -> pd.Series:
        alleles = text(values)
        return alleles.mask(alleles.isin([".", "0"]), "")

    positions = np.maximum(np.broadcast_to(np.asarray(pos, dtype=np.int64), len(snp)), 0)
    columns = (
        text(snp),
        text(normalise_chroms(text(chrom))),
        positions,
        allele(effect),
        allele(other),
    )
    return pd.DataFrame(dict(zip(SNP_COLUMNS, columns, strict=True)))


def chunk_size(n_individuals: int) -> int:
    return max(1, CHUNK_CELLS // max(n_individuals, 1))


def indexed_source(
    name: str,
    individuals: pd.Index,
    snps: pd.DataFrame,
    read: Callable[[np.ndarray], np.ndarray],
    region: Region | None,
) -> GenotypeSource:
    """A source whose SNPs can be fetched by their row numbers, so only the region is read."""
    rows = np.arange(len(snps)) if region is None else np.flatnonzero(region.holds(snps))
    step = chunk_size(len(individuals))
    parts = (rows[start : start + step] for start in range(0, len(rows), step))
    chunks = ((snps.iloc[part], read(part)) for part in parts)
    return GenotypeSource(name, individuals, chunks, len(rows))


def streamed_source(name: str, individuals: pd.Index, records: Iterator[Record]) -> GenotypeSource:
    """A source that is read one SNP after another."""

    def chunks() -> Iterator[Chunk]:
        while batch := list(islice(records, chunk_size(len(individuals)))):
            labels, rows = zip(*batch, strict=True)
            yield snp_table(*zip(*labels, strict=True)), np.array(rows)

    return GenotypeSource(name, individuals, chunks())


def sex_labels(codes: Any, female: str = "2") -> np.ndarray:
    """'female', 'male' or ''. Male is 1 everywhere; female is 2 in PLINK and 0 in R/qtl."""
    words = {female: "female", "f": "female", "female": "female"}
    words |= {"1": "male", "m": "male", "male": "male"}
    return np.array([words.get(str(code).lower(), "") for code in codes], dtype=object)
