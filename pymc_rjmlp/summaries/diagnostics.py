"""Whether the chains can be trusted, judged on quantities that keep their meaning as k changes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pymc_rjmlp.summaries.estimates import chance_spread
from pymc_rjmlp.summaries.store import Fit

MAX_R_HAT = 1.05
MIN_ESS = 100
_PRECISION = 0.01
_PARTS = ("size", "log_evidence", "sigma2", "explained", "background")
_N_INDICATORS = 3
_LEAST_DRAWS = 8
_TRAITS_AT_ONCE = 100


def _by_chain(patterns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The patterns in some draws (chain, draw, slot), and their frequencies in each chain."""
    n_chains, n_draws, _ = patterns.shape
    active = patterns >= 0
    place, seen = pd.factorize(patterns[active])
    chain = np.repeat(np.arange(n_chains), active.sum(axis=(1, 2)))
    counts = np.bincount(chain * len(seen) + place, minlength=n_chains * len(seen))
    return seen, counts.reshape(n_chains, len(seen)) / n_draws


def _quantities(fit: Fit) -> Iterator[list[tuple[str, str, np.ndarray]]]:
    """In batches: a trait, a quantity's name, and its draws (chain, draw)."""
    parts = {part: fit.draws(part) for part in _PARTS if part in fit.about["variables"]}
    patterns, table = fit.draws("patterns"), fit.table("patterns").drop_duplicates("pattern")
    columns = (table[key].tolist() for key in ("pattern", "transcript", "snps", "terms"))
    labels = {number: label for number, *label in zip(*columns, strict=True)}
    batch = []
    for t, trait in enumerate(fit.traits):
        batch += [(trait, part, x[:, :, t]) for part, x in parts.items() if x.ndim == 3]
        own = np.ascontiguousarray(patterns[:, :, t])
        seen, shares = _by_chain(own)
        share = shares.mean(axis=0)
        for leader in np.argsort(-share * (1 - share), kind="stable")[:_N_INDICATORS]:
            if share[leader] >= 0.05:
                transcript, snps, terms = labels.get(seen[leader], ("", seen[leader], "additive"))
                label = f"{transcript} {snps} {'' if terms == 'additive' else terms}".strip()
                batch.append((trait, f"included[{label}]", (own == seen[leader]).any(axis=2)))
        if (t + 1) % _TRAITS_AT_ONCE == 0 or t + 1 == len(fit.traits):
            yield batch
            batch = []


