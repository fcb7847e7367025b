"""What a fit holds besides its draws, and how it is kept in an ArviZ object.

Tables are groups named `<regression>_<table>`, and facts are JSON in the attributes of the
posterior. Both survive netCDF, under `InferenceData` and `DataTree` alike.
"""

import json
import os
from collections.abc import Mapping
from functools import cached_property
from importlib import import_module
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

FORMAT_VERSION = 1
_KEY = "rjmlp"
_HAS_INFERENCE_DATA = version("arviz").startswith("0.")  # without the seconds that importing takes


def groups_of(idata: Any) -> dict[str, xr.Dataset]:
    if isinstance(idata, xr.DataTree):
        return {name: node.to_dataset() for name, node in idata.children.items()}
    return {name: idata[name] for name in idata.groups()}


def group_of(idata: Any, name: str) -> xr.Dataset:
    group = idata[name]
    return group.to_dataset() if isinstance(group, xr.DataTree) else group


def set_groups(idata: Any, groups: Mapping[str, xr.Dataset]) -> None:
    if isinstance(idata, xr.DataTree):
        # Setting children one by one would copy the tree each time.
        idata.update({name: xr.DataTree(dataset) for name, dataset in groups.items()})
        return
    for name, dataset in groups.items():
        if name in idata.groups():
            setattr(idata, name, dataset)
        else:
            idata.add_groups({name: dataset})


def set_group(idata: Any, name: str, dataset: xr.Dataset) -> None:
    set_groups(idata, {name: dataset})


def from_groups(groups: Mapping[str, xr.Dataset]) -> Any:
    """What the installed PyMC returns: `InferenceData` under ArviZ 0, `DataTree` after it."""
    idata = import_module("arviz").InferenceData() if _HAS_INFERENCE_DATA else xr.DataTree()
    set_groups(idata, groups)
    return idata


def as_dataset(table: pd.DataFrame) -> xr.Dataset:
    """A text column repeats a few names, so it is kept as their numbers beside `<name>_labels`.
    A column of equally long arrays is kept as a matrix."""
    variables = {}
    for name, column in table.items():
        if column.dtype.kind in "biuf":
            variables[name] = xr.Variable("row", column.to_numpy())
        elif len(column) and isinstance(column.iloc[0], np.ndarray):
            variables[name] = xr.Variable(("row", f"{name}_item"), np.stack(column.tolist()))
        else:
            codes, labels = pd.factorize(column, use_na_sentinel=False)
            variables[name] = xr.Variable("row", codes.astype(np.int32))
            variables[f"{name}_labels"] = xr.Variable(f"{name}_label", labels.to_numpy(dtype=str))
    return xr.Dataset(variables)


def as_table(dataset: xr.Dataset) -> pd.DataFrame:
    variables = dataset.variables
    columns: dict[Any, Any] = {
        name: column.values for name, column in variables.items() if "row" in column.dims
    }
    for name, codes in columns.items():
        if (labels := variables.get(f"{name}_labels")) is not None:
            columns[name] = pd.Series(labels.values.astype(object), dtype="str").array.take(codes)
        elif codes.ndim == 2:
            columns[name] = list(codes)
    return pd.DataFrame(columns)


def read_facts(idata: Any) -> dict[str, Any]:
    if isinstance(idata, str | os.PathLike):
        path = os.fspath(idata)
        raise ValueError(f"{path}: this is a path, not a fit. Read it first: rj.load({path!r}).")
    posterior = getattr(idata, "posterior", None)
    if posterior is None or _KEY not in posterior.attrs:
        raise ValueError(
            "This fit is not annotated. After pm.sample, call rj.annotate(idata) in the model."
        )
    facts = json.loads(posterior.attrs[_KEY])
    if facts["format_version"] > FORMAT_VERSION:
        raise ValueError(
            f"This fit has format {facts['format_version']}, and this pymc-rjmlp reads up to "
            f"{FORMAT_VERSION}. Upgrade it."
        )
    return facts


def write_facts(idata: Any, facts: Mapping[str, Any]) -> None:
    idata.posterior.attrs[_KEY] = json.dumps({"format_version": FORMAT_VERSION, **facts})


class Fit:
    """One regression of an annotated fit; `name` is needed only if there are several.

    facts: about the run: `settings`, `versions`, and `regressions`.
    about: about this regression: its `variables` by part, `notes`, `tables` and `covariates`.
    """

    def __init__(self, idata: Any, name: str | None = None) -> None:
        self.idata, self.facts = idata, read_facts(idata)
        regressions = self.facts["regressions"]
        if name is None and len(regressions) == 1:
            (name,) = regressions
        if name not in regressions:
            raise ValueError(
                f"Choose one of the fit's regressions with name=: {list(regressions)}."
            )
        self.name, self.about = name, regressions[name]
        self._tables: dict[str, pd.DataFrame] = {}

    def table(self, name: str) -> pd.DataFrame:
        """A stored table. It is shared between callers: copy it before changing it."""
        if name not in self._tables:
            self._tables[name] = as_table(group_of(self.idata, f"{self.name}_{name}"))
        return self._tables[name]

    @cached_property
    def traits(self) -> list[str]:
        return self.table("traits")["trait"].tolist()

    @property
    def is_sampled(self) -> bool:
        """False for a stepwise fit, whose draws all hold the one structure that it selected."""
        return bool(self.facts["settings"].get("method") != "stepwise")

    def draws(self, part: str) -> np.ndarray:
        """A variable or a statistic by its part's name, as (chain, draw, trait, …)."""
        name = self.about["variables"][part]
        posterior = self.idata.posterior
        return (posterior if name in posterior.variables else self.idata.sample_stats)[name].values
