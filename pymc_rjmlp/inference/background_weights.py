"""The polygenic background's posterior mean, as a weight per SNP.

With K = X'X / c over centred SNPs, the mean K_new,obs · hV⁻¹r is x_new' (X hV⁻¹r / c). It is linear
in the residual r, so the mean residual over the draws gives the mean over the posterior.
"""

import numpy as np
import pandas as pd

from pymc_rjmlp.data.genotypes import Genotypes
from pymc_rjmlp.data.targets import Target
from pymc_rjmlp.kernels.columns import column_values
from pymc_rjmlp.summaries.tables import SNP_COLUMNS

_AT_ONCE = 128


def background_tables(
    genotypes: Genotypes, targets: list[Target], draws: dict[str, np.ndarray]
) -> dict[str, pd.DataFrame]:
    """`background_snps` lists the kinship's SNPs, and `background` holds each trait's weights."""
    solved = [_solve(target, _mean_residual(target, t, draws)) for t, target in enumerate(targets)]
    centre, variance = np.empty((2, genotypes.n_snps))
    weights = np.empty((len(targets), genotypes.n_snps), np.float32)
    for low in range(0, genotypes.n_snps, _AT_ONCE):
        block = slice(low, low + _AT_ONCE)
        values = genotypes.values(block)
        centre[block] = values.mean(axis=1)
        values -= centre[block, None]
        variance[block] = np.einsum("ij,ij->i", values, values) / genotypes.n_individuals
        # One product for all traits would round differently with each choice of traits.
        weights[:, block] = [values @ own for own in solved]
    weights /= variance.sum()
    snps = genotypes.snps[SNP_COLUMNS].assign(mean=genotypes.mean, centre=centre, variance=variance)
    names = [target.name for target in targets]
    return {
        "background_snps": snps,
        "background": pd.DataFrame({"trait": names, "weights": list(weights)}),
    }


def _mean_residual(target: Target, t: int, draws: dict[str, np.ndarray]) -> np.ndarray:
    catalog, effects = target.cohort.catalog, draws["effects"][:, :, t]
    coefficients = draws["coefficients"][:, :, t].mean(axis=(0, 1))
    values = draws["less_offset"][:, t] if "less_offset" in draws else target.values
    residual = values - coefficients[0]
    residual -= catalog.study.covariates.to_numpy() @ coefficients[1:]
    columns = catalog.layout.columns_of(draws["patterns"][:, :, t], effects.shape[-1])
    distinct, place = np.unique(columns[columns >= 0], return_inverse=True)
    mean = np.bincount(place, effects[columns >= 0]) / np.prod(effects.shape[:2])
    for low in range(0, len(distinct), _AT_ONCE):
        block = slice(low, low + _AT_ONCE)
        residual -= mean[block] @ column_values(catalog.layout.sources, distinct[block])
    return residual


def _solve(target: Target, residual: np.ndarray) -> np.ndarray:
    """hV⁻¹r among the observed individuals, and 0 for the others."""
    background, h = target.cohort.background, target.heritability
    assert background is not None and h is not None
    solved = np.zeros(len(residual))
    rotated = background.rotate(residual)
    solved[target.observed] = background.vectors @ (h * rotated / background.variances(h))
    return solved
