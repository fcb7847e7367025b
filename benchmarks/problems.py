"""Fresh traits on real genotypes, and the files through which peers get the same data."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from pymc_rjmlp.data.genotypes import Genotypes

SETS = {"locus": "human_n3finemapping", "chr22": "human_geuvadis_chr22", "mice": "mouse_hs1940"}


def add_data_option(parser):
    default = os.environ.get("RJMLP_DATA")
    parser.add_argument("--data", type=Path, default=default, required=default is None)


def load(data, name, seed=0):
    """The SNPs of a data set that vary; of chromosome 22, a random cut of 1,000."""
    genotypes = Genotypes.read(data / SETS[name] / "genotypes.bed")
    if name == "chr22":
        start = np.random.default_rng(seed).integers(genotypes.n_snps - 1000)
        genotypes = genotypes.take(snps=np.arange(start, start + 1000))
    return genotypes.take(snps=np.flatnonzero(genotypes.values().std(axis=1) > 0))


def fresh_traits(genotypes, n_traits, seed, n_causal=5, explained=0.2):
    """Traits with normal effects of standardised SNPs, which together explain this share."""
    rng, traits = np.random.default_rng(seed), {}
    for t in range(n_traits):
        causal = genotypes.values(rng.choice(genotypes.n_snps, n_causal, replace=False))
        signal = rng.normal(size=n_causal) @ (causal / causal.std(axis=1, keepdims=True))
        noise = rng.normal(size=genotypes.n_individuals)
        traits[f"t{t}"] = signal / signal.std() * np.sqrt(explained / (1 - explained)) + noise
    return pd.DataFrame(traits, genotypes.individuals)


def write_matrices(folder, genotypes, traits):
    """Doubles in column order, as R's readBin takes them."""
    genotypes.values().tofile(folder / "x.bin")
    np.ascontiguousarray(traits.to_numpy().T).tofile(folder / "y.bin")
    return [str(folder), *map(str, (len(traits), genotypes.n_snps, traits.shape[1]))]
