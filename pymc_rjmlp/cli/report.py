"""`rjmlp report`."""

from pathlib import Path

from pymc_rjmlp.cli.options import Options
from pymc_rjmlp.cli.summary import summarise
from pymc_rjmlp.cli.terminal import Terminal
from pymc_rjmlp.io.output import whole_file
from pymc_rjmlp.report.folder import PAGE, POSTERIOR, load
from pymc_rjmlp.report.page import render_page
from pymc_rjmlp.report.results import Results


def run(options: Options, terminal: Terminal) -> int:
    source = Path(options["folder"]).expanduser()
    if source.is_file() and source.name != POSTERIOR:
        raise ValueError(f"{source}: this is a file. Give the output folder of a fit.")
    results = Results(load(options["folder"]))
    folder = source if source.is_dir() else source.parent
    with whole_file(folder / PAGE, overwrite=True) as draft:
        draft.write_text(render_page(results), "utf-8")
    return summarise(results, folder, terminal)
