"""From genotypes, expression and traits to genes, with default settings, on public data.

python benchmarks/genes.py --data FOLDER [yeast] [mice] [human] [--traits N]
"""

import argparse
import os
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

import pymc_rjmlp as rj
from pymc_rjmlp.data.traits import to_normal_scores

REGULATORS = {
    **dict.fromkeys(["DSE1", "SCW11"], "AMN1"),
    **dict.fromkeys(["LEU1", "BAT1"], "LEU2"),
    **dict.fromkeys(["URA1", "URA4"], "URA3"),
    **dict.fromkeys(["CYC1", "ERG11"], "HAP1"),
    "FUS1": "GPA1",
    "STE2": "MATALPHA1",
}
TIE = 0.01
# Peaks of a single-SNP scan: trait, chromosome, Mb, LOD.
MOUSE_LOCI = {
    "mouse_b6btbr_islet": [
        ("agouti_tan", "2", 156.8, 108),
        ("tufted", "17", 27.2, 103),
        ("log10_insulin_10wk", "2", 138.9, 8.1),
        ("log10_insulin_10wk", "9", 98.1, 6.2),
        ("log10_insulin_10wk", "12", 27.8, 5.0),
        ("log10_insulin_10wk", "7", 151.8, 4.7),
        ("weight_10wk_g", "2", 109.8, 11.2),
        ("weight_10wk_g", "5", 103.7, 9.2),
        ("weight_10wk_g", "16", 80.6, 7.0),
        ("cholesterol_mg_dl", "17", 36.5, 9.7),
    ],
    "mouse_bxh_liver": [
        ("Myocardial_cal", "7", 38, 5.5),
        ("CoronaryArtery_Cal", "7", 38, 4.7),
        ("HDL_Chol", "1", 173, 6.3),
        ("BMD_all_limbs", "4", 94, 6.6),
        ("Aortic_lesions", "13", 101, 5.2),
        ("weight_g", "5", 122, 4.2),
        ("weight_g", "15", 81, 3.6),
        ("weight_g", "19", 49, 3.3),
    ],
}


@contextmanager
def timed(what):
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    print(f"{what}: {time.process_time() - cpu:.1f} s CPU, {time.perf_counter() - wall:.1f} s wall")


def build(study, folder, args, **options):
    with timed(f"{folder.name}, catalog"):
        files = folder / "expression.tsv.gz", folder / "genes.tsv"
        options |= {"cores": args.cores, "progressbar": False}
        catalog = rj.Catalog.from_expression(study, *files, **options)
    print(" ", catalog.notes[-1])
    return catalog


def fit(catalog):
    with timed("fit"):
        return rj.fit(catalog, random_seed=1, cores=1, progressbar=False)


def mass_near(idata, catalog, trait, chrom, pos, reach):
    """The probability that some active pattern has a SNP within reach of a position."""
    snps, patterns = catalog.study.genotypes.snps, catalog.patterns
    near = ((snps["chrom"] == chrom) & ((snps["pos"] - pos).abs() <= reach)).to_numpy()
    touches = np.append(np.logical_or.reduceat(near[patterns.snp], patterns.start[:-1]), False)
    return touches[idata.posterior["patterns"].sel(trait=trait).to_numpy()].any(axis=-1).mean()


def yeast(args):
    folder = args.data / "yeast_byxrm"
    catalog = build(rj.Study(folder / "genotypes.bed", folder / "phenotypes.tsv"), folder, args)
    found = rj.inclusion(fit(catalog), by="transcript")
    chrom = catalog.genes.set_index("gene")["chrom"]
    rows = []
    for trait, gene in REGULATORS.items():
        own = found[(found["trait"] == trait) & (found["transcript"].map(chrom) == chrom[gene])]
        pip = own.set_index("transcript")["pip"]
        others = pip.drop(gene, errors="ignore")
        rows.append((trait, gene, pip.get(gene, 0.0), others.idxmax(), others.max()))
    table = pd.DataFrame(rows, columns=["trait", "regulator", "pip", "rival", "rival_pip"])
    print(table.round(3).to_string(index=False))
    n_first = (table["pip"] >= table["rival_pip"] - TIE).sum()
    print(f"first or within {TIE}: {n_first} of 10; best rival {table['rival_pip'].max():.2f}")


def mice(args):
    for name, loci in MOUSE_LOCI.items():
        folder = args.data / name
        covariates = next(folder.glob("covariates.tsv"), None)
        files = folder / "genotypes.bed", folder / "phenotypes.tsv", covariates
        traits = [locus[0] for locus in loci]
        study = rj.Study(*files, trait=traits, rank_normal=args.rank_normal)
        catalog = build(study, folder, args)
        idata = fit(catalog)
        print("  probability of a locus within 20 Mb")
        for trait, chrom, mb, lod in loci:
            mass = mass_near(idata, catalog, trait, chrom, mb * 1e6, 20e6)
            print(f"  {trait:20} chr {chrom:2} {mb:5.0f} Mb  LOD {lod:5.1f}  {mass:.2f}")


