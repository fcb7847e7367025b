"""Informed moves: Gibbs steps among a base structure and the base plus patterns of a block.

A move drops none, one or two of the active patterns in its group, which leaves the base. The next
structure is drawn from all that could have left that base, with weight

    posterior(structure) × P(this base | structure).

Nothing is rejected, and the outcome is an A, a D, a C, an M or a change of a pair. A group is the
patterns with low ≤ key[pattern] < high. Groups never depend on the state, and a move both drops
and adds inside its group: either shortcut would bias the chain.
"""

import numpy as np

from pymc_rjmlp.kernels.arithmetic import exp_negative, log_positive, pick, pick_weighted
from pymc_rjmlp.kernels.evidence import current_log_evidence
from pymc_rjmlp.kernels.jit import NEVER, as_int, inlined, inner, pasted
from pymc_rjmlp.kernels.lanes import N_LANES, load, store
from pymc_rjmlp.kernels.scan import exponentiate, pattern_at, scan
from pymc_rjmlp.kernels.shelf import open_hot, open_range, open_spare
from pymc_rjmlp.kernels.state import (
    ADD,
    ANY,
    CHANGE,
    COLD,
    DROP,
    HIGH,
    LOW,
    MODIFY,
    N_SAMPLED,
    PAIR,
    PAIRED,
    SEATS,
    SINGLE,
    Chain,
    Structure,
)
from pymc_rjmlp.kernels.structure import add, drop

_PLAIN, _WITH_PAIRS = 2, 3  # kinds of move on the loaded block; COLD and ANY sample their own
_N_ANCHORS = 3
_ANY_RATE, _STRETCH_RATE = 0.5, 0.05  # moves per sweep


@inlined
def _drop_chances(kind: int, n_inside: int) -> tuple[float, float, float]:
    """The chances of dropping none, one and two of a group's `n_inside` active patterns."""
    keep = 1.0 / (n_inside + 1)
    if kind == _WITH_PAIRS and n_inside >= 2:
        return 0.1, 0.4, 0.5
    return keep, 1.0 - keep, 0.0


@inlined
def _nth_inside(state: Structure, key: np.ndarray, low: int, high: int, n: int) -> int:
    slot = -1
    while n >= 0:
        slot += 1
        n -= low <= key[state.pattern[slot]] < high
    return state.pattern[slot]


@inlined
def _sample_block(chain: Chain, rng: np.random.Generator, kind: int, dropped: int) -> None:
    """Load a block drawn from a fixed proposal q, in which a dropped pattern takes one place.

    Dividing each weight by N·q makes the move conditional importance resampling, which is exact.
    """
    plan, shelf = chain.plan, chain.shelf
    patterns, log_weight = shelf.pattern[shelf.n.spare :], shelf.log_weight[shelf.n.spare :]
    for i in range(N_SAMPLED):
        patterns[i] = plan.lottery[kind, pick(rng, plan.n_tickets[kind])]
    if dropped >= 0:
        patterns[0] = dropped
    open_spare(chain, as_int(N_SAMPLED))
    shares, unit = chain.block.work[SINGLE], N_SAMPLED / plan.n_tickets[kind]
    for i in range(N_SAMPLED):
        shares[i] = plan.tickets[kind, patterns[i]]
    for i in range(0, N_SAMPLED, N_LANES):
        store(log_weight, i, load(log_weight, i) - log_positive(load(shares, i) * unit))


@inlined
def _count_move(chain: Chain, n_dropped: int, dropped: int, added: int, by_pair: bool) -> None:
    tried, made = chain.tally.moves[0], chain.tally.moves[1]
    if by_pair or n_dropped == 2:
        made[PAIR] += by_pair != (n_dropped == 2)
    elif n_dropped == 0:
        tried[ADD] += 1
        made[ADD] += added >= 0
    else:
        tried[DROP] += 1
        tried[CHANGE] += 1
        tried[MODIFY] += 1
        if added < 0:
            made[DROP] += 1
        elif added != dropped:
            same = chain.menu.candidate[added] == chain.menu.candidate[dropped]
            made[MODIFY if same else CHANGE] += 1


