"""How far the answer would move under other priors, by reweighting the draws."""

from typing import Any

import numpy as np
import pandas as pd

from pymc_rjmlp.kernels.priors import default_g_prior
from pymc_rjmlp.summaries.store import Fit

_ODDS = {"fewer signals": 0.2, "more signals": 2.0}
_SCALES = {"smaller effects": 0.25, "larger effects": 4.0}
_MIN_ESS, _MIN_SHARE = 200, 0.1


def _log_weights(size: np.ndarray, g: np.ndarray | None, n_observed: int) -> dict[str, np.ndarray]:
    """The log of each other prior over the one used, up to a constant, at each draw."""
    ratios = {"as fitted": 0.0 * size} | {k: size * np.log(odds) for k, odds in _ODDS.items()}
    if g is not None:
        scale = default_g_prior(n_observed)[1]
        ratios |= {name: (1 - factor) * scale / g for name, factor in _SCALES.items()}
    return ratios


def prior_sensitivity(idata: Any, *, name: str | None = None) -> pd.DataFrame:
    """A row per trait and `prior`, with what the posterior would be under it.

    "fewer signals" and "more signals" multiply the prior odds of each of the trait's active
    patterns by 0.2 and 2. Where g has its default prior, "smaller effects" and "larger effects"
    multiply that prior's scale by 0.25 and 4.

    `size` is the mean number of active patterns, `any_signal` the probability of at least one, and
    `max_change` the largest change in a transcript's or direct candidate's `pip`, namely that of
    `candidate`. A row is not `reliable` if few draws (`ess`) carry the weight: then fit again.
    """
    fit = Fit(idata, name)
    table = fit.table("patterns").drop_duplicates("pattern")
    codes, labels = pd.factorize(
        table["transcript"].where(table["transcript"] != "", table["snps"])
    )
    patterns, labels, rows = fit.draws("patterns"), labels.tolist(), []
    candidate = np.zeros(max(patterns.max(), table["pattern"].to_numpy().max(initial=0)) + 1, int)
    candidate[table["pattern"]] = codes
    g = fit.draws("g") if {"g", "sigma2"} <= set(fit.about["variables"]) else None
    for t, (trait, n) in enumerate(zip(fit.traits, fit.table("traits")["n"], strict=True)):
        own = patterns[:, :, t].reshape(-1, patterns.shape[-1])
        draw, slot = np.nonzero(own >= 0)
        size, (place, seen) = (own >= 0).sum(axis=1), pd.factorize(candidate[own[draw, slot]])
        for prior, log_w in _log_weights(
            size, None if g is None else g[:, :, t].ravel(), n
        ).items():
            weight = np.exp(log_w - log_w.max())
            weight /= weight.sum()
            change = np.abs(np.bincount(place, weight[draw] - 1 / len(own), minlength=1))
            ess = 1 / (weight @ weight)
            rows.append(
                {
                    "trait": trait,
                    "prior": prior,
                    "size": weight @ size,
                    "any_signal": min(weight @ (size > 0), 1.0),
                    "max_change": change.max(),
                    "candidate": labels[seen[change.argmax()]] if change.max() > 1e-9 else "",
                    "ess": ess,
                    "reliable": fit.is_sampled and ess >= max(_MIN_ESS, _MIN_SHARE * len(own)),
                }
            )
    return pd.DataFrame(rows)
