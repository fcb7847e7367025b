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
from pymc_rjmlp.kernels.jit import NEVER, inlined, inner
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
        block.pattern[i] = pick_weighted(rng, cumulative, np.int64(0), n_patterns)
    if dropped >= 0:
        block.pattern[0] = dropped
    load_block(chain, np.int64(_N_SAMPLED))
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

    A move with pairs also fixes an anchor: one of the two dropped patterns, or else a draw from
    the plan. The base plus the anchor plus any pattern then joins the choices, which carries the
    chain between one tag SNP and two causal ones, and into pairs that mask each other.
    """
    state, block, plan = chain.structure, chain.block, chain.plan
    n_inside = np.int64(0)
    for slot in range(state.n.active):
        n_inside += low <= key[state.pattern[slot]] < high
    keep, one, two = _drop_chances(kind, n_inside)
    point = rng.random()
    n_dropped = 0 if point < keep else 2 if point >= 1.0 - two else 1
    dropped = added = anchor = np.int64(-1)
    for _ in range(n_dropped):
        dropped = _nth_inside(state, key, low, high, pick(rng, n_inside))
        drop(chain, dropped)
        n_inside -= 1
    if kind < _PLAIN:
        _sample_block(chain, rng, kind, dropped)

    size, n = state.n.active, block.n.patterns
    single, paired = block.work[SINGLE], block.work[PAIRED]
    keep = _drop_chances(kind, n_inside)[0]
    one = _drop_chances(kind, n_inside + 1)[1] / (n_inside + 1)
    log_base = chain.log_size[size] + current_log_evidence(chain.prior, state.n) + np.log(keep)
    top = max(log_base, scan(chain, single, chain.log_size[size + 1] + np.log(one)))
    if kind == _WITH_PAIRS:
        chain.tally.moves[0, PAIR] += 1
        place = key[dropped] if n_dropped == 2 else pick_weighted(rng, plan.anchors, low, high)
        pattern = plan.hot[place]
        if not state.taken[chain.menu.candidate[pattern]] and chain.log_size[size + 2] > NEVER:
            anchor = pattern
            chance = plan.anchors[place + 1] - plan.anchors[place]
            chance /= plan.anchors[high] - plan.anchors[low]
            two = _drop_chances(kind, n_inside + 2)[2] / ((n_inside + 2) * (n_inside + 1))
            log_shift = chain.log_size[size + 2] + chain.menu.log_weight[anchor]
            add(chain, anchor)
            top = max(top, scan(chain, paired, log_shift + np.log(two / chance)))
    base = exp_negative(log_base - top)
    singles = _exponentiate(single, n, top)
    pairs = _exponentiate(paired, n, top) if anchor >= 0 else 0.0
    total = base + singles + pairs

    if share > 0:
        mass, unit = chain.tally.hot_mass[low:high], share / total
        for i in range(n):
            mass[i] += unit * single[i]
        for i in range(n if anchor >= 0 else 0):
            mass[i] += unit * paired[i]
        for slot in range(state.n.active):
            pattern = state.pattern[slot]
            if low <= key[pattern] < high:
                mass[key[pattern] - low] += unit * pairs if pattern == anchor else share

    point = rng.random() * total
    by_pair = point < pairs
    if anchor >= 0 and not by_pair:
        drop(chain, anchor)
    if point < pairs + singles:
        weights = paired if by_pair else single
        point -= 0.0 if by_pair else pairs
        for i in range(n):
            if weights[i] > 0:
                added = np.int64(block.pattern[i])
                point -= weights[i]
                if point < 0:
                    break
        add(chain, added)
    _count_move(chain, n_dropped, dropped, added, by_pair)


@inner
def informed_sweep(chain: Chain, rng: np.random.Generator) -> None:
    """Visit every hot block, and spend a little on each way of reaching the other patterns."""
    plan, n_patterns = chain.plan, len(chain.plan.place)
    plain, with_pairs, cold, zero = (
        np.int64(_PLAIN),
        np.int64(_WITH_PAIRS),
        np.int64(-1),
        np.int64(0),
    )
    for b in range(plan.n.blocks):
        low, high, n_moves = plan.blocks[b, 0], plan.blocks[b, 1], plan.blocks[b, 2]
        load_range(chain, low, high, plan.hot)
        for turn in range(n_moves):
            kind = with_pairs if turn % 2 else plain
            _move(chain, rng, kind, plan.place, low, high, 1.0 / n_moves)
    if plan.n.blocks > 1 and rng.random() < 0.25:
        load_range(chain, zero, plan.n.hot, plan.hot)
        _move(chain, rng, with_pairs, plan.place, zero, plan.n.hot, 0.0)
    if plan.proposals[COLD, n_patterns] == 0:
        return
    _move(chain, rng, np.int64(COLD), plan.place, cold, zero, 0.0)
    if rng.random() < 0.5:
        _move(chain, rng, np.int64(ANY), plan.place, cold, plan.n.hot, 0.0)
    if rng.random() < 0.05:
        # An exhaustive look at a stretch of genome, in case tuning underrated something there.
        high = 1 + pick(rng, n_patterns + plan.n.window - 1)
        low, high = max(0, high - plan.n.window), min(high, n_patterns)
        load_range(chain, low, high, chain.menu.order)
        _move(chain, rng, plain, chain.menu.rank, low, high, 0.0)
