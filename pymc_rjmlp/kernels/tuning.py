"""Turning surveys into a plan: which patterns are hot, in which blocks, visited how often."""

import numpy as np
from scipy.special import expit

from pymc_rjmlp.kernels.draws import advance, new_draws
from pymc_rjmlp.kernels.jit import NEVER
from pymc_rjmlp.kernels.state import ANY, COLD, Chain
from pymc_rjmlp.kernels.survey import group_alike, survey

HOT = 3e-3  # the promise at which a pattern earns a place in a block
_ALIKE = 0.1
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
    group = np.zeros(len(hot), np.int64)
    group_alike(chain, hot, _ALIKE, np.zeros(len(hot)), group)

    if inclusion is None:
        inclusion = np.zeros(len(promise))
        inclusion[active_patterns(chain)] = 1.0
    # A visit has a fixed cost, so groups that are small and rarely active share a block.
    minor = (np.bincount(group) <= 8) & (np.bincount(group, inclusion[hot]) < 0.3)
    in_minor = minor[group]
    by_group = np.flatnonzero(in_minor)[np.argsort(group[in_minor], kind="stable")]
    group[by_group] = len(minor) + np.arange(len(by_group)) // 64
    order = np.lexsort((menu.rank[hot], group))
    hot, group = hot[order], np.unique(group[order], return_inverse=True)[1]
    sizes, occupancy = np.bincount(group), np.bincount(group, inclusion[hot])

    plan.place[:] = -1
    plan.place[hot] = np.arange(len(hot))
    plan.hot[: len(hot)] = hot
    n_moves = 1 + np.round(1.5 * occupancy)
    plan.blocks[: len(sizes)] = np.column_stack([sizes.cumsum() - sizes, sizes.cumsum(), n_moves])
    plan.anchors[1 : len(hot) + 1] = np.cumsum(np.sqrt(weight[hot]) + 10 * inclusion[hot] + 0.02)
    plan.n["hot"], plan.n["blocks"] = len(hot), len(sizes)
    for kind, offered in ((COLD, available & (plan.place < 0)), (ANY, available)):
        # The even part keeps every pattern within reach, whatever tuning made of it.
        share = weight * offered
        share += offered * (0.2 * share.sum() + 1e-3) / max(np.count_nonzero(offered), 1)
        np.cumsum(share, out=plan.proposals[kind, 1:])


def as_probability(log_ratios: np.ndarray) -> np.ndarray:
    """Promise on a scale that still ranks patterns far better than the current structure."""
    return expit(log_ratios) + 1e-3 * np.log1p(np.maximum(log_ratios, 0.0))
