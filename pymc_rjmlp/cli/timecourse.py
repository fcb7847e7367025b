"""`rjmlp timecourse`."""

import pymc_rjmlp as rj
from pymc_rjmlp.cli import inputs
from pymc_rjmlp.cli.fit import COMPILING
from pymc_rjmlp.cli.options import CURVES, SAMPLING, STRUCTURE, Options, pick
from pymc_rjmlp.cli.summary import summarise
from pymc_rjmlp.cli.terminal import Terminal
from pymc_rjmlp.report.folder import check_destination, write_folder


def run(options: Options, terminal: Terminal) -> int:
    out, overwrite = options["out"], options.get("overwrite", False)
    check_destination(out, overwrite)
    inputs.check_inputs(options)
    terminal.note(COMPILING)
    catalog = inputs.read_catalog(options, terminal, timecourse=True)
    idata = rj.fit_curves(
        inputs.widen(catalog, options, terminal),
        progressbar=not terminal.quiet,
        **pick(options, *CURVES, *STRUCTURE, *SAMPLING),
    )
    write_folder(idata, out, overwrite=overwrite)
    return summarise(idata, out, terminal)
