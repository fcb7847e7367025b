"""Whether a trait is sampled again, and with how much more work."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pymc_rjmlp.summaries.store import Fit

# Work per draw that `max_effort` multiplies: so much per genotype, within bounds. In all it takes
# from 0.03 to 0.8 seconds, so that a thousand small fits are not held up by their hardest few.
_WORK_PER_CELL, _ORDINARY_WORK = 0.08, (2.5e4, 8e5)
_WANTED_ESS, _BATCH = 150, 25


class Retry(NamedTuple):
    """A trait's next round: the earlier ones' rows of the table `patterns`, the sweeps per draw
    that it should make, and the work per draw that it may not exceed."""

    runs: tuple[pd.DataFrame, ...]
    sweeps: int
    max_work: float


def shortfalls(fit: Fit, precision: float) -> np.ndarray:
    """By trait, how many times more sweeps would make it precise. Batch means judge the size and
    the evidence too, which can mix slowly while no single pattern does."""
    needed = (fit.table("traits")["mcse"].to_numpy() / precision) ** 2
    for part in ("size", "log_evidence"):
        draws = fit.draws(part)
        n_batches, n_traits = draws.shape[1] // _BATCH, draws.shape[2]
        if n_batches * len(draws) * _BATCH > 4 * _WANTED_ESS:
            means = draws[:, : n_batches * _BATCH].reshape(-1, _BATCH, n_traits).mean(axis=1)
            error = means.var(axis=0) / len(means) / (draws.var(axis=(0, 1)) + 1e-12)
            needed = np.maximum(needed, _WANTED_ESS * error)
    return needed


def budget(row: dict[str, Any], n_cells: int, max_effort: float) -> float:
    """The most work per draw, given a first round's row of the table `traits`."""
    return row["work"] + (max_effort - 1) * float(
        np.clip(_WORK_PER_CELL * n_cells, *_ORDINARY_WORK)
    )


def next_sweeps(row: dict[str, Any], shortfall: float, max_work: float, turn: int) -> int:
    """Sweeps per draw for another round, or 0 if it is not needed or cannot succeed.

    They grow in steps, and little at first, because a plan that knows every chain's modes often
    does more than sweeps do. For the same reason a trait far beyond the budget gets a round or two.
    """
    room = max_work / max(row["work"], 1.0)
    if shortfall <= 1 or room < 1.3 or (turn > 0 and shortfall > (3 if turn == 1 else 1.5) * room):
        return 0
    step = 1.3 if turn == 0 else 4.0
    return int(np.ceil(row["sweeps"] * min(1.5 * shortfall, step, room)))
