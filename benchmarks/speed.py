"""CPU time to an answer, beside susieR and three samplers, on fresh traits.

    python benchmarks/speed.py --data FOLDER [--rscript PATH] [--peers] [--plot FILE]

Everything runs on one thread, without kinship. Our time covers the study, the catalog and `rj.fit`
with defaults. An error is the largest difference in any inclusion probability from a far longer run
of the same method. `--peers` adds the samplers, on the first trait of each problem.
"""

import argparse
import resource
import secrets
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import bed_reader
import numpy as np
import pandas as pd
import problems
from threadpoolctl import threadpool_limits

import pymc_rjmlp as rj

TARGET = 0.02


def ours(genotypes, traits, seed, **options):
    start = time.process_time()
    catalog = rj.Catalog.from_snps(rj.Study(genotypes, traits, kinship="none"))
    idata = rj.fit(catalog, random_seed=seed, cores=1, progressbar=False, **options)
    table = rj.inclusion(idata, by="snp").pivot(index="trait", columns="snp", values="pip")
    spent = time.process_time() - start
    return spent, table.reindex(traits.columns, columns=genotypes.snps["snp"]).fillna(0).to_numpy()


def in_r(rscript, method, genotypes, traits, *more):
    with tempfile.TemporaryDirectory() as folder:
        arguments = [
            method,
            *problems.write_matrices(Path(folder), genotypes, traits),
            *map(str, more),
        ]
        subprocess.run(
            [rscript, Path(__file__).with_name("peers.R"), *arguments],
            check=True,
            capture_output=True,
        )
        out = np.fromfile(Path(folder, "out.bin")).reshape(traits.shape[1], -1)
    return out[:, 0].sum(), out[:, 1:]


def gemma(genotypes, traits, n, seed):
    with tempfile.TemporaryDirectory() as folder:
        names = {"sid": genotypes.snps["snp"], "pheno": traits.iloc[:, 0].astype(str)}
        bed_reader.to_bed(Path(folder, "in.bed"), np.round(genotypes.values().T), names)
        options = f"-bfile in -bslmm 1 -maf 0 -w {n // 10} -s {n} -seed {seed} -o out"
        start = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
        subprocess.run(["gemma", *options.split()], cwd=folder, check=True, capture_output=True)
        spent = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - start
        table = pd.read_csv(Path(folder, "output", "out.param.txt"), sep="\t", index_col="rs")
    return spent, table["gamma"].reindex(genotypes.snps["snp"], fill_value=0).to_numpy()


