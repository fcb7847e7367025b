"""The posterior weight of adding each pattern of a block to the current structure."""

import numpy as np

from pymc_rjmlp.kernels.arithmetic import exp_negative
from pymc_rjmlp.kernels.evidence import log_evidence
from pymc_rjmlp.kernels.jit import NEVER, inlined, inner
from pymc_rjmlp.kernels.lanes import (
    N_LANES,
    lane_numbers,
    larger,
    largest_of,
    load,
    store,
    total_of,
    where,
    zeros,
)
from pymc_rjmlp.kernels.shelf import products_with
from pymc_rjmlp.kernels.state import GAIN, RANK_GAIN, Block, Chain, Menu, Shelf
from pymc_rjmlp.kernels.structure import DEPENDENT


@inlined
def _project_block(chain: Chain) -> None:
    """Bring `solved` up to the current basis, and fill `left`."""
    state, block, given = chain.structure, chain.block, chain.shelf.given
    m, rank, solved, first = block.n.entries, state.n.rank, block.solved, block.n.first_entry
    block.n.effort += 200 + m * (2 + rank * (rank - block.n.solved + 2 * len(given)) / 32)
    for i in range(block.n.solved, rank):
        start, lower = products_with(chain, state.basis[i]), state.cholesky[i]
        inverse = 1.0 / lower[i]
        for e in range(0, m, N_LANES):
            value = load(chain.shelf.rows, start + e)
            for j in range(i):
                value -= lower[np.uint64(j)] * load(solved[np.uint64(j)], e)
            store(solved[i], e, value * inverse)
    block.n.solved = rank
    for e in range(0, m, N_LANES):
        variance, cross = load(given[0], first + e), load(given[1], first + e)
        for i in range(rank):
            value = load(solved[np.uint64(i)], e)
            variance -= value * value
            cross -= value * state.fitted[np.uint64(i), 0]
        store(block.left[0], e, variance)
        store(block.left[1], e, cross)
    for j in range(2, len(given)):
        for e in range(0, m, N_LANES):
            cross = load(given[j], first + e)
            for i in range(rank):
                cross -= load(solved[np.uint64(i)], e) * state.fitted[np.uint64(i), j - 1]
            store(block.left[j], e, cross)


@inlined
def _gain_of_columns(shelf: Shelf, block: Block) -> None:
    """What each one-column pattern adds to y'Py and to the rank."""
    left, n_rows, first = block.left, len(block.left), block.n.first_entry
    for e in range(0, block.n.entries, N_LANES):
        variance, squares = load(left[0], e), zeros()
        for j in range(1, n_rows):
            squares += load(left[np.uint64(j)], e) * load(left[np.uint64(j)], e)
        is_new = variance > DEPENDENT * load(shelf.given[0], first + e) + 1e-300
        store(block.work[GAIN], e, where(is_new, squares / where(is_new, variance, 1.0), 0.0))
        store(block.work[RANK_GAIN], e, where(is_new, 1.0, 0.0))


@inner
def _gain_of_patterns(menu: Menu, shelf: Shelf, block: Block, rank: int) -> None:
    """The same for patterns of any width, by a small Cholesky factor of each one's residual."""
    small, left, solved = block.small, block.left, block.solved
    first, given = 0, shelf.given[0, block.n.first_entry :]
    for i in range(block.n.patterns):
        pattern = shelf.pattern[block.n.first + i]
        width = menu.start[pattern + 1] - menu.start[pattern]
        within = menu.within_start[pattern]
        gain = rank_gain = 0.0
        for a in range(width):
            e = np.uint64(first + a)
            variance = left[0, e]
            for b in range(a):
                other = np.uint64(first + b)
                cross = menu.within[np.uint64(within)]
                within += 1
                for row in range(rank):
                    cross -= solved[row, e] * solved[row, other]
                for c in range(b):
                    cross -= small[a, c] * small[b, c]
                small[a, b] = cross * small[b, b]  # the diagonal holds reciprocals
                variance -= small[a, b] ** 2
            is_new = variance > DEPENDENT * given[e] + 1e-300
            small[a, a] = 1.0 / np.sqrt(variance) if is_new else 0.0
            rank_gain += is_new
            for j in range(1, len(left)):
                cross = left[j, e]
                for b in range(a):
                    cross -= small[a, b] * left[j, np.uint64(first + b)]
                left[j, e] = cross * small[a, a]
                gain += left[j, e] ** 2
        block.work[GAIN, i], block.work[RANK_GAIN, i] = gain, rank_gain
        first += width
    block.n.effort += first * (10 + rank)


@inner
def scan(chain: Chain, out: np.ndarray, log_shift: float) -> float:
    """Write log prior weight + log evidence + `log_shift` of the structure plus each pattern.

    The size prior is the caller's, since it is the same for all. Returns the largest value. What
    may not be added gets NEVER, and so do the lanes past the block's end.
    """
    state, shelf, block, prior = chain.structure, chain.shelf, chain.block, chain.prior
    _project_block(chain)
    if block.n.entries == block.n.patterns:
        _gain_of_columns(shelf, block)
    else:
        _gain_of_patterns(chain.menu, shelf, block, state.n.rank)
    penalty, power, scale = prior.penalty, prior.power, prior.scale
    rank, explained, n_active = float(state.n.rank), state.n.explained, state.n.active
    n, first, best = block.n.patterns, block.n.first, zeros() + 4 * NEVER
    for i in range(0, n, N_LANES):
        ranks, fits = rank + load(block.work[RANK_GAIN], i), explained + load(block.work[GAIN], i)
        value = where(n - i > lane_numbers(), load(shelf.log_weight, first + i), NEVER)
        candidates = load(shelf.candidate, first + i)
        for slot in range(n_active):
            value = where(candidates == state.candidate[np.uint64(slot)], NEVER, value)
        value += log_shift + log_evidence(penalty, power, scale, ranks, fits)
        store(out, i, value)
        best = larger(best, value)
    return largest_of(best)


@inlined
def exponentiate(log_weights: np.ndarray, n: int, top: float) -> float:
    """Turn a scan into weights in units of exp(top), in place, and return their sum."""
    total = zeros()
    for i in range(0, n, N_LANES):
        weights = exp_negative(load(log_weights, i) - top)
        store(log_weights, i, weights)
        total += weights
    return total_of(total)


@inner
def pattern_at(chain: Chain, weights: np.ndarray, point: float) -> int:
    """The block's pattern at which the running sum of `weights` passes `point`."""
    place, n = 0, chain.block.n.patterns
    while place + N_LANES < n and point >= total_of(load(weights, place)):
        point -= total_of(load(weights, place))
        place += N_LANES
    for i in range(place, place + N_LANES - 1):
        point -= weights[np.uint64(i)]
        place += point >= 0
    while place > 0 and weights[place] == 0:  # rounding has carried it past the last one
        place -= 1
    return chain.shelf.pattern[chain.block.n.first + place]