def _mixing(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """ArviZ's split R-hat and effective sample size of each of (quantity, chain, draw).

    A constant has nothing to converge to, and gets 1 and the number of draws.
    """
    import arviz as az

    n, n_chains, n_draws = draws.shape
    r_hat, ess = np.ones(n), np.full(n, float(n_chains * n_draws))
    spread = np.ptp(draws, axis=(1, 2))
    varies = spread > 1e-9 * np.abs(draws).max(axis=(1, 2))
    if n_draws < _LEAST_DRAWS or not varies.any():
        return r_hat, ess
    draws = (draws[varies] - draws[varies, :1, :1]) / spread[varies, None, None]
    if n_chains == 1:
        draws = draws[:, :, n_draws % 2 :].reshape(len(draws), 2, -1)
    data = xr.Dataset({"x": (("quantity", "chain", "draw"), draws)})
    with np.errstate(divide="ignore", invalid="ignore"):
        r_hat[varies] = np.nan_to_num(
            az.rhat(data, method="split")["x"].values, nan=1, posinf=np.inf
        )
        ess[varies] = np.nan_to_num(az.ess(data, method="mean")["x"].values)
    return r_hat, ess


def summary(idata: Any, *, name: str | None = None) -> pd.DataFrame:
    """A row per trait and `quantity`: its `mean`, `sd`, 95% interval, `ess` and `r_hat`.

    The quantities are the number of active patterns, the log evidence, the noise variance, the
    variance explained, and whether each of the three most contested patterns is included. Use this
    in place of `az.summary`, to which a slot of `patterns` is a number like any other.
    """
    tables = []
    for batch in _quantities(Fit(idata, name)):
        traits, quantities, arrays = zip(*batch, strict=True)
        draws = np.array(arrays, dtype=float)
        flat, (r_hat, ess) = draws.reshape(len(draws), -1), _mixing(draws)
        lower, upper = np.quantile(np.sort(flat), [0.025, 0.975], axis=1)
        table = {"trait": traits, "quantity": quantities, "mean": flat.mean(axis=1)}
        table |= {"sd": flat.std(axis=1), "lower": lower, "upper": upper}
        tables.append(pd.DataFrame(table | {"ess": ess, "r_hat": r_hat}))
    return pd.concat(tables, ignore_index=True)


def _movement(patterns: np.ndarray) -> tuple[float, int]:
    """The most that two chains differ in a pattern's frequency, and the entries and exits."""
    n_chains, n_draws, _ = patterns.shape
    active = patterns >= 0
    chain, draw, _ = np.nonzero(active)
    # A gap between chains keeps the end of one from seeming to continue into the next.
    moments = np.sort((patterns[active].astype(np.int64) * n_chains + chain) * (n_draws + 1) + draw)
    n_stays = len(moments) - np.count_nonzero(np.diff(moments) == 1)
    switches = 2 * n_stays - active[:, 0].sum() - active[:, -1].sum()
    return float(np.ptp(_by_chain(patterns)[1], axis=0).max(initial=0.0)), int(switches)


def _problems(row: Any, precision: float, n_draws: int, is_sampled: bool) -> Iterator[str]:
    if row.filled:
        yield "the model filled all of its slots, so it may lack signals; raise slots"
    if not is_sampled:
        return
    if n_draws < _LEAST_DRAWS:
        yield f"{n_draws} draws are too few to judge"
    if row.disagreement > chance_spread(n_draws):
        yield f"the chains disagree by {row.disagreement:.2f} on an inclusion probability"
    if row.max_mcse > precision:
        yield f"the Monte Carlo error of a pip is {row.max_mcse:.4f}, above {precision:g}"
    if row.r_hat > MAX_R_HAT:
        yield f"R-hat is {row.r_hat:.2f}"
    if row.ess < MIN_ESS:
        yield f"the effective sample size is only {row.ess:.0f}"


def diagnose(idata: Any, *, name: str | None = None) -> pd.DataFrame:
    """A row per trait: whether it has `converged` and, if not, the `problem` in words.

    `r_hat` and `ess` are the worst in `rj.summary`, and `max_mcse` the largest error of a `pip`.
    `disagreement` is the most that two chains differ in the probability of a pattern, transcript,
    SNP or signal. `switches` counts patterns that enter or leave between successive draws, and
    `accept_A` and so on are the rates of the moves.
    """
    fit = Fit(idata, name)
    stored, patterns, settings = fit.table("traits"), fit.draws("patterns"), fit.facts["settings"]
    worst = summary(idata, name=name).groupby("trait", sort=False)
    raw, switches = zip(
        *(_movement(np.ascontiguousarray(patterns[:, :, t])) for t in range(len(stored))),
        strict=True,
    )
    table = pd.DataFrame(
        {
            "trait": stored["trait"],
            "max_mcse": stored["mcse"],
            "r_hat": worst["r_hat"].max().to_numpy(),
            "ess": worst["ess"].min().to_numpy(),
            "disagreement": np.maximum(raw, stored["spread"]),
            "switches": switches,
        }
    )
    if "acceptance" in fit.about["variables"]:
        rates = np.nan_to_num(fit.draws("acceptance")[:, -1].astype(float)).mean(axis=0)
        moves = idata.sample_stats["move"].values
        table[[f"accept_{move}" for move in moves]] = rates
    limits = settings.get("precision", _PRECISION), patterns.shape[1]
    problems = [
        "; ".join(_problems(row, *limits, fit.is_sampled))
        for row in table.assign(filled=stored["filled"]).itertuples()
    ]
    table.insert(1, "converged", [not problem for problem in problems])
    table.insert(2, "problem", problems)
    return table
