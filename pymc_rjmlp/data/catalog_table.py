"""A catalog as a table with one row per pattern.

Beside `snps`, the columns `variants` (chrom:pos:other_allele:effect_allele), `coefficients` and
`effects` list a value per SNP. `direct_share` stands for every SNP of whichever genotypes are used.
"""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from itertools import chain
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
import pandas as pd

from pymc_rjmlp.data.catalog_matching import Parts, apply_to, not_yet_direct
from pymc_rjmlp.data.catalog_weights import read_weights
from pymc_rjmlp.data.genotypes import Genotypes
from pymc_rjmlp.data.patterns import ADDITIVE, SCORE, TERMS, PatternSet
from pymc_rjmlp.data.study import Study
from pymc_rjmlp.io.files import examples
from pymc_rjmlp.io.numbers import to_numbers, to_positions
from pymc_rjmlp.io.output import as_text, write_table
from pymc_rjmlp.io.tables import find_column

REQUIRED = ("transcript", "snps")
_GENE = ("gene_chrom", "gene_start", "gene_end")
_OPTIONAL = (
    *("trait", "terms", "weight", "transcript_weight", "direct_share"),
    *("variants", "coefficients", "effects", *_GENE),
)
_VARIANT = ["chrom", "pos", "other_allele", "effect_allele"]


def parse_terms(terms: Any) -> list[int]:
    """Places in TERMS, from a list of names or names separated by commas."""
    names = _split(terms) if isinstance(terms, str) else list(terms)
    kinds = [str(name).lower() for name in names]
    if not kinds or not set(kinds) <= set(TERMS):
        raise ValueError(f"terms is {terms!r}. Choose from {', '.join(TERMS)}.")
    return [TERMS.index(kind) for kind in kinds]


def parse(study: Study, table: pd.DataFrame, name: str) -> tuple[Parts, float]:
    """A table of text as the parts of a catalog, and the share of its direct SNPs."""
    table, notes = _standard_columns(table, study, name)
    members = _members(table, study.genotypes, name)
    sizes = np.fromiter(map(len, members), np.int64)
    terms = _terms(table, name)
    coefficient = _numbers(table, "coefficients", sizes, name, 1.0)
    start = np.concatenate([[0], sizes.cumsum()])
    unfit = np.logical_or.reduceat(np.isnan(coefficient), start[:-1])
    unfit |= ~np.logical_or.reduceat(coefficient != 0, start[:-1])
    _refuse(table, unfit, "coefficients", name, "Give each SNP a number, and not all zeros.")
    stray = (table["coefficients"] != "").to_numpy() & (terms != SCORE)
    _refuse(table, stray, "coefficients", name, "Only a score has them: write 'score' in terms.")
    effect = _numbers(table, "effects", sizes, name, np.nan) if table["effects"].any() else None
    snp, snps = _snp_table(table, members, sizes, name)

    # A direct candidate is known by its SNPs, whatever their order and terms.
    keys = [t or frozenset(m) for t, m in zip(table["transcript"], members, strict=True)]
    candidate = pd.factorize(np.fromiter(keys, object))[0]
    rows = table[["transcript", "trait"]].assign(candidate=candidate)
    rows["weight"], rows["transcript_weight"] = read_weights(table, rows, name)
    lone = rows["weight"][(rows["transcript"] == "") & (np.bincount(candidate) == 1)[candidate]]
    if lone.nunique() > 1:
        notes.append(
            f"{name}: weight only compares the patterns of one candidate, so it does nothing for "
            "the direct SNPs. Their prior weight is transcript_weight."
        )
    notes += _check_traits(table, study, name)
    columns = ["transcript", "trait", "weight", "transcript_weight", "candidate"]
    patterns = PatternSet(start, snp, terms, coefficient, effect)
    parts = Parts(rows[columns], patterns, notes, _genes(table, name))
    return apply_to(study.genotypes, parts, snps, name), _direct_share(table, name)


def _split(cell: str) -> list[str]:
    return cell.replace(",", " ").split()


def _refuse(table: pd.DataFrame, bad: Any, column: str, name: str, remedy: str) -> None:
    if np.any(bad):
        row = int(np.argmax(bad))
        cell = table[column].iloc[row]
        shown = repr(cell[:60]) if cell else "empty"
        raise ValueError(f"{name}, line {table.index[row]}: {column} is {shown}. {remedy}")


