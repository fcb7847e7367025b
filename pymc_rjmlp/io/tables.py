"""The one reader of tables: delimited text, Excel workbooks, Parquet and data frames."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd

from pymc_rjmlp.io.files import (
    InputError,
    describe,
    examples,
    existing,
    extension,
    is_path,
    open_text,
    reading,
)
from pymc_rjmlp.io.numbers import MISSING, NUMBER

Row = tuple[int, list[str]]  # the line's number, and its cells

MAX_CELLS = 100_000_000
N_PROBED = 60
WHITESPACE = " "
SEPARATORS = ("\t", ";", ",", "|", WHITESPACE)
ID_NAME = re.compile(
    r"#?\s*([fi]?ids?|(sample|individual|ind|subject|animal|mouse|line|strain|participant)"
    r"([ _.-]?(id|name))?)",
    re.IGNORECASE,
)
PLINK_HEADER = re.compile(r"\s*#?[FI]ID\s", re.IGNORECASE)
COMMENT = re.compile(r"#([#!\s]|$)|sep=.$")
QUOTED_OR_WORD = re.compile(r'"([^"]*)"|(\S+)')


def read_table(source: Any, required: Sequence[str] = ()) -> pd.DataFrame:
    """A table with every cell as stripped text ('' if empty), indexed by line number.

    The separator is worked out from the content; titles, comments and empty rows are skipped.
    `required` names columns that must be there, in any letter case. They locate the header,
    all column names then come back in lower case, and a row may omit its last, empty cells.
    """
    table = load_table(source, required)
    if is_typed(source):
        cells = [cell_texts(column) for _, column in table.items()]
        table = pd.DataFrame(dict(zip(table.columns, cells, strict=True)), dtype=object)
        table.index = pd.RangeIndex(1, len(table) + 1)
    return table


def is_typed(source: Any) -> bool:
    """Whether the source's columns carry their own types, rather than being text."""
    return not is_path(source) or extension(source) in (".parquet", ".pq")


def load_table(source: Any, required: Sequence[str] = ()) -> pd.DataFrame:
    """As `read_table`, but a data frame or Parquet file keeps its types and its index."""
    name = describe(source)
    if not is_typed(source):
        table = tabulate(read_rows(source, required), name, required)
    elif is_path(source):
        with reading(source, "Parquet"):
            table = pd.read_parquet(existing(source))
    elif isinstance(source, pd.DataFrame | pd.Series | dict):
        table = pd.DataFrame(source)
    else:
        raise InputError(f"A table must be a path or a data frame, not {type(source).__name__}.")
    labels = [cell_text(label) for label in table.columns]
    if required:
        labels = [_key(label) for label in labels]
    table = table.set_axis(pd.Index(labels, dtype=object), axis=1)
    if absent := [column for column in required if column.lower() not in labels]:
        raise InputError(
            f"{name}: it has no column {absent[0]!r}, only {examples(labels, 8)}. "
            f"Its header must name the columns {', '.join(required)}."
        )
    if required and table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()][0]
        raise InputError(f"{name}: two columns are named {twice!r}. Rename or remove one.")
    return table


