"""Every feature through each interface, small and large: wall time, CPU time and peak memory.

Each job runs in a new process, so that its memory is its own. Imports are not timed, except in the
jobs that run the command.

    python benchmarks/scale.py --data FOLDER [JOB ...]
"""

import argparse
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import problems

import pymc_rjmlp as rj
from pymc_rjmlp import simulate

QUIET = {"random_seed": 1, "progressbar": False}


def verdict(idata):
    table = rj.diagnose(idata)
    size = float(idata.posterior["patterns_size"].mean())
    converged = f"{table['converged'].sum()}/{len(table)} converged"
    return f"{converged}, mcse {table['max_mcse'].max():.4f}, size {size:.1f}"


def mice(data, kinship):
    folder = data / "mouse_hs1940"
    return rj.Study(
        folder / "genotypes.bed", folder / "phenotypes.tsv", trait="CD8", kinship=kinship
    )


def fit_job(make_catalog, **options):
    def job(data, scratch):
        catalog = make_catalog(data)
        return lambda: verdict(rj.fit(catalog, cores=1, **QUIET, **options))

    return job


def simulated(name, n_causal, explained):
    def make(data):
        genotypes = problems.load(data, name)
        traits = problems.fresh_traits(genotypes, 1, 11, n_causal, explained)
        return rj.Catalog.from_snps(rj.Study(genotypes, traits, kinship="none"))

    return make


def transcripts(data):
    """2,000 transcripts × 20 patterns of 1 to 4 SNPs, at 2,000 individuals."""
    rng = np.random.default_rng(2)
    made = simulate.simulate_study(2000, 20_000, 10, 1, seed=2).genotypes
    names = made.columns.to_numpy()
    rows = [
        (f"T{t}", ",".join(names[10 * t + rng.choice(10, rng.integers(1, 5), replace=False)]))
        for t in range(2000)
        for _ in range(20)
    ]
    table = pd.DataFrame(rows, columns=["transcript", "snps"])
    causal = made[",".join(table["snps"].iloc[rng.choice(len(table), 5)]).split(",")]
    signal = causal @ rng.normal(size=causal.shape[1])
    trait = (0.5 * signal / signal.std() + rng.normal(size=2000)).rename("y")
    return rj.Catalog.read(rj.Study(made, trait, kinship="none"), table)


