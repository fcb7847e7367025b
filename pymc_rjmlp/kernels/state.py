"""What one chain holds for one trait. Scalars that change live in small records."""

from typing import Any, NamedTuple

import numpy as np

from pymc_rjmlp.kernels.columns import Gram
from pymc_rjmlp.kernels.lanes import N_LANES

MOVES = ("A", "D", "C", "M", "pair")
ADD, DROP, CHANGE, MODIFY, PAIR = range(len(MOVES))
MAX_ENTRIES = 4096  # columns in one scan: its rows then stay in the processor's cache
MAX_BLOCKS, MAX_ROWS, MAX_FOCUS = 512, 256, 256
TICKETS_EACH = 4
N_SAMPLED = 16  # patterns in a block that is drawn at random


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

    pattern: the first `n.active` are active. `candidate` and `taken` list and mark theirs.
    basis, owner: `n.rank` independent columns out of `n.columns`, and the pattern of each.
    cholesky: lower triangular L with LL' the basis's Gram matrix.
    fitted: (rank, n_responses) L⁻¹D'y, whose sum of squares y'Py is `n.explained`.
    """

    pattern: np.ndarray
    candidate: np.ndarray
    taken: np.ndarray
    basis: np.ndarray
    owner: np.ndarray
    cholesky: np.ndarray
    fitted: np.ndarray
    n: Any


class Shelf(NamedTuple):
    """What scans read, end to end: the hot blocks, and from `n.spare` on any one other block.

    pattern, candidate, log_weight: by pattern. column: by entry, which is one column of a pattern.
    given: (1 + n_responses, entries) a column's own cross-product and those with the response.
    rows: cross-products of active columns: `n.spare` for the other block, and then rows of
        `n.stride` for the hot ones. Column c uses row c & `n.wrap`, in which the part of block b is
        valid if `tags[b, row]` is c + 1.
    """

    pattern: np.ndarray
    candidate: np.ndarray
    log_weight: np.ndarray
    column: np.ndarray
    given: np.ndarray
    rows: np.ndarray
    tags: np.ndarray
    n: Any


class Block(NamedTuple):
    """The scan of `n.patterns` patterns with `n.entries` columns, which start on the shelf at
    `n.first` and `n.first_entry`. `n.number` is the block's in the plan, or −1.

    solved: (rank, entries) L⁻¹D'x, kept up by rank-one updates in its first `n.solved` rows.
    left: the shelf's `given`, after the active columns are projected out.
    work: rows named by the constants below. small: room for one pattern's Cholesky factor.
    """

    solved: np.ndarray
    left: np.ndarray
    work: np.ndarray
    small: np.ndarray
    seats: np.ndarray
    n: Any


SINGLE, PAIRED, GAIN, RANK_GAIN = range(4)


class Plan(NamedTuple):
    """Where the informed moves look. It is fixed after tuning, so it is free of the state.

    hot: the `n.hot` promising patterns, block after block; `place` is its inverse, −1 if cold.
        The focus follows: one more block, of the likeliest of them all, with its own inverse.
    blocks: (n.blocks + 1, 5) each block's range of places and of entries, and its seats.
    anchors: cumulative weights over `hot`, for the first member of a pair. A block's weight is
        its mean number of pair moves per sweep.
    tickets: (2, n_patterns) each pattern's in two lotteries: among the COLD ones, and of ANY.
        A row of `lottery` names the owner of each of its `n_tickets`.
    n.window, n.reach: how many neighbours an exhaustive scan and a search for pairs take in.
    """

    hot: np.ndarray
    place: np.ndarray
    focus_place: np.ndarray
    blocks: np.ndarray
    anchors: np.ndarray
    tickets: np.ndarray
    lottery: np.ndarray
    n_tickets: np.ndarray
    n: Any


COLD, ANY = range(2)
LOW, HIGH, LOW_ENTRY, HIGH_ENTRY, SEATS = range(5)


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
    shelf: Shelf
    block: Block
    plan: Plan
    tally: Tally
    log_size: np.ndarray
    prior: Any


def _aligned(n_rows: int, n_entries: int) -> np.ndarray:
    """Zeros whose lanes never straddle two lines of the processor's cache."""
    flat = np.zeros(n_rows * n_entries + N_LANES)
    skip = -flat.ctypes.data // 8 % N_LANES
    return flat[skip : skip + n_rows * n_entries].reshape(n_rows, n_entries)


