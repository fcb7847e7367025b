"""`rjmlp catalog`."""

from dataclasses import replace

from pymc_rjmlp.cli import inputs
from pymc_rjmlp.cli.options import Options, pick
from pymc_rjmlp.cli.terminal import Terminal
from pymc_rjmlp.data.study import Study


def run(options: Options, terminal: Terminal) -> int:
    inputs.check_output_file(options)
    inputs.check_inputs(options)
    genotypes = replace(inputs.read_genotypes(options), phenotypes=None)
    study = Study(genotypes, kinship="none", **pick(options, "min_maf", "max_missing"))
    catalog = inputs.from_expression(study, options, terminal, **pick(options, "random_seed"))
    catalog.write(options["out"], **pick(options, "overwrite"))
    direct = catalog.candidates["is_direct"]
    terminal.say(
        f"Wrote {(~direct).sum():,} transcripts and {direct.sum():,} direct SNPs "
        f"({len(catalog):,} patterns) to {options['out']}. Give it to `rjmlp fit --catalog`."
    )
    return 0
