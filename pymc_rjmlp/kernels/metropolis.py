"""Moves with an acceptance step: the source report's uniform ones, and transfers within a pool."""

from typing import NamedTuple

import numpy as np

from pymc_rjmlp.kernels.arithmetic import pick
from pymc_rjmlp.kernels.evidence import current_log_evidence
from pymc_rjmlp.kernels.jit import NEVER, as_int, inlined, inner, kernel
from pymc_rjmlp.kernels.pointers import by_reference
from pymc_rjmlp.kernels.state import ADD, ANY, CHANGE, DROP, MODIFY, Chain
from pymc_rjmlp.kernels.structure import add, drop
from pymc_rjmlp.kernels.tally import count_sweep

_MOVES_PER_SWEEP = 20


class Choices(NamedTuple):
    """A trait's candidates, for drawing uniformly.

    Candidate c has the patterns `patterns[start[c]:start[c+1]]`; `of_pattern` is the reverse.
    """

    start: np.ndarray
    patterns: np.ndarray
    of_pattern: np.ndarray


class Others(NamedTuple):
    """The pool's other traits: their candidates, active patterns, and those that may be dropped."""

    q: int
    k: int
    q_d: int


def list_choices(chain: Chain) -> Choices:
    offered = np.flatnonzero(chain.menu.log_weight > NEVER / 2)
    local = np.unique(chain.menu.candidate[offered], return_inverse=True)[1]
    of_pattern = np.full(len(chain.menu.candidate), -1)
    of_pattern[offered] = local
    start = np.concatenate([[0], np.bincount(local).cumsum()])
    return Choices(start, offered[np.argsort(local, kind="stable")], of_pattern)


@inner
def _exchange(chain: Chain, old: int, new: int) -> float:
    """Drop one pattern and add another (−1 for none). Returns the change in weight and evidence."""
    change = -current_log_evidence(chain.prior, chain.structure.n)
    if old >= 0:
        drop(chain, old)
        change -= chain.menu.log_weight[old]
    if new >= 0:
        add(chain, new)
        change += chain.menu.log_weight[new]
    chain.block.n.effort += 150 + chain.structure.n.rank**2
    return change + current_log_evidence(chain.prior, chain.structure.n)


@inlined
def _accepts(rng: np.random.Generator, log_ratio: float) -> bool:
    return np.log(1.0 - rng.random()) < log_ratio


@inner
def _jump_chances(log_size: np.ndarray, q: int, k: int) -> tuple[float, float]:
    """The report's a_k and d_k: c·min(1, p(k±1)/p(k)) with c = 1/3, p being the prior of k."""
    up = down = 0.0
    if k < q and log_size[k + 1] > NEVER:
        up = np.exp(min(0.0, log_size[k + 1] - log_size[k] + np.log((q - k) / (k + 1))))
    if k > 0 and log_size[k - 1] > NEVER:
        down = np.exp(min(0.0, log_size[k - 1] - log_size[k] + np.log(k / (q - k + 1))))
    return up / 3, down / 3


@inner
def _pick_inactive(chain: Chain, rng: np.random.Generator, choices: Choices) -> int:
    """A uniform pattern of a uniform inactive candidate, of which there must be one."""
    while True:
        candidate = pick(rng, len(choices.start) - 1)
        low = choices.start[candidate]
        pattern = choices.patterns[low + pick(rng, choices.start[candidate + 1] - low)]
        if not chain.structure.taken[chain.menu.candidate[pattern]]:
            return pattern


