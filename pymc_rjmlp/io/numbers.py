"""Cells of text to numbers, as statistics packages and spreadsheets spell them."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pymc_rjmlp.io.files import InputError

MISSING = ("", "na", "nan", "n/a", "#n/a", "<na>", "null", ".", "-")
NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_PLAIN = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_GROUPED = r"^[-+]?[1-9]\d{0,2}(%s\d{3})+(%s\d*)?$"


def parse_numbers(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The cells as floats (NaN where missing), and a mask of those that are not numbers."""
    typed = np.array([dtype.kind in "biuf" for dtype in table.dtypes], dtype=bool)
    values, words = np.empty(table.shape), np.zeros(table.shape, dtype=bool)
    if typed.any():
        values[:, typed] = table.loc[:, typed].to_numpy(dtype=float, na_value=np.nan)
    if not typed.all():
        cells = (table.loc[:, ~typed] if typed.any() else table).to_numpy(dtype=object)
        parsed, unparsed = (part.reshape(cells.shape) for part in _parse_text(cells.ravel()))
        values[:, ~typed], words[:, ~typed] = parsed, unparsed
        # Columns pasted from different sources may each have their own decimal mark.
        for k, j in enumerate(np.flatnonzero(~typed)):
            if unparsed[:, k].any() and "," in str(cells[unparsed[:, k].argmax(), k]):
                values[:, j], words[:, j] = _parse_text(cells[:, k])
    return values, words


def to_numbers(table: pd.DataFrame, name: str, row: str = "line") -> np.ndarray:
    """The cells as floats, NaN where missing; a word or an infinity is refused."""
    values, words = parse_numbers(table)
    refuse_cells(table, words | np.isinf(values), name, row)
    return values


def refuse_cells(table: pd.DataFrame, bad: np.ndarray, name: str, row: str, hint: str = "") -> None:
    """Name the first cell that should have been a finite number, if there is one."""
    if not bad.any():
        return
    i, j = np.argwhere(bad)[0]
    cell = str(table.iat[i, j])
    remedy = "Correct it, or write NA if it is missing."
    if "," in cell and re.fullmatch(r"[-+\d.,]+", cell):
        remedy = (
            "Its comma could mark decimals or thousands: write all numbers with a decimal point "
            "and no thousands separator."
        )
    raise InputError(
        f"{name}, {row} {table.index[i]}, column {table.columns[j]!r}: {cell[:60]!r} is not a "
        f"finite number. {remedy}{hint}"
    )


def to_positions(table: pd.DataFrame, name: str) -> np.ndarray:
    """Base pairs as integers, -1 where missing. Here a comma can only group thousands."""
    if not all(dtype.kind in "iuf" for dtype in table.dtypes):
        # A single point could as well be that of a position in Mb.
        by_points = any(re.fullmatch(r"\d+(\.\d{3}){2,}", str(c)) for c in table.to_numpy().flat)
        marks = "[,.]" if by_points else ","
        table = table.replace(rf"(?<=\d){marks}(?=\d{{3}}(?:[,.]|$))", "", regex=True)
    values = to_numbers(table, name)
    bad = (values < 0) | (values > 2**53) | (values % 1 > 0)
    if bad.any():
        i, j = np.argwhere(bad)[0]
        raise InputError(
            f"{name}, line {table.index[i]}, column {table.columns[j]!r}: {table.iat[i, j]!r} is "
            "not a position. Give whole base pairs, not Mb or cM."
        )
    return np.nan_to_num(values, nan=-1).astype(np.int64)


def _parse_text(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    try:
        text = pa.array(cells, type=pa.large_string(), from_pandas=True)
    except pa.ArrowException:  # a data frame's column of mixed Python objects
        text = pa.array([None if pd.isna(c) is True else str(c) for c in cells], pa.large_string())
    text = pc.ascii_lower(pc.utf8_trim_whitespace(text)).fill_null("")
    text = pc.if_else(pc.is_in(text, pa.array(MISSING)), "nan", text)
    try:
        return _floats(text), np.zeros(len(cells), dtype=bool)
    except pa.ArrowInvalid:
        text = _respell(text)
    plain = pc.or_(pc.match_substring_regex(text, _PLAIN), pc.equal(text, "nan"))
    return _floats(pc.if_else(plain, text, "nan")), ~plain.to_numpy(zero_copy_only=False)


def _floats(text: pa.Array) -> np.ndarray:
    return pc.cast(text, pa.float64()).to_numpy()


def _respell(text: pa.Array) -> pa.Array:
    """Rewrite local spellings, where the table as a whole shows what a comma means."""
    text = pc.replace_substring(text, "−", "-")
    text = pc.replace_substring_regex(text, r"^true$", "1")
    text = pc.replace_substring_regex(text, r"^false$", "0")
    spaced = pc.match_substring_regex(text, _GROUPED % ("[ '’\u00a0\u202f]", "[.,]"))
    text = pc.if_else(spaced, pc.replace_substring_regex(text, "[ '’\u00a0\u202f]", ""), text)

    def marks_decimals(mark: str, other: str) -> bool:
        has = pc.match_substring_regex(text, rf"^[-+]?[\d{other}]*{mark}\d+(e[-+]?\d+)?$")
        could_group = pc.match_substring_regex(text, _GROUPED % (mark, other))
        return bool(pc.any(pc.and_not(has, could_group)).as_py())

    comma, point = marks_decimals(",", r"\."), marks_decimals(r"\.", ",")
    if comma == point:
        return text
    group, decimal = (r"\.", ",") if comma else (",", r"\.")
    grouped = pc.match_substring_regex(text, _GROUPED % (group, decimal))
    text = pc.if_else(grouped, pc.replace_substring_regex(text, group, ""), text)
    return pc.replace_substring(text, ",", ".") if comma else text
