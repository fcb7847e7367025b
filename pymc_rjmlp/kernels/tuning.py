"""Turning leads into a plan: which patterns are hot, in which blocks, visited how often."""

from typing import NamedTuple

import numpy as np

from pymc_rjmlp.kernels.jit import NEVER
from pymc_rjmlp.kernels.lanes import N_LANES
from pymc_rjmlp.kernels.leads import Leads
from pymc_rjmlp.kernels.state import ANY, COLD, MAX_FOCUS, MAX_ROWS, TICKETS_EACH, Chain
from pymc_rjmlp.kernels.survey import likeness_to_leaders

HOT = 0.004  # the promise at which a pattern earns a place in a block
_LEADING = 0.03  # and at which it may lead a group
_ALIKE, _LINKED = 0.3, 0.1  # squared correlations that put patterns in a group, and join groups
_MAX_LEADERS = 256
_BLOCK_SIZE, _FOCUS_SIZE = 128, 80
_PAIRS_PER_SIGNAL, _PAIRS_IN_FOCUS = 0.2, 0.3  # moves per sweep, if nothing is stuck


class Anchored(NamedTuple):
    """Patterns, each with its weight as an anchor: the pair moves per sweep that it adds."""

    patterns: np.ndarray
    anchors: np.ndarray


def make_plan(chain: Chain, leads: Leads) -> None:
    """Plan the informed moves."""
    weight, available = (
        np.maximum(leads.promise, leads.inclusion),
        chain.menu.log_weight > NEVER / 2,
    )
    few = np.count_nonzero(available) <= 24
    hot = np.flatnonzero(available & ((weight > HOT) | (leads.stuck > 0) | few))
    hot = hot[np.argsort(-(weight[hot] + 100 * leads.inclusion[hot]), kind="stable")]
    hot = hot[np.cumsum(_widths(chain, hot)) <= chain.block.work.shape[1] - N_LANES]
    may_lead = np.maximum(weight[hot], leads.stuck[hot]) > _LEADING
    group = _group(chain, hot, leads.inclusion[hot], may_lead)
    order = np.lexsort((chain.menu.rank[hot], group))
    hot, group = hot[order], np.unique(group[order], return_inverse=True)[1]
    inclusion, stuck = leads.inclusion[hot], leads.stuck[hot]
    occupancy, anchors = np.bincount(group, inclusion), _as_anchors(weight[hot])
    anchors *= (_PAIRS_PER_SIGNAL * (0.1 + occupancy) / np.bincount(group, anchors))[group]
    # Half of a stuck pattern's moves are in its block and half in the focus, within a budget.
    stuck *= 0.6 * min(1.0, (1.0 + anchors.sum()) / max(stuck.sum(), 1e-9))
    focus = np.argsort(-(inclusion + stuck), kind="stable")[: _FOCUS_SIZE * (len(occupancy) > 1)]
    focus = focus[np.cumsum(_widths(chain, hot[focus])) <= MAX_FOCUS]
    in_focus = _as_anchors(inclusion[focus])
    in_focus *= _PAIRS_IN_FOCUS / max(in_focus.sum(), 1e-9)
    blocks = Anchored(hot, anchors + stuck), np.bincount(group), (occupancy + 1.5).astype(int)
    write_plan(chain, *blocks, Anchored(hot[focus], in_focus + stuck[focus]), weight)


def _widths(chain: Chain, patterns: np.ndarray) -> np.ndarray:
    return chain.menu.start[patterns + 1] - chain.menu.start[patterns]


def _as_anchors(weight: np.ndarray) -> np.ndarray:
    """Nearly even, since single moves already reach the pairs that hold a likely pattern."""
    return np.sqrt(np.minimum(weight, 0.1)) + 0.03


