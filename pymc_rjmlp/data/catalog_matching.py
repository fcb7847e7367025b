"""Applying patterns that were written for other genotypes to a study's own."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from pymc_rjmlp.data.genotypes import Genotypes
from pymc_rjmlp.data.patterns import SCORE, PatternSet
from pymc_rjmlp.io.chromosomes import match_chromosomes
from pymc_rjmlp.io.files import examples, note_dropped


class Parts(NamedTuple):
    """What a `Catalog` is made of, besides its study."""

    rows: pd.DataFrame
    patterns: PatternSet
    notes: list[str]
    genes: pd.DataFrame | None = None


def match_rate(genotypes: Genotypes, names: pd.Series, found: np.ndarray, source: str) -> str:
    """Say how many of the distinct SNPs `names` were found, and refuse if none was."""
    if not found.any():
        raise ValueError(
            f"{source}: none of its {len(names):,} SNPs (such as {examples(names)}) is among the "
            f"genotypes' (such as {examples(genotypes.snps['snp'])}), by id or by position and "
            "alleles. Use the same ids, or the same genome build and region."
        )
    absent = "" if found.all() else f" Not found: {examples(names[~found])}."
    return (
        f"Matched {found.sum():,} of the {len(names):,} SNPs ({found.mean():.1%}) of {source} "
        f"with the genotypes.{absent}"
    )


def apply_to(genotypes: Genotypes, parts: Parts, snps: pd.DataFrame, source: str) -> Parts:
    """Renumber patterns whose SNPs are rows of `snps`, a table as `Genotypes.locate` takes it.

    A pattern that lacks a SNP is dropped. A score only loses that SNP, as long as half of its
    squared coefficients remain. Coefficients and effects follow the genotypes' effect alleles.
    """
    rows, patterns, notes, genes = parts
    used, member = np.unique(patterns.snp, return_inverse=True)
    snps = snps.iloc[used].reset_index(drop=True)
    index, flipped = genotypes.locate(snps)
    notes = [*notes, match_rate(genotypes, snps["snp"], index >= 0, source)]
    if flipped.any():
        notes.append(f"{flipped.sum():,} of them count the other allele here, and are realigned.")
    snp, sign = index[member], np.where(flipped[member], -1.0, 1.0)
    owner, is_score = np.repeat(np.arange(len(patterns)), patterns.sizes), patterns.terms == SCORE
    sizes = np.bincount(owner[snp >= 0], minlength=len(patterns))
    power = patterns.coefficient**2
    enough = 2 * np.bincount(owner, power * (snp >= 0)) >= np.bincount(owner, power)
    whole = sizes == patterns.sizes
    kept = whole | (is_score & enough)
    if not (kept & (rows["weight"] * rows["transcript_weight"] > 0)).any():
        raise ValueError(
            f"{source}: every pattern has a SNP that the genotypes lack (such as "
            f"{examples(snps['snp'][index < 0])}, where they have "
            f"{examples(genotypes.snps['snp'])}). Use the same ids, or impute those SNPs."
        )
    if n_partial := int((kept & ~whole).sum()):
        notes.append(f"{n_partial:,} scores lack some SNPs, and are made from the others.")
    present = (snp >= 0) & kept[owner]
    matched = replace(
        patterns,
        start=np.concatenate([[0], sizes[kept].cumsum()]),
        snp=snp[present],
        terms=patterns.terms[kept],
        coefficient=np.where(is_score[owner], sign * patterns.coefficient, 1.0)[present],
        effect=None if patterns.effect is None else (sign * patterns.effect)[present],
    )
    if not kept.all():
        rows, losses = _drop_rows(rows, kept)
        notes += losses
    if genes is not None:
        genes = genes[genes["gene"].isin(rows["transcript"])].reset_index(drop=True)
        genes["chrom"] = match_chromosomes(genes["chrom"], genotypes.snps["chrom"])
    return Parts(rows, matched, notes, genes)


def _drop_rows(rows: pd.DataFrame, kept: np.ndarray) -> tuple[pd.DataFrame, list[str]]:
    """A transcript keeps its weight if the patterns left are as good as those lost.

    If they are lighter, it falls with their mean weight. Otherwise a transcript whose real eQTL is
    not genotyped would pass all of its weight to patterns that its expression had ruled out.
    """
    candidate, weight = rows["candidate"].to_numpy(), rows["weight"].to_numpy()
    n_left = np.bincount(candidate, kept)
    before = np.bincount(candidate, weight) / np.bincount(candidate)
    after = np.bincount(candidate, weight * kept) / np.maximum(n_left, 1)
    factor = np.minimum(np.round(after / np.maximum(before, 1e-300), 12), 1.0)[candidate]
    names, is_transcript = rows["transcript"], rows["transcript"] != ""
    notes = [f"Dropped {(~kept).sum():,} of {len(kept):,} patterns, whose SNPs are not all there."]
    gone = names[is_transcript & (n_left == 0)[candidate]].drop_duplicates()
    notes += note_dropped(gone, "transcript", "with no pattern left")
    if len(lowered := names[is_transcript & kept & (factor < 1)].drop_duplicates()):
        notes.append(
            f"{len(lowered):,} transcripts lost their better patterns, and their prior weight is "
            f"lowered to match: {examples(lowered)}. The others keep theirs."
        )
    rows = rows.assign(transcript_weight=rows["transcript_weight"] * factor)[kept]
    return rows.assign(candidate=pd.factorize(rows["candidate"])[0]), notes


def not_yet_direct(rows: pd.DataFrame, patterns: PatternSet, n_snps: int) -> np.ndarray:
    """The SNPs that are not already a direct candidate of every trait."""
    alone = ((rows["transcript"] == "") & (rows["trait"] == "")).to_numpy() & (patterns.sizes == 1)
    return np.flatnonzero(np.bincount(patterns.snp[patterns.start[:-1][alone]], None, n_snps) == 0)
