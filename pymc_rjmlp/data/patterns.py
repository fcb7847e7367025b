"""The patterns of a catalog as arrays, and the columns that they stand for."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pymc_rjmlp.data import packing
from pymc_rjmlp.data.genotypes import Genotypes
from pymc_rjmlp.data.memory import require_memory
from pymc_rjmlp.kernels.columns import Sources
from pymc_rjmlp.kernels.design import Layout

TERMS = ("additive", "dominance", "epistasis", "score")
ADDITIVE, DOMINANCE, EPISTASIS, SCORE = range(len(TERMS))


def ranges(start: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For some rows of a ragged array: their new offsets, and their places in the old one."""
    sizes = start[rows + 1] - start[rows]
    offsets = np.concatenate([[0], np.cumsum(sizes)])
    return offsets, np.repeat(start[rows] - offsets[:-1], sizes) + np.arange(offsets[-1])


class Entries(NamedTuple):
    """One entry per SNP of some patterns: which of them is its `owner`, and its `place` in
    `PatternSet.snp`. Its effect per copy is `weight` times the effect of the owner's `column`."""

    owner: np.ndarray
    place: np.ndarray
    column: np.ndarray
    weight: np.ndarray

    def take(self, rows: np.ndarray) -> "Entries":
        return Entries(*(part[rows] for part in self))

    def per_copy(self, effects: np.ndarray) -> np.ndarray:
        """(n_entries, …), from the owners' effects (n_patterns, width, …)."""
        return (effects[self.owner, self.column].T * self.weight).T


