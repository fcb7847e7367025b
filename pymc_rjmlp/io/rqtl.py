"""R/qtl's csv format: traits, then markers under their chromosomes and positions."""

from typing import Any

import numpy as np
import pandas as pd

from pymc_rjmlp.io.chromosomes import sex_chromosomes
from pymc_rjmlp.io.cross import Cross, decode_calls, decode_direction, decode_sex
from pymc_rjmlp.io.files import InputError
from pymc_rjmlp.io.individuals import id_index
from pymc_rjmlp.io.linkage import AA, AB, BB, UNKNOWN
from pymc_rjmlp.io.numbers import to_numbers
from pymc_rjmlp.io.source import snp_table
from pymc_rjmlp.io.tables import ID_NAME, check_widths, find_column, read_rows

CODES = {"A": AA, "H": AB, "B": BB, "D": AA | AB, "C": AB | BB, "-": UNKNOWN, "NA": UNKNOWN}
CODES |= {"": UNKNOWN, "AA": AA, "AB": AB, "BB": BB, "not BB": AA | AB, "not AA": AB | BB}
CODES |= {code.lower(): call for code, call in CODES.items()}


def read_rqtl(path: Any) -> Cross:
    name, rows = str(path), read_rows(path)
    starts = (i for i in range(len(rows) - 2) if rows[i][1][0] and not rows[i + 1][1][0])
    if (start := next(starts, None)) is None:
        raise InputError(
            f"{name}: it is not an R/qtl csv file. Row 1 must name the traits and then the "
            "markers, and row 2 be blank under the traits and give each marker's chromosome."
        )
    header, body = rows[start][1], rows[start + 1 :]
    check_widths(body, len(header), name, pad=False)
    cells = np.array([row for _, row in body], dtype=object)
    table = pd.DataFrame(cells, [number for number, _ in body], header, dtype=object)
    table = table.loc[:, (cells != "").any(axis=0) | (table.columns != "")]
    chroms = table.iloc[0].to_numpy()
    n_traits = int(np.argmax(chroms != ""))
    markers = table.iloc[1:, n_traits:]
    if (unplaced := chroms[n_traits:] == "").any():
        raise InputError(
            f"{name}: the marker {markers.columns[unplaced][0]!r} has no chromosome in row 2. "
            "Give it one; traits go before the markers."
        )
    traits, cm = table.iloc[1:, :n_traits], np.full(markers.shape[1], np.nan)
    if not any(traits.iloc[0]):
        cm = to_numbers(markers.iloc[:1], name)[0]
        traits, markers = traits.iloc[1:], markers.iloc[1:]
    if traits.columns.has_duplicates or traits.empty:
        raise InputError(f"{name}: it needs a row per individual, and a distinct name per trait.")
    label = find_column(traits, "id") or next(filter(ID_NAME.fullmatch, traits.columns), None)
    ids = id_index(range(1, len(traits) + 1) if label is None else traits[label])
    traits, design = traits.set_axis(ids, axis=0), {}
    if sex := find_column(traits, "sex"):
        design["sex"] = decode_sex(traits[sex], name)
    if pgm := find_column(traits, "pgm"):
        design["direction"] = decode_direction(traits[pgm], name)
    traits = traits.drop(columns=[column for column in (label, sex, pgm) if column])
    calls = decode_calls(markers.set_axis(ids, axis=0), CODES, name)
    snps = snp_table(markers.columns, chroms[n_traits:], effect="B", other="A")
    autosomal = ~snps["chrom"].isin(sex_chromosomes(snps["chrom"]) & {"X"}).to_numpy()
    kind = _kind(calls[autosomal] if autosomal.any() else calls)
    return Cross(name, kind, ids, snps, cm, calls, traits, design)


def _kind(calls: np.ndarray) -> str:
    """The file does not say what cross it is, but the codes that occur do."""
    seen = set(np.unique(calls).tolist()) - {UNKNOWN}
    for kind, possible in (("riself", {AA, BB}), ("bc", {AA, AB}), ("bc to B", {AB, BB})):
        if seen <= possible:
            return kind
    return "f2"
