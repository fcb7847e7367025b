"""A cross between two inbred strains, as either generation of R/qtl describes it."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from pymc_rjmlp.io.chromosomes import Region, sex_chromosomes
from pymc_rjmlp.io.files import InputError, examples
from pymc_rjmlp.io.linkage import AA, AB, BB, UNKNOWN, fill_markers
from pymc_rjmlp.io.numbers import MISSING
from pymc_rjmlp.io.source import Chunk, GenotypeSource, sex_labels

# Per kind of cross: the dosages that occur, and the map's expansion.
KINDS: dict[str, tuple[tuple[int, ...], float]] = {
    "f2": ((0, 1, 2), 1),
    "bc": ((0, 1), 1),
    "bc to B": ((1, 2), 1),
    "dh": ((0, 2), 1),
    "haploid": ((0, 2), 1),
    "riself": ((0, 2), 2),
    "risib": ((0, 2), 4),
}


@dataclass
class Cross:
    name: str
    kind: str
    individuals: pd.Index
    snps: pd.DataFrame
    cm: np.ndarray  # NaN where unknown
    calls: np.ndarray  # markers x individuals, in the bits of `linkage`
    phenotypes: pd.DataFrame | None  # cells as text, by id
    design: dict[str, np.ndarray] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def source(self, region: Region | None) -> GenotypeSource:
        """Dosages of the second strain's allele. Markers outside the region still help to fill."""
        n_missing = (~np.isin(self.calls, (AA, AB, BB))).sum()
        notes = [f"{self.name} is read as a cross of type {self.kind!r}.", *self.notes]
        if n_missing:
            notes.append(
                f"{n_missing:,} missing or partial calls are filled from their neighbours."
            )
        inside = np.ones(len(self.snps), dtype=bool) if region is None else region.holds(self.snps)
        source = GenotypeSource(self.name, self.individuals, self._chunks(inside), inside.sum())
        source.design, source.notes, source.is_cross = self.design, notes, True
        source.missing_rate = (self.calls[self._order(inside)] == UNKNOWN).mean(axis=1)
        return source

    def _order(self, chosen: np.ndarray) -> np.ndarray:
        order = np.lexsort((self.snps["pos"], self.cm, pd.factorize(self.snps["chrom"])[0]))
        return order[chosen[order]]

    def _chunks(self, inside: np.ndarray) -> Iterator[Chunk]:
        chroms = self.snps["chrom"].to_numpy()
        snps = self.snps if np.isnan(self.cm).all() else self.snps.assign(cm=self.cm)
        has_x = self.kind in ("f2", "bc", "bc to B") and "X" in sex_chromosomes(chroms)
        for chrom in pd.unique(chroms[self._order(inside)]):
            rows = self._order(chroms == chrom)
            calls, cm = self.calls[rows], self.cm[rows]
            if chrom == "X" and has_x and "sex" in self.design:
                values = self._fill_x(calls, cm)
            else:
                values = fill_markers(calls, cm, *KINDS[self.kind])
            yield snps.iloc[rows[inside[rows]]], values[inside[rows]]

    def _fill_x(self, calls: np.ndarray, cm: np.ndarray) -> np.ndarray:
        """Only the F1 mother's X recombines, so each sex and direction has two genotypes."""
        values = np.empty(calls.shape)
        sex = self.design["sex"]
        direction = self.design.get("direction", np.full(len(sex), ""))
        for group in set(zip(sex, direction, strict=True)):
            members = (sex == group[0]) & (direction == group[1])
            own = calls[:, members]
            if group[0] == "male":  # files write a male's one B as either H or B
                own[own == AB] = AA if self.kind == "bc to B" else BB
            elif group == ("female", "reverse") and not (own == BB).any():
                own[own == AA] = BB  # and a female's only possible homozygote as A
            seen = tuple(k for k, call in enumerate((AA, AB, BB)) if (own == call).any())
            usual = (0, 2) if group[0] == "male" else (0, 1, 2)
            values[:, members] = fill_markers(own, cm, seen if len(seen) > 1 else usual)
        return values


def decode_sex(codes: pd.Series, name: str) -> np.ndarray:
    """Text by id as 'female', 'male' or ''. Female is 0, unless 2 occurs, as in PLINK."""
    codes = codes.str.removesuffix(".0")
    labels = sex_labels(codes, female="2" if codes.eq("2").any() else "0")
    return _understood(labels, codes, name, "sex", "f or m, or 0 for female and 1 for male")


def decode_direction(codes: pd.Series, name: str) -> np.ndarray:
    """Text by id as 'forward', 'reverse' or ''."""
    codes = codes.str.removesuffix(".0")
    labels = np.array([{"0": "forward", "1": "reverse"}.get(c, "") for c in codes], dtype=object)
    return _understood(labels, codes, name, "cross direction", "0 or 1")


def _understood(labels: np.ndarray, codes: pd.Series, name: str, what: str, use: str) -> np.ndarray:
    """Refuse a code that is neither known nor missing: unadjusted, it would map to X."""
    if len(unknown := codes[(labels == "") & ~codes.str.lower().isin(MISSING)]):
        raise InputError(
            f"{name}, id {unknown.index[0]}: the {what} {unknown.iloc[0]!r} is not understood. "
            f"Write {use}."
        )
    return labels


def decode_calls(cells: pd.DataFrame, codes: dict[str, int], name: str) -> np.ndarray:
    """Text cells, individuals x markers, as markers x individuals in the bits of `linkage`."""
    index = pd.Index(list(codes), dtype=object).get_indexer(cells.to_numpy().ravel())
    if (index < 0).any():
        i, j = np.unravel_index(np.argmin(index), cells.shape)
        raise InputError(
            f"{name}, id {cells.index[i]}, marker {cells.columns[j]!r}: {cells.iat[i, j]!r} is not "
            f"one of the genotype codes ({examples(codes, 8)}). Correct it. Crosses of more than "
            "two strains are not supported."
        )
    return np.array(list(codes.values()), dtype=np.uint8)[index].reshape(cells.shape).T
