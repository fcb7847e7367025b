"""`rjmlp predict`."""

from pymc_rjmlp.cli import inputs
from pymc_rjmlp.cli.options import Options, pick
from pymc_rjmlp.cli.terminal import Terminal
from pymc_rjmlp.io.files import examples
from pymc_rjmlp.io.output import write_table
from pymc_rjmlp.report.folder import load
from pymc_rjmlp.summaries.prediction import predict


def run(options: Options, terminal: Terminal) -> int:
    inputs.check_output_file(options)
    inputs.check_inputs(options)
    idata = load(options["folder"])
    genotypes = inputs.read_genotypes(options)
    for note in genotypes.notes:
        terminal.note(note)
    table = predict(idata, genotypes, **pick(options, "covariates", "interval", "noise"))
    rows = table.reset_index(allow_duplicates=True)
    write_table(rows, options["out"], **pick(options, "overwrite"))
    terminal.say(
        f"Wrote {examples(table.columns, 5)} for {len(table):,} individuals to {options['out']}."
    )
    return 0
