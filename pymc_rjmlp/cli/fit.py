"""`rjmlp fit`."""

import os
from pathlib import Path
from typing import Any

import pymc_rjmlp as rj
from pymc_rjmlp.batch.checkpoint import discard
from pymc_rjmlp.cli import inputs
from pymc_rjmlp.cli.options import BATCH, MODEL, SAMPLING, Options, pick
from pymc_rjmlp.cli.summary import summarise
from pymc_rjmlp.cli.terminal import Terminal
from pymc_rjmlp.io.output import check_file
from pymc_rjmlp.report.folder import check_destination, write_folder

CATALOG = "catalog.tsv"
COMPILING = "The first run after installing compiles the sampler, which takes about 30 seconds."


def run(options: Options, terminal: Terminal) -> int:
    return summarise(fit_and_write(options, terminal), options["out"], terminal)


def fit_and_write(options: Options, terminal: Terminal) -> Any:
    out, overwrite = options["out"], options.get("overwrite", False)
    folder = check_destination(out, overwrite)
    if "expression" in options:
        check_file(folder / CATALOG, overwrite)
    inputs.check_inputs(options)
    terminal.note(COMPILING)
    catalog = inputs.read_catalog(options, terminal)
    candidates = inputs.widen(catalog, options, terminal)
    checkpoint = _checkpoint_for(folder)
    idata = rj.fit(
        candidates,
        progressbar=not terminal.quiet,
        checkpoint=checkpoint,
        **pick(options, *MODEL, *SAMPLING, *BATCH),
    )
    write_folder(idata, out, overwrite=overwrite)
    if "expression" in options:
        catalog.write(folder / CATALOG, overwrite=overwrite)
    discard(checkpoint)
    return idata


def _checkpoint_for(folder: Path) -> Path:
    """Beside the results, or among them where only they are writable, as in a container."""
    if folder.is_dir() and not os.access(folder.parent, os.W_OK):
        return folder / ".unfinished-checkpoint"
    return Path(f"{folder}.checkpoint")