def simulate_traits(folder, genotypes, genes, n_traits, rng):
    """Traits with two causal genes and one direct SNP, each explaining a tenth of the variance.

    A gene acts through the eQTLs of a forward regression on its real expression (LOD above 6), so
    that the truth owes nothing to the catalog.
    """
    ids, pos = genotypes.individuals, genotypes.snps["pos"].to_numpy()
    expression, covariates = (
        pd.read_csv(folder / name, sep="\t", index_col=0).loc[ids]
        for name in ("expression.tsv.gz", "covariates.tsv")
    )
    basis = np.linalg.qr(np.column_stack([np.ones(len(ids)), covariates]))[0]
    dosages = genotypes.values()
    adjusted = dosages - dosages @ basis @ basis.T
    eqtls = {}
    for gene, start in zip(genes["gene"], genes["start"], strict=True):
        low, high = np.searchsorted(pos, [start - 1e6, start + 1e6])
        y = to_normal_scores(expression[[gene]]).to_numpy()[:, 0]
        y, x, chosen = y - basis @ (basis.T @ y), adjusted[low:high], []
        left, cross = np.einsum("ij,ij->i", x, x), x @ y
        own = np.zeros((len(ids), 0))
        while True:
            loading = x @ own
            total = y @ y - np.sum((y @ own) ** 2)
            gain = (cross - loading @ (y @ own)) ** 2 / (left - (loading**2).sum(axis=1) + 1e-6)
            if -len(ids) / 2 * np.log10(1 - gain.max() / total) < 6:
                break
            chosen.append(low + gain.argmax())
            own = np.linalg.qr(adjusted[chosen].T)[0]
        if chosen:
            eqtls[gene] = chosen, np.linalg.lstsq(adjusted[chosen].T, y)[0] @ dosages[chosen]
    traits, truth = {}, []
    for trait in (f"trait{t}" for t in range(n_traits)):
        causes = [(gene, *eqtls[gene]) for gene in rng.choice(list(eqtls), 2, replace=False)]
        snp = rng.integers(len(pos))
        causes.append(("", [snp], dosages[snp]))
        parts = [rng.choice([-1, 1]) * value / value.std() for _, _, value in causes]
        traits[trait] = 0.1**0.5 * sum(parts) + 0.7**0.5 * rng.normal(size=len(ids))
        truth += [(trait, gene, pos[snps[0]]) for gene, snps, _ in causes]
    return pd.DataFrame(traits, ids), pd.DataFrame(truth, columns=["trait", "gene", "pos"])


def human(args):
    folder = args.data / "human_geuvadis_chr22"
    genotypes, genes = (
        rj.Study(folder / "genotypes.bed").genotypes,
        pd.read_table(folder / "genes.tsv"),
    )
    rng = np.random.default_rng(args.seed)
    traits, truth = simulate_traits(folder, genotypes, genes, args.traits, rng)
    study = rj.Study(genotypes, traits)
    bare = build(study, folder, args, covariates=folder / "covariates.tsv", direct=False)
    start = genes.set_index("gene")["start"]
    truth = truth[truth["gene"] != ""]
    for label, catalog in (("with", bare.with_direct_snps()), ("without", bare)):
        idata = fit(catalog)
        found = rj.inclusion(idata, by="transcript")
        sure = found[found["pip"] > 0.8]
        causal = len(sure.merge(truth, left_on=["trait", "transcript"], right_on=["trait", "gene"]))
        firsts = []
        for trait, gene, pos in truth.itertuples(index=False):
            if mass_near(idata, catalog, trait, "22", pos, 250e3) > 0.5:
                near = (found["transcript"].map(start) - pos).abs() <= 1.25e6
                rivals = set(truth["gene"][truth["trait"] == trait]) - {gene}
                ranked = found[(found["trait"] == trait) & near & ~found["transcript"].isin(rivals)]
                firsts.append(ranked.nlargest(1, "pip")["transcript"].tolist() == [gene])
        print(
            f"  {label} direct SNPs: {causal} of {len(sure)} genes above 0.8 are causal; "
            f"the causal gene is first at {sum(firsts)} of {len(firsts)} loci found, "
            f"out of {len(truth)}"
        )


if __name__ == "__main__":
    studies = {"yeast": yeast, "mice": mice, "human": human}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(studies))
    data = os.environ.get("RJMLP_DATA")
    parser.add_argument("--data", type=Path, default=data, required=data is None)
    parser.add_argument("--traits", type=int, default=30, help="simulated on the human genotypes")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--rank-normal", action="store_true", help="for the mice's traits")
    arguments = parser.parse_args()
    for chosen in arguments.studies:
        studies[chosen](arguments)
