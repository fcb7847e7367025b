"""Accuracy with default settings, beside susieR, on traits simulated on real human genotypes.

    python benchmarks/accuracy.py --data DIR [--traits N] [--designs random,null] [--rscript PATH]

There are two sources: susieR's fine-mapping locus, and `--loci` random cuts of 1,000 SNPs from
chromosome 22. Each gets `--traits` random traits, and a half or a quarter as many of other designs.
Of SNPs that are exact copies one is kept, since no method can tell them apart. susieR's `refine` is
slow, and runs on the first three designs only.
"""

import argparse
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import pymc_rjmlp as rj
from pymc_rjmlp.data.genotypes import Genotypes

SHARES = {
    **{"random": 1, "adding": 0.25, "masking": 0.25, "null": 0.5, "null-heavy": 0.25},
    **{"small": 0.25, "heavy": 0.25, "transcripts": 0.5},
}
# Our defaults, g fixed as a multiple of the number of individuals, and rank-transformed traits.
OURS = {"rjmlp": None, "g=n": 1.0, "g=n/10": 0.1, "rank": None}
METHODS = (*OURS, "susie", "susie-refine")
BINS = [0, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0]
LOCUS_SNPS, SMALL_SAMPLE, N_GENES = 1000, 80, 40


class Answer(NamedTuple):
    """One trait: each candidate's pip, the 95% sets, and the causal candidates."""

    pip: np.ndarray
    sets: list
    causal: np.ndarray
    converged: bool = True