def _standard_columns(
    table: pd.DataFrame, study: Study, name: str
) -> tuple[pd.DataFrame, list[str]]:
    """Every known column under its own name, unescaped, and with R's NA as an empty cell."""
    if table.empty:
        raise ValueError(f"{name}: it has no rows. Give it one per pattern.")
    labels = {
        column: find_column(table, column, column + "s", column.removesuffix("s"))
        for column in (*REQUIRED, *_OPTIONAL)
    }
    columns = {}
    for column, label in labels.items():
        code, cells = pd.factorize(np.full(len(table), "") if label is None else table[label])
        cells = [c[1:] if c[:1] == "'" and as_text(c[1:]) == c else c for c in map(str, cells)]
        columns[column] = np.array(cells, object)[code]
    is_name = {"transcript": columns["gene_start"] != "", "trait": "NA" in study.traits}
    is_name["transcript"] &= columns["gene_start"] != "NA"
    for column in ("transcript", *_OPTIONAL):
        columns[column][(columns[column] == "NA") & np.logical_not(is_name.get(column, False))] = ""
    unused = [label for label in table.columns if label and label not in labels.values()]
    notes = [f"{name}: the columns {examples(unused, 8)} are not used."] if unused else []
    return pd.DataFrame(columns, table.index, dtype=object), notes


def _members(table: pd.DataFrame, genotypes: Genotypes, name: str) -> list[list[str]]:
    """Each row's SNP ids. A cell is split at commas and spaces, except within a known id."""
    ids = genotypes.snps["snp"]
    odd = set(ids[ids.str.contains(r"[\s,]")])

    def split(cell: str) -> list[str]:
        if cell in odd:
            return [cell]
        pieces = map(str.strip, cell.split(","))
        return [snp for piece in pieces for snp in ([piece] if piece in odd else piece.split())]

    members = list(map(split if odd else _split, table["snps"]))
    empty = [not row for row in members]
    _refuse(table, empty, "snps", name, "List the pattern's SNP ids, or remove the row.")
    twice = [len(set(row)) < len(row) for row in members]
    _refuse(table, twice, "snps", name, "It names a SNP twice. List each one once.")
    return members


def _terms(table: pd.DataFrame, name: str) -> np.ndarray:
    terms = pd.Index(TERMS).get_indexer(table["terms"].str.lower().replace("", TERMS[ADDITIVE]))
    remedy = f"Write one of {', '.join(TERMS)}, and a row for each kind that you want."
    _refuse(table, terms < 0, "terms", name, remedy)
    return terms.astype(np.int8)


def _per_snp(table: pd.DataFrame, column: str, sizes: np.ndarray, name: str) -> np.ndarray:
    """A column's lists end to end, with '' for each SNP of a row that has none."""
    lists = list(map(_split, table[column]))
    counts = np.fromiter(map(len, lists), np.int64)
    remedy = "Give one value per SNP, separated by commas or spaces, with decimal points."
    _refuse(table, (counts > 0) & (counts != sizes), column, name, remedy)
    cells = np.full(sizes.sum(), "", object)
    cells[np.repeat(counts > 0, sizes)] = np.fromiter(chain.from_iterable(lists), object)
    return cells


def _numbers(
    table: pd.DataFrame, column: str, sizes: np.ndarray, name: str, default: float
) -> np.ndarray:
    cells = _per_snp(table, column, sizes, name)
    listed = pd.DataFrame({column: cells}, table.index.repeat(sizes), dtype=object)
    return np.where(cells == "", default, to_numbers(listed, name)[:, 0])


def _snp_table(
    table: pd.DataFrame, members: list[list[str]], sizes: np.ndarray, name: str
) -> tuple[np.ndarray, pd.DataFrame]:
    """Each member's row in a table of the distinct SNPs, and that table."""
    ids, variants = chain.from_iterable(members), _per_snp(table, "variants", sizes, name)
    snp, distinct = pd.factorize(np.fromiter(zip(ids, variants, strict=True), object))
    unfit = np.array([not re.fullmatch(r"([^:]*:\d{1,15}:[^:]*:[^:]*)?", v) for _, v in distinct])
    bad = np.logical_or.reduceat(unfit[snp], sizes.cumsum() - sizes)
    _refuse(table, bad, "variants", name, "Write chrom:pos:other_allele:effect_allele per SNP.")
    records = [
        list(map(unquote, [label, *variant.split(":")])) if variant else [label, "", "0", "", ""]
        for label, variant in distinct
    ]
    snps = pd.DataFrame(records, columns=["snp", *_VARIANT], dtype=object)
    return snp, snps.astype({"pos": np.int64})


