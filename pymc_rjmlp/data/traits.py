"""Trait tables as numbers: wide or long, scalar or time course."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pymc_rjmlp.data.memory import require_memory
from pymc_rjmlp.io.files import examples
from pymc_rjmlp.io.individuals import IndividualTable
from pymc_rjmlp.io.numbers import parse_numbers
from pymc_rjmlp.io.tables import cell_text

MIN_OBSERVED = 3
TIME_NAME = re.compile(
    r"(t|wk|(time(point)?|week|day|hour|month|year|age|visit|min(ute)?)s?([\W_].*)?)", re.IGNORECASE
)


@dataclass
class Traits:
    values: pd.DataFrame  # individuals x traits
    is_long: bool = False
    curve_name: str = "curve"
    notes: list[str] = field(default_factory=list)


def check_trait(name: str, values: Any) -> None:
    """Refuse a trait that nothing can be learned from."""
    values = np.asarray(values, dtype=float)
    observed = values[~np.isnan(values)]
    remedy = "Remove the column, or name the traits that you want (trait=, --trait)."
    if np.isinf(observed).any():
        raise ValueError(f"The trait {name!r} holds an infinite value. Correct it or write NA.")
    if len(observed) < MIN_OBSERVED:
        raise ValueError(
            f"The trait {name!r} is observed in only {len(observed)} of the study's individuals, "
            f"and needs at least {MIN_OBSERVED}. {remedy}"
        )
    if observed.min() == observed.max():
        raise ValueError(f"The trait {name!r} is constant: always {observed[0]:g}. {remedy}")


def parse_times(names: Any) -> np.ndarray | None:
    """The distinct times in names that share a prefix and a suffix, such as wk4 and wk10."""
    pattern = r"(\D*?)((?<![^\W_])-)?(\d+(?:[.,]\d+)?(?:e[-+]\d+)?|(?<!\w)\.\d+)(\D*)"
    parts = [re.fullmatch(pattern, str(name), flags=re.ASCII) for name in names]
    found = [part for part in parts if part]
    if not found or len(found) < len(parts):
        return None
    if len({(part[1].lower(), part[4].lower()) for part in found}) > 1:
        return None
    times = np.array([float((part[2] or "") + part[3].replace(",", ".")) for part in found])
    return times if len(set(times)) == len(times) else None


def choose(available: Any, wanted: Any, name: str) -> list[str]:
    """The wanted trait names, checked against those that there are."""
    several = isinstance(wanted, list | tuple | set | np.ndarray | pd.Index)
    names = list(dict.fromkeys(map(cell_text, wanted if several else [wanted])))
    if absent := [trait for trait in names if trait not in available]:
        raise ValueError(
            f"{name}: it has no trait {examples(absent)}. Choose from {examples(available, 10)}."
        )
    return names


def read_traits(table: IndividualTable, known: pd.Index, trait: Any, timecourse: bool) -> Traits:
    """The table's traits, or just those named by `trait`, with a long table made wide."""
    time, notes = _time_column(table, timecourse), []
    if time is None:
        table.check_unique(known)
    columns = table.cells.columns.drop([] if time is None else time)
    if trait is not None:
        columns = choose(columns, trait, table.name)
    elif len(labels := _label_columns(table.select(columns))):
        notes.append(f"Columns of text are not traits, and are left out: {examples(labels, 8)}.")
        columns = columns.drop(labels)
    if not len(columns):
        raise ValueError(f"{table.name}: it has ids but no trait. Add a column for each trait.")
    if time is not None:
        return _pivot(table, time, list(columns), known, notes)
    traits = table.select(columns).numbers()
    coded = traits.eq(-9).any() & ~(traits.lt(-4) & traits.ne(-9)).any()
    if coded.any():
        notes.append(
            f"{examples(traits.columns[coded])} holds -9, far from its other values. It is read "
            "as a number, since this is not a PLINK file: write NA if it means 'missing'."
        )
    is_file = Path(table.name).suffix and not table.name.startswith("the ")
    stem = Path(table.name.removesuffix(".gz")).stem if is_file else "curve"
    return Traits(traits, curve_name=stem, notes=notes)


