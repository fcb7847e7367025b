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

from pymc_rjmlp.batch.threads import one_thread
from pymc_rjmlp.data.catalog import Catalog
from pymc_rjmlp.io.output import whole_file, writing
from pymc_rjmlp.report.posterior import read_posterior, write_posterior
from pymc_rjmlp.summaries.store import Fit

_RUN = re.compile(r"run-[0-9a-f]{32}")


def digest(*parts: Any) -> str:
    """A hash of arrays, tables and what JSON can hold, the same in every process."""
    hasher = hashlib.sha256()
    for part in parts:
        if isinstance(part, pd.DataFrame):
            hasher.update(json.dumps(list(part.columns)).encode())
            part = pd.util.hash_pandas_object(part).to_numpy()
        if isinstance(part, np.ndarray):
            hasher.update(np.ascontiguousarray(part))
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
        seeds = sorted(int(path.name.split("-")[1]) for path in self.folder.glob("seed-*-*.nc"))
        self.seed = seeds[0] if seeds else seed

    def load(self) -> list[Any]:
        try:
            return [read_posterior(p) for p in sorted(self.folder.glob(f"seed-{self.seed}-*.nc"))]
        except ValueError as error:
            raise ValueError(
                f"{error} It is a checkpoint: delete it to refit its traits."
            ) from None

    def save(self, idata: Any) -> None:
        path = self.folder / f"seed-{self.seed}-{digest(Fit(idata).traits)}.nc"
        with whole_file(path, overwrite=True) as draft:
            write_posterior(idata, draft)


def discard(folder: Path) -> None:
    """Remove the checkpoints in a folder, and the folder too unless something else is in it."""
    for path in folder.glob("run-*"):
        if _RUN.fullmatch(path.name):
            shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        folder.rmdir()


def has_chunks(folder: Any) -> bool:
    return any(Path(folder).expanduser().glob("run-*/seed-*-*.nc"))
