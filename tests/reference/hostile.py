"""A small fit in which every name is one that a spreadsheet, a page or mathtext would act on."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from bed_reader import to_bed

import pymc_rjmlp as rj
from pymc_rjmlp.summaries.store import as_dataset, from_groups, groups_of

FORMULA, MARKUP, NULL = "=1+1", "<b>x</b>", r"$\frac{$ 体重"
SCRIPT, SNP = '"><script>alert(1)</script>', "@SUM(A1)"


@cache
def hostile_fit():
    """FORMULA acts through SCRIPT at SNP, MARKUP has two direct SNPs, and NULL has nothing."""
    rng = np.random.default_rng(5)
    n, m = 200, 40
    ids, snps = [f"i{k}" for k in range(n)], [f"rs{k}" for k in range(m)]
    snps[5] = SNP
    x = rng.binomial(2, 0.4, (n, m)).astype(float)
    x[:, 6] = np.where(rng.random(n) < 0.7, x[:, 5], x[:, 6])
    signal = {FORMULA: -1.5 * x[:, 5], MARKUP: x[:, 12] + 1.5 * x[:, 30], NULL: np.zeros(n)}
    traits = pd.DataFrame({k: v + rng.normal(size=n) for k, v in signal.items()}, index=ids)
    properties = {
        "iid": ids,
        "sid": snps,
        "chromosome": ["1"] * 20 + ["2"] * 20,
        "bp_position": [100_000 * (1 + k % 20) * (k < 38) for k in range(m)],
        "allele_1": ["-"] * m,
        "allele_2": ["A"] * m,
    }
    with TemporaryDirectory() as folder:
        to_bed(Path(folder, "g.bed"), x, properties=properties)
        study = rj.Study(Path(folder, "g.bed"), traits, kinship="none")
    rows = pd.DataFrame({"transcript": [SCRIPT * (snp == SNP) for snp in snps], "snps": snps})
    return rj.fit(rj.Catalog.read(study, rows), random_seed=1, cores=1, progressbar=False)


def with_tables(**tables):
    changed = {f"y_{name}": as_dataset(table) for name, table in tables.items()}
    return from_groups(groups_of(hostile_fit()) | changed)
