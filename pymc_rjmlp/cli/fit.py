"""`rjmlp fit`."""

import os
from pathlib import Path

import pymc_rjmlp as rj
from pymc_rjmlp.batch.checkpoint import discard
from pymc_rjmlp.cli import inputs
from pymc_rjmlp.cli.compiling import announce_compiling
from pymc_rjmlp.cli.options import BATCH, MODEL, SAMPLING, Options, pick
from pymc_rjmlp.cli.summary import summarise
from pymc_rjmlp.cli.terminal import Terminal
from pymc_rjmlp.report.folder import CATALOG, check_destination, write_folder
from pymc_rjmlp.report.results import Results


def run(options: Options, terminal: Terminal) -> int:
    return summarise(fit_and_write(options, terminal), options["out"], terminal)


def fit_and_write(options: Options, terminal: Terminal) -> Results:
    out, overwrite = options["out"], options.get("overwrite", False)
    builds_catalog = "expression" in options
    folder = check_destination(out, overwrite, with_catalog=builds_catalog)
    inputs.check_inputs(options)
    checkpoint = _checkpoint_for(folder)
    with announce_compiling(terminal):
        catalog = inputs.read_catalog(options, terminal)
        idata = rj.fit(
            inputs.widen(catalog, options, terminal),
            progressbar=terminal.shows_progress,
            checkpoint=checkpoint,
            **pick(options, *MODEL, *SAMPLING, *BATCH),
        )
    results = Results(idata)
    write_folder(
        results,
        out,
        overwrite,
        catalog=catalog if builds_catalog else None,
        keep_catalog=bool(inputs.input_role(folder / CATALOG, options)),
    )
    discard(checkpoint)
    return results


def _checkpoint_for(folder: Path) -> Path:
    """Beside the results, or among them where only they are writable, as in a container."""
    if folder.is_dir() and not os.access(folder.parent, os.W_OK):
        return folder / ".unfinished-checkpoint"
    return Path(f"{folder}.checkpoint")
