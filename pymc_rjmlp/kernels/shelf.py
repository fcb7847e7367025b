"""Laying patterns out for scans, so that a scan reads only contiguous numbers."""

import numpy as np

from pymc_rjmlp.kernels.columns import entries
from pymc_rjmlp.kernels.jit import as_int, inlined, inner
from pymc_rjmlp.kernels.state import HIGH, HIGH_ENTRY, LOW, LOW_ENTRY, Chain
from pymc_rjmlp.kernels.structure import compute_cross


@inner
def _lay_out(chain: Chain, first: int, n_patterns: int) -> int:
    """Fill in the rest for the patterns on the shelf from `first` on, and count their columns."""
    shelf, menu, response, end = chain.shelf, chain.menu, chain.response, np.uint64(first)
    version, n_stale = response.now.version, 0
    for i in range(np.uint64(first), np.uint64(first + n_patterns)):
        pattern = np.uint64(shelf.pattern[i])
        shelf.log_weight[i], shelf.candidate[i] = menu.log_weight[pattern], menu.candidate[pattern]
        for place in range(menu.start[pattern], menu.start[pattern + np.uint64(1)]):
            column = np.uint64(menu.column[np.uint64(place)])
            shelf.column[end], shelf.given[0, end] = column, chain.gram.norm[column]
            n_stale += response.stamp[column] != version
            end += np.uint64(1)
    for e in range(first, as_int(end) if n_stale else 0):
        if response.stamp[shelf.column[e]] != version:
            compute_cross(chain.gram, response, as_int(shelf.column[e]))
    for j in range(len(response.weighted)):
        for e in range(np.uint64(first), end):
            shelf.given[1 + j, e] = response.cross[shelf.column[e], j]
    chain.block.n.effort += 50 + 3 * (as_int(end) - first)
    return as_int(end) - first


@inner
def shelve_hot(chain: Chain) -> None:
    """Lay out the plan's patterns, with the weights and the response as they are now."""
    end = chain.plan.blocks[chain.plan.n.blocks, HIGH]
    for place in range(end):
        chain.shelf.pattern[place] = chain.plan.hot[place]
    _lay_out(chain, as_int(0), end)


@inlined
def open_hot(chain: Chain, number: int) -> None:
    """Make a block of the plan the one to scan."""
    n, bounds = chain.block.n, chain.plan.blocks[number]
    n.number, n.first, n.first_entry, n.solved = number, bounds[LOW], bounds[LOW_ENTRY], 0
    n.patterns, n.entries = bounds[HIGH] - bounds[LOW], bounds[HIGH_ENTRY] - bounds[LOW_ENTRY]


@inlined
def open_spare(chain: Chain, n_patterns: int) -> None:
    """Make the patterns in the spare part of the shelf the block to scan."""
    n, first = chain.block.n, chain.shelf.n.spare
    n.number, n.first, n.first_entry, n.solved = -1, first, first, 0
    n.patterns, n.entries = n_patterns, _lay_out(chain, first, n_patterns)


@inner
def open_range(chain: Chain, low: int, high: int, patterns: np.ndarray) -> None:
    """Make `patterns[low:high]` the block to scan."""
    spare = chain.shelf.pattern[chain.shelf.n.spare :]
    for i in range(high - low):
        spare[i] = patterns[np.uint64(low + i)]
    open_spare(chain, high - low)


@inlined
def products_with(chain: Chain, column: int) -> int:
    """Where in `shelf.rows` a column's cross-products with the block's entries start."""
    shelf, n, start = chain.shelf, chain.block.n, 0
    if n.number >= 0:
        row = column & shelf.n.wrap
        start = shelf.n.spare + row * shelf.n.stride + n.first_entry
        if shelf.tags[n.number, row] == column + 1:
            return start
        shelf.tags[n.number, row] = column + 1
    entries(chain.gram, column, shelf.column[n.first_entry :], n.entries, shelf.rows[start:])
    n.effort += n.entries * (1 if len(chain.gram.norm) <= 4096 else 4)  # from far memory
    return start