def _label_columns(table: IndividualTable) -> pd.Index:
    """The columns that are wholly text, unless all are."""
    values, words = table.parse()
    text = words.any(axis=0) & np.isnan(values).all(axis=0)
    # Numbers with units or an unclear comma are a trait that needs mending, not labels.
    for j in np.flatnonzero(text):
        cells = table.cells.iloc[words[:, j], j].astype(str)
        text[j] = not cells.str.fullmatch(r"\W?\d[\d.,]*\s?\D*").all()
    return table.cells.columns[text & ~text.all()]


def _time_column(table: IndividualTable, timecourse: bool) -> str | None:
    """The column of times, if the table is long. One id typed twice does not make it so."""
    cells = table.cells
    repeated = cells.index.duplicated(keep=False).mean()
    if cells.shape[1] < 2 or not repeated or parse_times(cells.columns) is not None:
        return None
    if repeated < 0.5 and not timecourse:
        return None
    if named := [name for name in cells.columns if TIME_NAME.fullmatch(name)]:
        return str(min(named, key=lambda name: not name.lower().startswith("time")))
    shared_visits = 2 * cells.iloc[:, 0].nunique() <= len(cells)
    distinct = not cells.iloc[:, :1].reset_index(allow_duplicates=True).duplicated().any()
    if cells.shape[1] == 2 and (timecourse or (shared_visits and distinct)):
        return str(cells.columns[0])
    return None


def _pivot(
    table: IndividualTable, time: str, names: list[str], known: pd.Index, notes: list[str]
) -> Traits:
    if len(names) != 1:
        raise ValueError(
            f"{table.name}: this long table has several columns beside the id and {time!r} "
            f"({examples(names, 8)}). Name the one to analyse (trait=, --trait)."
        )
    values = table.select(names).numbers().to_numpy()[:, 0]
    cells = table.cells[[time]]
    codes, labels = pd.factorize(cells[time], use_na_sentinel=False)
    if parse_numbers(cells)[1].any() and (spelled := parse_times(labels)) is not None:
        times = spelled[codes]
    else:
        times = IndividualTable(cells, table.name).numbers().to_numpy()[:, 0]
    visits = pd.DataFrame({"id": cells.index, "time": times, "value": values})
    # Someone who is not genotyped must not add times at which nobody in the study was seen.
    visits = visits[visits["id"].isin(known)].dropna(subset="value")
    for bad, problem in (
        (visits["time"].isna(), "a value without a time. Fill the time in"),
        (visits.duplicated(["id", "time"]), "two values at time {:g}. Keep one, or their mean"),
    ):
        if bad.any():
            who, when, _ = visits[bad].iloc[0]
            raise ValueError(f"{table.name}: the id {who!r} has {problem.format(when)}.")
    if visits.empty:
        raise ValueError(f"{table.name}: the column {names[0]!r} is empty. Fill it in.")
    require_memory(
        32 * visits["id"].nunique() * visits["time"].nunique(),
        f"A column for each of the {visits['time'].nunique():,} times in {table.name}",
        "Round the times, so that individuals share them.",
    )
    wide = visits.pivot(index="id", columns="time", values="value").sort_index(axis=1)
    wide.columns = pd.Index([np.format_float_positional(t, trim="-") for t in wide.columns])
    note = f"{table.name} is a long table: {len(visits):,} values at {wide.shape[1]:,} times."
    return Traits(wide.reindex(cells.index.unique()), True, names[0], [*notes, note])


def to_normal_scores(traits: pd.DataFrame) -> pd.DataFrame:
    """Each column's ranks as standard normal quantiles; ties share their mean rank."""
    from scipy.special import ndtri

    return ndtri((traits.rank() - 0.5) / traits.count())