@dataclass(frozen=True)
class PatternSet:
    """Pattern p holds the SNPs `snp[start[p]:start[p+1]]`, which are rows of the genotypes.

    terms: (n_patterns,) places in TERMS. coefficient: beside `snp`, its weight in a score.
    effect: None, or beside `snp` its effect on the pattern's transcript (NaN if unknown).
    Arrays rather than lists, because a catalog may hold millions of patterns.
    """

    start: np.ndarray
    snp: np.ndarray
    terms: np.ndarray
    coefficient: np.ndarray
    effect: np.ndarray | None = None

    @classmethod
    def of_width(cls, snps: np.ndarray, terms: int = ADDITIVE) -> "PatternSet":
        """A pattern per row of `snps` (n_patterns, width)."""
        start = np.arange(len(snps) + 1) * snps.shape[1]
        return cls(start, snps.ravel(), np.full(len(snps), terms, np.int8), np.ones(snps.size))

    def __len__(self) -> int:
        return len(self.terms)

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.start)

    def take(self, rows: np.ndarray) -> "PatternSet":
        start, places = ranges(self.start, rows)
        parts = self.snp[places], self.terms[rows], self.coefficient[places]
        return PatternSet(start, *parts, None if self.effect is None else self.effect[places])

    def entries(self, patterns: np.ndarray) -> Entries:
        """A SNP has a dosage column of its own, except in a score, where all share one."""
        offsets, place = ranges(self.start, patterns)
        owner = np.repeat(np.arange(len(patterns)), np.diff(offsets))
        is_score = self.terms[patterns][owner] == SCORE
        column = np.where(is_score, 0, np.arange(len(place)) - offsets[owner])
        return Entries(owner, place, column, np.where(is_score, self.coefficient[place], 1.0))

    def __add__(self, other: "PatternSet") -> "PatternSet":
        start = np.concatenate([self.start, self.start[-1] + other.start[1:]])
        names = ("snp", "terms", "coefficient")
        snp, terms, coefficient = (
            np.concatenate([getattr(self, n), getattr(other, n)]) for n in names
        )
        if self.effect is None and other.effect is None:
            return PatternSet(start, snp, terms, coefficient)
        effects = [
            np.full(len(p.snp), np.nan) if p.effect is None else p.effect for p in (self, other)
        ]
        return PatternSet(start, snp, terms, coefficient, np.concatenate(effects))

    def join(self, values: Any) -> list[str]:
        """Text given beside `snp`, joined by commas within each pattern."""
        values, start = list(values), self.start.tolist()
        return [",".join(values[a:b]) for a, b in pairwise(start)]

    @property
    def widths(self) -> np.ndarray:
        """Columns per pattern: its dosages first, then heterozygotes or products of pairs."""
        m = self.sizes
        return np.choose(self.terms, [m, 2 * m, m + m * (m - 1) // 2, 1])


class _SourceList:
    """Sources in the making: the genotypes themselves, then what is derived from them."""

    def __init__(self, genotypes: Genotypes, used: np.ndarray) -> None:
        self.genotypes, n = genotypes, genotypes.n_individuals
        self.calls = [np.zeros((0, 2, packing.n_words(n)), np.uint64)]
        self.mean, self.dense = [np.zeros(0)], [np.zeros((0, n))]
        if genotypes.calls is not None:
            everything = len(used) == genotypes.n_snps
            self.calls = [genotypes.calls if everything else genotypes.calls[used]]
            self.mean = [genotypes.mean[used]]
        else:
            self.add_dense(used)

    def __len__(self) -> int:
        return sum(map(len, self.calls)) + sum(map(len, self.dense))

    def centred(self, snps: np.ndarray) -> np.ndarray:
        values = self.genotypes.values(snps)
        return values - self.genotypes.mean[snps, None]

    def reserve(self, n_rows: int) -> None:
        size = 24 * n_rows * self.genotypes.n_individuals
        what = f"{n_rows:,} real-valued columns"
        require_memory(size, what, "Use fewer SNPs (region=, --region), or hard calls.")

    def add_dense(self, snps: np.ndarray) -> None:
        self.reserve(len(snps))
        self.dense.append(self.centred(snps))

    def add_heterozygotes(self, snps: np.ndarray, share: np.ndarray) -> None:
        """`share` is each SNP's heterozygosity, which is the column's origin and its fill."""
        if self.genotypes.calls is None:
            self.dense.append(_heterozygous(self.genotypes.values(snps)) - share[:, None])
            return
        self.calls.append(packing.heterozygotes(self.genotypes.calls[snps]))
        self.mean.append(share)

    def finish(self, factors: np.ndarray) -> Sources:
        def joined(parts: list[np.ndarray]) -> np.ndarray:
            parts = [part for part in parts if len(part)] or parts[:1]
            whole = parts[0] if len(parts) == 1 else np.concatenate(parts)
            return np.require(whole, requirements=["C", "W"])

        return Sources(joined(self.calls), joined(self.mean), joined(self.dense), factors)


def _heterozygous(dosages: np.ndarray) -> np.ndarray:
    """1 at a dosage of 1, falling to 0 at the homozygotes."""
    return np.clip(1 - np.abs(dosages - 1), 0, 1)


def heterozygosity(genotypes: Genotypes, snps: np.ndarray) -> np.ndarray:
    if genotypes.calls is None:
        return _heterozygous(genotypes.values(snps)).mean(axis=1)
    total, n_missing = packing.tally(packing.heterozygotes(genotypes.calls[snps]))
    return total / np.maximum(genotypes.n_individuals - n_missing, 1)


def build_layout(
    genotypes: Genotypes,
    patterns: PatternSet,
    candidate: np.ndarray,
    heterozygote_share: np.ndarray | None = None,
) -> Layout:
    """Turn patterns into columns. A product is never stored, only its two factors.

    `heterozygote_share` (n_snps,) overrides these individuals' own, as prediction must.
    """
    sizes, snp = patterns.sizes, patterns.snp
    start = np.concatenate([[0], np.cumsum(patterns.widths)])
    owner = np.repeat(np.arange(len(patterns)), sizes)
    terms, within = patterns.terms[owner], np.arange(len(snp)) - patterns.start[owner]
    column = np.empty(start[-1], np.int64)

    plain = terms != SCORE
    used, column[(start[owner] + within)[plain]] = _number(snp[plain], genotypes.n_snps)
    sources = _SourceList(genotypes, used)

    dominant = terms == DOMINANCE
    used, number = _number(snp[dominant], genotypes.n_snps)
    column[(start[owner] + sizes[owner] + within)[dominant]] = len(sources) + number
    if heterozygote_share is None:
        sources.add_heterozygotes(used, heterozygosity(genotypes, used))
    else:
        sources.add_heterozygotes(used, heterozygote_share[used])

    scores = np.flatnonzero(patterns.terms == SCORE)
    column[start[scores]] = len(sources) + np.arange(len(scores))
    sources.reserve(len(scores))
    for p in scores:
        members = slice(patterns.start[p], patterns.start[p + 1])
        sources.dense.append(patterns.coefficient[None, members] @ sources.centred(snp[members]))

    n_plain = len(sources)
    places, pairs = _pairs(patterns, start)
    used, number = _number(pairs.ravel(), genotypes.n_snps)
    sources.add_dense(used)
    code, distinct = pd.factorize(number[::2] * len(used) + number[1::2])
    column[places] = n_plain + code
    products = n_plain + np.column_stack(np.divmod(distinct, max(len(used), 1)))
    singles = np.column_stack([np.arange(n_plain), np.full(n_plain, -1)])
    factors = np.concatenate([singles, products]).astype(np.int32)
    order = _along_genome(patterns)
    return Layout(sources.finish(factors), start, column, np.array(candidate, np.int64), order)


def _number(snps: np.ndarray, n_snps: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct SNPs in order, and each given one's place among them."""
    occurs = np.bincount(snps, minlength=n_snps) > 0
    return np.flatnonzero(occurs), (np.cumsum(occurs) - 1)[snps]


def _pairs(patterns: PatternSet, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places of all product columns, and their two SNPs."""
    places, pairs = [np.zeros(0, np.int64)], [np.zeros((0, 2), np.int64)]
    rows, sizes = np.flatnonzero(patterns.terms == EPISTASIS), patterns.sizes
    for number, (b, a) in enumerate(
        zip(*np.tril_indices(sizes[rows].max(initial=0), -1), strict=True)
    ):
        wide = rows[sizes[rows] > b]
        places.append(start[wide] + sizes[wide] + number)
        pairs.append(np.sort(patterns.snp[patterns.start[wide, None] + [a, b]], axis=1))
    return np.concatenate(places), np.concatenate(pairs)


def _along_genome(patterns: PatternSet) -> np.ndarray:
    """Patterns by their first SNP's row, since genotype files list SNPs along the genome."""
    return np.argsort(patterns.snp[patterns.start[:-1]], kind="stable")
