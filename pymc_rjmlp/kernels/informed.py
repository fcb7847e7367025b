"""Informed moves: Gibbs steps among a base structure and the base plus patterns of a block.

A move drops none, one or two of the active patterns in its group, which leaves the base. The next
structure is drawn from all that could have left that base, with weight

    posterior(structure) × P(this base | structure).

Nothing is rejected, and the outcome is an A, a D, a C, an M or a change of a pair. A group is the
patterns with low ≤ key[pattern] < high. Groups never depend on the state, and a move both drops
and adds inside its group: either shortcut would bias the chain.
"""

import numpy as np

from pymc_rjmlp.kernels.arithmetic import exp_negative, pick, pick_weighted
from pymc_rjmlp.kernels.evidence import current_log_evidence
from pymc_rjmlp.kernels.jit import NEVER, as_int, inlined, inner
from pymc_rjmlp.kernels.scan import load_block, load_range, scan
from pymc_rjmlp.kernels.state import (
    ADD,
    ANY,
    CHANGE,
    COLD,
    DROP,
    LOG_PRIOR,
    MODIFY,
    PAIR,
    PAIRED,
    SINGLE,
    Chain,
    Structure,
)
from pymc_rjmlp.kernels.structure import add, drop

_PLAIN, _WITH_PAIRS = 2, 3  # kinds of move on the loaded block; COLD and ANY sample their own
_N_SAMPLED = 8
_N_ANCHORS = 3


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
    cumulative, block = chain.plan.proposals[kind], chain.block
    n_patterns = len(cumulative) - 1
    for i in range(_N_SAMPLED):
        block.pattern[i] = pick_weighted(rng, cumulative, as_int(0), n_patterns)
    if dropped >= 0:
        block.pattern[0] = dropped
    load_block(chain, as_int(_N_SAMPLED))
    for i in range(_N_SAMPLED):
        share = cumulative[block.pattern[i] + 1] - cumulative[block.pattern[i]]
        block.work[LOG_PRIOR, i] -= np.log(_N_SAMPLED * share / cumulative[n_patterns])


@inlined
def _exponentiate(log_weights: np.ndarray, n: int, top: float) -> float:
    total = 0.0
    for i in range(n):
        log_weights[i] = exp_negative(log_weights[i] - top)
        total += log_weights[i]
    return total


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


@inlined
def _pick_pattern(chain: Chain, weights: np.ndarray, point: float) -> int:
    chosen = as_int(-1)
    for i in range(chain.block.n.patterns):
        if weights[i] > 0:
            chosen = as_int(chain.block.pattern[i])
            point -= weights[i]
            if point < 0:
                break
    return chosen


@inner
def _pick_pair(
    chain: Chain,
    rng: np.random.Generator,
    low: int,
    high: int,
    dropped: int,
    log_shift: float,
    log_rest: float,
) -> tuple[int, int]:
    """A pair to add to the base, or (−1, −1) if the other choices, of weight `log_rest`, win.

    A pair is an anchor and any pattern of the block. Anchors are drawn from the plan, except that
    one of a dropped pair takes the first place, and are weighted as in `_sample_block`.
    """
    plan, weights, n = chain.plan, chain.block.work[PAIRED], chain.block.n.patterns
    first = second = as_int(-1)
    for turn in range(_N_ANCHORS):
        place = pick_weighted(rng, plan.anchors, low, high)
        if turn == 0 and dropped >= 0:
            place = as_int(plan.place[dropped])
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
        pairs, rest = _exponentiate(weights, n, top), exp_negative(log_rest - top)
        point = rng.random() * (pairs + rest)
        if point < pairs:
            first, second = anchor, _pick_pattern(chain, weights, point)
        log_rest = top + np.log(pairs + rest)
    return first, second


@inner
def _move(
    chain: Chain,
    rng: np.random.Generator,
    kind: int,
    key: np.ndarray,
    low: int,
    high: int,
    share: float,
) -> None:
    """One informed move. With `share` > 0 its probabilities are tallied, Rao-Blackwellised.

    A move with pairs may also drop two patterns, and add two. That carries the chain between one
    tag SNP and two causal ones, and into pairs that mask each other.
    """
    state, block = chain.structure, chain.block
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

    size, n, weights = state.n.active, block.n.patterns, block.work[SINGLE]
    keep = _drop_chances(kind, n_inside)[0]
    one = _drop_chances(kind, n_inside + 1)[1] / (n_inside + 1)
    log_base = chain.log_size[size] + current_log_evidence(chain.prior, state.n) + np.log(keep)
    top = max(log_base, scan(chain, weights, chain.log_size[size + 1] + np.log(one)))
    singles = _exponentiate(weights, n, top)
    total = exp_negative(log_base - top) + singles

    if share > 0:
        mass = chain.tally.hot_mass[low:high]
        for i in range(n):
            mass[i] += share / total * weights[i]
        for slot in range(size):
            if low <= key[state.pattern[slot]] < high:
                mass[key[state.pattern[slot]] - low] += share
    if kind == _WITH_PAIRS and chain.log_size[size + 2] > NEVER:
        chain.tally.moves[0, PAIR] += 1
        two = _drop_chances(kind, n_inside + 2)[2] / ((n_inside + 2) * (n_inside + 1))
        log_shift, of_pair = (
            chain.log_size[size + 2] + np.log(two),
            dropped if n_dropped == 2 else -1,
        )
        anchor, added = _pick_pair(chain, rng, low, high, of_pair, log_shift, top + np.log(total))
    point = rng.random() * total
    if anchor >= 0:
        add(chain, anchor)
    elif point < singles:
        added = _pick_pattern(chain, weights, point)
    if added >= 0:
        add(chain, added)
    _count_move(chain, n_dropped, dropped, added, anchor >= 0)


@inner
def informed_sweep(chain: Chain, rng: np.random.Generator) -> None:
    """Visit every hot block, and spend a little on each way of reaching the other patterns."""
    plan, n_patterns = chain.plan, len(chain.plan.place)
    plain, with_pairs = as_int(_PLAIN), as_int(_WITH_PAIRS)
    cold, zero = as_int(-1), as_int(0)
    for b in range(plan.n.blocks):
        low, high, n_moves = plan.blocks[b, 0], plan.blocks[b, 1], plan.blocks[b, 2]
        load_range(chain, low, high, plan.hot)
        for _ in range(n_moves):
            _move(chain, rng, plain, plan.place, low, high, 1.0 / n_moves)
        for _ in range(int(plan.pairs[b] + rng.random())):
            _move(chain, rng, with_pairs, plan.place, low, high, 0.0)
    if plan.n.blocks > 1 and rng.random() < 0.1:
        load_range(chain, zero, plan.n.hot, plan.hot)
        _move(chain, rng, with_pairs, plan.place, zero, plan.n.hot, 0.0)
    if plan.proposals[COLD, n_patterns] == 0:
        return
    _move(chain, rng, as_int(COLD), plan.place, cold, zero, 0.0)
    if rng.random() < 0.5:
        _move(chain, rng, as_int(ANY), plan.place, cold, plan.n.hot, 0.0)
    if rng.random() < 0.05:
        # An exhaustive look at a stretch of genome, in case tuning underrated something there.
        high = 1 + pick(rng, n_patterns + plan.n.window - 1)
        low, high = max(0, high - plan.n.window), min(high, n_patterns)
        load_range(chain, low, high, chain.menu.order)
        _move(chain, rng, plain, chain.menu.rank, low, high, 0.0)
