"""`rjmlp demo`."""

from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from pymc_rjmlp.cli.fit import fit_and_write
from pymc_rjmlp.cli.options import Options
from pymc_rjmlp.cli.simulate import input_files
from pymc_rjmlp.cli.summary import summarise
from pymc_rjmlp.cli.terminal import Terminal
from pymc_rjmlp.simulate import simulate_study
from pymc_rjmlp.summaries.sets import two_decimals

SEED = 1


def run(options: Options, terminal: Terminal) -> int:
    overwrite = options.get("overwrite", False)
    names = ("rjmlp-demo" if i == 1 else f"rjmlp-demo-{i}" for i in count(1))
    out = options.get("out") or next(n for n in names if overwrite or not Path(n).exists())
    terminal.note(f"Simulating the data of `rjmlp simulate --seed {SEED}`.")
    simulation = simulate_study(seed=SEED)
    with TemporaryDirectory(prefix="rjmlp-demo-") as folder:
        files = input_files(simulation, simulation.write(folder))
        given = {"genotypes": [files["genotypes"]], "out": out, "random_seed": SEED}
        results = fit_and_write(options | files | given, terminal)
    return summarise(results, out, terminal, more=_beside_truth(results.tables, simulation.truth))


def _beside_truth(tables: dict[str, pd.DataFrame], truth: pd.DataFrame) -> str:
    """Every true cause with its pip, and every other transcript that is likelier than not."""
    pips = {
        (trait, level, member): pip
        for level in ("transcript", "snp")
        for trait, member, pip in tables[f"{level}s"][["trait", level, "pip"]].to_numpy()
    }
    causes = {
        (trait, *(("transcript", gene) if gene else ("snp", snp))): f"{share:.0%} of variance"
        for trait, gene, snp, share in truth.itertuples(index=False)
    }
    likely = [key for key, pip in pips.items() if key[1] == "transcript" and pip > 0.5]
    sets = tables["credible_sets"][["trait", "level", "member"]]
    in_sets = set(sets.itertuples(index=False, name=None))
    lines = [("trait", "level", "name", "truth", "pip", "in a credible set")]
    for key, true in sorted((dict.fromkeys(likely, "no effect") | causes).items()):
        lines.append(
            (*key, true, two_decimals(pips.get(key, 0)), "yes" if key in in_sets else "no")
        )
    return "The truth, beside what was found:\n" + "\n".join(
        "  {:<7} {:<11} {:<8} {:<16} {:<5} {}".format(*line) for line in lines
    )
