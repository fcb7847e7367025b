"""A short search with default priors, run once per trait and shared by all of its chains."""

from typing import NamedTuple

import numpy as np

from pymc_rjmlp.kernels.design import Design
from pymc_rjmlp.kernels.draws import set_patterns
from pymc_rjmlp.kernels.jit import NEVER
from pymc_rjmlp.kernels.leads import Leads
from pymc_rjmlp.kernels.priors import PoolPrior, default_g_prior, normalise_within
from pymc_rjmlp.kernels.sampler import Sampler
from pymc_rjmlp.kernels.state import Chain, Response, new_chain


class Pilot(NamedTuple):
    """A good structure, and what the search has learned of each pattern."""

    patterns: np.ndarray
    leads: Leads

    @classmethod
    def none(cls, n_patterns: int) -> "Pilot":
        return cls(np.zeros(0, np.int64), Leads.none(n_patterns))

    @property
    def cap(self) -> int:
        """A size far above any that the posterior will reach."""
        return 2 * len(self.patterns) + 20


class Weights(NamedTuple):
    """One trait's prior weights, over the patterns that are on offer to it.

    candidates: those with a pattern on offer. log_candidate: their log weights.
    log_within: (n_patterns,) a pattern's log share of its candidate, or −inf.
    log_pattern: (n_patterns,) the sum of the two, or NEVER.
    """

    candidates: np.ndarray
    log_candidate: np.ndarray
    log_within: np.ndarray
    log_pattern: np.ndarray


def combine_weights(
    candidate: np.ndarray, log_candidate: np.ndarray, log_pattern: np.ndarray
) -> Weights:
    """Normalise weights given per candidate and per pattern, where −inf withdraws either."""
    within = normalise_within(log_pattern, candidate)
    total = np.maximum(within + log_candidate[candidate], NEVER)
    offered = np.flatnonzero(np.bincount(candidate, total > NEVER))
    return Weights(offered, log_candidate[offered], within, total)


def default_chain(design: Design, response: Response, weights: Weights, cap: int) -> Chain:
    """An empty chain that learns g under its default prior."""
    chain = new_chain(design.gram, design.menu(weights.log_pattern), response, cap, design.width)
    restart(chain)
    return chain


def restart(chain: Chain) -> None:
    """Forget all that `Sampler.start` does not replace, so that a new chain can use the memory."""
    n_observed = np.count_nonzero(chain.gram.weight)
    chain.prior["g_shape"], chain.prior["g_scale"] = default_g_prior(int(n_observed))
    chain.prior["g"] = 2 * chain.prior["g_scale"]
    chain.block.n["effort"] = chain.tally.moves[:] = 0.0


def default_sampler(chain: Chain, weights: Weights, rng: np.random.Generator) -> Sampler:
    """A sampler of one chain under the default size prior."""
    cap = len(chain.log_size) - 3
    prior = PoolPrior([weights.log_candidate], 0, [cap], cap)
    return Sampler([chain], prior.table(prior.exponential_rate.log_size), rng)


def run_pilot(
    design: Design, response: Response, weights: Weights, start: np.ndarray | None = None
) -> Pilot:
    """Climb from the empty structure, or from `start`, and then look for masked pairs.

    The seed is fixed: the result steers proposals and sets the cap, and must be the same for every
    chain and for every grouping of the traits.
    """
    rng = np.random.default_rng(0)
    limit = min(len(weights.candidates), max(design.df // 2, 1))
    patterns, cap = np.zeros(0, np.int64) if start is None else start, 0
    while True:
        cap = min(limit, max(2 * cap, 2 * len(patterns), 32))
        chain = default_chain(design, response, weights, cap)
        sampler = default_sampler(chain, weights, rng)
        set_patterns(chain, patterns)
        sampler.climb(search_pairs=True)
        (patterns,) = sampler.patterns
        if len(patterns) < cap - 4 or cap == limit:
            sampler.explore()
            design.make_room(int(chain.shelf.n["stride"]))
            return Pilot(patterns, sampler.leads[0])