@pasted
def _pick_pair(
    chain: Chain,
    rng: np.random.Generator,
    low: int,
    high: int,
    of_pair: int,
    log_shift: float,
    log_rest: float,
) -> tuple[int, int]:
    """A pair to add to the base, or (−1, −1) if the other choices, of weight `log_rest`, win.

    A pair is an anchor and any pattern of the block. Anchors are drawn from the plan, except that
    one of a dropped pair, at the place `of_pair`, comes first. They are weighted as in
    `_sample_block`.
    """
    plan, weights, n = chain.plan, chain.block.work[PAIRED], chain.block.n.patterns
    first = second = as_int(-1)
    for turn in range(_N_ANCHORS):
        place = pick_weighted(rng, plan.anchors, low, high)
        if turn == 0 and of_pair >= 0:
            place = of_pair
        anchor = plan.hot[place]
        if chain.structure.taken[chain.menu.candidate[anchor]]:
            continue
        chance = plan.anchors[place + 1] - plan.anchors[place]
        chance *= _N_ANCHORS / (plan.anchors[high] - plan.anchors[low])
        add(chain, anchor)
        top = scan(chain, weights, log_shift + chain.menu.log_weight[anchor] - np.log(chance))
        drop(chain, anchor)
        if top < log_rest - 40:  # too small to register in the sum
            continue
        top = max(top, log_rest)
        pairs, rest = exponentiate(weights, n, top), exp_negative(log_rest - top)
        point = rng.random() * (pairs + rest)
        if point < pairs:
            first, second = anchor, pattern_at(chain, weights, point)
        log_rest = top + np.log(pairs + rest)
    return first, second


@inner
def _weigh(chain: Chain, log_none: float, log_one: float) -> tuple[float, float, float]:
    """Weigh the base, and the base plus each pattern of the block, given the log chances that such
    structures leave this base. Returns the weights' log unit, the additions' sum, and the total."""
    size, weights = chain.structure.n.active, chain.block.work[SINGLE]
    log_base = chain.log_size[size] + current_log_evidence(chain.prior, chain.structure.n)
    top = max(log_base + log_none, scan(chain, weights, chain.log_size[size + 1] + log_one))
    singles = exponentiate(weights, chain.block.n.patterns, top)
    return top, singles, exp_negative(log_base + log_none - top) + singles


@pasted
def _visit(chain: Chain, rng: np.random.Generator, low: int, high: int, n_seats: int) -> None:
    """Seat the loaded block's active patterns at random, and draw each seat afresh in turn.

    A seat holds one pattern or none, so the seats' conditional probabilities add up to an estimate
    of inclusion that is free of the noise of the choices themselves. With m patterns, a seating
    has the chance (n_seats − m)! / n_seats!. Patterns beyond the seats stay, and no seat may empty.
    """
    state, block, place = chain.structure, chain.block, chain.plan.place
    seats, weights, mass = block.seats, block.work[SINGLE], chain.tally.hot_mass
    n_inside = 0
    for slot in range(state.n.active):
        seats[n_inside] = state.pattern[slot]
        n_inside += low <= place[state.pattern[slot]] < high
    n_places = max(n_inside, n_seats)
    for seat in range(n_inside, n_seats):
        seats[seat] = -1
    for seat in range(min(n_seats, n_places - 1)):
        other = seat + pick(rng, n_places - seat)
        seats[seat], seats[other] = seats[other], seats[seat]
    for seat in range(n_seats, n_inside):
        mass[place[seats[seat]]] += 1.0
    for seat in range(n_seats):
        dropped, added = seats[seat], as_int(-1)
        if dropped >= 0:
            drop(chain, dropped)
            n_inside -= 1
        n_free = n_seats - n_inside
        log_none = log_positive(float(n_free)) if n_free > 0 else NEVER
        _, singles, total = _weigh(chain, log_none, 0.0)
        for i in range(0, high - low, N_LANES):
            store(mass, low + i, load(mass, low + i) + load(weights, i) * (1 / total))
        point = rng.random() * total
        if point < singles:
            added = pattern_at(chain, weights, point)
            add(chain, added)
            n_inside += 1
        _count_move(chain, as_int(dropped >= 0), dropped, added, False)


