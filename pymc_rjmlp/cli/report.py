"""`rjmlp report`."""

from pathlib import Path

from pymc_rjmlp.cli.options import Options
from pymc_rjmlp.cli.summary import summarise
from pymc_rjmlp.cli.terminal import Terminal
from pymc_rjmlp.report.folder import PAGE, POSTERIOR, load
from pymc_rjmlp.report.page import write_page


def run(options: Options, terminal: Terminal) -> int:
    source = Path(options["folder"]).expanduser()
    if source.is_file() and source.name != POSTERIOR:
        raise ValueError(f"{source}: this is a file. Give the output folder of a fit.")
    idata = load(options["folder"])
    folder = source if source.is_dir() else source.parent
    write_page(idata, folder / PAGE)
    return summarise(idata, folder, terminal)