def new_chain(gram: Gram, menu: Menu, response: Response, cap: int, width: int) -> Chain:
    """An empty chain for at most `cap` patterns of at most `width` columns."""
    n_patterns, n_responses = len(menu.candidate), len(response.weighted)
    n_slots = cap + 2  # a proposal may look past the cap before its zero weight is seen
    rank = min(n_slots * width, int(response.now.df)) + 1
    most = max(min(len(menu.column), MAX_ENTRIES), N_SAMPLED * width)
    # Lanes run past a block's end. The padding also keeps rows from sharing cache sets.
    entries = most + -most % N_LANES + N_LANES
    planned = entries + min(entries, MAX_FOCUS)
    structure = Structure(
        pattern=np.zeros(n_slots, np.int64),
        candidate=np.zeros(n_slots),
        taken=np.zeros(menu.candidate.max() + 1, np.bool_),
        basis=np.zeros(rank, np.int64),
        owner=np.zeros(rank, np.int64),
        cholesky=np.zeros((rank, rank)),
        fitted=np.zeros((rank, n_responses)),
        n=record(active=0, rank=0, columns=0, explained=0.0),
    )
    shelf = Shelf(
        pattern=np.zeros(planned + entries, np.int64),
        candidate=np.zeros(planned + entries),
        log_weight=np.zeros(planned + entries),
        column=np.zeros(planned + entries, np.uint32),
        given=np.zeros((1 + n_responses, planned + entries)),
        rows=np.zeros(min(MAX_ROWS * planned, 64 * max(cap, 32) ** 2) + 2 * planned),
        tags=np.zeros((min(planned, MAX_BLOCKS), MAX_ROWS), np.int32),
        n=record(spare=planned, stride=0, wrap=0),
    )
    block = Block(
        solved=_aligned(rank, entries),
        left=_aligned(1 + n_responses, entries),
        work=_aligned(4, entries),
        small=np.empty((width, width)),
        seats=np.zeros(2 * n_slots, np.int64),
        n=record(number=-1, first=0, first_entry=0, patterns=0, entries=0, solved=0, effort=0.0),
    )
    room = 2 * n_patterns if len(menu.column) <= most else most // width
    reach = 1024 if n_patterns <= 2048 else 256
    plan = Plan(
        hot=np.zeros(planned, np.int64),
        place=np.full(n_patterns, -1, np.int32),
        focus_place=np.full(n_patterns, -1, np.int32),
        blocks=np.zeros((MAX_BLOCKS, 5), np.int64),
        anchors=np.zeros(planned + 1),
        tickets=np.zeros((2, n_patterns), np.int32),
        lottery=np.zeros((2, TICKETS_EACH * n_patterns), np.int32),
        n_tickets=np.zeros(2, np.int64),
        n=record(hot=0, blocks=0, window=min(256, room), reach=min(reach, room) // 2),
    )
    tally = Tally(
        hot_mass=np.zeros(planned),
        mass=np.zeros(n_patterns),
        touched=np.zeros(n_patterns, np.int32),
        moves=np.zeros((2, len(MOVES))),
        n=record(touched=0, sweeps=0),
    )
    terms = ("g", "g_shape", "g_scale", "nu", "gamma", "penalty", "power", "scale")
    prior = record(**dict.fromkeys(terms, 0.0))
    return Chain(
        gram, menu, response, structure, shelf, block, plan, tally, np.zeros(cap + 3), prior
    )


def active_patterns(chain: Chain) -> np.ndarray:
    return chain.structure.pattern[: chain.structure.n["active"]].copy()
