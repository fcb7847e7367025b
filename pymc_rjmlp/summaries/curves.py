"""What a fit of a time course says over time."""

from typing import Any

import pandas as pd

from pymc_rjmlp.summaries.store import Fit


def curves(idata: Any, *, name: str | None = None) -> pd.DataFrame:
    """Each likely SNP's `effect` per copy of the effect allele at each `time`, with a 95% band from
    `lower` to `upper`. Both are given that the SNP is included, so read them with its `pip`."""
    return _table(idata, name, "curves")


def heritability(idata: Any, *, name: str | None = None) -> pd.DataFrame:
    """At each `time`, the share of the variance left by covariates that the loci `explained`,
    with a 95% band; under kinship, the share of the polygenic `background`; and the `noise_sd`."""
    return _table(idata, name, "heritability")


def genotype_curves(idata: Any, *, name: str | None = None) -> pd.DataFrame:
    """For the leading SNPs, the data's `mean`, `sd` and count `n` by `genotype` and `time`.

    A genotype is the number of effect alleles, or the third of the range for other markers.
    """
    return _table(idata, name, "genotype_curves")


def _table(idata: Any, name: str | None, table: str) -> pd.DataFrame:
    fit = Fit(idata, name)
    if table not in fit.about["tables"]:
        raise ValueError("This is not the fit of a time course. Use rj.fit_curves to make one.")
    return fit.table(table).copy()
