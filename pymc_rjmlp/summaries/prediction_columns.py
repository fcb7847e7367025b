"""A fit's columns, rebuilt for new individuals."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pymc_rjmlp.data import packing
from pymc_rjmlp.data.genotypes import Genotypes
from pymc_rjmlp.data.patterns import DOMINANCE, PatternSet, build_layout, heterozygosity
from pymc_rjmlp.io.files import examples
from pymc_rjmlp.kernels.columns import column_values
from pymc_rjmlp.summaries.store import Fit


class NewColumns:
    """The columns of the patterns that a fit drew, centred as they were in training.

    notes: what was matched, realigned and absent.
    absent: the ids of the fit's SNPs that these genotypes lack.
    """

    def __init__(self, fit: Fit, genotypes: Genotypes) -> None:
        members, pips = fit.table("members"), fit.table("snps")
        self.n_individuals = genotypes.n_individuals
        self.notes: list[str] = []
        self.absent: list[str] = []
        if members.empty:
            return
        snps = members.drop_duplicates("snp").reset_index(drop=True)
        rows, flipped = locate(genotypes, snps)
        self.absent = snps["snp"][rows < 0].tolist()
        self.notes = _describe(genotypes, snps, rows, flipped, pips)

        aligned = align(genotypes, snps, rows, flipped)
        snp = pd.Index(snps["snp"]).get_indexer(members["snp"])
        terms = members["terms"].to_numpy()
        share = np.zeros(len(snps))
        share[snp[terms == DOMINANCE]] = members["heterozygosity"][terms == DOMINANCE]
        # An absent SNP is constant here, so that its own share makes its column zero.
        share[rows < 0] = heterozygosity(aligned, np.flatnonzero(rows < 0))
        self._patterns, start = np.unique(members["pattern"], return_index=True)
        patterns = PatternSet(
            np.append(start, len(snp)), snp, terms[start], members["coefficient"].to_numpy()
        )
        self._layout = build_layout(aligned, patterns, np.arange(len(patterns)), share)

    def of(self, patterns: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
        """The distinct columns (n_columns, n_individuals) of drawn patterns (…), and the row of
        each pattern's columns among them (…, width). −1 pads the patterns and the rows."""
        places = np.full((*patterns.shape, width), -1)
        if not (active := patterns >= 0).any():
            return np.zeros((0, self.n_individuals)), places
        places[active] = self._layout.columns_of(
            np.searchsorted(self._patterns, patterns[active]), width
        )
        distinct, places[places >= 0] = np.unique(places[places >= 0], return_inverse=True)
        return column_values(self._layout.sources, distinct), places


def locate(genotypes: Genotypes, snps: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """`locate_called`, which must find at least one SNP."""
    rows, flipped = locate_called(genotypes, snps)
    if (rows < 0).all():
        raise ValueError(
            f"None of the fit's SNPs (such as {examples(snps['snp'])}) is in the new genotypes "
            f"(such as {examples(genotypes.snps['snp'])}). They are matched by id, or else by "
            "position, and their alleles must agree: check the genome build and the strand."
        )
    return rows, flipped


def locate_called(genotypes: Genotypes, snps: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """`Genotypes.locate`, where a SNP that nobody has a call for counts as absent."""
    rows, flipped = genotypes.locate(snps)
    if genotypes.missing_rate is not None:
        rows[genotypes.missing_rate[rows] == 1] = -1
    return rows, flipped & (rows >= 0)


def align(
    genotypes: Genotypes, snps: pd.DataFrame, rows: np.ndarray, flipped: np.ndarray
) -> Genotypes:
    """These SNPs, counting the fit's effect alleles, with its `mean` wherever a call is missing."""
    mean = snps["mean"].to_numpy(dtype=float)
    found = genotypes.take(snps=np.maximum(rows, 0))
    if found.calls is not None:
        values = packing.unpack(found.calls, found.n_individuals, np.full(len(mean), np.nan))
    else:
        values = found.values()
        if found.missing_rate is not None:
            # Reading filled the gaps with these individuals' own mean, which marks them.
            filled = values == found.mean[:, None]
            n_missing = np.round(found.missing_rate * found.n_individuals)
            values[filled & (filled.sum(axis=1) <= n_missing)[:, None]] = np.nan
    values[flipped] = 2 - values[flipped]
    values[rows < 0] = np.nan
    if found.calls is not None:
        return replace(found, snps=snps, mean=mean, calls=packing.pack(values))
    dosages = np.where(np.isnan(values), mean[:, None], values)
    return replace(found, snps=snps, mean=mean, dosages=dosages)


def _describe(
    genotypes: Genotypes,
    snps: pd.DataFrame,
    rows: np.ndarray,
    flipped: np.ndarray,
    pips: pd.DataFrame,
) -> list[str]:
    found = rows >= 0
    notes = [
        f"Matched {found.sum():,} of the fit's {len(snps):,} SNPs in "
        f"{genotypes.n_individuals:,} individuals; {flipped.sum():,} had their alleles swapped."
    ]
    named = [t["effect_allele"] != "" for t in (snps[found], genotypes.snps.iloc[rows[found]])]
    if named[0].any() != named[1].any():
        notes.append(
            "Only one of the two sets of genotypes names its alleles, so both are taken to count "
            "the same ones."
        )
    if found.all():
        return notes
    lost = pips[pips["snp"].isin(snps["snp"][~found])]
    shares = lost.groupby("trait")["pip"].sum() / pips.groupby("trait")["pip"].sum()
    worst = shares.dropna().nlargest(5)
    names = dict.fromkeys([*lost.sort_values("pip", ascending=False)["snp"], *snps["snp"][~found]])
    carried = ", ".join(f"{share:.1%} for {trait!r}" for trait, share in worst.items()) or "0.0%"
    notes.append(
        f"{len(names):,} of the fit's SNPs ({examples(names)}) are absent or have other alleles, "
        f"and are set to their training mean. Their share of the posterior weight is {carried}"
        + (", and less for other traits." if shares.count() > len(worst) else ".")
    )
    return notes
