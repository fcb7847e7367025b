"""What one chain holds for one trait. Scalars that change live in small records."""

from typing import Any, NamedTuple

import numpy as np

from pymc_rjmlp.kernels.columns import Gram

MOVES = ("A", "D", "C", "M", "pair")
ADD, DROP, CHANGE, MODIFY, PAIR = range(len(MOVES))
MAX_ENTRIES = 4096  # columns in one scan: its rows then stay in the processor's cache


def record(**fields: float) -> Any:
    """A mutable record of numbers, which numba passes as one pointer."""
    types = [(name, type(value)) for name, value in fields.items()]
    return np.rec.array([tuple(fields.values())], dtype=types)[0]


class Menu(NamedTuple):
    """The patterns on offer to a trait.

    Pattern p has the columns `column[start[p]:start[p+1]]`, and the cross-products among them in
    `within[within_start[p]:]`, row by row below the diagonal.
    candidate: (n_patterns,) at most one pattern of a candidate is active.
    log_weight: (n_patterns,) log of candidate weight × pattern weight, or NEVER.
    order, rank: the patterns along the genome, and each one's place in that order.
    """

    start: np.ndarray
    column: np.ndarray
    within_start: np.ndarray
    within: np.ndarray
    candidate: np.ndarray
    log_weight: np.ndarray
    order: np.ndarray
    rank: np.ndarray


class Response(NamedTuple):
    """The trait, as the moves see it: only through cross-products with columns.

    weighted: (n_responses, n_individuals), W times the projected response.
    cross: (n_columns, n_responses), valid where `stamp` equals `now.version`.
    now: `version`, `total` (y'y) and `df`.
    """

    weighted: np.ndarray
    cross: np.ndarray
    stamp: np.ndarray
    now: Any


class Structure(NamedTuple):
    """The active patterns, and a Cholesky factor of a basis of their columns.

    pattern: the first `n.active` are active; `taken` marks their candidates.
    basis, owner: `n.rank` independent columns out of `n.columns`, and the pattern of each.
    cholesky: lower triangular L with LL' the basis's Gram matrix.
    fitted: (rank, n_responses) L⁻¹D'y, whose sum of squares y'Py is `n.explained`.
    """

    pattern: np.ndarray
    taken: np.ndarray
    basis: np.ndarray
    owner: np.ndarray
    cholesky: np.ndarray
    fitted: np.ndarray
    n: Any


class Block(NamedTuple):
    """The patterns being scanned (`n.patterns`) and their columns, end to end (`n.entries`).

    solved: (rank, entries) L⁻¹D'x, kept up by rank-one updates in its first `n.solved` rows.
    given, left: (1 + n_responses, entries) each column's own cross-product and those with the
        response, before and after the active columns are projected out.
    work: (5, entries) named by the constants below.
    small: room for one pattern's Cholesky factor.
    """

    pattern: np.ndarray
    candidate: np.ndarray
    column: np.ndarray
    solved: np.ndarray
    given: np.ndarray
    left: np.ndarray
    work: np.ndarray
    small: np.ndarray
    n: Any


SINGLE, PAIRED, LOG_PRIOR, GAIN, RANK_GAIN = range(5)


class Plan(NamedTuple):
    """Where the informed moves look. It is fixed after tuning, so it is free of the state.

    hot: the `n.hot` promising patterns, block after block; `place` is its inverse, −1 if cold.
    blocks: (n.blocks, 3) each block's first and last-plus-one place, and its moves per sweep.
    pairs: (n.blocks,) each block's mean number of moves with pairs per sweep.
    anchors: cumulative weights over `hot`, for the first member of a pair.
    proposals: (2, n_patterns + 1) cumulative weights over cold patterns, and over all.
    n.window, n.reach: how many neighbours an exhaustive scan and a search for pairs take in.
    """

    hot: np.ndarray
    place: np.ndarray
    blocks: np.ndarray
    pairs: np.ndarray
    anchors: np.ndarray
    proposals: np.ndarray
    n: Any


COLD, ANY = range(2)


class Tally(NamedTuple):
    """Inclusion since the last draw, and moves since tuning ended.

    hot_mass: by place in the plan. mass: by pattern, nonzero only in `touched[:n.touched]`.
    moves: (2, len(MOVES)) tried and made.
    """

    hot_mass: np.ndarray
    mass: np.ndarray
    touched: np.ndarray
    moves: np.ndarray
    n: Any


class Chain(NamedTuple):
    """One trait's part of one Markov chain.

    log_size: (cap + 3,) the log prior of a structure by its size, given the pool's other traits.
    prior: `g`, its InverseGamma prior `g_shape` and `g_scale` (a zero shape fixes g), the noise
        prior `nu` and `gamma`, and the terms `penalty`, `power` and `scale` of the evidence.
    """

    gram: Gram
    menu: Menu
    response: Response
    structure: Structure
    block: Block
    plan: Plan
    tally: Tally
    log_size: np.ndarray
    prior: Any


def new_chain(gram: Gram, menu: Menu, response: Response, cap: int, width: int) -> Chain:
    """An empty chain for at most `cap` patterns of at most `width` columns."""
    n_patterns, n_responses = len(menu.candidate), len(response.weighted)
    n_slots = cap + 2  # a proposal may look past the cap before its zero weight is seen
    rank = min(n_slots * width, int(response.now.df)) + 1
    # The odd eight keep rows of `solved` from sharing cache sets.
    entries = max(min(len(menu.column), MAX_ENTRIES), 16 * width) + 8
    structure = Structure(
        pattern=np.zeros(n_slots, np.int64),
        taken=np.zeros(menu.candidate.max() + 1, np.bool_),
        basis=np.zeros(rank, np.int64),
        owner=np.zeros(rank, np.int64),
        cholesky=np.zeros((rank, rank)),
        fitted=np.zeros((rank, n_responses)),
        n=record(active=0, rank=0, columns=0, explained=0.0),
    )
    block = Block(
        pattern=np.zeros(entries, np.uint32),
        candidate=np.zeros(entries, np.uint32),
        column=np.zeros(entries, np.uint32),
        solved=np.empty((rank, entries)),
        given=np.empty((1 + n_responses, entries)),
        left=np.empty((1 + n_responses, entries)),
        work=np.empty((5, entries)),
        small=np.empty((width, width)),
        n=record(patterns=0, entries=0, solved=0, effort=0.0),
    )
    room = 2 * n_patterns if len(menu.column) <= entries else entries // width
    reach = 1024 if n_patterns <= 2048 else 256
    plan = Plan(
        hot=np.zeros(entries, np.int64),
        place=np.full(n_patterns, -1, np.int32),
        blocks=np.zeros((entries, 3), np.int64),
        pairs=np.zeros(entries),
        anchors=np.zeros(entries + 1),
        proposals=np.zeros((2, n_patterns + 1)),
        n=record(hot=0, blocks=0, window=min(256, room), reach=min(reach, room) // 2),
    )
    tally = Tally(
        hot_mass=np.zeros(entries),
        mass=np.zeros(n_patterns),
        touched=np.zeros(n_patterns, np.int32),
        moves=np.zeros((2, len(MOVES))),
        n=record(touched=0, sweeps=0),
    )
    terms = ("g", "g_shape", "g_scale", "nu", "gamma", "penalty", "power", "scale")
    prior = record(**dict.fromkeys(terms, 0.0))
    return Chain(gram, menu, response, structure, block, plan, tally, np.zeros(cap + 3), prior)
