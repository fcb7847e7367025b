"""Tables with a row per individual: traits, covariates, expression and plain genotypes."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pymc_rjmlp.io.files import InputError, describe, examples, is_path
from pymc_rjmlp.io.numbers import parse_numbers, refuse_cells
from pymc_rjmlp.io.tables import ID_NAME, cell_texts, is_typed, load_table

PEDIGREE = ("SID", "PAT", "MAT")


@dataclass
class IndividualTable:
    """Cells, as text or in their own types, indexed by id. An id may still repeat."""

    cells: pd.DataFrame
    name: str
    is_plink: bool = False
    bed_columns: pd.DataFrame | None = None  # a phenotype BED's chromosome, start, end and gene

    def check_unique(self, known: pd.Index | None = None) -> None:
        check_unique_ids(self.cells.index, self.name, known)

    def check_ids(self, known: pd.Index) -> None:
        """Refuse a table in which an id repeats, or none is genotyped."""
        self.check_unique(known)
        self.match(known)

    def match(self, known: pd.Index) -> np.ndarray:
        """Which of the genotyped individuals have a row."""
        found = known.isin(self.cells.index)
        if not found.any():
            raise InputError(
                f"{self.name}: none of its ids (such as {examples(self.cells.index)}) is among "
                f"those of the genotypes (such as {examples(known)}). The first column, or a "
                "data frame's index, must hold the individual's id, spelled the same way."
            )
        return found

    def select(self, columns: Any) -> "IndividualTable":
        return IndividualTable(self.cells[columns], self.name, self.is_plink)

    def parse(self) -> tuple[np.ndarray, np.ndarray]:
        """The cells as floats, and a mask of the words among them. PLINK's -9 is missing."""
        values, words = parse_numbers(self.cells)
        if self.is_plink:
            code = values == -9
            near = (values > -10) & (values < -8) & ~code
            for j in np.flatnonzero(code.any(axis=0) & near.any(axis=0)):
                raise InputError(
                    f"{self.name}, column {self.cells.columns[j]!r}: -9 (id "
                    f"{self.cells.index[code[:, j]][0]}) is ambiguous. PLINK means 'missing' by "
                    f"it, but the column also holds {values[near[:, j], j][0]:g}. Write NA for "
                    "a missing value, and -9.000001 for a measured one."
                )
            values[code] = np.nan
        return values, words

    def numbers(self) -> pd.DataFrame:
        values, words = self.parse()
        refuse_cells(self.cells, words | np.isinf(values), self.name, "id")
        return pd.DataFrame(values, index=self.cells.index, columns=self.cells.columns)


def id_index(ids: Any) -> pd.Index:
    # An accent is one character or two, depending on the system that saved the file.
    composed = [unicodedata.normalize("NFC", text) for text in cell_texts(ids)]
    return pd.Index(composed, dtype=object, name="id")


def check_unique_ids(ids: pd.Index, name: str, known: pd.Index | None = None) -> None:
    if ids.has_duplicates:
        others = "" if known is None else f" (the genotypes have ids such as {examples(known)})"
        raise InputError(
            f"{name}: the id {examples(ids[ids.duplicated()].unique())} appears more than once. "
            f"Give each individual one row, with its own id in the first column{others}."
        )


def plink_ids(family: Any, within: Any, known: pd.Index | None = None) -> pd.Index:
    """IID, or FID_IID where IID alone is not what identifies the individuals."""
    short = id_index(within)
    long = id_index([f"{a}_{b}" for a, b in zip(cell_texts(family), short, strict=True)])
    if known is None:
        return long if short.has_duplicates and not long.has_duplicates else short
    return long if long.isin(known).sum() > short.isin(known).sum() else short


def read_individuals(
    source: Any, known: pd.Index | None = None, what: str = "trait", unique_columns: bool = True
) -> IndividualTable:
    """Read a table of `what`s and find its ids.

    `known` holds the genotyped ids. They label the rows of a bare array, and show when a table
    has its individuals in columns or lacks a header.
    """
    name = describe(source, f"the {what} table")
    if not (is_path(source) or isinstance(source, pd.DataFrame | pd.Series | dict)):
        return IndividualTable(_label_array(source, known, what), name)
    if isinstance(source, pd.Series) and source.name is None:
        source = source.rename(what)
    table = load_table(source)
    if not table.shape[0]:
        raise InputError(f"{name}: it has no rows. It needs one per individual.")
    if is_phenotype_bed(table):
        return _from_bed(table, name)
    if is_typed(source):
        table = _ids_first(table, name, known)
    if known is not None:
        table = _orient(table, name, known, what)
    labels = [label.upper() for label in table.columns[:2]]
    is_plink = labels in (["FID", "IID"], ["#FID", "IID"]) or labels[0] in ("#IID", "IID")
    if is_plink and labels[1:] == ["IID"]:
        ids, cells = plink_ids(table.iloc[:, 0], table.iloc[:, 1], known), table.iloc[:, 2:]
    else:
        first = _id_column(table, known)
        ids = id_index(table.iloc[:, first])
        cells = table.iloc[:, np.arange(table.shape[1]) != first]
        if first and not cells.columns[0]:
            cells = cells.iloc[:, 1:]  # the row numbers that R and pandas write
    if is_plink:
        cells = cells.loc[:, ~cells.columns.isin(PEDIGREE)]
    if (ids == "").any():
        raise InputError(
            f"{name}, line {table.index[ids == ''][0]}: the id is empty. Fill it in or remove "
            "the row."
        )
    if (cells.columns == "").any():
        j = np.flatnonzero(cells.columns == "")[0]
        raise InputError(
            f"{name}: the column that holds {examples(cells.iloc[:, j])} has no name. Name it in "
            "the header, which must be a single row."
        )
    if unique_columns and cells.columns.has_duplicates:
        twice = cells.columns[cells.columns.duplicated()][0]
        raise InputError(f"{name}: two columns are named {twice!r}. Rename or remove one.")
    return IndividualTable(cells.set_axis(ids, axis=0), name, is_plink)