@inner
def _propose_uniformly(
    chain: Chain, rng: np.random.Generator, choices: Choices, move: int, log_size: float
) -> None:
    """Finish a move. `log_size` holds the terms of its ratio that depend on sizes.

    A new pattern is one of its candidate's m, so its 1/m belongs in the proposal. The report leaves
    that out, and so counts the prior's 1/m twice.
    """
    state, log_ratio = chain.structure, log_size
    old = new = as_int(-1)
    chain.tally.moves[0, move] += 1
    if move != ADD:
        old = state.pattern[pick(rng, state.n.active)]
        candidate = choices.of_pattern[old]
        low, n_patterns = choices.start[candidate], choices.start[candidate + 1]
        n_patterns -= low
        if move == MODIFY:
            if n_patterns == 1:
                return
            new = choices.patterns[low + pick(rng, n_patterns - 1)]
            new = choices.patterns[low + n_patterns - 1] if new == old else new
        else:
            log_ratio -= np.log(n_patterns)
    if move == ADD or move == CHANGE:  # noqa: SIM109
        if state.n.active == len(choices.start) - 1:
            return
        new = _pick_inactive(chain, rng, choices)
        candidate = choices.of_pattern[new]
        log_ratio += np.log(choices.start[candidate + 1] - choices.start[candidate])
    if _accepts(rng, log_ratio + _exchange(chain, old, new)):
        chain.tally.moves[1, move] += 1
    else:
        _exchange(chain, new, old)


@kernel
def uniform_moves(
    whole_chain: Chain,
    rng: np.random.Generator,
    whole_choices: Choices,
    log_size: np.ndarray,
    others: Others,
    min_active: int,
    n_sweeps: int,
) -> None:
    """The report's moves, with corrected ratios. With equal weights and a Poisson size they are

        A: L·(k+1)/q_d(new)      D: L·q_d(old)/k      C and M: L

    where L is the ratio of evidences and q_d counts the active patterns that may be dropped. An A
    or a D that falls on another trait of the pool is left for that trait's turn.
    """
    chain, choices = by_reference(whole_chain), by_reference(whole_choices)
    own_q = len(choices.start) - 1
    q = others.q + own_q
    for turn in range(n_sweeps * _MOVES_PER_SWEEP):
        if turn > 0 and turn % _MOVES_PER_SWEEP == 0:
            count_sweep(chain, False)
        own_k = chain.structure.n.active
        k, own_q_d = others.k + own_k, own_k if own_k > min_active else 0
        up, down = _jump_chances(log_size, q, k)
        point, log_ratio = rng.random(), 0.0
        if point < up:
            if pick(rng, q - k) >= own_q - own_k or own_k == len(chain.log_size) - 3:
                continue
            backward = _jump_chances(log_size, q, k + 1)[1] / (others.q_d + own_k + 1)
            move, log_ratio = ADD, log_size[k + 1] - log_size[k] + np.log(backward * (q - k) / up)
        elif point < up + down:
            q_d = others.q_d + own_q_d
            if pick(rng, q_d) >= own_q_d:
                continue
            backward = _jump_chances(log_size, q, k - 1)[0] / (q - k + 1)
            move, log_ratio = DROP, log_size[k - 1] - log_size[k] + np.log(backward * q_d / down)
        elif own_k > 0:
            move = CHANGE + pick(rng, 2)
        else:
            continue
        _propose_uniformly(chain, rng, choices, move, log_ratio)


@kernel
def transfer(
    whole_giver: Chain, whole_taker: Chain, rng: np.random.Generator, min_active: int
) -> None:
    """Hand a place from one trait to another. A pool at its size limit has no other way to."""
    giver, taker = by_reference(whole_giver), by_reference(whole_taker)
    n_giver, n_taker = giver.structure.n.active, taker.structure.n.active
    if n_giver <= min_active or n_taker == len(taker.log_size) - 3:
        return
    back, forth, none = giver.plan, taker.plan, as_int(-1)
    old = giver.structure.pattern[pick(rng, n_giver)]
    new = as_int(forth.lottery[ANY, pick(rng, forth.n_tickets[ANY])])
    if taker.structure.taken[taker.menu.candidate[new]]:
        return
    backward = back.tickets[ANY, old] / back.n_tickets[ANY] / (n_taker + 1)
    forward = forth.tickets[ANY, new] / forth.n_tickets[ANY] / n_giver
    change = _exchange(giver, old, none) + _exchange(taker, none, new)
    if not _accepts(rng, change + np.log(backward / forward)):
        _exchange(giver, none, old)
        _exchange(taker, new, none)
