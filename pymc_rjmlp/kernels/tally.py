"""Inclusion counted over every sweep, so that its precision is not bound by the number of draws."""

import numpy as np

from pymc_rjmlp.kernels.jit import inlined, inner
from pymc_rjmlp.kernels.state import Chain, Tally


@inlined
def _credit(tally: Tally, pattern: int, mass: float) -> None:
    if tally.mass[pattern] == 0:
        tally.touched[tally.n.touched] = pattern
        tally.n.touched += 1
    tally.mass[pattern] += mass


@inner
def count_sweep(chain: Chain, informed: bool) -> None:
    """Count the active patterns, except those whose blocks have already tallied them."""
    state = chain.structure
    for slot in range(state.n.active):
        if not informed or chain.plan.place[state.pattern[slot]] < 0:
            _credit(chain.tally, state.pattern[slot], 1.0)
    chain.tally.n.sweeps += 1


@inlined
def empty_tally(
    chain: Chain, rng: np.random.Generator, visited: np.ndarray, mass: np.ndarray
) -> None:
    """Move the tally into a row of fixed width, without bias.

    Entries above a threshold are kept whole. Smaller ones are rounded up to it or down to zero by
    systematic sampling, and the threshold is such that the survivors fit.
    """
    tally = chain.tally
    for place in range(chain.plan.n.hot):
        if tally.hot_mass[place] > 0:
            _credit(tally, chain.plan.hot[place], tally.hot_mass[place])
            tally.hot_mass[place] = 0.0
    threshold = 1e300
    for _ in range(2):
        small, room = 0.0, len(visited) - 1
        for i in range(tally.n.touched):
            value = tally.mass[tally.touched[i]]
            small += value if value < threshold else 0.0
            room -= value >= threshold
        threshold = small / max(room, 1) + 1e-12
    carried, n_kept = rng.random() * threshold, 0
    for i in range(tally.n.touched):
        pattern = tally.touched[i]
        value, tally.mass[pattern] = tally.mass[pattern], 0.0
        if value < threshold:
            carried += value
            if carried < threshold:
                continue
            carried -= threshold
            value = threshold
        visited[n_kept], mass[n_kept] = pattern, value / tally.n.sweeps
        n_kept += 1
    tally.n.touched = tally.n.sweeps = 0


def batch_means(
    visited: np.ndarray, mass: np.ndarray, batch: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Average sparse rows (n_draws, width) within batches, given each draw's batch number.

    Returns the labels that occur, and their means as (n_batches, n_labels).
    """
    present = visited >= 0
    labels = visited[present]
    occurs = np.bincount(labels) > 0
    seen, sizes = np.flatnonzero(occurs), np.bincount(batch)
    cell = np.repeat(batch, present.sum(axis=1)) * len(seen) + (np.cumsum(occurs) - 1)[labels]
    sums = np.bincount(cell, mass[present], len(sizes) * len(seen))
    return seen, sums.reshape(len(sizes), len(seen)) / sizes[:, None]
