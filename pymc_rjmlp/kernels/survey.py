"""Tuning's look over the whole catalog. It shapes proposals only, so it needs no balance.

A pattern's promise is the log posterior ratio of the best nearby structure that holds it: to the
current structure if it is an addition, and to the best use of that place if it is a replacement.
"""

import numpy as np

from pymc_rjmlp.kernels.arithmetic import pick_weighted
from pymc_rjmlp.kernels.evidence import current_log_evidence
from pymc_rjmlp.kernels.jit import NEVER, as_int, inlined, inner, kernel
from pymc_rjmlp.kernels.lanes import N_LANES, larger, load, store
from pymc_rjmlp.kernels.pointers import by_reference
from pymc_rjmlp.kernels.scan import exponentiate, scan
from pymc_rjmlp.kernels.shelf import open_range, products_with
from pymc_rjmlp.kernels.state import GAIN, SINGLE, Chain, active_patterns
from pymc_rjmlp.kernels.structure import add, drop, refactor

ALONE, PAIR = range(2)
_NO_ANCHORS = np.zeros(0, np.int64)
_N_FITTING, _N_NEAR, _NEGLIGIBLE = 16, 96, -10.0
_LINKED = 0.05  # the squared correlation from which two active patterns may be replaced together


@inlined
def _log_prior(chain: Chain, n_more: int) -> float:
    """The log prior of the structure with `n_more` patterns added, their weights aside."""
    total = chain.log_size[chain.structure.n.active + n_more]
    for slot in range(chain.structure.n.active):
        total += chain.menu.log_weight[chain.structure.pattern[slot]]
    return total


@inner
def _rate(chain: Chain, reference: float, best: np.ndarray) -> float:
    """Raise `best` to each pattern's ratio on joining the structure, and return the largest."""
    ratios = chain.block.work[SINGLE]
    top = scan(chain, ratios, _log_prior(chain, as_int(1)) - reference)
    for i in range(0, chain.block.n.patterns, N_LANES):
        store(best, i, larger(load(best, i), load(ratios, i)))
    return top


@inner
def _credit(chain: Chain, best: np.ndarray, promise: np.ndarray) -> None:
    """Hand the block's ratings over to `promise`, and clear them."""
    for i in range(chain.block.n.patterns):
        pattern = chain.shelf.pattern[chain.block.n.first + i]
        promise[pattern], best[i] = max(promise[pattern], best[i]), NEVER


@inner
def _rate_pairs(
    chain: Chain, anchor: int, reference: float, best: np.ndarray, ratios: np.ndarray
) -> None:
    """Rate the pairs that an anchor makes with the patterns of the block; it gets their sum."""
    state = chain.structure
    if state.taken[chain.menu.candidate[anchor]] or state.n.active + 2 >= len(chain.log_size):
        return
    add(chain, anchor)
    top = _rate(chain, reference, best)
    drop(chain, anchor)
    if top > _NEGLIGIBLE:
        top += np.log(exponentiate(chain.block.work[SINGLE], chain.block.n.patterns, top))
    ratios[PAIR, anchor] = max(ratios[PAIR, anchor], top)


@inner
def _scan_without(chain: Chain, pattern: int) -> float:
    """Drop a pattern and scan its neighbours. Returns the best log posterior, the base's too."""
    place, reach = chain.menu.rank[pattern], chain.plan.n.reach
    drop(chain, pattern)
    open_range(
        chain, max(0, place - reach), min(len(chain.menu.rank), place + reach), chain.menu.order
    )
    base = _log_prior(chain, as_int(0)) + current_log_evidence(chain.prior, chain.structure.n)
    return max(base, scan(chain, chain.block.work[SINGLE], _log_prior(chain, as_int(1))))


@inner
def _likeness(chain: Chain, pattern: int) -> None:
    """Put in `work[SINGLE]` the largest squared correlation between the columns of a pattern and
    those of each pattern of the block; 1 within a candidate."""
    menu, shelf, n = chain.menu, chain.shelf, chain.block.n
    by_entry, out = chain.block.left[0], chain.block.work[SINGLE]
    by_entry[: n.entries] = 0.0
    for column in menu.column[menu.start[pattern] : menu.start[pattern + 1]]:
        start, norm = products_with(chain, as_int(column)), chain.gram.norm[column]
        for e in range(0, n.entries, N_LANES):
            product, norms = load(shelf.rows, start + e), load(shelf.given[0], n.first_entry + e)
            square = product * product / (norms * norm + 1e-300)
            store(by_entry, e, larger(load(by_entry, e), square))
    place = np.uint64(0)
    for i in range(n.patterns):
        other = np.uint64(shelf.pattern[np.uint64(n.first + i)])
        best = 1.0 if menu.candidate[other] == menu.candidate[pattern] else 0.0
        for _ in range(menu.start[other + np.uint64(1)] - menu.start[other]):
            best, place = max(best, by_entry[place]), place + np.uint64(1)
        out[i] = best


