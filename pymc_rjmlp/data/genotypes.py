"""Genotypes in memory: packed calls or real-valued dosages, with their labels."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pymc_rjmlp.data import packing, variants
from pymc_rjmlp.data.memory import require_memory
from pymc_rjmlp.io.chromosomes import Region
from pymc_rjmlp.io.files import examples, is_path
from pymc_rjmlp.io.formats import open_genotypes
from pymc_rjmlp.io.individuals import check_unique_ids
from pymc_rjmlp.io.source import GenotypeSource, chunk_size


@dataclass(eq=False, repr=False)
class Genotypes:
    """SNPs x individuals, each value counting the SNP's effect allele.

    Exactly one of `calls` (uint64, n_snps x 2 x n_words; see `packing`) and `dosages` (float64,
    n_snps x n_individuals, filled) is set. `mean`, which fills missing cells, and
    `missing_rate` are taken over all individuals of the source and survive `take`. A cross's
    genetic map is the column `cm` of `snps`.
    """

    individuals: pd.Index
    snps: pd.DataFrame
    calls: np.ndarray | None
    dosages: np.ndarray | None
    mean: np.ndarray
    missing_rate: np.ndarray
    design: dict[str, np.ndarray] = field(default_factory=dict)  # sex and cross direction
    is_cross: bool = False
    phenotypes: pd.DataFrame | None = None  # traits that the genotype file carries, as text
    notes: list[str] = field(default_factory=list)
    origin: tuple[list[str], Region | None] | None = None  # the files read, for other machines

    @property
    def n_snps(self) -> int:
        return len(self.snps)

    @property
    def n_individuals(self) -> int:
        return len(self.individuals)

    def __repr__(self) -> str:
        kind = "dosages" if self.calls is None else "calls"
        return f"Genotypes({self.n_individuals:,} individuals x {self.n_snps:,} SNPs, {kind})"

    @classmethod
    def read(cls, source: Any, region: Any = None) -> "Genotypes":
        """Read a path, several (a list or a pattern), a data frame or an array.

        Tables and arrays have individuals in rows. `region` is 'CHR' or 'CHR:FROM-TO'.
        """
        region = None if region is None else Region.parse(region)
        if not isinstance(source, Genotypes):
            read = cls.from_sources(open_genotypes(source, region), region)
            names = source if isinstance(source, list | tuple) else [source]
            if all(map(is_path, names)):
                read.origin = [str(Path(name).expanduser().absolute()) for name in names], region
            return read
        if region is None:
            return source
        inside = np.flatnonzero(region.holds(source.snps))
        if not inside.size:
            raise _no_snps("the genotypes", region)
        return source.take(snps=inside)

    @classmethod
    def from_sources(cls, sources: list[GenotypeSource], region: Region | None) -> "Genotypes":
        """Stack the SNPs of opened files, matching their individuals by id."""
        first = sources[0]
        individuals, n = first.individuals, len(first.individuals)
        if not n:
            raise ValueError(f"{first.name}: it holds no individuals. Export it with genotypes.")
        orders = [_order_as(first, source) for source in sources]
        store = _Store(n, sum(source.n_snps or 0 for source in sources), first.name)
        tables = []
        for source, order in zip(sources, orders, strict=True):
            for snps, values in source.chunks:
                tables.append(snps)
                store.add(values[:, order])
        if not tables:
            raise _no_snps(first.name, region)
        snps, renamed = variants.name_uniquely(pd.concat(tables, ignore_index=True))
        notes = [note for source in sources for note in source.notes]
        if renamed:
            notes.append(
                f"{len(renamed):,} SNPs had no id or a repeated one, and are named by position "
                f"and alleles ({examples(renamed)})."
            )
        design = {
            label: values[order]
            for source, order in zip(sources, orders, strict=True)
            for label, values in source.design.items()
            if any(values)
        }
        calls, dosages = store.arrays()
        mean, n_missing = np.concatenate(store.means), np.concatenate(store.n_missing)
        if n_missing.any():
            notes.append(
                f"{n_missing.sum():,} missing genotypes ({n_missing.mean() / n:.2%}) are filled "
                "with their SNP's mean."
            )
        rate = n_missing / n if first.missing_rate is None else first.missing_rate
        read = cls(individuals, snps, calls, dosages, mean, rate, design, first.is_cross)
        read.phenotypes, read.notes = first.phenotypes, notes
        # Seen alone, a file's chromosome 23 passes for X; among the others it may not.
        return read if region is None else read.take(snps=np.flatnonzero(region.holds(snps)))

    def values(self, snps: Any = slice(None)) -> np.ndarray:
        """Floats, SNPs x individuals, with missing cells filled; always a new array."""
        rows = snps if isinstance(snps, slice) else np.asarray(snps, dtype=np.intp)
        if self.calls is not None:
            return packing.unpack(self.calls[rows], self.n_individuals, self.mean[rows])
        assert self.dosages is not None
        return self.dosages[rows].copy() if isinstance(rows, slice) else self.dosages[rows]

    def own_mean(self) -> np.ndarray:
        """Each SNP's mean among these individuals, missing cells being filled with `mean`."""
        if self.calls is None:
            assert self.dosages is not None
            return self.dosages.mean(axis=1)
        total, n_missing = np.hstack([packing.tally(self.calls[block]) for block in self.blocks()])
        return (total + n_missing * self.mean) / self.n_individuals

    def only_gaps_vary(self, among: np.ndarray, snps: np.ndarray | None = None) -> np.ndarray:
        """Which SNPs have missing cells but a single genotype among the marked individuals.

        Carriers elsewhere make the fill differ from that genotype, so the column varies. But it
        would only say whose call is missing.
        """
        rows = np.arange(self.n_snps) if snps is None else snps
        found = np.zeros(len(rows), dtype=bool)
        gappy = np.flatnonzero(self.missing_rate[rows])
        for block in self.blocks(len(gappy)):
            own = rows[gappy[block]]
            if self.calls is not None:
                found[gappy[block]] = ~packing.varies(self.calls[own], among)
                continue
            values, mean = self.values(own)[:, among], self.mean[own, None]
            called = (values != mean) | (mean % 1 == 0)  # a whole mean may be a genotype too
            top = values.max(axis=1, where=called, initial=-np.inf)
            found[gappy[block]] = top <= values.min(axis=1, where=called, initial=np.inf)
        return found

    def blocks(self, n_snps: int | None = None) -> Iterator[slice]:
        """Runs of our SNPs, or of `n_snps` others, that are small enough to unpack at once."""
        step, end = chunk_size(self.n_individuals), self.n_snps if n_snps is None else n_snps
        return (slice(start, start + step) for start in range(0, end, step))

    def take(self, snps: Any = None, individuals: Any = None) -> "Genotypes":
        """The SNPs and individuals at these positions. Asking for all of them copies nothing."""
        taken = self
        rows, columns = _positions(snps, self.n_snps), _positions(individuals, self.n_individuals)
        is_packed = self.calls is not None
        if rows is not None:
            what = f"Selecting {len(rows):,} SNPs from the genotypes"
            _require_room(len(rows), self.n_individuals, is_packed, what)
            arrays: dict[str, Any] = {
                name: array[rows]
                for name in ("calls", "dosages", "mean", "missing_rate")
                if (array := getattr(self, name)) is not None
            }
            taken = replace(self, snps=self.snps.iloc[rows].reset_index(drop=True), **arrays)
        if columns is None:
            return taken
        calls = dosages = None
        what = f"Selecting {len(columns):,} individuals from the genotypes"
        _require_room(taken.n_snps, len(columns), is_packed, what)
        if taken.dosages is not None:
            dosages = taken.dosages.take(columns, axis=1)
        elif taken.calls is not None:
            calls = np.empty((taken.n_snps, 2, packing.n_words(len(columns))), dtype=np.uint64)
            for block in taken.blocks():
                calls[block] = packing.select(taken.calls[block], self.n_individuals, columns)
        return replace(
            taken,
            individuals=self.individuals[columns],
            calls=calls,
            dosages=dosages,
            design={label: values[columns] for label, values in self.design.items()},
            phenotypes=None if self.phenotypes is None else self.phenotypes.iloc[columns],
        )

    def locate(self, wanted: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Find SNPs by id or, failing that, by position and alleles.

        `wanted` has the column snp and any of chrom, pos, effect_allele and other_allele; an id
        such as chr19_226776_C_T stands in for them. Returns each SNP's row (-1 if it is absent,
        ambiguous or has other alleles) and whether its effect allele is our other allele.
        """
        return variants.locate(self.snps, wanted)


class _Store:
    """Collects chunks as packed calls, and turns to dosages at the first value that is no call."""

    def __init__(self, n_individuals: int, n_expected: int, name: str) -> None:
        self.n, self.n_expected, self.name = n_individuals, n_expected, name
        # A bytearray grows in place, where joining a list of chunks would hold everything twice.
        self.buffer = bytearray()
        self.is_packed, self.n_read = True, 0
        self.means: list[np.ndarray] = []
        self.n_missing: list[np.ndarray] = []
        self._require(n_expected)

    def _require(self, n_snps: int) -> None:
        what = f"Reading the genotypes of {self.n:,} individuals from {self.name}"
        _require_room(n_snps, self.n, self.is_packed, what)

    def add(self, values: np.ndarray) -> None:
        self.n_read += len(values)
        if self.n_read > self.n_expected:  # a stream of unknown length stops while there is room
            self._require(8 * len(values))
        block = packing.pack(values) if self.is_packed else None
        if block is not None:
            total, n_missing = packing.tally(block)
        else:
            self._unpack()
            missing = values < 0 if values.dtype == np.int8 else np.isnan(values)
            block = np.where(missing, 0, values).astype(np.float64, order="C")
            total, n_missing = block.sum(axis=1), missing.sum(axis=1)
        mean = total / np.maximum(self.n - n_missing, 1)
        if not self.is_packed:
            np.copyto(block, mean[:, None], where=missing)
        self.buffer += block.data
        self.means.append(mean)
        self.n_missing.append(n_missing)

    def _unpack(self) -> None:
        calls, _ = self.arrays()
        if calls is None:
            return
        self.is_packed, self.buffer, start = False, bytearray(), 0
        self._require(max(self.n_expected, len(calls)))
        for mean in self.means:
            self.buffer += packing.unpack(calls[start : start + len(mean)], self.n, mean).data
            start += len(mean)

    def arrays(self) -> tuple[np.ndarray | None, np.ndarray | None]:
        if self.is_packed:
            words = np.frombuffer(self.buffer, dtype=np.uint64)
            return words.reshape(-1, 2, packing.n_words(self.n)), None
        return None, np.frombuffer(self.buffer, dtype=np.float64).reshape(-1, self.n)


def _require_room(n_snps: int, n_individuals: int, is_packed: bool, what: str) -> None:
    per_snp = 16 * packing.n_words(n_individuals) if is_packed else 8 * n_individuals
    remedy = "Read one region at a time (region=, --region), or thin the SNPs first."
    require_memory(n_snps * per_snp, what, remedy)


def _positions(chosen: Any, n: int) -> np.ndarray | None:
    """Integer positions, or None where they are all n in order."""
    if chosen is None:
        return None
    everything = np.arange(n)
    positions = everything[chosen] if isinstance(chosen, slice) or len(chosen) else everything[:0]
    return None if np.array_equal(positions, everything) else positions


def _order_as(first: GenotypeSource, source: GenotypeSource) -> Any:
    check_unique_ids(source.individuals, source.name)
    if source.individuals.equals(first.individuals):
        return slice(None)
    if len(unshared := first.individuals.symmetric_difference(source.individuals)):
        raise ValueError(
            f"{first.name} and {source.name} hold different individuals ({examples(unshared)} in "
            "only one). Files that are read together must hold the same ones."
        )
    return source.individuals.get_indexer(first.individuals)


def _no_snps(name: str, region: Region | None) -> ValueError:
    if region is None:
        return ValueError(f"{name}: it holds no SNP with genotypes. Export it again.")
    return ValueError(
        f"{name}: no SNP lies in the region {region}. Check the chromosome's name and the genome "
        "build. Positions are in base pairs, and plain tables and .raw files have none."
    )
