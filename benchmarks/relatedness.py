"""False loci under family effects, and five-fold prediction, in the related mice.

python benchmarks/relatedness.py --data FOLDER nulls|prediction [--rscript PATH]
"""

import argparse
import shutil
import subprocess
import tempfile
from pathlib import Path

import bed_reader
import numpy as np
import pandas as pd
import problems

import pymc_rjmlp as rj

QUIET = {"random_seed": 1, "progressbar": False}


def nulls(options):
    """Each trait has a family effect (30% of its variance) and one locus (5%)."""
    genotypes, rng = problems.load(options.data, "mice"), np.random.default_rng(1)
    covariates = options.data / "mouse_hs1940" / "covariates.tsv"
    family = pd.read_csv(covariates, sep="\t", index_col="id", dtype=str)["family"]
    family = pd.factorize(family[genotypes.individuals])[0]
    common = np.flatnonzero(genotypes.values().std(axis=1) > 0.5)
    causal, traits = {f"t{t}": rng.choice(common) for t in range(6)}, {}
    for name, snp in causal.items():
        x, shared = genotypes.values([snp])[0], rng.normal(size=family.max() + 1)[family]
        parts = [x / x.std(), shared / shared.std(), rng.normal(size=len(x))]
        traits[name] = np.sqrt([0.05, 0.3, 0.65]) @ parts
    traits, chrom = pd.DataFrame(traits, genotypes.individuals), genotypes.snps["chrom"]
    for kinship, budget in (("auto", {}), ("none", {"max_effort": 1})):
        catalog = rj.Catalog.from_snps(rj.Study(genotypes, traits, kinship=kinship))
        signals = rj.signals(rj.fit(catalog, **QUIET, **budget))
        shown = signals[signals["probability"] > 0.5].drop_duplicates(["trait", "chrom"])
        true = (shown["chrom"] == shown["trait"].map(causal).map(chrom)).sum()
        n_null = len(causal) * (chrom.nunique() - 1)
        false = f"{len(shown) - true}/{n_null} null chromosomes show one"
        print(f"kinship {kinship}: {true}/{len(causal)} loci found; {false}", flush=True)


def susie(options, genotypes, y, test):
    with tempfile.TemporaryDirectory() as folder:
        train = genotypes.take(individuals=np.flatnonzero(~test))
        arguments = problems.write_matrices(Path(folder), train, y[~test].to_frame())
        script = Path(__file__).with_name("peers.R")
        subprocess.run(
            [options.rscript, script, "susie_effects", *arguments], check=True, capture_output=True
        )
        return np.fromfile(Path(folder, "out.bin"))[1:] @ genotypes.values()[:, test]


def gemma(options, genotypes, y, test):
    with tempfile.TemporaryDirectory() as folder:
        names = {"sid": genotypes.snps["snp"], "pheno": np.where(test, "-9", y.astype(str))}
        bed_reader.to_bed(Path(folder, "in.bed"), genotypes.values().T, names)
        fit = f"-bslmm 1 -w {options.steps // 10} -s {options.steps} -seed 1"
        for step in (fit, "-predict 1 -epm output/out.param.txt -emu output/out.log.txt"):
            subprocess.run(
                ["gemma", "-bfile", "in", "-o", "out", *step.split()],
                cwd=folder,
                check=True,
                capture_output=True,
            )
        return np.genfromtxt(Path(folder, "output", "out.prdt.txt"))[test]


def ours(options, genotypes, y, test):
    idata = rj.fit(rj.Catalog.from_snps(rj.Study(genotypes, y[~test])), **QUIET)
    return rj.predict(idata, genotypes).iloc[:, 0][y.index[test]].to_numpy()


def prediction(options):
    folder = options.data / "mouse_hs1940"
    y = pd.read_csv(folder / "phenotypes.tsv", sep="\t", index_col="id")["CD8"].dropna()
    genotypes = problems.load(options.data, "mice")
    genotypes = genotypes.take(individuals=genotypes.individuals.get_indexer(y.index))
    fold = np.random.default_rng(1).permutation(len(y)) % 5
    for method in (ours, susie, gemma):
        scores = [
            np.corrcoef(method(options, genotypes, y, fold == k), y[fold == k])[0, 1]
            for k in range(5)
        ]
        print(
            f"{method.__name__}: r = {np.mean(scores):.3f} "
            f"(folds {min(scores):.3f} to {max(scores):.3f})",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    problems.add_data_option(parser)
    parser.add_argument("study", choices=["nulls", "prediction"])
    parser.add_argument("--rscript", default=shutil.which("Rscript"))
    parser.add_argument("--steps", type=int, default=10_000, help="of GEMMA's sampler")
    options = parser.parse_args()
    {"nulls": nulls, "prediction": prediction}[options.study](options)
