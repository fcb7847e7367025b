"""Adding and dropping patterns, by rank-one updates of a Cholesky factor."""

import numpy as np

from pymc_rjmlp.kernels.columns import Gram, dot, entry, unpack
from pymc_rjmlp.kernels.jit import inlined, inner
from pymc_rjmlp.kernels.lanes import N_LANES, load, store
from pymc_rjmlp.kernels.state import Chain, Response, Structure

# A column that keeps less than this share of its variance lies in the span of the others.
DEPENDENT = 1e-8


@inner
def compute_cross(gram: Gram, response: Response, column: int) -> None:
    """Refresh a column's cross-products with the response."""
    unpack(gram.sources, column, gram.buffer[1])
    for j in range(len(response.weighted)):
        response.cross[column, j] = dot(gram.buffer[1], response.weighted[j], len(gram.weight))
    response.stamp[column] = response.now.version


@inner
def _extend_basis(gram: Gram, response: Response, state: Structure, column: int, by: int) -> None:
    """Append a column to the basis, unless it is already in the span."""
    rank, lower, fitted = state.n.rank, state.cholesky, state.fitted
    left = gram.norm[column]
    for i in range(rank):
        known = dot(lower[i], lower[rank], i)
        lower[rank, i] = (entry(gram, state.basis[i], column) - known) / lower[i, i]
        left -= lower[rank, i] ** 2
    if left <= DEPENDENT * gram.norm[column] or rank >= response.now.df:
        return
    if response.stamp[column] != response.now.version:
        compute_cross(gram, response, column)
    lower[rank, rank] = np.sqrt(left)
    for j in range(fitted.shape[1]):
        cross = response.cross[column, j]
        for i in range(rank):
            cross -= lower[rank, i] * fitted[i, j]
        fitted[rank, j] = cross / lower[rank, rank]
        state.n.explained += fitted[rank, j] ** 2
    state.basis[rank], state.owner[rank] = column, by
    state.n.rank += 1


@inlined
def _extend_by_pattern(chain: Chain, pattern: int) -> None:
    menu = chain.menu
    for place in range(menu.start[pattern], menu.start[pattern + 1]):
        _extend_basis(chain.gram, chain.response, chain.structure, menu.column[place], pattern)


@inlined
def add(chain: Chain, pattern: int) -> None:
    """Activate a pattern whose candidate is not active."""
    state, menu = chain.structure, chain.menu
    state.pattern[state.n.active] = pattern
    state.candidate[state.n.active] = menu.candidate[pattern]
    state.taken[menu.candidate[pattern]] = True
    state.n.active += 1
    state.n.columns += menu.start[pattern + 1] - menu.start[pattern]
    _extend_by_pattern(chain, pattern)


@inlined
def _rotate(upper: np.ndarray, lower: np.ndarray, n: int, cosine: float, sine: float) -> None:
    for i in range(0, n, N_LANES):
        a, b = load(upper, i), load(lower, i)
        store(upper, i, cosine * a + sine * b)
        store(lower, i, cosine * b - sine * a)


@inner
def _shrink_basis(state: Structure, solved: np.ndarray, n_solved: int, m: int, row: int) -> None:
    """Remove a basis column, and restore the triangle by Givens rotations.

    The same rotations carry `fitted`, and the first `n_solved` rows of a block of m entries.
    """
    lower, rank = state.cholesky, state.n.rank - 1
    for i in range(row, rank):
        state.basis[i], state.owner[i] = state.basis[i + 1], state.owner[i + 1]
        for j in range(i + 2):
            lower[i, j] = lower[i + 1, j]
    for i in range(row, rank):
        length = np.sqrt(lower[i, i] ** 2 + lower[i, i + 1] ** 2)
        cosine, sine = lower[i, i] / length, lower[i, i + 1] / length
        for below in range(i, rank):
            a, b = lower[below, i], lower[below, i + 1]
            lower[below, i], lower[below, i + 1] = cosine * a + sine * b, cosine * b - sine * a
        for j in range(state.fitted.shape[1]):
            a, b = state.fitted[i, j], state.fitted[i + 1, j]
            state.fitted[i, j], state.fitted[i + 1, j] = (
                cosine * a + sine * b,
                cosine * b - sine * a,
            )
        if i + 1 < n_solved:
            _rotate(solved[i], solved[i + 1], m, cosine, sine)
    state.n.rank = rank
    state.n.explained -= dot(state.fitted[rank], state.fitted[rank], state.fitted.shape[1])


@inner
def drop(chain: Chain, pattern: int) -> None:
    """Deactivate an active pattern."""
    state, menu, block = chain.structure, chain.menu, chain.block
    slot = 0
    while state.pattern[slot] != pattern:
        slot += 1
    state.n.active -= 1
    state.pattern[slot] = state.pattern[state.n.active]
    state.candidate[slot] = state.candidate[state.n.active]
    state.taken[menu.candidate[pattern]] = False
    state.n.columns -= menu.start[pattern + 1] - menu.start[pattern]
    rank_before = state.n.rank
    for row in range(rank_before - 1, -1, -1):
        if state.owner[row] == pattern:
            _shrink_basis(state, block.solved, block.n.solved, block.n.entries, row)
            if row < block.n.solved:
                block.n.solved -= 1
    if state.n.rank < rank_before and state.n.rank < state.n.columns:
        # Columns that were in the span only thanks to this pattern now count.
        for slot in range(state.n.active):
            _extend_by_pattern(chain, state.pattern[slot])


@inner
def refactor(chain: Chain) -> None:
    """Sort the patterns and factor them afresh, so that rounding error never outlives a draw."""
    state = chain.structure
    n_active = state.n.active
    for i in range(1, n_active):
        while i > 0 and state.pattern[i - 1] > state.pattern[i]:
            state.pattern[i - 1], state.pattern[i] = state.pattern[i], state.pattern[i - 1]
            i -= 1
    state.n.active = state.n.rank = state.n.columns = chain.block.n.solved = 0
    state.n.explained = 0.0
    for slot in range(n_active):
        add(chain, state.pattern[slot])
