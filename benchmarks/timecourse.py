"""Time courses: power, false positives, coverage, published loci and speed.

python benchmarks/timecourse.py [main] [variants] [nulls] [loci] [timing] --data FOLDER
    [--replicates N] [--only NAME ...] [--methods mcmc stepwise slides] [--quick]

"slides" is forward selection with the published settings: independent residuals, π = 0.2 and no
kinship. The other two methods run with their defaults. Seconds are CPU seconds on one core.
"""

import argparse
import itertools
import os
import time
from pathlib import Path

import numpy as np
import pandas as pd

import pymc_rjmlp as rj
from pymc_rjmlp.simulate import simulate_curves
from pymc_rjmlp.summaries.store import Fit

METHODS = {
    "mcmc": {},
    "stepwise": {"method": "stepwise"},
    "slides": {"method": "stepwise", "residuals": "independent", "pi": 0.2},
}
QUICK = {"chains": 2, "draws": 200, "tune": 50, "max_effort": 1}
MAIN = {"10_times": {"n_times": 10}, "30_times": {"n_times": 30}}
VARIANTS = (
    *("weak", "tight_linkage", "strong_autocorrelation", "random_growth"),
    *("dense_grid", "missing", "irregular"),
)
TIMING = {"1000x30x10000": (1000, 30, 10_000), "200x250x200": (200, 250, 200)}
# Chromosome, and the place and half-width of the window in millions of the position's unit.
LOCI = {
    "gravitropism": [("1", 61, 10), ("4", 41, 10)],
    "gough": [("7", 119, 30), ("10", 62, 30), ("10", 121, 15), ("11", 53, 30)],
}
AUTHORS_MARKERS = ("x003", "x081", "x102", "x113", "x136", "x143", "x150")


def fit(tables, method, seed, args):
    """A fit, and the CPU seconds from the tables to the result."""
    start = time.process_time()
    study = rj.Study(*tables, kinship="none" if method == "slides" else "auto", timecourse=True)
    options = METHODS[method] | (QUICK if args.quick else {})
    idata = rj.fit_curves(
        rj.Catalog.from_snps(study), random_seed=seed, progressbar=False, **options
    )
    return idata, time.process_time() - start


def reported(idata):
    return rj.inclusion(idata, by="snp").query("pip > 0.5")["snp"]


def score(sim, idata):
    """A QTL counts only if its own marker is reported. Coverage is of the reported QTL's bands."""
    chosen, causal = reported(idata), sim.truth["snps"]
    bands, truth = (table.round({"time": 6}) for table in (rj.curves(idata), sim.curves))
    both = bands[bands["snp"].isin(chosen)].merge(truth, on=["snp", "time"])
    return {
        "power": causal.isin(chosen).mean(),
        "false_positives": (~chosen.isin(causal)).sum(),
        "coverage": both["effect_y"].between(both["lower"], both["upper"]).mean(),
        "converged": rj.diagnose(idata)["converged"][0],
    } | {f"qtl_{i}": hit for i, hit in enumerate(causal.isin(chosen), 1)}


def simulated(settings, args):
    for name, options in settings.items():
        for seed in range(args.replicates if args.wants(name) else 0):
            sim = simulate_curves(seed=seed, **options)
            for method in args.methods:
                idata, seconds = fit((sim.genotypes, sim.phenotypes), method, seed, args)
                yield {"setting": name, "method": method, "seconds": seconds} | score(sim, idata)


def real_tables(name, data):
    """Genotypes, curves and covariates."""
    if name == "gravitropism":
        folder = data / "arabidopsis_gravitropism"
        return folder / "genotypes.bed", read(folder / "timecourse_angle_rep1.tsv.gz"), None
    folder = data / "mouse_gough_growth"
    genotypes = folder / ("genotypes.bed" if name == "gough" else "reduced_dosages.tsv.gz")
    sex = read(folder / "covariates.tsv")[["male"]]
    return genotypes, read(folder / "timecourse_weight.tsv"), sex