def gain_over_uniform(data, scratch):
    """The time that each kind of move needs for an error of 0.02, as a median over three seeds."""
    catalog = transcripts(data)

    def fit(**options):
        start = time.process_time()
        idata = rj.fit(catalog, cores=1, **QUIET | options)
        pip = rj.inclusion(idata, "pattern").groupby(["transcript", "snps"])["pip"].sum()
        return time.process_time() - start, pip

    def race(reference, **options):
        for draws in 250 * 2 ** np.arange(10):
            runs = [fit(draws=draws, tune=draws // 10, random_seed=s, **options) for s in (1, 2, 3)]
            spent, error = np.median(
                [(t, pip.sub(reference, fill_value=0).abs().max()) for t, pip in runs], axis=0
            )
            if error <= 0.02:
                break
        return f"{spent:.2f} s to {error:.3f}"

    def run():
        reference = fit(draws=4000, precision=0.002, random_seed=9)[1]
        uniform = race(reference, proposals="uniform", max_effort=1)
        return f"informed {race(reference)}; uniform {uniform}"

    return run


def pairs(n_snps):
    def make(data):
        made = simulate.simulate_study(900, n_snps, 5, 1, seed=3).genotypes
        common = np.flatnonzero(made.std() > 0.65)
        a, b = (made.iloc[:, j] - made.iloc[:, j].mean() for j in common[[1, -2]])
        noise = np.random.default_rng(3).normal(size=900)
        trait = (a * b / (a * b).std() / 3 + noise).rename("y")
        return rj.Catalog.from_snps(rj.Study(made, trait, kinship="none"), pairs=True)

    return make


def by_hand(kinship, nuts):
    def job(data, scratch):
        import pymc as pm

        catalog = rj.Catalog.from_snps(mice(data, kinship))

        def run(draws=500, tune=100):
            with pm.Model():
                rate = pm.Gamma("rate", 2, 1) if nuts else None
                rj.Regression("y", rj.Patterns("patterns", catalog, rate=rate))
                return verdict(
                    rj.annotate(pm.sample(draws, tune=tune, chains=4, cores=1, quiet=True, **QUIET))
                )

        return run

    return job


def command(*arguments, **environment):
    line = [sys.executable, "-m", "pymc_rjmlp", *map(str, arguments)]
    done = subprocess.run(line, capture_output=True, env=os.environ | environment)
    return f"exit status {done.returncode}"


def fit_command(folder, scratch, *options, phenotypes=None):
    inputs = (
        "--genotypes",
        folder / "genotypes.bed",
        "--phenotypes",
        phenotypes or folder / "phenotypes.tsv",
    )
    return lambda: command("fit", *inputs, "--seed", 1, "--out", scratch / "out", *options)


def genome(n_snps):
    def job(data, scratch):
        sizes = "--n-individuals", 10_000, "--n-snps", n_snps, "--n-traits", 1, "--n-causal", 10
        command("simulate", *sizes, "--seed", 4, "--out", scratch / "in")
        return fit_command(scratch / "in", scratch, "--kinship", "none")

    return job


def many_traits(data, scratch, *options):
    folder = data / "yeast_byxrm"
    table = pd.read_csv(folder / "expression.tsv.gz", sep="\t", dtype={"id": str})
    table.iloc[:, :1001].to_csv(scratch / "traits.tsv", sep="\t", index=False)
    run = fit_command(folder, scratch, *options, phenotypes=scratch / "traits.tsv")

    def converged():
        table = pd.read_csv(scratch / "out" / "diagnostics.tsv", sep="\t")
        n_rough = sum(table["max_mcse"] > 0.02)
        return f"{table['converged'].sum()} converged, {n_rough} with mcse > 0.02"

    return lambda: f"{run()}, {converged()}"


def after_the_fit(data, scratch):
    idata = rj.fit(rj.Catalog.from_snps(mice(data, "auto")), **QUIET)

    def run():
        rj.save(idata, scratch / "out")
        return f"{len(rj.predict(idata, data / 'mouse_hs1940' / 'genotypes.bed'))} predictions"

    return run


def reader(name):
    path = Path("format_samples", "same_genotypes", name)
    return lambda data, scratch: lambda: repr(rj.Study(data / path).genotypes)


JOBS = {
    "help": lambda data, scratch: lambda: command("--help"),
    "demo": lambda data, scratch: lambda: command("demo", "--out", scratch / "out"),
    "first-demo": lambda data, scratch: (
        lambda: command("demo", "--out", scratch / "out", NUMBA_CACHE_DIR=str(scratch / "cache"))
    ),
    **{f"read-{kind}": reader(f"slice.{kind}") for kind in ("bed", "pgen", "vcf.gz", "raw")},
    "small": fit_job(simulated("locus", 2, 0.1)),
    "50-signals": fit_job(simulated("mice", 50, 0.8)),
    "cd8-no-kinship": fit_job(lambda data: rj.Catalog.from_snps(mice(data, "none"))),
    "cd8": fit_job(lambda data: rj.Catalog.from_snps(mice(data, "auto"))),
    "cd8-by-hand": by_hand("auto", nuts=False),
    "cd8-nuts": by_hand("auto", nuts=True),
    "mice-command": lambda data, scratch: fit_command(data / "mouse_hs1940", scratch),
    "report-and-predict": after_the_fit,
    "transcripts": fit_job(transcripts),
    "transcripts-uniform": gain_over_uniform,
    "pairs-200": fit_job(pairs(200)),
    "pairs-2000": fit_job(pairs(2000)),
    "1000-traits": many_traits,
    "1000-ranked": lambda data, scratch: many_traits(data, scratch, "--rank-normal"),
    "genome": genome(100_000),
    "genome-x10": genome(1_000_000),
}


def usage():
    own, children = (
        resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )
    cpu = sum(r.ru_utime + r.ru_stime for r in (own, children))
    return time.perf_counter(), cpu, max(own.ru_maxrss, children.ru_maxrss) / 1e6


def measure(name, data):
    with tempfile.TemporaryDirectory() as scratch:
        warm = simulate.simulate_study(60, 50, 2, 1, seed=0)
        rj.diagnose(
            rj.fit(rj.Catalog.from_snps(rj.Study(warm.genotypes, warm.phenotypes)), **QUIET)
        )
        run = JOBS[name](data, Path(scratch))
        before, result, after = usage(), run(), usage()
    wall, cpu = after[0] - before[0], after[1] - before[1]
    print(f"| {name} | {wall:.2f} | {cpu:.2f} | {after[2]:.2f} | {result} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    problems.add_data_option(parser)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"default: {', '.join(JOBS)}")
    options = parser.parse_args()
    print(
        "| job | wall s | CPU s | largest process, GB | result |\n| --- | --- | --- | --- | --- |"
    )
    for name in options.jobs or JOBS:
        process = multiprocessing.get_context("spawn").Process(
            target=measure, args=(name, options.data)
        )
        process.start()
        process.join()
