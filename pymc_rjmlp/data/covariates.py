"""Covariates as numeric columns, coded the same way for fitting and for prediction.

A coding is a list with an entry per source column: its `name`, and its `levels` if it is a
factor, the first being the baseline. A factor that came with the genotypes (sex, cross
direction) also has `shares`, the frequencies of its levels, which stand in where it is unknown.
"""

import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from pymc_rjmlp.data.genotypes import Genotypes
from pymc_rjmlp.io.files import examples, existing, is_path
from pymc_rjmlp.io.individuals import IndividualTable, id_index, read_individuals
from pymc_rjmlp.io.numbers import MISSING, refuse_cells
from pymc_rjmlp.io.tables import cell_texts

Coding = list[dict[str, Any]]


def check_covariate_file(source: Any) -> None:
    """A name that is no file is often meant as a column's."""
    if is_path(source):
        existing(
            source,
            " If you mean a column, copy it with the ids into a table of its own, and give that. "
            "A cross's sex needs none: it is a covariate already.",
        )


def read_covariates(source: Any, known: pd.Index) -> pd.DataFrame:
    """Numeric columns as floats and factors as text, indexed by id, with NaN where missing."""
    check_covariate_file(source)
    table = read_individuals(source, known, "covariate")
    table.check_ids(known)
    values, words = table.parse()
    declared = np.array([dtype == "category" for dtype in table.cells.dtypes], dtype=bool)
    is_factor = declared | (words.sum(axis=0) > (~np.isnan(values)).sum(axis=0))
    hint = " If the column is a factor, start each of its levels with a letter."
    refuse_cells(table.cells, (words | np.isinf(values)) & ~is_factor, table.name, "id", hint)
    columns = {
        name: _labels(table, name) if is_factor[j] else values[:, j]
        for j, name in enumerate(table.cells.columns)
    }
    return pd.DataFrame(columns, index=table.cells.index)


def _labels(table: IndividualTable, name: str) -> pd.Series:
    labels = pd.Series(cell_texts(table.cells[name]), index=table.cells.index, dtype=object)
    missing = (*MISSING, "-9") if table.is_plink else MISSING
    return labels.mask(labels.str.lower().isin(missing))


def _level(label: str) -> str:
    """'Male' and 'male' are one level; short codes such as 'Aa' and 'aa' are two."""
    label = unicodedata.normalize("NFKC", label)
    return label.casefold() if len(label) > 2 or label in ("M", "F") else label


def learn_coding(covariates: pd.DataFrame) -> Coding:
    coding: Coding = []
    for name, column in covariates.items():
        if column.dtype.kind == "f":
            coding.append({"name": name})
            continue
        spellings = {_level(label): label for label in sorted(set(column), reverse=True)}
        if len(spellings) == len(column) > 2:
            raise ValueError(
                f"The covariate {name!r} is text ({examples(column)}) and differs for every "
                "individual, so as a factor it would explain everything. Remove the column, or "
                "write it as plain numbers."
            )
        coding.append({"name": name, "levels": [spellings[key] for key in sorted(spellings)]})
    return coding


def apply_coding(covariates: pd.DataFrame, coding: Coding) -> pd.DataFrame:
    """Numeric columns as they are, and an indicator `name[level]` per level but the first."""
    columns = {}
    for entry in coding:
        name, column = entry["name"], covariates[entry["name"]]
        if "levels" not in entry:
            columns[name] = column.to_numpy(dtype=float)
            continue
        known = pd.Index([_level(level) for level in entry["levels"]])
        codes = known.get_indexer([_level(label) for label in column])
        if (codes < 0).any() and "shares" not in entry:
            raise ValueError(
                f"The covariate {name!r} is {column[codes < 0].iloc[0]!r} for the id "
                f"{column.index[codes < 0][0]}, but the fit knows only "
                f"{examples(entry['levels'], 8)}. Use one of those, or leave the individual out."
            )
        for k, level in enumerate(entry["levels"][1:], 1):
            unknown = entry["shares"][k] if "shares" in entry else np.nan
            columns[f"{name}[{level}]"] = np.where(codes < 0, unknown, codes == k)
    return pd.DataFrame(columns, index=covariates.index, dtype=float)


def encode_covariates(source: Any, coding: Coding, individuals: Any) -> pd.DataFrame:
    """Code new individuals' covariates as a study coded its own (`Study.covariate_coding`).

    `individuals` holds their ids, or is their `Genotypes`, which may also tell their sex.
    """
    design = individuals.design if isinstance(individuals, Genotypes) else {}
    ids = id_index(individuals.individuals if isinstance(individuals, Genotypes) else individuals)
    columns: dict[str, Any] = {
        entry["name"]: design.get(entry["design"], [""] * len(ids))
        for entry in coding
        if "design" in entry
    }
    needed = [entry for entry in coding if "design" not in entry]
    names = [entry["name"] for entry in needed]
    if needed and source is None:
        raise ValueError(
            f"The fit used the covariates {examples(names, 8)}. Give them for the new "
            "individuals too (covariates=, --covariates)."
        )
    if needed:
        table = read_individuals(source, ids, "covariate")
        table.check_ids(ids)
        if absent := [name for name in names if name not in table.cells]:
            raise ValueError(f"{table.name}: it lacks {examples(absent)}, which the fit used.")
        numeric = [entry["name"] for entry in needed if "levels" not in entry]
        numbers = table.select(numeric).numbers()
        for name in names:
            column = numbers[name] if name in numeric else _labels(table, name)
            columns[name] = column.reindex(ids)
            if len(lacking := ids[columns[name].isna()]):
                raise ValueError(
                    f"{table.name}: {name!r} is missing for {len(lacking):,} of the individuals "
                    f"({examples(lacking)}). Fill it in, or leave them out of the genotypes."
                )
    return apply_coding(pd.DataFrame(columns, index=ids), coding)


def independent_columns(matrix: np.ndarray) -> np.ndarray:
    """The columns that the intercept and the columns before them do not already span."""
    n, m = matrix.shape
    if not n:
        return np.empty(0, dtype=np.intp)
    centred = (matrix - matrix.mean(axis=0)).T
    basis = np.empty((min(n, m), n))
    kept: list[int] = []
    for j, column in enumerate(centred):
        # The second term is the rounding that centring leaves in a constant column.
        floor = 1e-7 * np.linalg.norm(column) + 1e-14 * np.linalg.norm(matrix[:, j])
        found = basis[: len(kept)]
        for _ in range(2):  # one pass of Gram-Schmidt loses orthogonality
            column = column - (found @ column) @ found
        if (norm := np.linalg.norm(column)) > floor and len(kept) < n - 1:
            basis[len(kept)] = column / norm
            kept.append(j)
    return np.array(kept, dtype=np.intp)
