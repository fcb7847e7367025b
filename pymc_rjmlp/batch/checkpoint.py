"""Finished chunks on disk, so that a stopped run resumes."""

import hashlib
import json
import re
import shutil
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pymc_rjmlp.batch.threads import one_thread
from pymc_rjmlp.data.catalog import Catalog
from pymc_rjmlp.io.files import reading
from pymc_rjmlp.io.output import whole_file, writing
from pymc_rjmlp.summaries.store import Fit, from_groups, groups_of

_RUN = re.compile(r"run-[0-9a-f]{32}")


def digest(*parts: Any) -> str:
    """A hash of arrays, tables and what JSON can hold, the same in every process."""
    hasher = hashlib.sha256()
    for part in parts:
        if isinstance(part, pd.DataFrame):
            hasher.update(json.dumps(list(part.columns)).encode())
            part = pd.util.hash_pandas_object(part).to_numpy()
        if isinstance(part, np.ndarray):
            hasher.update(np.ascontiguousarray(part).data)
            part = part.shape
        hasher.update(json.dumps(part, default=str).encode())
    return hasher.hexdigest()[:32]


class Checkpoint:
    """The chunks of one run, in a subfolder named by a hash of all that decides their numbers.

    options: the settings as they were given. seed: the one to use unless chunks are found, whose
    own is then taken up, so that a run without a seed resumes too.
    """

    def __init__(self, folder: Any, catalog: Catalog, options: dict[str, Any], seed: int) -> None:
        study, genotypes = catalog.study, catalog.study.genotypes
        with one_thread():
            kinship = study.kinship
        if options.get("random_seed") is not None:  # all generators print alike
            options = options | {"random_seed": seed}
        key = digest(
            *(version(name) for name in ("pymc-rjmlp", "pymc", "numpy")),
            options,
            *(genotypes.snps, genotypes.calls, genotypes.dosages, genotypes.mean),
            *(study.phenotypes, study.covariates, study.covariate_coding, kinship),
            *(catalog.rows, catalog.genes, *vars(catalog.patterns).values()),
        )
        self.folder = Path(folder).expanduser() / f"run-{key}"
        with writing(folder):
            self.folder.mkdir(parents=True, exist_ok=True)
        seeds = sorted(int(path.name.split("-")[1]) for path in self.folder.glob("seed-*-*.npz"))
        self.seed = seeds[0] if seeds else seed

    def load(self) -> list[Any]:
        return [_read(path) for path in sorted(self.folder.glob(f"seed-{self.seed}-*.npz"))]

    def save(self, idata: Any) -> None:
        """As plain arrays, since netCDF takes a tenth as long as fitting the chunk did."""
        arrays: dict[str, Any] = {}
        groups = {name: group.to_dict(data="array") for name, group in groups_of(idata).items()}
        for variable in _variables(groups):
            key, values = str(len(arrays)), np.asarray(variable["data"])
            arrays[key] = values.astype(str) if values.dtype == object else values
            variable["data"] = key
        outline = json.dumps(groups, default=lambda value: value.tolist()).encode()
        path = self.folder / f"seed-{self.seed}-{digest(Fit(idata).traits)}.npz"
        with whole_file(path, overwrite=True) as draft, draft.open("wb") as stream:
            np.savez(stream, outline=outline, **arrays)


def _variables(groups: dict[str, Any]) -> list[dict[str, Any]]:
    kinds = ("coords", "data_vars")
    return [each for group in groups.values() for kind in kinds for each in group[kind].values()]


def _read(path: Path) -> Any:
    with reading(path, "a checkpoint, which you may delete"), np.load(path) as arrays:
        groups = json.loads(arrays["outline"].item())
        for variable in _variables(groups):
            variable["data"] = arrays[variable["data"]]
    return from_groups({name: xr.Dataset.from_dict(group) for name, group in groups.items()})


def discard(folder: Path) -> None:
    """Remove the checkpoints in a folder, and the folder too unless something else is in it."""
    for path in folder.glob("run-*"):
        if _RUN.fullmatch(path.name):
            shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        folder.rmdir()


def has_chunks(folder: Any) -> bool:
    return any(Path(folder).expanduser().glob("run-*/seed-*-*.npz"))
