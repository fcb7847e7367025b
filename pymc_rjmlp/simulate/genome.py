"""Simulated genotypes, drawn chunk by chunk so that they never have to fit in memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from bed_reader import create_bed
from numpy.typing import ArrayLike

from pymc_rjmlp.simulate import inheritance

DESIGNS = ("unrelated", "f2", "sibships")
CHUNK_SNPS = 1024
MEAN_GAP_BP = 5_000
CHROMOSOME_CM = 100.0
BP_PER_CM = 1_000_000


@dataclass(frozen=True, eq=False)
class Genome:
    """Individuals, a map, and a recipe that gives the same dosages whenever it is asked.

    ``draw(start, stop)`` returns the int8 dosages, SNPs × individuals, between two
    consecutive ``bounds``. ``families`` numbers each individual's sibship.
    """

    snps: pd.DataFrame
    families: np.ndarray
    bounds: np.ndarray
    draw: Callable[[int, int], np.ndarray]
    _recent: dict[int, np.ndarray] = field(default_factory=dict, repr=False)

    @property
    def ids(self) -> pd.Index:
        return pd.Index(numbered("ind", len(self.families)), name="id")

    def chunks(self) -> Iterator[np.ndarray]:
        """All dosages in order, as arrays of SNPs × individuals."""
        return (self.draw(start, stop) for start, stop in pairwise(self.bounds))

    def take(self, snps: ArrayLike) -> np.ndarray:
        """Dosages of the SNPs with these numbers, individuals × SNPs."""
        snps = np.asarray(snps, dtype=int)
        dosages = np.empty((len(snps), len(self.families)), np.int8)
        owners = np.searchsorted(self.bounds, snps, side="right") - 1
        for chunk in np.unique(owners):
            if chunk not in self._recent:
                # Genes are visited along the genome, so the last two chunks serve the next.
                if len(self._recent) == 2:
                    del self._recent[next(iter(self._recent))]
                self._recent[chunk] = self.draw(*self.bounds[chunk : chunk + 2])
            rows = owners == chunk
            dosages[rows] = self._recent[chunk][snps[rows] - self.bounds[chunk]]
        return dosages.T

    def write_bed(self, path: Path) -> None:
        """Write PLINK's bed, bim and fam files; allele 1 is the effect allele."""
        properties = {
            "fid": [f"fam{family + 1}" for family in self.families],
            "iid": self.ids.tolist(),
            "sid": self.snps["snp"].tolist(),
            "chromosome": self.snps["chrom"].tolist(),
            "bp_position": self.snps["pos"].to_numpy(),
            "allele_1": self.snps["effect_allele"].tolist(),
            "allele_2": self.snps["other_allele"].tolist(),
        }
        with create_bed(path, len(self.families), len(self.snps), properties) as bed:
            for chunk in self.chunks():
                for dosages in chunk:
                    bed.write(dosages)


def simulate_genome(
    n_individuals: int,
    n_snps: int,
    *,
    n_chromosomes: int = 5,
    design: str = "unrelated",
    sibship_size: int = 5,
    seed: int | np.random.Generator | None = None,
) -> Genome:
    """Genotypes in linkage, for one of three designs.

    ``unrelated``: people typed every 5 kb, in whom linkage reaches some 100 kb.
    ``sibships``: families of ``sibship_size`` full sibs, whose parents are such people.
    ``f2``: a cross of two inbred lines, on chromosomes of 100 cM and 100 Mb.
    """
    if design not in DESIGNS:
        raise ValueError(f"design is {design!r}. Choose one of {', '.join(DESIGNS)}.")
    require_at_least(2, n_individuals=n_individuals)
    require_at_least(1, n_snps=n_snps, n_chromosomes=n_chromosomes, sibship_size=sibship_size)
    rng = np.random.default_rng(seed)
    ends = np.linspace(0, n_snps, min(n_chromosomes, n_snps) + 1).astype(int)
    sizes = np.diff(ends)
    chrom = np.repeat(np.arange(len(sizes)), sizes)
    length = np.full(len(sizes), CHROMOSOME_CM * BP_PER_CM)
    if design != "f2":
        length = np.minimum(length, sizes * MEAN_GAP_BP)
    pos = np.concatenate(
        [
            np.sort(rng.integers(bp, size=size)) + np.arange(1, size + 1)
            for bp, size in zip(length, sizes, strict=True)
        ]
    )
    families = np.arange(n_individuals) // (sibship_size if design == "sibships" else 1)
    starts = [np.arange(start, stop, CHUNK_SNPS) for start, stop in pairwise(ends)]
    draw = partial(_draw_chunk, design, int(rng.integers(2**63)), chrom, pos, families)
    return Genome(snp_table(chrom, pos, rng), families, np.concatenate([*starts, [n_snps]]), draw)


def genome_from_dosages(snps: pd.DataFrame, families: np.ndarray, dosages: np.ndarray) -> Genome:
    """A genome whose dosages, SNPs × individuals, are already in memory."""
    return Genome(snps, families, np.array([0, len(snps)]), partial(_rows, dosages))


def snp_table(chrom: np.ndarray, pos: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """Names and alleles for SNPs on chromosomes that are numbered from 0."""
    # No A/T or C/G pairs, whose strand a reader could not tell.
    alleles = np.array([list(pair) for pair in ("AG", "GA", "CT", "TC", "AC", "GT")])
    effect, other = alleles[rng.integers(len(alleles), size=len(pos))].T
    return pd.DataFrame(
        {
            "snp": numbered("snp", len(pos)),
            "chrom": (chrom + 1).astype(str),
            "pos": pos,
            "effect_allele": effect,
            "other_allele": other,
        }
    )


def numbered(prefix: str, count: int) -> list[str]:
    """Names counted from 1, padded so that they sort in order."""
    width = len(str(count))
    return [f"{prefix}{number:0{width}}" for number in range(1, count + 1)]


def require_at_least(minimum: int, **counts: int) -> None:
    for name, count in counts.items():
        if not isinstance(count, int | np.integer) or count < minimum:
            raise ValueError(f"{name} is {count!r}. Give a whole number of at least {minimum}.")


def _rows(dosages: np.ndarray, start: int, stop: int) -> np.ndarray:
    return dosages[start:stop]


def _draw_chunk(
    design: str,
    entropy: int,
    chrom: np.ndarray,
    pos: np.ndarray,
    families: np.ndarray,
    start: int,
    stop: int,
) -> np.ndarray:
    n_gametes = 2 * len(families)
    rng = np.random.default_rng([entropy, 0, start])
    if design == "unrelated":
        return inheritance.unite(inheritance.population_haplotypes(stop - start, n_gametes, rng))
    # Keyed by chromosome, so that all of its chunks see the same meioses.
    meioses = np.random.default_rng([entropy, 1, chrom[start]])
    crossovers = inheritance.draw_crossovers(CHROMOSOME_CM, n_gametes, meioses)
    strand = inheritance.strands(pos[start:stop] / BP_PER_CM, crossovers)
    if design == "f2":
        return inheritance.unite(strand)
    haplotypes = inheritance.population_haplotypes(stop - start, 4 * (families[-1] + 1), rng)
    parents = np.concatenate([2 * families, 2 * families + 1])
    return inheritance.unite(inheritance.transmit(haplotypes, parents, strand))