def _check_traits(table: pd.DataFrame, study: Study, name: str) -> list[str]:
    """Rows for the table's unselected traits stay in the catalog, and no trait is offered them."""
    named = table["trait"]
    other = (named != "") & ~named.isin(study.traits)
    if not study.traits or not other.any():
        return []
    known = [*study.trait_columns, *([study.curve_name] if study.is_timecourse else [])]
    if (unknown := other & ~named.isin(known)).any():
        cell = named[unknown].iloc[0]
        if len(set(_split(cell)) & set(known)) > 1:
            _refuse(table, unknown, "trait", name, "Name one trait in a row, or none for all.")
        close = get_close_matches(cell, known, 3)
        remedy = (
            f"The trait table has the columns {examples(dict.fromkeys([*close, *known]), 8)}. "
            "Spell it the same way. If the catalog was written for another trait table, remove "
            "that trait's rows, or empty their trait cells to offer them to every trait."
        )
        _refuse(table, unknown, "trait", name, remedy)
    if (named != "").all() and not set(study.traits) <= set(named):
        bare = [trait for trait in study.traits if trait not in set(named)]
        remedy = f"No row is for {examples(bare)}. Add some, or choose traits (trait=, --trait)."
        _refuse(table, other, "trait", name, remedy)
    return [
        f"{other.sum():,} rows of {name} are for traits that are not in this run "
        f"({examples(named[other].unique(), 8)}), and are not used."
    ]


def _genes(table: pd.DataFrame, name: str) -> pd.DataFrame | None:
    placed = table[(table[["transcript", *_GENE]] != "").all(axis=1)].drop_duplicates("transcript")
    if placed.empty:
        return None
    start, end = to_positions(placed[list(_GENE[1:])], name).T
    columns = {"gene": placed["transcript"], "chrom": placed["gene_chrom"]}
    return pd.DataFrame(columns).assign(start=start, end=end)


def _direct_share(table: pd.DataFrame, name: str) -> float:
    share = to_numbers(table[["direct_share"]], name)[:, 0]
    first = next(iter(share[~np.isnan(share)]), 0.0)
    remedy = "It must be at least 0 and below 1, and the same in every row."
    unfit = (share < 0) | (share >= 1) | (np.abs(share - first) > 1e-9)
    _refuse(table, unfit, "direct_share", name, remedy)
    return float(first)


def _escaped(texts: Iterable[Any], special: str) -> np.ndarray:
    """Text with what would split it written as in a URL."""
    pattern = re.compile(special)
    return np.array([pattern.sub(lambda m: quote(m[0], ""), str(t)) for t in texts], object)


def _n_listed(parts: Parts, n_snps: int) -> int:
    """How many rows come before those that `with_direct_snps` would add again."""
    rows, patterns = parts.rows, parts.patterns
    plain = (rows["transcript"] == "") & (rows["trait"] == "") & (patterns.sizes == 1)
    plain &= rows["transcript_weight"] == rows["transcript_weight"].iloc[-1]
    n = 1 + int(np.flatnonzero(~plain | (patterns.terms != ADDITIVE)).max(initial=-1))
    expected = not_yet_direct(rows[:n], patterns.take(np.arange(n)), n_snps)
    return n if n and np.array_equal(patterns.snp[patterns.start[n] :], expected) else len(rows)


def write(parts: Parts, genotypes: Genotypes, path: Any, overwrite: bool) -> None:
    n = _n_listed(parts, genotypes.n_snps)
    rows, patterns = parts.rows[:n], parts.patterns.take(np.arange(n))
    used, member = np.unique(patterns.snp, return_inverse=True)
    snps = genotypes.snps.iloc[used]
    fields = [_escaped(snps[column], r"[\s,%:]") for column in _VARIANT]
    variants = np.array([":".join(variant) for variant in zip(*fields, strict=True)], object)
    table = rows[["transcript", "trait", "weight", "transcript_weight"]].copy()
    table.insert(1, "snps", patterns.join(_escaped(snps["snp"], r"[\s,%]")[member]))
    table.insert(3, "terms", np.array(TERMS)[patterns.terms])
    if n < len(parts.rows):
        weight = parts.rows.drop_duplicates("candidate")["transcript_weight"]
        table["direct_share"] = round(weight.loc[n:].sum() / weight.sum(), 12)
    table["variants"] = patterns.join(variants[member])
    if (is_score := patterns.terms == SCORE).any():
        listed = patterns.join(map(repr, patterns.coefficient.tolist()))
        table["coefficients"] = np.where(is_score, np.array(listed, object), "")
    if patterns.effect is not None:
        table["effects"] = patterns.join(f"{effect:.6g}" for effect in patterns.effect.tolist())
    if parts.genes is not None:
        positions = parts.genes.set_index("gene")[["chrom", "start", "end"]].astype(object)
        table[list(_GENE)] = positions.reindex(rows["transcript"]).to_numpy()
    write_table(table, path, overwrite=overwrite)