def is_phenotype_bed(table: pd.DataFrame) -> bool:
    """Whether the header starts like '#chr start end phenotype_id', whatever the file's name."""
    header = " ".join(table.columns[:2]).lower()
    return table.shape[1] >= 4 and bool(re.match(r"#chr[a-z]* |chr[a-z]* \S*start", header))


def _from_bed(bed: pd.DataFrame, name: str) -> IndividualTable:
    # QTLtools adds a group and a strand.
    has_strand = bed.shape[1] > 6 and bed.iloc[:, 5].isin(["+", "-", "."]).all()
    cells = _turned(bed.iloc[:, 6 if has_strand else 4 :], bed.iloc[:, 3])
    if (unfit := cells.columns.duplicated() | (cells.columns == "")).any():
        raise InputError(
            f"{name}, line {bed.index[unfit][0]}: the name {cells.columns[unfit][0]!r} is empty "
            "or repeated. Give each row a name of its own in the fourth column."
        )
    return IndividualTable(cells, name, bed_columns=bed.iloc[:, :4])


def _turned(cells: pd.DataFrame, names: pd.Series) -> pd.DataFrame:
    """Cells with the individuals across the header, as rows by id and columns by `names`."""
    values, labels = cells.to_numpy().T, pd.Index(cell_texts(names), dtype=object)
    return pd.DataFrame(values, id_index(cells.columns), labels, dtype=values.dtype)


def _label_array(source: Any, known: pd.Index | None, what: str) -> pd.DataFrame:
    array = np.asarray(source)
    if array.ndim not in (1, 2) or (known is not None and len(array) != len(known)):
        rows = "individual" if known is None else f"genotyped individual ({len(known)})"
        raise InputError(
            f"The {what} array has shape {array.shape}, but needs a row per {rows}. To join by "
            "id, pass a data frame with the ids as its index."
        )
    names = [what] if array.ndim == 1 else [f"{what}{j}" for j in range(array.shape[1])]
    ids = id_index(range(len(array))) if known is None else known
    return pd.DataFrame(array, index=ids, columns=pd.Index(names, dtype=object))


def _ids_first(table: pd.DataFrame, name: str, known: pd.Index | None) -> pd.DataFrame:
    """Bring a data frame's ids into its first column, where a file has them."""
    if table.index.nlevels > 1:
        return table.reset_index(allow_duplicates=True).rename(columns=str)
    counted = table.index.name is None and table.index.dtype.kind in "iu"
    if table.shape[1] and table.index.name is None:
        first = table.iloc[:, 0]
        identifies = first.dtype.kind not in "biuf" and (
            first.is_unique if known is None else id_index(first).isin(known).any()
        )
        named = [ID_NAME.fullmatch(label) for label in table.columns]
        if counted and (named[0] or identifies or "id" in table.columns):
            return table
        if table.columns[0].lower() == "id":
            return table
    ids = id_index(table.index)
    numbered = counted and table.index.equals(pd.RangeIndex(len(table)))
    if numbered and known is not None and "0" not in known:
        raise InputError(
            f"{name}: it has no ids, only row numbers. Put the ids of the genotypes (such as "
            f"{examples(known)}) in its index, or in a first column named id."
        )
    return pd.concat([pd.Series(ids, name="id"), table.reset_index(drop=True)], axis=1)


def _id_column(table: pd.DataFrame, known: pd.Index | None) -> int:
    """The first column, unless it is not named as an id and a later one is."""
    named = [j for j, label in enumerate(table.columns) if ID_NAME.fullmatch(label)]
    if known is not None and named:

        def n_known(j: int) -> int:
            return int(known.isin(cell_texts(table.iloc[:, j])).sum())

        best = max(named, key=n_known)
        # Row numbers can pass for ids, so a column that is called id wins whenever it matches.
        if n_known(best) >= (n_known(0) if table.columns[0] else 1):
            return best
    called_id = [j for j in named if table.columns[j].lower() == "id"]
    return called_id[0] if called_id and known is None else 0


def _orient(table: pd.DataFrame, name: str, known: pd.Index, what: str) -> pd.DataFrame:
    """Turn a table that has individuals in columns, and head a PLINK file that has no header."""
    labels = table.columns
    down = [known.isin(cell_texts(table.iloc[:, j])).sum() for j in range(min(2, table.shape[1]))]
    across = known.isin(labels[1:]).sum()
    is_headerless = across == 1 and len(labels) > 2 and labels[1] in known and down[1] > 0
    # Where ids are numbers, times in the header can pass for them; then the rows match too.
    if (
        across > down[0]
        and not is_headerless
        and 2 * down[0] <= len(table)
        and 2 * across >= min(len(labels) - 1, len(known))
    ):
        return _turned(table.iloc[:, 1:], table.iloc[:, 0]).reset_index(allow_duplicates=True)
    if not labels[0] or ID_NAME.fullmatch(labels[0]) or table.index.name != "line":
        return table
    if len(labels) > 2 and labels[1] in known and down[1] >= max(down[0], 1):
        first = pd.DataFrame([list(labels)], columns=labels, dtype=object)
        names = ["FID", "IID", *(f"{what}{j}" for j in range(1, len(labels) - 1))]
        return pd.concat([first, table]).set_axis(pd.Index(names, dtype=object), axis=1)
    if labels[0] in known:
        raise InputError(
            f"{name}: its first row ({examples(labels)}) is an individual's, not a header. Add a "
            "header that names every column, with the same separator as the rows."
        )
    return table
