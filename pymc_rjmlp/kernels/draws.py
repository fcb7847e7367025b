"""From moves to draws: sweeps, and then move R."""

from typing import NamedTuple

import numpy as np

from pymc_rjmlp.kernels.evidence import current_log_evidence, set_g, update_g
from pymc_rjmlp.kernels.informed import informed_sweep
from pymc_rjmlp.kernels.jit import inlined, inner, kernel
from pymc_rjmlp.kernels.pointers import by_reference
from pymc_rjmlp.kernels.shelf import shelve_hot
from pymc_rjmlp.kernels.state import MOVES, Chain
from pymc_rjmlp.kernels.structure import refactor
from pymc_rjmlp.kernels.tally import count_sweep, empty_tally

_N_MOVES = len(MOVES)
_UNUSED_STREAM = np.random.default_rng(0)
SPARE_VISITED = 12
G, SIGMA2, LOG_EVIDENCE, DEFICIT = range(4)


class Draws(NamedTuple):
    """Draws of one trait; every array starts with (n_draws,).

    patterns: (…, slots) sorted, padded with −1. effects: (…, slots, width), on a basis only.
    scalars: (…, 4) named by the constants above; DEFICIT counts the columns outside the basis.
    visited, mass: a sparse, unbiased estimate of inclusion over all moves since the last draw.
    acceptance: (…, len(MOVES)), cumulative.
    """

    patterns: np.ndarray
    effects: np.ndarray
    scalars: np.ndarray
    visited: np.ndarray
    mass: np.ndarray
    acceptance: np.ndarray


def new_draws(chain: Chain, n_draws: int) -> Draws:
    n_slots, width = len(chain.log_size) - 3, len(chain.block.small)
    n_visited = n_slots + SPARE_VISITED
    return Draws(
        patterns=np.full((n_draws, n_slots), -1, np.int32),
        effects=np.zeros((n_draws, n_slots, width)),
        scalars=np.zeros((n_draws, 4)),
        visited=np.full((n_draws, n_visited), -1, np.int32),
        mass=np.zeros((n_draws, n_visited), np.float32),
        acceptance=np.zeros((n_draws, _N_MOVES), np.float32),
    )


@inlined
def _move_r(chain: Chain, rng: np.random.Generator, effects: np.ndarray) -> float:
    """Draw σ², which is returned, and then the effects of the basis columns.

    σ² ~ InverseGamma((ν+df)/2, (γ + y'y − s·y'Py)/2),   a ~ N(s·â, s·σ²·(D'D)⁻¹)
    """
    state, prior, menu = chain.structure, chain.prior, chain.menu
    shrink = prior.g / (1.0 + prior.g)
    total = prior.gamma + chain.response.now.total
    left = max(total - shrink * state.n.explained, 1e-15 * total)
    sigma2 = 0.5 * left / rng.standard_gamma(prior.power)
    solution = state.cholesky[state.n.rank]  # the first unused row
    slot = state.n.active - 1
    for i in range(state.n.rank - 1, -1, -1):
        value = shrink * state.fitted[i, 0] + np.sqrt(shrink * sigma2) * rng.standard_normal()
        for below in range(i + 1, state.n.rank):
            value -= state.cholesky[below, i] * solution[below]
        solution[i] = value / state.cholesky[i, i]
        while state.pattern[slot] != state.owner[i]:
            slot -= 1
        place = 0
        while menu.column[menu.start[state.owner[i]] + place] != state.basis[i]:
            place += 1
        effects[slot, place] = solution[i]
    return sigma2


@inner
def _sweep_and_record(
    chain: Chain, rng: np.random.Generator, informed: bool, n_sweeps: int, out: Draws, draw: int
) -> None:
    state, scalars, moves = chain.structure, out.scalars[draw], chain.tally.moves
    for _ in range(n_sweeps):
        if informed:
            informed_sweep(chain, rng)
        count_sweep(chain, informed)
        if chain.prior.g_shape > 0:
            update_g(chain.prior, chain.response.now, state.n, rng)
    refactor(chain)
    for slot in range(state.n.active):
        out.patterns[draw, slot] = state.pattern[slot]
    scalars[G] = chain.prior.g
    scalars[LOG_EVIDENCE] = current_log_evidence(chain.prior, state.n)
    scalars[DEFICIT] = state.n.columns - state.n.rank
    if chain.prior.g > 0:
        scalars[SIGMA2] = _move_r(chain, rng, out.effects[draw])
    empty_tally(chain, rng, out.visited[draw], out.mass[draw])
    for move in range(_N_MOVES):
        out.acceptance[draw, move] = moves[1, move] / max(moves[0, move], 1.0)


@kernel
def advance(
    whole_chain: Chain, rng: np.random.Generator, informed: bool, n_sweeps: int, whole_out: Draws
) -> None:
    """Fill `out`, with `n_sweeps` sweeps before each draw; unless `informed`, of g alone.

    Patterns, response and priors may have been changed from outside since the last call. Where g is
    zero the evidence's terms are the caller's, and so is move R.
    """
    chain, out = by_reference(whole_chain), by_reference(whole_out)
    if chain.prior.g > 0:
        set_g(chain.prior, chain.response.now, chain.prior.g)
    refactor(chain)
    if informed:
        shelve_hot(chain)
    for draw in range(len(out.patterns)):
        _sweep_and_record(chain, rng, informed, n_sweeps, out, draw)


def set_patterns(chain: Chain, patterns: np.ndarray) -> None:
    """Put a chain at a given legal structure."""
    chain.structure.taken[:] = False
    chain.structure.pattern[: len(patterns)] = patterns
    chain.structure.n["active"] = len(patterns)
    advance(chain, _UNUSED_STREAM, False, 0, new_draws(chain, 0))