@inner
def _rate_replacements(
    chain: Chain,
    rng: np.random.Generator,
    pattern: int,
    reference: float,
    n_near: int,
    work: np.ndarray,
    ratios: np.ndarray,
) -> None:
    """Rate pairs in place of an active pattern. Their anchors are some of its neighbours that fit
    well, and the `n_near` nearest, because in a pair that masks itself neither member fits."""
    block, menu, cumulative, best = chain.block, chain.menu, work[1], work[2]
    reference = max(reference, _scan_without(chain, pattern))
    patterns = chain.shelf.pattern[block.n.first : block.n.first + block.n.patterns]
    cumulative[0] = 0.0
    for j in range(len(patterns)):
        cumulative[j + 1] = cumulative[j] + block.work[GAIN, j] + 1e-100
    for _ in range(_N_FITTING):
        place = pick_weighted(rng, cumulative, as_int(0), len(patterns))
        _rate_pairs(chain, patterns[place], reference, best, ratios)
    low = max(menu.rank[pattern] - n_near // 2, 0)
    for anchor in menu.order[low : low + n_near]:
        _rate_pairs(chain, as_int(anchor), reference, best, ratios)
    _credit(chain, best, ratios[PAIR])
    add(chain, pattern)


@kernel
def _survey(
    whole_chain: Chain,
    rng: np.random.Generator,
    active: np.ndarray,
    anchors: np.ndarray,
    work: np.ndarray,
    ratios: np.ndarray,
) -> None:
    """Rate every addition and replacement, pairs in place of active patterns, and pairs that hold
    one of `anchors` (in genome order) with a neighbour.

    `ratios` is raised in place. Its rows rate each pattern ALONE, and in a PAIR.
    `active` is a copy of the active patterns. `work` has three rows of NEVER, longer than a block.
    """
    chain = by_reference(whole_chain)
    menu, reach, references, best = chain.menu, chain.plan.n.reach, work[0], work[2]
    current = _log_prior(chain, as_int(0)) + current_log_evidence(chain.prior, chain.structure.n)
    gain, n_patterns = 0.0, ratios.shape[1]
    n_near = min(len(anchors), _N_NEAR)
    for i in range(len(active)):
        references[i] = _scan_without(chain, active[i])
        add(chain, active[i])
    for low in range(0, n_patterns, chain.plan.n.window):
        open_range(chain, low, min(low + chain.plan.n.window, n_patterns), menu.order)
        gain = max(gain, _rate(chain, current, best))
        for i in range(len(active)):
            drop(chain, active[i])
            _rate(chain, references[i], best)
            add(chain, active[i])
        _credit(chain, best, ratios[ALONE])
        refactor(chain)
    # Beside a pattern that is good alone any other would look good, so pairs must beat that.
    for i in range(len(active)):
        reference = current + gain
        _rate_replacements(chain, rng, active[i], reference, n_near, work, ratios)
        other, closest, low = as_int(-1), _LINKED, max(0, i - chain.plan.n.window)
        open_range(chain, low, i, active)
        _likeness(chain, active[i])
        for j, likeness in enumerate(chain.block.work[SINGLE, : i - low], low):
            if likeness > closest:
                other, closest = j, likeness
        if other >= 0:
            drop(chain, active[other])
            reference = max(reference, references[i]) + max(references[other] - current, 0.0)
            _rate_replacements(chain, rng, active[i], reference, n_near, work, ratios)
            add(chain, active[other])
    high = 0
    for anchor in anchors:
        if high == 0 or (high < n_patterns and menu.rank[anchor] >= high - reach // 2):
            _credit(chain, best, ratios[PAIR])
            low = max(0, menu.rank[anchor] - reach // 2)
            high = min(n_patterns, low + 2 * reach)
            open_range(chain, low, high, menu.order)
        _rate_pairs(chain, anchor, current + gain, best, ratios)
    _credit(chain, best, ratios[PAIR])


def log_ratios(
    chain: Chain, rng: np.random.Generator, anchors: np.ndarray = _NO_ANCHORS
) -> np.ndarray:
    """Survey the catalog from the chain's structure, whose own patterns rate zero."""
    ratios, active = np.full((2, len(chain.plan.place)), NEVER), active_patterns(chain)
    work = np.full((3, chain.block.work.shape[1] + len(active) + 1), NEVER)
    _survey(chain, rng, active, anchors[np.argsort(chain.menu.rank[anchors])], work, ratios)
    ratios[ALONE, active] = 0.0
    return ratios


@kernel
def likeness_to_leaders(
    whole_chain: Chain,
    patterns: np.ndarray,
    may_lead: np.ndarray,
    threshold: float,
    out: np.ndarray,
) -> int:
    """Fill a row of `out` per leader with each pattern's likeness to it, and count the leaders.

    Patterns come best first. One that `may_lead` does so if it is less like every earlier leader
    than `threshold`. The last row is left with each pattern's best likeness.
    """
    chain = by_reference(whole_chain)
    n_leaders, best = 0, out[-1]
    open_range(chain, as_int(0), len(patterns), patterns)
    for leader in range(len(patterns)):
        if may_lead[leader] and best[leader] < threshold and n_leaders < len(out) - 1:
            _likeness(chain, patterns[leader])
            for i in range(len(patterns)):
                value = 2.0 if i == leader else chain.block.work[SINGLE, i]
                out[n_leaders, i], best[i] = value, max(best[i], value)
            n_leaders += 1
    return n_leaders