def read(path):
    return pd.read_csv(path, sep="\t", index_col=0, converters={0: str})


def nulls(args):
    """Real curves, with their covariates, dealt to other individuals; and simulated sparse ones."""
    for name in filter(args.wants, ("gravitropism", "gough", "gough_reduced", "irregular")):
        for seed in range(args.replicates):
            if name == "irregular":
                sim = simulate_curves(name, effect_scale=0, seed=seed)
                tables = sim.genotypes, sim.phenotypes
            else:
                genotypes, curves, sex = real_tables(name, args.data)
                ids = np.random.default_rng(seed).permutation(curves.index)
                sex = None if sex is None else sex.loc[curves.index].set_axis(ids)
                tables = genotypes, curves.set_axis(ids), sex
            for method in args.methods:
                idata, seconds = fit(tables, method, seed, args)
                row = {"setting": name, "method": method, "seconds": seconds}
                yield row | {"any_marker": len(reported(idata)) > 0}


def loci(args):
    """The summed pip near each published locus, and the markers of the published settings."""
    for name in filter(args.wants, LOCI):
        for method in (method for method in args.methods if method != "slides"):
            idata, seconds = fit(real_tables(name, args.data), method, 0, args)
            snps, state = rj.inclusion(idata, by="snp"), rj.diagnose(idata).iloc[0]
            row = {"setting": name, "method": method, "seconds": seconds}
            for chrom, place, reach in LOCI[name]:
                near = (snps["chrom"] == chrom) & (abs(snps["pos"] / 1e6 - place) <= reach)
                row[f"{chrom}:{place}"] = snps["pip"][near].sum()
            yield row | state[["converged", "max_mcse"]].to_dict()
    if "slides" in args.methods and args.wants("gough_reduced"):
        idata, seconds = fit(real_tables("gough_reduced", args.data), "slides", 0, args)
        steps = Fit(idata).table("steps")["snps"].tolist()
        print(
            "The published settings select, in order:", *steps, "\nThe authors':", *AUTHORS_MARKERS
        )


def timing(args):
    names = ("n_individuals", "n_times", "n_snps")
    for name, sizes in TIMING.items():
        sim = simulate_curves("timing", seed=0, **dict(zip(names, sizes, strict=True)))
        for method in args.methods:
            idata, seconds = fit((sim.genotypes, sim.phenotypes), method, 0, args)
            yield {"setting": name, "method": method, "seconds": seconds} | score(sim, idata)


PARTS = {
    "main": lambda args: simulated(MAIN, args),
    "variants": lambda args: simulated({name: {"variant": name} for name in VARIANTS}, args),
    "nulls": nulls,
    "loci": loci,
    "timing": timing,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--data", type=Path, default=os.environ.get("RJMLP_DATA"))
    parser.add_argument("--replicates", type=int, default=50)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--only", nargs="+", help="the settings to run")
    parser.add_argument("--quick", action="store_true", help=f"sample with {QUICK}")
    args = parser.parse_args()
    args.wants = lambda name: args.only is None or name in args.only
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)!r}")
    if args.data is None and {"nulls", "loci"} & set(args.parts):
        parser.error("nulls and loci need the public data: give --data or set RJMLP_DATA")
    warm = simulate_curves("missing", n_individuals=60, n_times=4, seed=0)
    catalog = rj.Catalog.from_snps(rj.Study(warm.genotypes, warm.phenotypes))
    rj.fit_curves(catalog, progressbar=False, **QUICK)  # loads imports and compiled code
    for part in args.parts:
        print(f"\n{part}")
        for _, rows in itertools.groupby(PARTS[part](args), lambda row: row["setting"]):
            groups = pd.DataFrame(list(rows)).groupby(["setting", "method"], sort=False)
            means = groups.mean().astype(float).round(3).assign(runs=groups.size())
            print(means.to_string(na_rep=""), flush=True)


if __name__ == "__main__":
    main()
