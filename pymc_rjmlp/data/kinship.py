"""Kinship: whether a study needs it, and the matrix itself."""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pymc_rjmlp.data.genotypes import Genotypes
from pymc_rjmlp.data.memory import require_memory
from pymc_rjmlp.io.chromosomes import sex_chromosomes
from pymc_rjmlp.io.files import describe, examples, is_path
from pymc_rjmlp.io.individuals import id_index, read_individuals

MAX_INDIVIDUALS = 20_000
MAX_SNPS = 20_000
N_TESTED_INDIVIDUALS = 1_000
N_TESTED_SNPS = 2_000  # per half of the genome
# Low, because sib pairs are few among all pairs; MIN_Z keeps small samples from passing by chance.
MIN_CORRELATION = 0.02
MIN_Z = 5.0
WITHOUT = (
    "Use kinship='none' (--kinship none) on unrelated individuals, with principal components "
    "as covariates, or analyse fewer individuals."
)


class Kinship:
    """A study's choice of kinship. The matrix is built at first use, and then shared."""

    def __init__(self, choice: Any, genotypes: Genotypes, members: np.ndarray) -> None:
        """`genotypes` holds everyone genotyped; `members` are the study's positions in it."""
        self._build: Callable[[], np.ndarray] | None = None
        self.genotypes: Genotypes | None = None  # those that the matrix is computed from
        word = choice.lower() if isinstance(choice, str) else None
        if choice is None or choice is False or word == "none":
            self.note = "Kinship is not used."
            return
        if word not in ("auto", "genotypes"):
            _check_size(len(members))
            matrix = _given(choice, genotypes.individuals, members)
            self._build = partial(np.asarray, matrix)
            self.note = f"Kinship is taken from {describe(choice, 'the matrix given')}."
            return
        snps = _autosomal(genotypes)
        needed, why = (
            (True, "as asked") if word == "genotypes" else _judge(genotypes, snps, members)
        )
        self.note = f"Kinship is {'estimated from the genotypes' if needed else 'not used'}: {why}."
        if needed:
            _check_size(len(members))
            self.genotypes = genotypes.take(snps=_spread(snps, MAX_SNPS), individuals=members)
            self._build = partial(realised_kinship, self.genotypes)

    @property
    def is_used(self) -> bool:
        return self._build is not None

    @cached_property
    def matrix(self) -> np.ndarray | None:
        return None if self._build is None else self._build()


def realised_kinship(genotypes: Genotypes) -> np.ndarray:
    """K = X'X over centred SNPs, scaled to mean diagonal 1 (VanRaden 2008, first method)."""
    from scipy.linalg.blas import dsyrk

    n = genotypes.n_individuals
    kinship = np.zeros((n, n), order="F")
    for start in range(0, genotypes.n_snps, 512):
        values = genotypes.values(slice(start, start + 512))
        values -= values.mean(axis=1, keepdims=True)
        kinship = dsyrk(1.0, values.T, beta=1.0, c=kinship, overwrite_c=True)
    for i in range(n):
        kinship[i, :i] = kinship[:i, i]
    if not np.trace(kinship) > 0:
        raise ValueError("No SNP varies, so there is no kinship to estimate. Check the genotypes.")
    kinship /= np.trace(kinship) / n
    return kinship.T


def _check_size(n: int) -> None:
    if n > MAX_INDIVIDUALS:
        raise ValueError(
            f"Kinship serves up to {MAX_INDIVIDUALS:,} individuals, and this study has {n:,}. "
            + WITHOUT
        )
    # The matrix, its eigenvectors and the room to find them.
    require_memory(4 * 8 * n * n, f"Kinship among {n:,} individuals", WITHOUT)


def _spread(items: np.ndarray, at_most: int) -> np.ndarray:
    if len(items) <= at_most:
        return items
    return items[np.linspace(0, len(items) - 1, at_most).astype(int)]


def _autosomal(genotypes: Genotypes) -> np.ndarray:
    """SNPs that vary, off the sex chromosomes (where sharing reflects sex) if there are any."""
    chrom = genotypes.snps["chrom"]
    varies = np.ones(len(chrom), dtype=bool) if genotypes.calls is None else genotypes.mean % 2 > 0
    other = ["XY", "MT", *sex_chromosomes(chrom)]
    autosomal = varies & ~chrom.isin(other).to_numpy()
    return np.flatnonzero(autosomal if autosomal.any() else varies)