@inner
def _move(
    chain: Chain, rng: np.random.Generator, kind: int, key: np.ndarray, low: int, high: int
) -> None:
    """One informed move.

    A move with pairs may also drop two patterns, and add two. That carries the chain between one
    tag SNP and two causal ones, and into pairs that mask each other.
    """
    state = chain.structure
    n_inside = as_int(0)
    for slot in range(state.n.active):
        n_inside += low <= key[state.pattern[slot]] < high
    keep, one, two = _drop_chances(kind, n_inside)
    point = rng.random()
    n_dropped = 0 if point < keep else 2 if point >= 1.0 - two else 1
    dropped = added = anchor = as_int(-1)
    for _ in range(n_dropped):
        dropped = _nth_inside(state, key, low, high, pick(rng, n_inside))
        drop(chain, dropped)
        n_inside -= 1
    if kind < _PLAIN:
        _sample_block(chain, rng, kind, dropped)

    size = state.n.active
    keep = _drop_chances(kind, n_inside)[0]
    one = _drop_chances(kind, n_inside + 1)[1] / (n_inside + 1)
    top, singles, total = _weigh(chain, log_positive(keep), log_positive(one))
    if kind == _WITH_PAIRS and chain.log_size[size + 2] > NEVER:
        chain.tally.moves[0, PAIR] += 1
        two = _drop_chances(kind, n_inside + 2)[2] / ((n_inside + 2) * (n_inside + 1))
        log_shift = chain.log_size[size + 2] + np.log(two)
        of_pair = as_int(key[dropped] if n_dropped == 2 else -1)
        anchor, added = _pick_pair(chain, rng, low, high, of_pair, log_shift, top + np.log(total))
    point = rng.random() * total
    if anchor >= 0:
        add(chain, anchor)
    elif point < singles:
        added = pattern_at(chain, chain.block.work[SINGLE], point)
    if added >= 0:
        add(chain, added)
    _count_move(chain, n_dropped, dropped, added, anchor >= 0)


@pasted
def informed_sweep(chain: Chain, rng: np.random.Generator) -> None:
    """Visit every hot block and the focus, and spend a little on each way of reaching the rest."""
    plan, n_patterns = chain.plan, len(chain.plan.place)
    plain, with_pairs = as_int(_PLAIN), as_int(_WITH_PAIRS)
    cold, zero = as_int(-1), as_int(0)
    for b in range(plan.n.blocks + 1):
        low, high, key = plan.blocks[b, LOW], plan.blocks[b, HIGH], plan.focus_place
        open_hot(chain, b)
        if b < plan.n.blocks:
            _visit(chain, rng, low, high, plan.blocks[b, SEATS])
            key = plan.place
        for _ in range(int(plan.anchors[high] - plan.anchors[low] + rng.random())):
            _move(chain, rng, with_pairs, key, low, high)
    if plan.n.blocks < 2 and plan.n_tickets[COLD] == 0:
        return
    if plan.n_tickets[COLD] > 0:
        _move(chain, rng, as_int(COLD), plan.place, cold, zero)
    if rng.random() < _ANY_RATE:
        _move(chain, rng, as_int(ANY), plan.place, cold, plan.n.hot)
    if rng.random() < _STRETCH_RATE:
        # An exhaustive look at a stretch of genome, in case tuning underrated something there.
        high = 1 + pick(rng, n_patterns + plan.n.window - 1)
        low, high = max(0, high - plan.n.window), min(high, n_patterns)
        open_range(chain, low, high, chain.menu.order)
        _move(chain, rng, plain, chain.menu.rank, low, high)