def read_sources(folder, n_loci, rng):
    """Each source's loci, as genotypes (individuals, SNPs)."""
    locus = Genotypes.read(folder / "human_n3finemapping" / "genotypes.bed").values().T
    chromosome = Genotypes.read(folder / "human_geuvadis_chr22" / "genotypes.bed")
    starts = rng.choice(chromosome.n_snps // LOCUS_SNPS, n_loci, False) * LOCUS_SNPS
    cuts = [chromosome.values(slice(start, start + LOCUS_SNPS)).T for start in starts]
    return {"locus": [locus], "chr22": cuts}


def distinct_snps(x):
    x = x[:, x.std(axis=0) > 1e-9]
    return x[:, ~np.triu(np.abs(np.corrcoef(x.T)) > 1 - 1e-9, 1).any(axis=0)]


def add_noise(genetic, explained, rng, heavy=False):
    noise = rng.standard_t(3, len(genetic)) / 3**0.5 if heavy else rng.normal(size=len(genetic))
    return noise + genetic / (genetic.std() or 1) * np.sqrt(explained / (1 - explained))


def simulate(design, x, rng):
    """A trait and its causal SNPs."""
    causal, effects, explained = np.zeros(0, int), np.zeros(0), 0.2
    if design in ("adding", "masking"):
        standard, partners = (x - x.mean(axis=0)) / x.std(axis=0), []
        while not len(partners):
            r = standard[:, (first := rng.integers(x.shape[1]))] @ standard / len(x)
            partners = np.flatnonzero((np.abs(r) >= 0.6) & (np.abs(r) <= 0.9))
        causal = np.array([first, rng.choice(partners)])
        effects = np.array([1, np.sign(r[causal[1]]) * (1 if design == "adding" else -1)])
    elif not design.startswith("null"):
        causal = rng.choice(x.shape[1], rng.integers(1, 6), replace=False)
        effects = rng.normal(size=len(causal))
        explained = rng.choice([0.2, 0.4] if design == "small" else [0.05, 0.1, 0.2, 0.4])
    return add_noise(x[:, causal] @ effects, explained, rng, design.endswith("heavy")), causal


def make_study(x, traits, rank_normal=False):
    ids = [f"i{i}" for i in range(len(x))]
    genotypes = pd.DataFrame(x, ids, [f"s{j}" for j in range(x.shape[1])])
    phenotypes = pd.DataFrame({f"t{t}": y for t, y in enumerate(traits)}, ids)
    return rj.Study(genotypes, phenotypes, kinship="none", rank_normal=rank_normal)


def run_rjmlp(catalog, level, n_candidates, truths, args, g=None):
    """Candidates are named by a letter and their number."""
    idata = rj.fit(catalog, g=g, random_seed=args.seed, cores=args.cores, progressbar=False)
    pips, sets = rj.inclusion(idata, level), rj.credible_sets(idata).query("level == @level")
    for row, causal in zip(rj.diagnose(idata).itertuples(), truths, strict=True):
        own, pip = pips[pips["trait"] == row.trait], np.zeros(n_candidates)
        pip[[int(name[1:]) for name in own[level]]] = own["pip"]
        members = sets[sets["trait"] == row.trait].groupby("set")["member"]
        numbers = [[int(name[1:]) for name in names] for _, names in members]
        yield Answer(pip, numbers, causal, row.converged)


def run_susie(x, traits, truths, refine, args):
    """Answers are cached under a hash of the script and the data, which the seed decides."""
    script = Path(__file__).with_suffix(".R")
    known = script.read_bytes() + x.tobytes() + bytes([refine])
    paths = [args.cache / hashlib.sha256(known + y.tobytes()).hexdigest() for y in traits]
    if new := [t for t, path in enumerate(paths) if not path.exists()]:
        with tempfile.TemporaryDirectory() as folder:
            given, answers = Path(folder, "given"), Path(folder, "answers")
            np.vstack([x.T, *(traits[t] for t in new)]).tofile(given)
            options = [given, *x.shape, len(new), str(refine).upper(), answers]
            subprocess.run([args.rscript, script, *map(str, options)], check=True)
            for t, line in zip(new, answers.read_text().splitlines(), strict=True):
                paths[t].write_text(line)
    for path, causal in zip(paths, truths, strict=True):
        pip, sets = json.loads(path.read_text())
        yield Answer(np.array(pip), sets, causal)


def run_transcripts(x, rng, streams, args):
    """Each gene has one or two eQTLs, and each eQTL is known only up to its three best proxies.
    A trait is driven by the genetic expression of one to three genes."""
    r2, patterns, expression = np.corrcoef(x.T) ** 2, {}, []
    for gene in range(N_GENES):
        eqtls = rng.choice(x.shape[1], rng.integers(1, 3), replace=False)
        expression.append(x[:, eqtls] @ rng.normal(size=len(eqtls)))
        options = [eqtls, *np.argsort(-r2[eqtls], axis=1)[:, 1:3].T]
        distinct = sorted({tuple(sorted(set(option))) for option in options})
        patterns[f"g{gene}"] = [[f"s{j}" for j in option] for option in distinct]
    expression, traits, truths = np.array(expression), [], []
    expression /= expression.std(axis=1, keepdims=True)
    for own in streams:
        truths.append(own.choice(N_GENES, own.integers(1, 4), replace=False))
        genetic = own.normal(size=len(truths[-1])) @ expression[truths[-1]]
        traits.append(add_noise(genetic, own.choice([0.05, 0.1, 0.2, 0.4]), own))
    catalog = rj.Catalog.from_dict(make_study(x, traits), patterns)
    return run_rjmlp(catalog, "transcript", N_GENES, truths, args)


def run_design(design, locus, n_loci, x, args):
    """Each trait has its own stream, so that a larger run extends a smaller one."""
    n_traits = int(np.ceil(args.traits * SHARES[design] / n_loci))
    rng = np.random.default_rng([args.seed, list(SHARES).index(design), locus, len(x)])
    streams = rng.spawn(n_traits)
    if design == "small":
        x = x[rng.choice(len(x), SMALL_SAMPLE, replace=False)]
    x = distinct_snps(x)
    if design == "transcripts":
        yield "rjmlp", run_transcripts(x, rng, streams, args)
        return
    traits, truths = zip(*(simulate(design, x, own) for own in streams), strict=True)
    for method in args.methods:
        if method in OURS:
            catalog, g = rj.Catalog.from_snps(make_study(x, traits, method == "rank")), OURS[method]
            yield method, run_rjmlp(catalog, "snp", x.shape[1], truths, args, g and g * len(x))
        elif method == "susie" or design in list(SHARES)[:3]:
            yield method, run_susie(x, traits, truths, method == "susie-refine", args)


def flatten(answers):
    is_causal = [np.isin(np.arange(len(a.pip)), a.causal) for a in answers]
    return np.concatenate([a.pip for a in answers]), np.concatenate(is_causal)


def average_precision(pip, is_causal):
    """Tied candidates enter together."""
    level = np.unique(-pip, return_inverse=True)[1]
    hits = np.bincount(level, is_causal)
    return hits @ (hits.cumsum() / np.bincount(level).cumsum()) / hits.sum()


def score(answers):
    pip, is_causal = flatten(answers)
    sets = [(members, set(members) & set(a.causal)) for a in answers for members in a.sets]
    found = sum(len({m for members in a.sets for m in members} & set(a.causal)) for a in answers)
    return {
        "traits": len(answers),
        "average_precision": average_precision(pip, is_causal) if is_causal.any() else np.nan,
        "sets": len(sets),
        "true_sets": sum(bool(hit) for _, hit in sets),
        "coverage": np.mean([bool(hit) for _, hit in sets]) if sets else np.nan,
        "causal_found": found,
        "median_size": np.median([len(members) for members, _ in sets]) if sets else np.nan,
        "any_finding": np.mean([bool(a.sets) for a in answers]),
        "wrong_above_0.9": f"{np.sum(~is_causal[pip > 0.9])}/{np.sum(pip > 0.9)}",
        "converged": np.mean([a.converged for a in answers]),
    }


def calibration(answers):
    pip, is_causal = flatten(answers)
    table = pd.DataFrame({"pip": pip, "causal": is_causal})
    bins = table.groupby(pd.cut(np.minimum(pip, 1), BINS, include_lowest=True), observed=True)
    table = bins.agg(n=("pip", "size"), pip=("pip", "mean"), causal=("causal", "mean"))
    return table.assign(standard_error=np.sqrt(table["pip"] * (1 - table["pip"]) / table["n"]))


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, default=os.environ.get("RJMLP_DATA"))
    parser.add_argument("--traits", type=int, default=200)
    parser.add_argument("--loci", type=int, default=5)
    parser.add_argument("--seed", type=int, default=11)
    parser.add_argument("--cores", type=int)
    parser.add_argument("--rscript", default=shutil.which("Rscript"))
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache" / "rjmlp-accuracy")
    for option, choices in (("designs", SHARES), ("methods", METHODS)):
        names = ",".join(choices)
        parser.add_argument(f"--{option}", type=lambda s: s.split(","), default=names, help=names)
    args = parser.parse_args()
    if unknown := (set(args.designs) - set(SHARES)) | (set(args.methods) - set(METHODS)):
        parser.error(f"{min(unknown)!r} is no design or method. See --help.")
    if args.data is None:
        parser.error("give the folder of data sets with --data or RJMLP_DATA.")
    if args.rscript is None and set(args.methods) - set(OURS):
        parser.error("Rscript is not on PATH. Give --rscript, or --methods rjmlp.")
    return args


def main():
    args, answers = parse_arguments(), defaultdict(list)
    args.cache.mkdir(parents=True, exist_ok=True)
    sources = read_sources(args.data, args.loci, np.random.default_rng(args.seed))
    for design, (source, loci) in product(args.designs, sources.items()):
        for locus, x in enumerate(loci):
            print(f"{design}, {source}: {locus + 1} of {len(loci)}", file=sys.stderr)
            for method, own in run_design(design, locus, len(loci), x, args):
                answers[design, source, method] += own
    scores = pd.DataFrame.from_dict({key: score(own) for key, own in answers.items()}, "index")
    print(scores.to_string(float_format="{:.3f}".format, na_rep="-"))
    for design, method in product(("random", "transcripts"), args.methods):
        if own := [a for source in sources for a in answers.get((design, source, method), [])]:
            print(f"\nCalibration: {design}, {method}")
            print(calibration(own).to_string(float_format="{:.3f}".format))


if __name__ == "__main__":
    main()
