"""Naming SNPs, and finding the same SNP in another set of genotypes."""

import numpy as np
import pandas as pd

from pymc_rjmlp.io.chromosomes import match_chromosomes
from pymc_rjmlp.io.source import SNP_COLUMNS
from pymc_rjmlp.io.variant_ids import parse_variant_ids


def name_uniquely(snps: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Rename SNPs whose id is absent or repeated as chrom:pos:other:effect; list the new names."""
    names = snps["snp"].copy()
    unfit = names.isin(["", "."]) | names.duplicated(keep=False)
    if not unfit.any():
        return snps, []
    names[unfit] = [
        ":".join(
            filter(None, (f"{chrom}:{pos}" if pos else name.strip(".") or "snp", other, effect))
        )
        for name, chrom, pos, effect, other in snps.loc[unfit, SNP_COLUMNS].itertuples(index=False)
    ]
    while names.duplicated().any():
        # A name that was the file's own stays as it is.
        ordered = pd.concat([names[~unfit], names[unfit]])
        copy = ordered.groupby(ordered).cumcount()
        names[copy.index[copy > 0]] = ordered[copy > 0] + "_" + (copy[copy > 0] + 1).astype(str)
    return snps.assign(snp=names), names[unfit].tolist()


def locate(snps: pd.DataFrame, wanted: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """See `Genotypes.locate`."""
    ids = _text(wanted, "snp")
    index = pd.Index(snps["snp"], dtype=object).get_indexer(pd.Index(ids, dtype=object))
    alleles = _allele_codes(
        *(_text(t, c) for t in (snps, wanted) for c in ("effect_allele", "other_allele"))
    )
    our_effect, our_other, effect, other = alleles
    fits, flipped = _compare(our_effect[index], our_other[index], effect, other)
    index[~fits] = -1
    if (rest := np.flatnonzero(index < 0)).size:
        index[rest], flipped[rest] = _by_position(snps, wanted.iloc[rest])
    return index, flipped & (index >= 0)


def _text(table: pd.DataFrame, column: str) -> np.ndarray:
    if column not in table:
        return np.full(len(table), "", dtype=object)
    return table[column].astype("string").to_numpy(dtype=object, na_value="")


def _allele_codes(*columns: np.ndarray) -> list[np.ndarray]:
    """Alleles as integers, equal whatever the letter case, with 0 for unknown."""
    codes, unique = pd.factorize(np.concatenate([np.array([""], dtype=object), *columns]))
    folded = pd.factorize(np.array([allele.upper() for allele in unique], dtype=object))[0]
    return np.split(folded[codes[1:]], np.cumsum([len(column) for column in columns[:-1]]))


def _compare(
    our_effect: np.ndarray, our_other: np.ndarray, effect: np.ndarray, other: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Whether two records can be one variant, and whether they count opposite alleles."""

    def agree(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return (a == b) | (a == 0) | (b == 0)

    same = agree(our_effect, effect) & agree(our_other, other)
    swapped = agree(our_effect, other) & agree(our_other, effect)
    # An allele that both name, in opposite roles, rules out `same` unless the rest is unknown.
    crossed = ((our_effect == other) & (other > 0)) | ((our_other == effect) & (effect > 0))
    flipped = swapped & (~same | (crossed & (our_effect != effect)))
    return same | swapped, flipped


def _placed(table: pd.DataFrame) -> pd.DataFrame:
    """Position and alleles from the table's columns or, where those are blank, from the id."""
    columns = {name: _text(table, name) for name in ("chrom", "effect_allele", "other_allele")}
    pos = pd.to_numeric(table["pos"], errors="coerce").fillna(0) if "pos" in table else 0
    placed = pd.DataFrame(columns, dtype=object).assign(pos=np.array(pos, dtype=np.int64))
    blank = np.flatnonzero((placed["pos"] <= 0) | (placed["chrom"] == ""))
    if blank.size:
        parsed = parse_variant_ids(_text(table, "snp")[blank]).set_axis(blank)
        placed.loc[blank, "chrom"], placed.loc[blank, "pos"] = parsed["chrom"], parsed["pos"]
        stated = placed.loc[blank, "effect_allele"]
        ref, alt = parsed["other_allele"], parsed["effect_allele"]
        placed.loc[blank, "effect_allele"] = stated.where(stated != "", alt)
        other = placed.loc[blank, "other_allele"]
        placed.loc[blank, "other_allele"] = other.where(other != "", ref.where(stated != ref, alt))
    return placed


def _by_position(snps: pd.DataFrame, wanted: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    index, flipped = np.full(len(wanted), -1), np.zeros(len(wanted), dtype=bool)
    theirs = _placed(wanted)
    if not (theirs["pos"] > 0).any():
        return index, flipped
    ours = _placed(snps)
    theirs["chrom"] = match_chromosomes(theirs["chrom"], ours["chrom"])
    keys = [t.loc[t["pos"] > 0, ["chrom", "pos"]].astype({"chrom": object}) for t in (ours, theirs)]
    pairs = keys[0].reset_index(names="ours").merge(keys[1].reset_index(names="theirs"))
    i, j = pairs["ours"].to_numpy(), pairs["theirs"].to_numpy()
    our_effect, our_other, effect, other = _allele_codes(
        *(_text(t, c) for t in (ours, theirs) for c in ("effect_allele", "other_allele"))
    )
    fits, flips = _compare(our_effect[i], our_other[i], effect[j], other[j])
    # An insertion and a deletion can mirror each other, so the same orientation comes first.
    straight = np.bincount(j[fits & ~flips], minlength=len(wanted)) > 0
    fits &= ~(flips & straight[j])
    # Several markers may share a position (in a cross, always with the same alleles).
    fits &= np.bincount(j[fits], minlength=len(wanted))[j] == 1
    index[j[fits]], flipped[j[fits]] = i[fits], flips[fits]
    return index, flipped
