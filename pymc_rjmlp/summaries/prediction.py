"""`predict`: the traits of new individuals, averaged over the posterior's structures."""

import logging
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtri

from pymc_rjmlp.data.covariates import encode_covariates
from pymc_rjmlp.data.genotypes import Genotypes
from pymc_rjmlp.summaries.prediction_background import NewBackground
from pymc_rjmlp.summaries.prediction_columns import NewColumns
from pymc_rjmlp.summaries.store import Fit

_CELLS_AT_ONCE = 4_000_000
_log = logging.getLogger("pymc_rjmlp")


def predict(
    idata: Any,
    genotypes: Any,
    covariates: Any = None,
    *,
    interval: float | None = None,
    noise: bool = False,
    region: Any = None,
    name: str | None = None,
) -> pd.DataFrame:
    """Individuals × traits: the posterior mean of each trait, averaged over structures.
    For a time course the columns are its times. Under kinship computed from the genotypes, a scalar
    trait's prediction includes its polygenic background.

    SNPs are matched by id or position, and their alleles realigned. A missing call or an absent SNP
    counts as its training mean. `attrs["notes"]` says what was matched, and `attrs["absent"]` lists
    the absent SNPs.

    Parameters
    ----------
    genotypes, covariates, region
        As for `rj.Study`. The covariates are needed if the fit used any.
    interval
        A probability such as 0.95, which adds the columns `<trait>_lower` and `<trait>_upper`.
    noise
        Make that the interval of a new observation, not that of the individual's expected value.
    name
        The regression, if the model has several.
    """
    fit = Fit(idata, name)
    if interval is not None and not 0 < interval < 1:
        raise ValueError(f"interval is {interval!r}, but must be a probability such as 0.95.")
    if noise and interval is None:
        raise ValueError("noise widens the interval, so give one (interval=0.95, --interval 0.95).")
    genotypes = Genotypes.read(genotypes, region)
    columns, background = NewColumns(fit, genotypes), NewBackground(fit, genotypes)
    coded = encode_covariates(covariates, fit.about["covariates"], genotypes)
    design = np.vstack([np.ones(len(coded)), coded.to_numpy().T])

    if "curves" in fit.about["tables"]:
        predicted = _predict_curves(fit, columns, design, interval, noise)
    else:
        predicted = _predict_traits(fit, columns, background, design, interval, noise)

    left_out = _left_out(fit, covariates)
    for part in (columns, background):
        for note in part.notes:
            _log.log(logging.WARNING if part.absent else logging.INFO, note)
    for note in left_out:
        _log.warning(note)
    table = pd.DataFrame(predicted, genotypes.individuals.rename("id"))
    table.attrs = {
        "notes": columns.notes + background.notes + left_out,
        "absent": list(dict.fromkeys(columns.absent + background.absent)),
    }
    return table


def _predict_traits(
    fit: Fit,
    columns: NewColumns,
    background: NewBackground,
    design: np.ndarray,
    interval: float | None,
    noise: bool,
) -> dict[str, np.ndarray]:
    patterns, effects, coefficients, sigma2 = (
        (draws := fit.draws(part)).reshape(-1, *draws.shape[2:])
        for part in ("patterns", "effects", "coefficients", "sigma2")
    )
    predicted = {}
    for t, trait in enumerate(fit.traits):
        values, places = columns.of(patterns[:, t], effects.shape[-1])
        used = places >= 0
        loci = sparse.csr_array(
            (effects[:, t][used], (np.nonzero(used)[0], places[used])), (len(used), len(values))
        )
        predicted[trait] = coefficients[:, t].mean(axis=0) @ design + loci.mean(axis=0) @ values
        predicted[trait] += background.mean[t]
        if interval is None:
            continue
        if taken := {f"{trait}_lower", f"{trait}_upper"} & set(fit.traits):
            raise ValueError(f"The trait {min(taken)!r} has an interval's name. Rename it.")
        errors = np.sqrt(sigma2[:, t]) * _normal_scores(len(used))
        # The background's variance given the relatives would need their genotypes. Its prior
        # variance is an upper bound.
        h = background.heritability[t]
        spread = np.sqrt(h * background.self_kinship + (1 - h) * noise)
        step = max(_CELLS_AT_ONCE // len(used), 1)
        bounds = [
            np.quantile(
                coefficients[:, t] @ design[:, rows]
                + loci @ values[:, rows]
                + np.outer(errors, spread[rows]),
                [(1 - interval) / 2, (1 + interval) / 2],
                axis=0,
            )
            for rows in (slice(low, low + step) for low in range(0, design.shape[1], step))
        ]
        predicted[f"{trait}_lower"], predicted[f"{trait}_upper"] = (
            np.hstack(bounds) + background.mean[t]
        )
    return predicted


def _predict_curves(
    fit: Fit, columns: NewColumns, design: np.ndarray, interval: float | None, noise: bool
) -> dict[str, np.ndarray]:
    """A column per time, named by it, for a `design` (terms, individuals).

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
        drawn = (loci @ values[:, own]).reshape(n_draws, rank, -1)
        drawn += coefficients.mT @ design[:, own]
        spread = np.ascontiguousarray((drawn - centre[own].T).T)
        variance[own] = (basis @ (spread @ spread.mT / n_draws) * basis).sum(axis=-1)
    variance += noise * fit.table("heritability")["noise_sd"].to_numpy() ** 2
    margin = ndtri((1 + interval) / 2) * np.sqrt(variance)
    bounds = {"": mean, "_lower": mean - margin, "_upper": mean + margin}
    return {label + end: x[:, j] for j, label in enumerate(labels) for end, x in bounds.items()}


def _normal_scores(n: int) -> np.ndarray:
    """Evenly spread noise in a fixed order, so that an interval is the same in every call."""
    return np.random.default_rng(0).permutation(ndtri((np.arange(n) + 0.5) / n))


def _left_out(fit: Fit, covariates: Any) -> list[str]:
    notes = []
    if fit.about["has_offset"]:
        notes.append("The model has an offset, which is left out. Add it for these individuals.")
    if covariates is not None and all("design" in entry for entry in fit.about["covariates"]):
        notes.append("The fit was given no covariates, so these are not used.")
    has_background = fit.table("traits")["heritability"].gt(0).any()
    if has_background and "background" not in fit.about["tables"]:
        notes.append("The predictions use the loci and the covariates, not the relatives' traits.")
    return notes