def _judge(genotypes: Genotypes, snps: np.ndarray, members: np.ndarray) -> tuple[bool, str]:
    """Whether pairs that are alike on the odd chromosomes are alike on the even ones too."""
    chrom = genotypes.snps["chrom"].to_numpy()[snps]
    names = sorted(set(chrom) - {""}, key=lambda name: (len(name), name))
    if len(names) < 2:
        return False, "relatedness can be judged only from two or more chromosomes"
    n = min(len(members), N_TESTED_INDIVIDUALS)
    # Chosen by id, so that the order of the file's rows does not matter.
    by_id = members[np.argsort(genotypes.individuals[members].to_numpy())]
    tested = np.random.default_rng(0).permutation(by_id)[:n]
    halves = []
    for half in (names[::2], names[1::2]):
        rows = _spread(snps[pd.Index(chrom).isin(half)], N_TESTED_SNPS)
        values = genotypes.take(snps=rows, individuals=tested).values()
        values -= values.mean(axis=1, keepdims=True)
        halves.append(_u_centre(values.T @ values))
    scale = np.linalg.norm(halves[0]) * np.linalg.norm(halves[1])
    if n < 10 or scale < 1e-6:
        return False, "there are too few individuals or SNPs to judge relatedness"
    r = float(np.vdot(*halves) / scale)
    z = r * np.sqrt(n * (n - 3) / 2)
    related = bool(r > MIN_CORRELATION and z > MIN_Z)
    verdict = "individuals are unequally related" if related else "no unequal relatedness shows"
    return related, f"{verdict} (kinships from odd and even chromosomes correlate at {r:z.2f})"


def _u_centre(matrix: np.ndarray) -> np.ndarray:
    """Off-diagonal entries less their row and column means (Székely and Rizzo 2014).

    Centring the SNPs ties each row's sum to its diagonal, which alone would correlate the halves
    of a small sample. After this, the product of independent halves has expectation zero.
    """
    n = max(len(matrix), 3)
    np.fill_diagonal(matrix, 0)
    sums = matrix.sum(axis=0)
    matrix += sums.sum() / ((n - 1) * (n - 2)) - (sums[:, None] + sums) / (n - 2)
    np.fill_diagonal(matrix, 0)
    return matrix


def _given(source: Any, genotyped: pd.Index, members: np.ndarray) -> np.ndarray:
    """A user's matrix over the study's individuals, checked and scaled."""
    name, wanted = describe(source, "the kinship matrix"), genotyped[members]
    if isinstance(source, str) and source.isalpha() and not Path(source).exists():
        raise ValueError(f"kinship={source!r}: choose auto, none, genotypes, or a matrix's file.")
    if is_path(source) or isinstance(source, pd.DataFrame):
        table = read_individuals(source, genotyped, "kinship")
        table.check_unique(genotyped)
        frame = table.numbers()
        rows, columns = frame.index.get_indexer(wanted), id_index(frame.columns).get_indexer(wanted)
        if len(absent := wanted[(rows < 0) | (columns < 0)]):
            raise ValueError(
                f"{name}: {len(absent):,} of the study's individuals ({examples(absent)}) lack a "
                "row or a column. The header and the first column must both hold the ids."
            )
        matrix = frame.to_numpy()[np.ix_(rows, columns)]
    else:
        matrix = np.array(source, dtype=float)
        if matrix.shape == (len(genotyped),) * 2:
            matrix = matrix[np.ix_(members, members)]
        elif matrix.shape != (len(members),) * 2:
            raise ValueError(
                f"{name} has shape {matrix.shape}, but there are {len(genotyped):,} genotyped "
                "individuals. Give a row and a column to each, or label them in a data frame."
            )
    scale = np.trace(matrix) / len(matrix)
    bad = ~(np.abs(matrix - matrix.T) <= 1e-3 * np.nanmax(np.abs(matrix), initial=0))
    if bad.any():
        i, j = np.argwhere(bad)[0]
        raise ValueError(
            f"{name}: it has {matrix[i, j]:g} for {wanted[i]!r} and {wanted[j]!r}, and "
            f"{matrix[j, i]:g} the other way round. Give a complete, symmetric matrix."
        )
    if not scale > 0:
        raise ValueError(f"{name}: its diagonal is not positive. Give kinships, not distances.")
    return _semi_definite((matrix + matrix.T) / (2 * scale), name)


def _semi_definite(matrix: np.ndarray, name: str) -> np.ndarray:
    """Remove the small negative eigenvalues that rounding and missing calls leave."""
    try:
        np.linalg.cholesky(matrix + 1e-10 * np.eye(len(matrix)))
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(matrix)
    else:
        return matrix
    if -values[values < 0].sum() > 0.05 * len(matrix):
        raise ValueError(
            f"{name}: it is not positive semi-definite (an eigenvalue is {values[0]:.3g}). Give "
            "a relationship matrix, or use kinship='genotypes'."
        )
    vectors *= np.sqrt(values.clip(0) / values.clip(0).mean())
    return vectors @ vectors.T
