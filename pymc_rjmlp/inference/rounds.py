"""Whether a trait is sampled again, and with how much more work."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pymc_rjmlp.summaries.store import Fit, group_of, set_group

# An ordinary fit's work per draw, in the kernels' units: so much per individual and pattern, for
# at least so many patterns, within bounds. In all that is from 0.02 to 0.8 seconds.
_WORK_PER_CELL, _LEAST_PATTERNS, _ORDINARY_WORK = 0.05, 4000, (2e4, 8e5)
_FIRST_EFFORT = 2  # the most ordinary fits that tuning may choose for a first round
_WANTED_ESS, _BATCH = 180, 25
_AIM = 0.7  # the shortfall that a further round aims at
_GAIN_OF_PLAN = 2.0  # how much more a sweep is expected to do in the second round than in the first
_LEEWAY = 1.5  # how far tuning may go beyond a further round's expected work


class Tally(NamedTuple):
    """A trait's sparse estimates of inclusion, as (chain, draw, entry)."""

    visited: np.ndarray
    mass: np.ndarray


class Round(NamedTuple):
    """What a trait's next round is told.

    sweeps: the fewest per draw. max_work: the most per draw in this round.
    left: the work per draw that remains for all rounds after the first.
    runs: the earlier rounds' rows of the table `patterns`.
    tally: theirs, which will make up `share` of every `pip`.
    """

    sweeps: int
    max_work: float
    left: float
    runs: tuple[pd.DataFrame, ...] = ()
    tally: Tally | None = None
    share: float = 0.0

    @classmethod
    def first(cls, n_values: int, n_patterns: int, max_effort: float) -> "Round":
        cells = n_values * max(n_patterns, _LEAST_PATTERNS)
        ordinary = float(np.clip(_WORK_PER_CELL * cells, *_ORDINARY_WORK))
        return cls(1, _FIRST_EFFORT * ordinary, (max_effort - 1) * ordinary)

    def after(self, row: dict[str, Any], patterns: pd.DataFrame, tally: Tally) -> "Round | None":
        """The round to follow this one, given the trait's row of `traits` with its `shortfalls`;
        None if another is not needed or cannot succeed.

        Sweeps grow in steps, and little at first, because a plan that knows every chain's modes
        often does more than sweeps do. So even a trait far beyond the budget gets a second round.
        The share of the rounds so far is fixed here, and does not depend on the next one's luck.
        """
        is_first, shortfall = not self.runs, max(row["of_pips"], row["of_draws"])
        left = self.left - row["work"] * (not is_first)
        room = left / max(row["work"], 1.0)
        if shortfall <= 1 or room < 1.3 or (not is_first and shortfall > 3 * room):
            return None
        share = _AIM / shortfall
        lacking = (1 / share - 1) / (1 - self.share) / (_GAIN_OF_PLAN if is_first else 1.0)
        growth = min(max(lacking, 1.5 * row["of_draws"]), 1.3 if is_first else 4.0, room)
        sweeps = int(np.ceil(row["sweeps"] * growth))
        max_work = min(_LEEWAY * growth * row["work"], left)
        return Round(sweeps, max_work, left, (*self.runs, patterns), tally, share)


def carry_over(idata: Any, rounds: Mapping[str, Round]) -> Tally:
    """Mix each trait's earlier tally into a trace that is not yet annotated.

    Returns the result, as (chain, draw, trait, entry).
    """
    stats, names = group_of(idata, "sample_stats"), [f"patterns_{key}" for key in Tally._fields]
    new = Tally(*(stats[name].values for name in names))
    turns = [rounds[trait] for trait in idata.posterior["trait"].values]
    widths = [turn.tally.mass.shape[2] for turn in turns if turn.tally]
    if not widths:
        return new
    start, padding = new.mass.shape[3], [(0, 0)] * 3 + [(0, max(widths))]
    both = Tally(np.pad(new.visited, padding, constant_values=-1), np.pad(new.mass, padding))
    for t, turn in enumerate(turns):
        if turn.tally:
            places = slice(start, start + turn.tally.mass.shape[2])
            both.mass[:, :, t] *= 1 - turn.share
            both.mass[:, :, t, places] = turn.share * turn.tally.mass
            both.visited[:, :, t, places] = turn.tally.visited
    mixed = {
        name: ((*stats[name].dims[:3], "entry"), array)
        for name, array in zip(names, both, strict=True)
    }
    unused = [stats[name].dims[3] for name in names]
    set_group(idata, "sample_stats", stats.drop_dims(unused).assign(mixed))
    return both


def shortfalls(fit: Fit, precision: float) -> dict[str, np.ndarray]:
    """By trait, how many times more sweeps it needs: for precise pips, and for enough effective
    draws of its likelier patterns, its size and its fit, as `rj.diagnose` will ask."""
    patterns = fit.table("patterns")
    contested = patterns[patterns["pip"].between(0.04, 0.96)]
    error = contested["mcse"] ** 2 / (contested["pip"] * (1 - contested["pip"]))
    worst = error.groupby(contested["trait"]).max().reindex(fit.traits, fill_value=0.0)
    needed = _WANTED_ESS * worst.to_numpy()
    for part in ("size", "log_evidence", "explained"):
        draws = fit.draws(part)
        n_batches, n_traits = draws.shape[1] // _BATCH, draws.shape[2]
        if n_batches * len(draws) * _BATCH > 4 * _WANTED_ESS:
            means = draws[:, : n_batches * _BATCH].reshape(-1, _BATCH, n_traits).mean(axis=1)
            error = means.var(axis=0) / len(means) / (draws.var(axis=(0, 1)) + 1e-12)
            needed = np.maximum(needed, _WANTED_ESS * error)
    mcse = fit.table("traits")["mcse"].to_numpy()
    return {"of_pips": (mcse / precision) ** 2, "of_draws": needed}
