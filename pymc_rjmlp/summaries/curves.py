"""What a fit of a time course says over time."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtri

from pymc_rjmlp.summaries.prediction_columns import NewColumns
from pymc_rjmlp.summaries.store import Fit

_CELLS_AT_ONCE = 4_000_000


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


def predict_curves(
    fit: Fit, columns: NewColumns, design: np.ndarray, interval: float | None, noise: bool
) -> dict[str, np.ndarray]:
    """The columns of `rj.predict`: one per time, named by it, for a `design` (terms, individuals).

    An interval is normal, with the posterior's mean and variance.
    """
    table = fit.table("basis")
    basis = table.filter(like="basis_").to_numpy()
    patterns, effects, coefficients = (
        (draws := fit.draws(part)[:, :, 0]).reshape(-1, *draws.shape[2:])
        for part in ("patterns", "effects", "coefficients")
    )
    values, places = columns.of(patterns, effects.shape[2])
    (n_draws, rank), used = effects.shape[::3], places >= 0
    rows = np.nonzero(used)[0][:, None] * rank + np.arange(rank)
    loci = sparse.csr_array(
        (effects[used].ravel(), (rows.ravel(), places[used].repeat(rank))),
        (n_draws * rank, len(values)),
    )
    mean_effects = np.zeros((len(values), rank))
    np.add.at(mean_effects, places[used], effects[used] / n_draws)
    centre = design.T @ coefficients.mean(axis=0) + values.T @ mean_effects
    mean = table["offset"].to_numpy() + centre @ basis.T
    labels = [np.format_float_positional(time, trim="-") for time in table["time"]]
    if interval is None:
        return dict(zip(labels, mean.T, strict=True))
    variance, step = np.zeros(mean.shape), max(_CELLS_AT_ONCE // (n_draws * rank), 1)
    for own in (slice(low, low + step) for low in range(0, len(mean), step)):
        drawn = (loci @ values[:, own]).reshape(n_draws, rank, -1) + coefficients.mT @ design[
            :, own
        ]
        spread = np.ascontiguousarray((drawn - centre[own].T).T)
        variance[own] = (basis @ (spread @ spread.mT / n_draws) * basis).sum(axis=-1)
    variance += noise * fit.table("heritability")["noise_sd"].to_numpy() ** 2
    margin = ndtri((1 + interval) / 2) * np.sqrt(variance)
    bounds = {"": mean, "_lower": mean - margin, "_upper": mean + margin}
    return {label + end: x[:, j] for j, label in enumerate(labels) for end, x in bounds.items()}
