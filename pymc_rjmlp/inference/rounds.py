"""Whether a trait is sampled again, and with how much more work."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pymc_rjmlp.summaries.store import Fit

# An ordinary fit's work per draw, in the kernels' units: so much per individual and pattern, for
# at least so many patterns, within bounds. In all that is from 0.02 to 0.8 seconds.
_WORK_PER_CELL, _LEAST_PATTERNS, _ORDINARY_WORK = 0.05, 4000, (2e4, 8e5)
_FIRST_EFFORT = 8  # the most ordinary fits that tuning may choose for a first round
_WANTED_ESS, _BATCH = 180, 25


class Round(NamedTuple):
    """What a trait's next round is told.

    runs: the earlier rounds' rows of the table `patterns`. sweeps: the fewest per draw.
    max_work: the most per draw in this round. left: in all rounds after the first.
    """

    runs: tuple[pd.DataFrame, ...]
    sweeps: int
    max_work: float
    left: float

    @classmethod
    def first(cls, n_values: int, n_patterns: int, max_effort: float) -> "Round":
        cells = n_values * max(n_patterns, _LEAST_PATTERNS)
        ordinary = float(np.clip(_WORK_PER_CELL * cells, *_ORDINARY_WORK))
        return cls((), 1, _FIRST_EFFORT * ordinary, (max_effort - 1) * ordinary)

    def after(self, row: dict[str, Any], patterns: pd.DataFrame) -> "Round | None":
        """The round to follow this one, given the trait's row of `traits` with its `shortfall`;
        None if another is not needed or cannot succeed.

        Sweeps grow in steps, and little at first, because a plan that knows every chain's modes
        often does more than sweeps do. So even a trait far beyond the budget gets a second round.
        """
        is_first, shortfall = not self.runs, row["shortfall"]
        left = self.left - row["work"] * (not is_first)
        room = left / max(row["work"], 1.0)
        if shortfall <= 1 or room < 1.3 or (not is_first and shortfall > 3 * room):
            return None
        growth = min(1.5 * shortfall, 1.3 if is_first else 4.0, room)
        return Round((*self.runs, patterns), int(np.ceil(row["sweeps"] * growth)), left, left)


def shortfalls(fit: Fit, precision: float) -> np.ndarray:
    """By trait, how many times more sweeps would make it precise. It also needs enough effective
    draws of its likelier patterns, its size and its evidence, as `rj.diagnose` will ask."""
    needed = (fit.table("traits")["mcse"].to_numpy() / precision) ** 2
    patterns = fit.table("patterns")
    contested = patterns[patterns["pip"].between(0.04, 0.96)]
    error = contested["mcse"] ** 2 / (contested["pip"] * (1 - contested["pip"]))
    worst = error.groupby(contested["trait"]).max().reindex(fit.traits, fill_value=0.0)
    needed = np.maximum(needed, _WANTED_ESS * worst.to_numpy())
    for part in ("size", "log_evidence"):
        draws = fit.draws(part)
        n_batches, n_traits = draws.shape[1] // _BATCH, draws.shape[2]
        if n_batches * len(draws) * _BATCH > 4 * _WANTED_ESS:
            means = draws[:, : n_batches * _BATCH].reshape(-1, _BATCH, n_traits).mean(axis=1)
            error = means.var(axis=0) / len(means) / (draws.var(axis=(0, 1)) + 1e-12)
            needed = np.maximum(needed, _WANTED_ESS * error)
    return needed
