"""`rjmlp simulate`."""

import shlex
from pathlib import Path

from pymc_rjmlp.cli import options as o
from pymc_rjmlp.cli.terminal import Terminal
from pymc_rjmlp.data.seeds import whole_seed
from pymc_rjmlp.simulate import Simulation, simulate_curves, simulate_study


def run(options: o.Options, terminal: Terminal) -> int:
    folder, seed = Path(options["out"]).expanduser(), whole_seed(options.get("random_seed"))
    if folder.is_file() or (folder / "genotypes.bed").exists():
        raise ValueError(f"{folder}: it already holds data. Name a new folder.")
    if seed < 0:
        raise ValueError(f"--seed is {seed}, but must be 0 or more.")
    if "timecourse" in options:
        o.refuse(options, o.SIMULATED_STUDY, "does not apply to --timecourse. Leave it out.")
        sizes = o.pick(options, *o.SIMULATED_SIZE, *o.SIMULATED_CURVES)
        simulation = simulate_curves(options["timecourse"], seed=seed, **sizes)
    else:
        o.refuse(options, o.SIMULATED_CURVES, "needs --timecourse.")
        sizes = o.pick(options, *o.SIMULATED_SIZE, *o.SIMULATED_STUDY)
        simulation = simulate_study(seed=seed, **sizes)
    simulation.write(folder)
    words = ["rjmlp", "timecourse" if "timecourse" in options else "fit"]
    for name, path in input_files(simulation, folder).items():
        words += [o.flag(name), str(path)]
    terminal.say(
        f"Wrote {len(simulation.genome.ids):,} individuals and {len(simulation.snps):,} SNPs to "
        f"{folder}, with seed {seed}. The true causes are in truth.tsv. To look for them:\n"
        f"  {shlex.join([*words, '--out', str(folder / 'results')])}"
    )
    return 0


def input_files(simulation: Simulation, folder: Path) -> o.Options:
    """The options that fit a simulation which was written to `folder`."""
    tables = ("phenotypes", "covariates", "expression", "genes")
    return {"genotypes": folder / "genotypes.bed"} | {
        name: folder / f"{name}.tsv" for name in tables if getattr(simulation, name) is not None
    }
