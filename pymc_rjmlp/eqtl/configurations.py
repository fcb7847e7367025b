"""The posterior over one transcript's configurations of cis-eQTLs."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from pymc_rjmlp.eqtl.thinning import thin
from pymc_rjmlp.kernels.columns import Sources
from pymc_rjmlp.kernels.design import Design, Layout
from pymc_rjmlp.kernels.pilot import combine_weights, default_chain, default_sampler
from pymc_rjmlp.kernels.sampler import Sampler
from pymc_rjmlp.kernels.state import Chain
from pymc_rjmlp.kernels.tuning import make_plan

MAX_EQTLS = 10
ALTERNATIVES = 0.8  # SNPs correlated beyond this stand for one signal
RESOLUTION = 1 / 128  # rarer configurations are represented by a balanced sample
_FIRST_DRAWS = 128
_FEW_SNPS = 64
_PAIRS = np.tril_indices(MAX_EQTLS, -1)
_LOG_G = np.arange(-3.0, 14.0, 0.5)  # around the scale of g's prior


class Configurations(NamedTuple):
    """A transcript's configurations, the most probable first.

    snps: (n, width) padded with −1. effects: beside them, the joint least squares effects.
    probability: (n,) which sums to the probability of any cis-eQTL.
    """

    snps: np.ndarray
    probability: np.ndarray
    effects: np.ndarray


def window_design(
    sources: Sources, snps: np.ndarray, observed: np.ndarray, covariates: np.ndarray
) -> Design:
    """A design with each of `snps`, which are rows of `sources`, as a candidate."""
    calls, mean, dense, _ = sources
    if len(calls):
        calls, mean = calls[snps], mean[snps]
    else:
        dense = dense[snps]
    each = np.arange(len(snps))
    factors = np.column_stack([each, np.full(len(snps), -1)]).astype(np.int32)
    own = Sources(calls, mean, dense, factors)
    return Design(Layout(own, np.arange(len(snps) + 1), each, each, each), observed, covariates)


def find_configurations(
    design: Design,
    expression: np.ndarray,
    rng: np.random.Generator,
    n_draws: int = 1024,
    resolution: float = RESOLUTION,
) -> Configurations | None:
    """Sample the default model of a trait, with `expression` (n_individuals,) as that trait.

    A configuration with two SNPs that are alternatives has prior probability zero. The draws give
    the probability of each configuration of several SNPs, and the rest is divided exactly among
    the single SNPs and the empty configuration. A transcript gets up to `n_draws` draws, in
    proportion to the probability of several SNPs. None if no SNP, or the expression, varies.
    """
    response = design.new_response()
    design.respond(response, expression[None])
    n_varying = int(design.varies.sum())
    floor = 1e-12 * (design.weight @ expression**2)
    if not n_varying or design.df < 3 or response.now["total"] <= floor:
        return None
    candidate = design.layout.candidate
    log_weight = np.where(design.varies, 0.0, -np.inf)
    weights = combine_weights(candidate, np.zeros(len(candidate)), log_weight)
    chain = default_chain(design, response, weights, min(MAX_EQTLS, n_varying, design.df // 2))
    sampler = default_sampler(chain, weights, rng)
    _prepare(sampler, len(candidate))

    drawn = _draw(sampler, design, _FIRST_DRAWS)
    share = np.count_nonzero(drawn[:, 1] >= 0) / max(len(drawn), 1)
    if (more := int(n_draws * share) - _FIRST_DRAWS) > 0:
        drawn = np.concatenate([drawn, _draw(sampler, design, more)])
    several = drawn[drawn[:, 1] >= 0]
    # Half a draw keeps the single SNPs on offer even where the chain never held just one.
    total = len(drawn) + 0.5
    single = _single_snp_posterior(chain, sampler.log_size) * (1 - len(several) / total)
    snps, probability = thin(single, several, 1 / total, resolution, rng)
    return Configurations(snps, probability, _joint_effects(chain, design, snps))


def _prepare(sampler: Sampler, n_snps: int) -> None:
    if n_snps <= _FEW_SNPS:  # scanning them all costs less than choosing among them
        make_plan(sampler.chains[0], np.ones(n_snps), np.full(n_snps, 1 / n_snps))
        sampler.draw(1, 16)
        return
    sampler.climb()
    sampler.tune(25)
    sampler.tune(1)


def _draw(sampler: Sampler, design: Design, n_draws: int) -> np.ndarray:
    """Sorted configurations (at most n_draws, MAX_EQTLS), without those that hold alternatives."""
    patterns = sampler.draw(n_draws, 1)[0].patterns
    drawn = np.full((n_draws, MAX_EQTLS), -1)
    drawn[:, : patterns.shape[1]] = patterns
    later, earlier = _PAIRS
    row, pair = np.nonzero(drawn[:, later] >= 0)
    a, b, norm = drawn[row, later[pair]], drawn[row, earlier[pair]], design.gram.norm
    alike = design.products(a, b) ** 2 > ALTERNATIVES**2 * norm[a] * norm[b]
    return np.delete(drawn, row[alike], axis=0)


def _single_snp_posterior(chain: Chain, log_size: np.ndarray) -> np.ndarray:
    """Each SNP's probability of being the only eQTL, given that there is at most one.

    BF = ∫ (1+g)^(−1/2) (1 − r² g/(1+g))^(−df/2) p(g) dg, summed over a grid on log g.
    """
    norm, now, prior = chain.gram.norm, chain.response.now, chain.prior
    varies = norm > 0
    r2 = chain.response.cross[varies, 0] ** 2 / norm[varies] / now["total"]
    g = prior["g_scale"] * np.exp(_LOG_G)
    log_prior = -prior["g_shape"] * _LOG_G - np.exp(-_LOG_G)
    log_prior += np.log(_LOG_G[1] - _LOG_G[0]) - gammaln(prior["g_shape"])
    terms = np.log1p(np.minimum(r2, 1.0)[:, None] * (-g / (1 + g))) * (-now["df"] / 2)
    terms += log_prior - 0.5 * np.log1p(g) + log_size[1] - log_size[0]
    peak = max(terms.max(), 0.0)
    odds = np.zeros(len(norm))
    odds[varies] = np.exp(terms - peak).sum(axis=1)
    return odds / (odds.sum() + np.exp(-peak))


def _joint_effects(chain: Chain, design: Design, snps: np.ndarray) -> np.ndarray:
    present = snps >= 0
    columns = np.where(present, snps, snps[:, :1])
    gram = design.products(columns[:, :, None], columns[:, None, :])
    gram *= present[:, :, None] & present[:, None, :]
    diagonal = np.arange(snps.shape[1])
    # The ridge settles the rare SNP that is a sum of others.
    gram[:, diagonal, diagonal] += np.where(present, 1e-9 * design.gram.norm[columns], 1.0)
    return np.linalg.solve(gram, chain.response.cross[columns] * present[..., None])[..., 0]