def stock_pymc(genotypes, traits, n, seed):
    """What a PyMC user would write: an indicator per SNP under the collapsed likelihood."""
    import pymc as pm
    import pytensor.tensor as pt

    x, y = genotypes.values(), traits.iloc[:, 0].to_numpy()
    x, y, g = x - x.mean(axis=1, keepdims=True), y - y.mean(), len(y) / 5
    with pm.Model():
        start = np.zeros(len(x), int)
        included = pm.Bernoulli("included", 3 / len(x), shape=len(x), initval=start)
        columns = pt.as_tensor(x)[included.nonzero()[0]]
        cross, gram = columns @ y, columns @ columns.T + 1e-6 * pt.eye(included.sum())
        left = 1 - g / (1 + g) * cross @ pt.linalg.solve(gram, cross) / (y @ y)
        pm.Potential(
            "evidence", -included.sum() / 2 * np.log1p(g) - (len(y) - 1) / 2 * pt.log(left)
        )
        options = {"chains": 1, "random_seed": seed, "compute_convergence_checks": False}
        idata = pm.sample(n, tune=n // 10, quiet=True, **options)
    # Its sampling time leaves compilation out.
    return idata.posterior.attrs["sampling_time"], idata.posterior["included"].values[0].mean(
        axis=0
    )


def race(name, run, first, seconds):
    """Runs that grow fourfold until one samples for `seconds`. That one is the others' reference.

    Returns their times and errors, and the time to the target. Where none gets there, the sampling
    time is extrapolated as error ∝ 1/√time, which flatters a stuck chain; set-up counts once.
    """
    runs = []
    while len(runs) < 3 or runs[-1][0] - runs[0][0] < seconds:
        runs.append(run(first * 4 ** len(runs), 1 + len(runs)))
    longest, reference = runs.pop()
    points = [(spent, np.abs(pip - reference).max()) for spent, pip in runs]
    spent, error = points[-1]
    sampling = min((longest - spent) / 3, spent)
    return name, points, spent + sampling * (max(error / TARGET, 1) ** 2 - 1)


def compare(name, options, seed):
    genotypes = problems.load(options.data, name, seed)
    traits = problems.fresh_traits(genotypes, options.traits[name], seed)
    # A locus's traits go in one call; each trait of the mice is a call of its own.
    calls = [traits[[trait]] for trait in traits] if name == "mice" else [traits]
    ours(genotypes, traits.iloc[:, :1], 0, draws=10)
    first = None
    for own in calls:
        susie, _ = in_r(options.rscript, "susie", genotypes, own)
        reference = ours(genotypes, own, 99, draws=2000, tune=200, precision=0.003, max_effort=8)[1]
        runs = [ours(genotypes, own, seed) for seed in (1, 2, 3)]
        spent = np.median([spent for spent, _ in runs])
        errors = np.median([np.abs(pip - reference).max(axis=1) for _, pip in runs], axis=0)
        cells = f"{susie:.2f} | {spent:.2f} | {spent / susie:.2f} | {errors.max():.3f}"
        print(f"| {name} | {own.shape[1]} | {cells} |", flush=True)
        first = first or reference[0].tolist()
    if not options.peers:
        return []
    one = traits.iloc[:, :1]
    runs = [ours(genotypes, one, seed) for seed in (1, 2, 3)]
    spent, error = np.median([(spent, np.abs(pip - first).max()) for spent, pip in runs], axis=0)
    peers = [
        (
            "BoomSpikeSlab",
            lambda n, seed: in_r(options.rscript, "boom", genotypes, one, n, seed),
            20,
        ),
        ("GEMMA BSLMM", lambda n, seed: gemma(genotypes, one, n, seed), 5000),
        ("stock PyMC", lambda n, seed: stock_pymc(genotypes, one, n, seed), 10),
    ]
    results = [("pymc-rjmlp", [(spent, error)], spent)]
    for peer in peers:
        results.append(race(*peer, options.seconds))
        label, points, needed = results[-1]
        last = f"{points[-1][0]:.1f} s, error {points[-1][1]:.3f}"
        print(
            f"{name}, {label}: {last}; to {TARGET}: {needed:.0f} s, "
            f"{needed / spent:.0f} × our {spent:.2f} s",
            flush=True,
        )
    return results


def plot(results, path):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(
        1,
        len(results),
        figsize=(7, 3),
        sharex=True,
        sharey=True,
        squeeze=False,
        layout="constrained",
    )
    for ax, (name, methods) in zip(axes[0], results.items(), strict=True):
        for (label, points, _), marker in zip(methods, "os^D", strict=False):
            ax.loglog(*zip(*points, strict=True), marker=marker, label=label)
        ax.axhline(TARGET, color="grey", linestyle=":")
        ax.set(title=name, xlabel="CPU seconds")
    axes[0, 0].set_ylabel("largest error in a pip")
    figure.legend(
        *axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False
    )
    figure.savefig(path, dpi=130)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    problems.add_data_option(parser)
    parser.add_argument("--rscript", default=shutil.which("Rscript"))
    parser.add_argument("--seed", type=int, default=secrets.randbits(20), help="of the traits")
    parser.add_argument("--problems", nargs="+", default=list(problems.SETS))
    parser.add_argument("--peers", action="store_true")
    parser.add_argument("--seconds", type=float, default=20, help="the least for a peer's long run")
    parser.add_argument("--plot", type=Path)
    parser.set_defaults(traits={"locus": 30, "chr22": 30, "mice": 3})
    options = parser.parse_args()
    print(f"Traits from seed {options.seed}.\n")
    print(
        "| problem | traits | susieR, s | ours, s | ratio | our largest error |\n"
        + "| --- " * 6
        + "|"
    )
    with threadpool_limits(1):
        results = {name: compare(name, options, options.seed) for name in options.problems}
    if options.plot and options.peers:
        plot(results, options.plot)
