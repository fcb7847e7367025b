"""Small problems whose posterior can be enumerated."""

import numpy as np
import pandas as pd


def linked_genotypes(rng, n, n_snps, correlation=0.7):
    latent = rng.normal(size=(2, n, n_snps))
    for j in range(1, n_snps):
        latent[..., j] = (
            correlation * latent[..., j - 1] + np.sqrt(1 - correlation**2) * latent[..., j]
        )
    ids = [f"i{i}" for i in range(n)]
    return pd.DataFrame((latent > 0.2).sum(axis=0), ids, [f"s{j}" for j in range(n_snps)], float)


def awkward(seed=0, n=70):
    """Genotypes, two traits, covariates and a catalog, with all that makes the algebra hard:
    copied SNPs, overlapping patterns, weights, and missing calls and trait values."""
    rng = np.random.default_rng(seed)
    genotypes = linked_genotypes(rng, n, 6)
    covariates = pd.DataFrame({"age": rng.normal(size=n) + 0.5 * genotypes["s4"]})
    means = {"a": 0.45 * genotypes["s1"] + covariates["age"], "b": 0.5 * genotypes["s4"]}
    phenotypes = pd.DataFrame(means) + rng.normal(size=(n, 2)) + 10
    phenotypes.iloc[:9, 1] = np.nan
    genotypes.iloc[[3, 20, 40], 1] = genotypes.iloc[[20, 50], 2] = np.nan
    genotypes["copy"], genotypes["mirror"] = genotypes["s1"], 2 - genotypes["s1"]
    rows = [
        ("T1", "s0", 1, 2.0),
        ("T1", "s0,s1", 3, 2.0),
        ("T2", "s1", 1, 1.0),
        ("T2", "copy,mirror", 1, 1.0),
        ("T2", "s2,s3,s4", 2, 1.0),
        ("T3", "s4", 1, 0.5),
        ("T3", "s1,s5", 1, 0.5),
        ("", "mirror", 1, 1.5),
    ]
    catalog = pd.DataFrame(rows, columns=["transcript", "snps", "weight", "transcript_weight"])
    return genotypes, phenotypes, covariates, catalog
