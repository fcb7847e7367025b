"""A table as the page shows it: rounded, cut to a length, and with a key to sort each cell by."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

MAX_ROWS = 300
_PROBABILITIES = {"pip", "probability", "coverage", "purity", "through_transcript", "sign_agrees"}
_ERRORS = {"mcse", "max_mcse"}


class Cell(NamedTuple):
    text: str
    key: float | None = None


class Table(NamedTuple):
    name: str
    columns: list[tuple[str, bool]]
    rows: list[list[Cell]]
    n_rows: int


def shown(name: str, table: pd.DataFrame, rank: pd.Series | None = None) -> Table:
    """The rows that rank highest, in their own order, without the columns that are all blank."""
    n_rows = len(table)
    if n_rows > MAX_ROWS:
        order = np.arange(n_rows) if rank is None else np.argsort(-rank.to_numpy(), kind="stable")
        table = table.iloc[np.sort(order[:MAX_ROWS])]
    columns = {
        str(column): [_cell(str(column), value) for value in values.tolist()]
        for column, values in table.items()
    }
    columns = {column: cells for column, cells in columns.items() if any(c.text for c in cells)}
    heads = [(column, any(c.key is not None for c in cells)) for column, cells in columns.items()]
    return Table(name, heads, [list(row) for row in zip(*columns.values(), strict=True)], n_rows)


def _cell(column: str, value: Any) -> Cell:
    if isinstance(value, str):
        return Cell(value)
    if pd.isna(value) or (column == "pos" and value == 0):
        return Cell("")
    if isinstance(value, bool):
        return Cell("yes" if value else "no")
    if isinstance(value, int) or (np.isfinite(value) and 1000 <= abs(value) < 1e9):
        return Cell(f"{value:,.0f}", value)
    if column in _ERRORS:
        return Cell(f"{value:.4f}", value)
    if column in _PROBABILITIES or column == "r_hat":
        return Cell(f"{value:.3f}", value)
    return Cell(f"{value:#.3g}".rstrip("."), value)
