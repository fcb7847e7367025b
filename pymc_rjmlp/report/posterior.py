"""A fit as one netCDF file, the same under both generations of PyMC."""

from io import BytesIO
from pathlib import Path
from typing import Any

import h5netcdf
import xarray as xr
from xarray.backends import H5NetCDFStore

from pymc_rjmlp.io.files import existing, reading
from pymc_rjmlp.summaries.store import from_groups, groups_of, read_facts

# Below this many values, compression costs more than it saves.
_LARGE = 2000


def write_posterior(idata: Any, path: Path) -> None:
    """Write every group without loss."""
    # HDF5 can bring down the process when the disk fills under it, so it writes to memory.
    image = BytesIO()
    # `to_netcdf` would import Dask's scheduler, which takes longer than the writing.
    with h5netcdf.File(image, "w") as file:
        for name, dataset in groups_of(idata).items():
            _encoded(dataset).dump_to_store(H5NetCDFStore(file.create_group(name), mode="w"))
    path.write_bytes(image.getvalue())


def _encoded(dataset: xr.Dataset) -> xr.Dataset:
    dataset = dataset.drop_encoding()
    for name, variable in dataset.variables.items():
        if variable.size < _LARGE:
            continue
        # Effects are mostly padding, which packs twice as fast with its bytes left in order.
        variable.encoding = {"zlib": True, "complevel": 1, "shuffle": variable.ndim < 5}
        if variable.dtype.kind in "UO":  # HDF5 compresses text only at a fixed width
            variable.encoding |= {"dtype": "S1", "char_dim_name": f"{name}_byte"}
    return dataset


def read_posterior(source: Any) -> Any:
    """Read a fit into memory and close its file, so that the file can be replaced."""
    path = existing(source)
    with (
        reading(source, "a saved fit"),
        h5netcdf.File(path, "r", phony_dims="sort", decode_vlen_strings=True) as file,
    ):
        groups = {
            name: xr.decode_cf(H5NetCDFStore(group, mode="r")).load()
            for name, group in file.groups.items()
        }
    if "posterior" not in groups or "rjmlp" not in groups["posterior"].attrs:
        raise ValueError(
            f"{source}: this is not a fit of pymc-rjmlp. Give the output folder of a fit, or "
            "call rj.annotate(idata) before saving a model of your own."
        )
    idata = from_groups(groups)
    try:
        regressions = read_facts(idata)["regressions"]
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from error
    for name, about in regressions.items():
        for table in about["tables"]:
            if f"{name}_{table}" not in groups:
                raise ValueError(
                    f"{source}: the group '{name}_{table}' is missing. Save the whole fit again."
                )
    return idata
