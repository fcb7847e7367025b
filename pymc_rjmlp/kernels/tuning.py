"""Turning surveys into a plan: which patterns are hot, in which blocks, visited how often."""

import numpy as np
from scipy.special import expit

from pymc_rjmlp.kernels.draws import advance, new_draws
from pymc_rjmlp.kernels.jit import NEVER
from pymc_rjmlp.kernels.state import ANY, COLD, Chain
from pymc_rjmlp.kernels.survey import likeness_to_leaders, survey

HOT = 0.01  # the promise at which a pattern earns a place in a block
_ALIKE, _LINKED = 0.3, 0.1  # squared correlations that put patterns in a group, and join groups
_MAX_LEADERS = 256
_BLOCK_SIZE = 96
_NO_ANCHORS = np.zeros(0, np.int64)


def active_patterns(chain: Chain) -> np.ndarray:
    return chain.structure.pattern[: chain.structure.n["active"]].copy()


def set_patterns(chain: Chain, patterns: np.ndarray) -> None:
    """Put a chain at a given legal structure."""
    chain.structure.taken[:] = False
    chain.structure.pattern[: len(patterns)] = patterns
    chain.structure.n["active"] = len(patterns)
    advance(chain, np.random.default_rng(0), False, 0, new_draws(chain, 0))


def log_promise(
    chain: Chain, rng: np.random.Generator, anchors: np.ndarray = _NO_ANCHORS
) -> np.ndarray:
    """Survey the catalog from the chain's structure, whose own patterns rate zero."""
    ratios = np.full(len(chain.plan.place), NEVER)
    active = active_patterns(chain)
    work = np.zeros((2, len(chain.plan.hot) + len(active) + 1))
    survey(chain, rng, active, anchors[np.argsort(chain.menu.rank[anchors])], work, ratios)
    ratios[active] = 0.0
    return ratios


def make_plan(chain: Chain, promise: np.ndarray, inclusion: np.ndarray | None = None) -> None:
    """Plan the informed moves, from each pattern's promise (as a probability) and, once the chain
    has run for a while, its inclusion so far."""
    plan, menu = chain.plan, chain.menu
    available = menu.log_weight > NEVER / 2
    weight = promise if inclusion is None else np.maximum(promise, inclusion)
    few = np.count_nonzero(available) <= 24
    hot = np.flatnonzero(available & ((weight > HOT) | few))
    lead = weight if inclusion is None else weight + 100 * inclusion
    hot = hot[np.argsort(-lead[hot], kind="stable")]
    hot = hot[np.cumsum(menu.start[hot + 1] - menu.start[hot]) <= len(plan.hot)]
    if inclusion is None:
        inclusion = np.zeros(len(promise))
        inclusion[active_patterns(chain)] = 1.0
    group = _group(chain, hot, inclusion[hot])
    order = np.lexsort((menu.rank[hot], group))
    blocks = np.split(hot[order], np.flatnonzero(np.diff(group[order])) + 1) if len(hot) else []
    occupancy = np.array([inclusion[block].sum() for block in blocks])
    anchor = 0.25 * np.sqrt(weight) + 3 * np.sqrt(inclusion) + 0.02
    n_pairs = 0.5 * (0.1 + occupancy)
    write_plan(chain, blocks, 1 + (occupancy + 0.3).astype(int), n_pairs, weight, anchor)


def _group(chain: Chain, hot: np.ndarray, inclusion: np.ndarray) -> np.ndarray:
    """Block numbers for the hot patterns, such that rivals for one signal share a block.

    Patterns gather round leaders. Linked groups then merge, closest first, while they stay small.
    """
    if not len(hot):
        return np.zeros(0, np.int64)
    likeness = np.zeros((min(len(hot), _MAX_LEADERS) + 1, len(hot)))
    n_leaders = likeness_to_leaders(chain, hot, _ALIKE, likeness)
    group = likeness[:n_leaders].argmax(axis=0)
    order, sizes = np.argsort(group, kind="stable"), np.bincount(group)
    link = np.maximum.reduceat(likeness[:n_leaders, order], sizes.cumsum() - sizes, axis=1)
    first, second = np.nonzero(np.triu(np.maximum(link, link.T) > _LINKED, 1))
    # Links count for more between groups that are often active.
    activity = np.sqrt(np.bincount(group, inclusion) + 0.003)
    strength = np.maximum(link, link.T)[first, second] * activity[first] * activity[second]
    block = np.arange(n_leaders)
    for i in np.argsort(-strength, kind="stable").tolist():
        a, b = block[first[i]], block[second[i]]
        if a != b and sizes[a] + sizes[b] <= _BLOCK_SIZE:
            sizes[a] += sizes[b]
            block[block == b] = a
    group = block[group]
    # A visit has a fixed cost, so groups that are small and rarely active share a block.
    minor = np.flatnonzero(
        ((np.bincount(group) <= 24) & (np.bincount(group, inclusion) < 0.2))[group]
    )
    minor = minor[np.argsort(group[minor], kind="stable")]
    group[minor] = n_leaders + np.arange(len(minor)) // _BLOCK_SIZE
    return group


def write_plan(
    chain: Chain,
    blocks: list[np.ndarray],
    n_moves: np.ndarray,
    n_pairs: np.ndarray,
    proposal: np.ndarray,
    anchor: np.ndarray,
) -> None:
    """Set the blocks, their moves per sweep, and each pattern's weights as proposal and anchor.

    Any choice leaves the posterior as it is, and affects only how fast it is explored.
    """
    plan, available = chain.plan, chain.menu.log_weight > NEVER / 2
    hot, end = np.concatenate([np.zeros(0, np.int64), *blocks]), 0
    for row, block, n in zip(plan.blocks, blocks, n_moves, strict=False):
        row[:] = end, (end := end + len(block)), n
    plan.pairs[: len(blocks)] = n_pairs
    plan.place[:] = -1
    plan.place[hot] = np.arange(len(hot))
    plan.hot[: len(hot)] = hot
    plan.anchors[1 : len(hot) + 1] = np.cumsum(anchor[hot])
    plan.n["hot"], plan.n["blocks"] = len(hot), len(blocks)
    for kind, offered in ((COLD, available & (plan.place < 0)), (ANY, available)):
        # The even part keeps every pattern within reach, whatever tuning made of it.
        share = proposal * offered
        share += offered * ((0.2 * share.sum() + 1e-3) / max(np.count_nonzero(offered), 1))
        np.cumsum(share, out=plan.proposals[kind, 1:])


def as_probability(log_ratios: np.ndarray) -> np.ndarray:
    """Promise on a scale that still ranks patterns far better than the current structure."""
    return expit(log_ratios) + 1e-3 * np.log1p(np.maximum(log_ratios, 0.0))
