"""One fit from fits of different traits."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pymc_rjmlp.summaries.store import (
    Fit,
    as_dataset,
    from_groups,
    group_of,
    read_facts,
    write_facts,
)


def combine(fits: Sequence[Any], traits: Sequence[str]) -> Any:
    """The fit of `traits`, in that order. Where two fits hold a trait, the later one counts."""
    views = [Fit(idata) for idata in fits]
    source = {trait: (i, t) for i, view in enumerate(views) for t, trait in enumerate(view.traits)}
    last = views[source[traits[0]][0]]
    if last.traits == list(traits) and len({source[trait][0] for trait in traits}) == 1:
        return last.idata
    places = [source[trait] for trait in traits]
    groups = {
        name: _combine_draws([group_of(idata, name) for idata in fits], places, traits)
        for name in ("posterior", "sample_stats")
    }
    names = last.about["variables"]
    slot = groups["posterior"][names["patterns"]].dims[-1]
    # A fit may have needed more slots for a trait that has since been replaced.
    n_slots = max(int(groups["posterior"][names["size"]].max()), 1)
    groups["posterior"] = groups["posterior"].isel({slot: slice(n_slots)})
    own = [[trait for trait in traits if source[trait][0] == i] for i in range(len(views))]
    tables = {}
    for name in last.about["tables"]:
        parts = [view.table(name) for view in views]
        if "trait" in parts[0]:
            table = pd.concat(
                [part[part["trait"].isin(kept)] for part, kept in zip(parts, own, strict=True)]
            )
            codes, present = pd.factorize(table["trait"])
            order = pd.Index(traits).get_indexer(present)[codes]
            table = table.iloc[np.argsort(order, kind="stable")]
        else:
            table = pd.concat(parts).drop_duplicates()
            table = table.sort_values("pattern", kind="stable") if "pattern" in table else table
        tables[name] = table
    # A replaced fit of a trait leaves behind patterns that nothing refers to.
    used = pd.concat([tables[name]["pattern"] for name in ("patterns", "transcripts")])
    tables["members"] = tables["members"][tables["members"]["pattern"].isin(used)]
    groups |= {f"{last.name}_{name}": as_dataset(table) for name, table in tables.items()}
    facts = read_facts(last.idata)
    notes = dict.fromkeys(note for view in views for note in view.about["notes"])
    facts["regressions"][last.name]["notes"] = list(notes)
    idata = from_groups(groups)
    write_facts(idata, facts)
    return idata


def _combine_draws(
    datasets: list[xr.Dataset], places: list[tuple[int, int]], traits: Sequence[str]
) -> xr.Dataset:
    """Variables start with (chain, draw, trait); slots are padded to the longest."""
    first, variables = datasets[0], {}
    for name, variable in first.data_vars.items():
        arrays = [dataset[name].values for dataset in datasets]
        rest = np.max([arrays[i].shape[3:] for i, _ in places], axis=0).astype(int)
        shape = (*variable.shape[:2], len(traits), *rest)
        out = np.full(shape, -1 if variable.dtype.kind == "i" else 0, variable.dtype)
        for place, (i, t) in enumerate(places):
            own = arrays[i][:, :, t]
            out[:, :, place][tuple(map(slice, own.shape))] = own
        variables[name] = variable.dims, out
    combined = xr.Dataset(variables, attrs=dict(first.attrs))
    coords = {
        dim: first[dim].values if length == first.sizes[dim] else np.arange(length)
        for dim, length in combined.sizes.items()
    }
    return combined.assign_coords(coords | {"trait": list(traits)})