def _group(
    chain: Chain, hot: np.ndarray, inclusion: np.ndarray, may_lead: np.ndarray
) -> np.ndarray:
    """Block numbers for the hot patterns, such that rivals for one signal share a block.

    Patterns gather round leaders. Linked groups then merge, closest first, while they stay small.
    """
    likeness = np.zeros((min(int(may_lead.sum()), _MAX_LEADERS) + 2, len(hot)))
    n_leaders = likeness_to_leaders(chain, hot, may_lead, _ALIKE, likeness[1:])
    likeness[0] = _LINKED  # group 0 takes what is like no leader
    group = likeness[: n_leaders + 1].argmax(axis=0)
    sizes, block = np.bincount(group, minlength=1), np.arange(n_leaders + 1)
    if n_leaders > 1:
        order = np.argsort(group, kind="stable")
        link = np.maximum.reduceat(likeness[1 : n_leaders + 1, order], sizes.cumsum()[:-1], axis=1)
        link = np.maximum(link, link.T)
        first, second = np.nonzero(np.triu(link > _LINKED, 1))
        # Links count for more between groups that are often active.
        activity = np.sqrt(np.bincount(group, inclusion)[1:] + 0.003)
        strength = link[first, second] * activity[first] * activity[second]
        closest = np.argsort(-strength, kind="stable")
        for i, j in (1 + np.column_stack([first, second])[closest]).tolist():
            a, b = block[i], block[j]
            if a != b and sizes[a] + sizes[b] <= _BLOCK_SIZE:
                sizes[a] += sizes[b]
                block[block == b] = a
    group = block[group]
    # A visit has a fixed cost, so groups that are small and rarely active share a block.
    is_minor = (np.bincount(group) <= 24) & (np.bincount(group, inclusion) < 0.2)
    minor = np.flatnonzero(is_minor[group] | (group == 0))
    minor = minor[np.lexsort((chain.menu.rank[hot[minor]], group[minor]))]
    group[minor] = n_leaders + 1 + np.arange(len(minor)) // _BLOCK_SIZE
    return group


def write_plan(
    chain: Chain,
    hot: Anchored,
    sizes: np.ndarray,
    n_seats: np.ndarray,
    focus: Anchored,
    proposal: np.ndarray,
) -> None:
    """Cut `hot` into blocks of these sizes, and set the focus and each pattern's lottery weight.

    Any choice leaves the posterior as it is, and affects only how fast it is explored.
    """
    plan, shelf, n_hot = chain.plan, chain.shelf, len(hot.patterns)
    before = plan.hot[: plan.n["hot"]]
    plan.place[before] = plan.focus_place[before] = -1
    both, anchors = map(np.concatenate, zip(hot, focus, strict=True))
    ends = np.cumsum([0, *sizes, len(focus.patterns)])
    entries = np.concatenate([[0], np.cumsum(_widths(chain, both))])[ends]
    bounds = ends[:-1], ends[1:], entries[:-1], entries[1:], [*n_seats, 0]
    plan.blocks[: len(sizes) + 1].T[:] = bounds
    plan.hot[: len(both)], plan.anchors[1 : len(both) + 1] = both, np.cumsum(anchors)
    plan.place[hot.patterns] = np.arange(n_hot)
    plan.focus_place[focus.patterns] = np.arange(n_hot, len(both))
    plan.n["hot"], plan.n["blocks"] = n_hot, len(sizes)

    stride = max(int(entries[-1]), 1)
    n_rows = min((len(shelf.rows) - int(shelf.n["spare"]) - N_LANES) // stride, MAX_ROWS)
    shelf.n["stride"], shelf.n["wrap"] = stride, 2 ** (n_rows.bit_length() - 1) - 1
    shelf.tags[: len(sizes) + 1] = 0

    available = chain.menu.log_weight > NEVER / 2
    for kind, offered in ((COLD, available & (plan.place < 0)), (ANY, available)):
        # One ticket each keeps every pattern within reach, whatever tuning made of it.
        share, n_more = proposal * offered, (TICKETS_EACH - 1) * np.count_nonzero(offered)
        plan.tickets[kind] = offered + share * (n_more / (share.sum() + 1e-3))
        owners = np.repeat(np.arange(len(share), dtype=np.int32), plan.tickets[kind])
        plan.lottery[kind, : len(owners)], plan.n_tickets[kind] = owners, len(owners)
