"""`rjmlp timecourse`."""

import pymc_rjmlp as rj
from pymc_rjmlp.cli import inputs
from pymc_rjmlp.cli.compiling import announce_compiling
from pymc_rjmlp.cli.options import CURVES, SAMPLING, STRUCTURE, Options, pick
from pymc_rjmlp.cli.summary import summarise
from pymc_rjmlp.cli.terminal import Terminal
from pymc_rjmlp.report.folder import CATALOG, check_destination, write_folder
from pymc_rjmlp.report.results import Results


def run(options: Options, terminal: Terminal) -> int:
    out, overwrite = options["out"], options.get("overwrite", False)
    folder = check_destination(out, overwrite)
    inputs.check_inputs(options)
    with announce_compiling(terminal):
        catalog = inputs.read_catalog(options, terminal, timecourse=True)
        idata = rj.fit_curves(
            inputs.widen(catalog, options, terminal),
            progressbar=terminal.shows_progress,
            **pick(options, *CURVES, *STRUCTURE, *SAMPLING),
        )
    results = Results(idata)
    write_folder(
        results, out, overwrite, keep_catalog=bool(inputs.input_role(folder / CATALOG, options))
    )
    return summarise(results, out, terminal)
