"""Tuning's look over the whole catalog. It shapes proposals only, so it needs no balance.

A pattern's promise is the log posterior ratio of the best nearby structure that holds it: to the
current structure if it is an addition, and to the best use of that place if it is a replacement.
"""

import numpy as np

from pymc_rjmlp.kernels.arithmetic import pick_weighted
from pymc_rjmlp.kernels.columns import entry
from pymc_rjmlp.kernels.evidence import current_log_evidence
from pymc_rjmlp.kernels.jit import as_int, inlined, inner, kernel
from pymc_rjmlp.kernels.pointers import by_reference
from pymc_rjmlp.kernels.scan import load_range, scan
from pymc_rjmlp.kernels.state import GAIN, SINGLE, Chain
from pymc_rjmlp.kernels.structure import add, drop, refactor


@inlined
def _log_prior(chain: Chain, n_more: int) -> float:
    """The log prior of the structure with `n_more` patterns added, their weights aside."""
    total = chain.log_size[chain.structure.n.active + n_more]
    for slot in range(chain.structure.n.active):
        total += chain.menu.log_weight[chain.structure.pattern[slot]]
    return total


@inner
def _rate_block(chain: Chain, reference: float, promise: np.ndarray) -> None:
    """Raise the promise of the block's patterns to that of joining the structure."""
    ratios = chain.block.work[SINGLE]
    scan(chain, ratios, _log_prior(chain, as_int(1)) - reference)
    for i in range(chain.block.n.patterns):
        pattern = chain.block.pattern[i]
        promise[pattern] = max(promise[pattern], ratios[i])


@inner
def _rate_pair(chain: Chain, anchor: int, reference: float, promise: np.ndarray) -> None:
    """Credit the anchor and its best partner in the block with the pair that they make."""
    state, ratios = chain.structure, chain.block.work[SINGLE]
    if state.taken[chain.menu.candidate[anchor]] or state.n.active + 2 >= len(chain.log_size):
        return
    add(chain, anchor)
    best = scan(chain, ratios, _log_prior(chain, as_int(1)) - reference)
    drop(chain, anchor)
    place = 0
    while place < chain.block.n.patterns - 1 and ratios[place] < best:
        place += 1
    partner = chain.block.pattern[place]
    # Beside a pattern that is good alone, any other looks good: only surprises count.
    if best > promise[anchor] and best > promise[partner]:
        promise[anchor] = promise[partner] = best


@inner
def _scan_without(chain: Chain, pattern: int) -> float:
    """Drop a pattern and scan its neighbours. Returns the best log posterior, the base's too."""
    place, reach = chain.menu.rank[pattern], chain.plan.n.reach
    drop(chain, pattern)
    load_range(
        chain, max(0, place - reach), min(len(chain.menu.rank), place + reach), chain.menu.order
    )
    base = _log_prior(chain, as_int(0)) + current_log_evidence(chain.prior, chain.structure.n)
    return max(base, scan(chain, chain.block.work[SINGLE], _log_prior(chain, as_int(1))))


@inner
def _rate_singles(
    chain: Chain, active: np.ndarray, references: np.ndarray, promise: np.ndarray
) -> None:
    for i in range(len(active)):
        references[i] = _scan_without(chain, active[i])
        add(chain, active[i])
    for low in range(0, len(promise), chain.plan.n.window):
        load_range(chain, low, min(low + chain.plan.n.window, len(promise)), chain.menu.order)
        for i in range(len(active) + 1):
            if i < len(active):
                drop(chain, active[i])
            _rate_block(chain, references[i], promise)
            if i < len(active):
                add(chain, active[i])
        refactor(chain)


@kernel
def survey(
    whole_chain: Chain,
    rng: np.random.Generator,
    active: np.ndarray,
    anchors: np.ndarray,
    work: np.ndarray,
    promise: np.ndarray,
) -> None:
    """Rate every addition and replacement, pairs in place of one active pattern, and pairs that
    hold one of `anchors` (in genome order) with a neighbour. `promise` is raised in place.

    `active` is a copy of the active patterns, and `work` has two rows as long as the block's.
    """
    chain = by_reference(whole_chain)
    menu, block, reach = chain.menu, chain.block, chain.plan.n.reach
    references, cumulative = work[0], work[1]
    current = _log_prior(chain, as_int(0)) + current_log_evidence(chain.prior, chain.structure.n)
    references[len(active)] = current
    _rate_singles(chain, active, references, promise)
    for i in range(len(active)):
        _scan_without(chain, active[i])
        for j in range(block.n.patterns):
            cumulative[j + 1] = cumulative[j] + block.work[GAIN, j] + 1e-100
        for _ in range(24):
            place = pick_weighted(rng, cumulative, as_int(0), block.n.patterns)
            _rate_pair(chain, as_int(block.pattern[place]), references[i], promise)
        add(chain, active[i])
    high = 0
    for anchor in anchors:
        if high == 0 or (high < len(promise) and menu.rank[anchor] >= high - reach // 2):
            low = max(0, menu.rank[anchor] - reach // 2)
            high = min(len(promise), low + 2 * reach)
            load_range(chain, low, high, menu.order)
        _rate_pair(chain, anchor, current, promise)


@inner
def _likeness(chain: Chain, a: int, b: int) -> float:
    """The largest squared correlation between two patterns' columns; 1 within a candidate."""
    menu, gram = chain.menu, chain.gram
    best = 1.0 if menu.candidate[a] == menu.candidate[b] else 0.0
    for x in menu.column[menu.start[a] : menu.start[a + 1]]:
        for y in menu.column[menu.start[b] : menu.start[b + 1]]:
            best = max(best, entry(gram, x, y) ** 2 / (gram.norm[x] * gram.norm[y] + 1e-300))
    return best


@kernel
def likeness_to_leaders(
    whole_chain: Chain, patterns: np.ndarray, threshold: float, out: np.ndarray
) -> int:
    """Fill a row of `out` per leader with each pattern's likeness to it, and count the leaders.

    Patterns come best first, and one that is less like every earlier leader than `threshold` leads.
    The last row is left with each pattern's best likeness.
    """
    chain = by_reference(whole_chain)
    n_leaders, best = 0, out[-1]
    for leader in range(len(patterns)):
        if best[leader] < threshold and n_leaders < len(out) - 1:
            for i in range(len(patterns)):
                value = 2.0 if i == leader else _likeness(chain, patterns[leader], patterns[i])
                out[n_leaders, i], best[i] = value, max(best[i], value)
            n_leaders += 1
    return n_leaders