def cell_text(value: Any) -> str:
    """A cell as its owner sees it: the whole number that a sheet stores as 7.0 is '7'."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, list | tuple | np.ndarray):
        return ",".join(map(cell_text, value))
    if pd.isna(value):
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def cell_texts(values: Iterable[Any]) -> list[str]:
    return [cell_text(value) for value in values]


def read_rows(source: Any, required: Sequence[str] = ()) -> list[Row]:
    """The rows of a text file or workbook that hold anything."""
    if extension(source) in (".xls", ".ods", ".numbers"):
        raise InputError(f"{source}: this kind of workbook is not read. Save it as .xlsx or CSV.")
    if extension(source) in (".xlsx", ".xlsm"):
        return _sheet_rows(source)
    with open_text(source) as stream:
        return split_lines(stream, str(source), required)


def split_lines(stream: Iterable[str], name: str, required: Sequence[str] = ()) -> list[Row]:
    """Split lines of text at the separator that they use."""
    lines = ((i, line) for i, line in enumerate(stream, 1) if _has_content(line))
    probe = list(islice(lines, N_PROBED))
    if any("\0" in line for _, line in probe):
        raise InputError(f"{name}: it is not UTF-8 text. Save it as 'CSV UTF-8' or as .xlsx.")
    separator = _separator(probe, required)
    rows, n_cells = [], 0
    for number, cells in _split(chain(probe, lines), separator):
        if any(cells):
            rows.append((number, cells))
        n_cells += len(cells)
        if n_cells > MAX_CELLS:
            raise InputError(
                f"{name}: a table may have at most {MAX_CELLS:,} cells. Split it, or save it "
                "as Parquet (genotypes: as PLINK or VCF)."
            )
    if required and separator == WHITESPACE and rows:
        # Nothing shows which cell a short row lacks.
        start, width = _find_header(rows, required)
        check_widths(rows[start + 1 :], width, name, pad=False)
    return rows


def _has_content(line: str) -> bool:
    text = line.strip()
    return bool(text) and not COMMENT.match(text)


def _key(label: str) -> str:
    return label.lstrip("#").strip().lower()


def _split(lines: Iterable[tuple[int, str]], separator: str) -> Iterator[Row]:
    stream = iter(lines)
    for number, line in stream:
        if separator == WHITESPACE:
            quoted = '"' in line
            cells = [a or b for a, b in QUOTED_OR_WORD.findall(line)] if quoted else line.split()
        elif '"' in line:
            rest = _continued(number, line, stream)
            cells = next(csv.reader(rest, delimiter=separator, skipinitialspace=True))
        else:
            cells = line.split(separator)
        yield number, list(map(str.strip, cells))


def _continued(number: int, line: str, stream: Iterator[tuple[int, str]]) -> Iterator[str]:
    """A line, then as many more as an open quotation takes."""
    yield line
    for _, text in stream:
        yield text
    raise csv.Error(f"the quotation mark on line {number} is not closed")


def _separator(probe: list[tuple[int, str]], required: Sequence[str]) -> str:
    """The separator under which most lines have the same number of cells."""
    best, best_score, best_width = WHITESPACE, 0, 0
    for separator in SEPARATORS:
        unquoted = ((i, re.sub(r'"[^"]*"', lambda m: _word(m[0]), line)) for i, line in probe)
        rows = [
            cells for _, cells in _split(((i, t.replace('"', "")) for i, t in unquoted), separator)
        ]
        if len(required) > 1 and any(_names(cells, required) for cells in rows):
            return separator
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        if not widths:
            continue
        width, score = widths.most_common(1)[0]
        # Spaces around another separator split the lines too. But PLINK lets tabs and spaces mix.
        mixes = best == "\t" and PLINK_HEADER.match(probe[0][1])
        if (
            separator == WHITESPACE
            and not mixes
            and width == best_width
            and 2 * best_score >= score
        ):
            continue
        if score > best_score:
            best, best_score, best_width = separator, score, width
    return best


def _word(quoted: str) -> str:
    return re.sub(r'[\s;,|"]', "", quoted) or "_"


def _sheet_rows(source: Any) -> list[Row]:
    """The rows of the one sheet that holds a table; others may hold notes."""
    import openpyxl

    with reading(source, "an Excel workbook"), existing(source).open("rb") as stream:
        sheets = []
        for sheet in openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()
            rows = [(i, cell_texts(cells)) for i, cells in enumerate(sheet.values, 1)]
            rows = [(i, cells) for i, cells in rows if any(cells) and not COMMENT.match(cells[0])]
            width = max((len(cells) for _, cells in rows), default=0)
            if width > 1 and len(rows) > 1:
                sheets.append((sheet.title, [(i, c + [""] * (width - len(c))) for i, c in rows]))
    if len(sheets) > 1:
        raise InputError(
            f"{source}: several sheets hold a table ({examples(title for title, _ in sheets)}). "
            "Save the one that you mean as a file of its own."
        )
    return sheets[0][1] if sheets else []


def _names(cells: list[str], required: Sequence[str]) -> bool:
    return {column.lower() for column in required} <= set(map(_key, cells))


def _find_header(rows: list[Row], required: Sequence[str]) -> tuple[int, int]:
    """The header's place among the rows, and the table's width."""
    probe = [cells for _, cells in rows[:N_PROBED]]
    for i, cells in enumerate(probe):
        if required and _names(cells, required):
            return i, len(cells)
    width = Counter(map(len, reversed(probe))).most_common(1)[0][0]
    filled = [sum(map(bool, cells)) for cells in probe]
    most = max(n for n, cells in zip(filled, probe, strict=True) if len(cells) == width)
    for i, cells in enumerate(probe[:-1]):
        if len(cells) >= width and ID_NAME.fullmatch(next(filter(None, cells))) and filled[i] > 1:
            if not any(map(NUMBER.fullmatch, chain.from_iterable(c[1:] for c in probe[:i]))):
                return i, len(cells)
            break
    for i, cells in enumerate(probe[:-1]):
        if len(cells) == width and not cells[0] and all(cells[1:]):
            return i, width  # pandas and R leave the corner empty
        over_data = any(NUMBER.fullmatch(c) or c.lower() in MISSING for c in probe[i + 1][1:] if c)
        if len(cells) == width - 1 and all(cells) and over_data:
            return i, width  # or R leaves it out
        fits = len(cells) == width or filled[i] == most
        if fits and (filled[i] >= most or (over_data and filled[i] + (not cells[0]) > 1)):
            return i, len(cells)
    return 0, len(probe[0])


def check_widths(rows: list[Row], width: int, name: str, pad: bool) -> None:
    for number, cells in rows:
        if any(cells[width:]) or (len(cells) < width and not pad):
            raise InputError(
                f"{name}, line {number}: it has {len(cells)} cells ({examples(cells)}) where the "
                f"header has {width}. Write NA in empty cells, put quotes around a cell that "
                "holds the separator, remove notes, and check that the file is not cut short."
            )
        if len(cells) != width:
            cells[:] = (cells + [""] * width)[:width]


def tabulate(rows: list[Row], name: str, required: Sequence[str] = ()) -> pd.DataFrame:
    """The rows below the header, without the columns that are wholly empty."""
    if not rows:
        raise InputError(f"{name}: it is empty. It needs a header and a row per record.")
    start, width = _find_header(rows, required)
    header = rows[start][1]
    body = [row for row in rows[start + 1 :] if row[1] != header]
    if not body:
        raise InputError(f"{name}: it has no rows below its header ({examples(header)}).")
    header = [""] * (width - len(header)) + header
    while not header[-1] and any(len(cells) < len(header) for _, cells in body):
        header.pop()
    check_widths(body, len(header), name, pad=bool(required))
    cells = np.array([row for _, row in body], dtype=object)
    used = [j for j, label in enumerate(header) if label or any(cells[:, j])]
    return pd.DataFrame(
        cells if len(used) == len(header) else cells[:, used],
        index=pd.Index([number for number, _ in body], name="line"),
        columns=pd.Index([header[j] for j in used], dtype=object),
        dtype=object,
    )


def find_column(table: pd.DataFrame, *names: str) -> str | None:
    """The first of these columns that the table has, ignoring case, spaces and punctuation."""
    have = {re.sub(r"[\W_]", "", label).lower(): label for label in reversed(table.columns)}
    return next((have[key] for name in names if (key := name.replace("_", "")) in have), None)
