"""The posterior over one transcript's configurations of cis-eQTLs."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from pymc_rjmlp.eqtl.thinning import RESOLUTION, thin_several, thin_singles
from pymc_rjmlp.kernels.columns import Sources, column_values
from pymc_rjmlp.kernels.design import Design, Layout
from pymc_rjmlp.kernels.leads import Leads
from pymc_rjmlp.kernels.pilot import combine_weights, default_chain, default_sampler
from pymc_rjmlp.kernels.sampler import TUNING_BATCH, Sampler
from pymc_rjmlp.kernels.state import Response
from pymc_rjmlp.kernels.tuning import make_plan

MAX_EQTLS = 10
LINKED = 0.5  # SNPs correlated beyond this could be members of one credible set
OCCAM = 20.0  # the odds that count as decisive
_STRONG = 0.25  # an eQTL that explains this share of expression shapes its distribution
_FIRST_DRAWS = 128
_FEW_SNPS = 64
_SPARE = 0.5  # a part of a draw that keeps single SNPs on offer, should the chain never hold one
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
    log_prior: np.ndarray,
    rng: np.random.Generator,
    *,
    measured: np.ndarray | None = None,
    n_draws: int = 1024,
    resolution: float = RESOLUTION,
) -> Configurations | None:
    """Sample the default model of a trait, with `expression` (n_individuals,) as that trait.

    Draws give the probability of each configuration of several SNPs, and the rest is divided
    exactly among the single SNPs and the empty configuration. The chain is short unless several
    SNPs are likely, and then has up to `n_draws`. None if no SNP, or the expression, varies.

    `log_prior` (n_snps,) holds the SNPs' log prior weights.

    Normal scores press the humps that a strong eQTL makes into one, which weakens it and can move
    its peak. So if `expression` holds scores that show such an eQTL, and its SNP explains
    decisively more of the `measured` values, those are used. Skew or an outlier prevents that.

    Configurations with a SNP that earns no place are left out, and the others share their
    probability (Occam's window: Madigan and Raftery 1994). Such a passenger would let the
    transcript take credit for any signal nearby. Against any configuration with one SNP fewer,
    one must have a decisive Bayes factor and not be decisively less probable; with two linked
    SNPs, it must be decisively more probable.
    """
    response = design.new_response()
    design.respond(response, expression[None])
    floor = 1e-12 * (design.weight @ expression**2)
    if not design.varies.any() or design.df < 3 or response.now["total"] <= floor:
        return None
    norm, cross = design.gram.norm, response.cross[:, 0]
    inverse_norm = np.divide(1.0, norm, out=np.zeros(len(norm)), where=design.varies)
    sampler = _tuned_sampler(design, response, log_prior, rng)
    lead = np.argmax(cross**2 * inverse_norm)
    r2 = cross[lead] ** 2 * inverse_norm[lead] / response.now["total"]
    if measured is not None and r2 > _STRONG:
        other = design.new_response()
        design.respond(other, measured[None])
        product = column_values(design.layout.sources, np.array([lead]))[0] @ other.weighted[0]
        left = 1 - product**2 * inverse_norm[lead] / other.now["total"]
        if left * OCCAM ** (2 / design.df) < 1 - r2:
            sampler, cross = _tuned_sampler(design, other, log_prior, rng), other.cross[:, 0]

    drawn = sampler.draw(_FIRST_DRAWS, 1)[0].patterns
    several, counts, effects, n_small = _screen(sampler, design, drawn)
    if (more := int(n_draws * counts.sum() / (counts.sum() + n_small)) - _FIRST_DRAWS) > 0:
        drawn = np.concatenate([drawn, sampler.draw(more, 1)[0].patterns])
        several, counts, effects, n_small = _screen(sampler, design, drawn)

    slope = cross * inverse_norm
    log_odds = np.where(design.varies, log_prior + _log_odds(sampler, 1, slope * cross), -np.inf)
    log_any = np.logaddexp.reduce(log_odds)
    single = np.exp(log_odds - np.logaddexp(0.0, log_any)) * n_small
    # Summed from its parts: one minus the empty configuration would lose a small probability.
    n_large = len(drawn) + _SPARE - n_small
    unit = (single.sum() + n_large) / (len(drawn) + _SPARE) / (single.sum() + counts.sum())
    single = thin_singles(single * unit, resolution, rng)
    weight = np.concatenate([single, thin_several(several, counts * unit, resolution, rng)])
    order = np.flatnonzero(weight)
    order = order[np.argsort(-weight[order].astype(np.float32), kind="stable")]
    snps = np.full((len(weight), several.shape[1]), -1)
    joint = np.zeros(snps.shape)
    snps[: len(norm), 0], snps[len(norm) :] = np.arange(len(norm)), several
    joint[: len(norm), 0], joint[len(norm) :] = slope, effects
    return Configurations(snps[order], weight[order], joint[order])


def _tuned_sampler(
    design: Design, response: Response, log_prior: np.ndarray, rng: np.random.Generator
) -> Sampler:
    """A sampler ready to draw. It has seen every SNP, so `response.cross` is complete."""
    n_snps, log_weight = len(design.varies), np.where(design.varies, 0.0, -np.inf)
    weights = combine_weights(design.layout.candidate, log_prior, log_weight)
    cap = min(MAX_EQTLS, len(weights.candidates), design.df // 2)
    chain = default_chain(design, response, weights, cap)
    sampler = default_sampler(chain, weights, rng)
    if n_snps <= _FEW_SNPS:  # scanning them all costs less than choosing among them
        make_plan(chain, Leads(np.ones(n_snps), np.full(n_snps, 1 / n_snps), np.zeros(n_snps)))
        sampler.draw(1, 16)
    else:
        sampler.climb()
        sampler.tune(TUNING_BATCH)
        sampler.tune(1)  # which makes the plan anew
    return sampler


def _screen(
    sampler: Sampler, design: Design, drawn: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """The distinct configurations of several SNPs that may stay, with their counts and effects,
    and the count of draws with at most one SNP."""
    sizes = (drawn >= 0).sum(axis=1)
    n_small = np.count_nonzero(sizes < 2) + _SPARE
    drawn = drawn[sizes > 1, : max(sizes.max(), 1)].astype(np.int64)
    if not len(drawn):
        return drawn, np.zeros(0), np.zeros(drawn.shape), n_small
    drawn = drawn[np.lexsort(drawn.T)]
    first = np.flatnonzero(np.append(True, (drawn[1:] != drawn[:-1]).any(axis=1)))
    snps, counts = drawn[first], np.diff(first, append=len(drawn))

    present, diagonal = snps >= 0, np.arange(snps.shape[1])
    scale = np.sqrt(np.where(present, design.gram.norm[snps], 1.0))
    row, a, b = np.nonzero(np.tril(present[:, :, None] & present[:, None, :], -1))
    r = design.products(snps[row, a], snps[row, b]) / (scale[row, a] * scale[row, b])
    correlation = np.zeros((*snps.shape, snps.shape[1]))
    correlation[row, a, b] = correlation[row, b, a] = r
    correlation[:, diagonal, diagonal] = 1 + 1e-9  # a ridge, for a SNP that is a sum of others
    inverse = np.linalg.inv(correlation)
    cross = sampler.chains[0].response.cross[snps, 0] * present / scale
    effects = (inverse @ cross[..., None])[..., 0]
    explained, size = (effects * cross).sum(axis=1), present.sum(axis=1)
    own, slot = np.nonzero(present)
    lost = effects[own, slot] ** 2 / inverse[own, slot, slot]
    without = np.full(snps.shape, -np.inf)
    without[own, slot] = _log_odds(sampler, size[own] - 1, explained[own] - lost)
    whole = _log_odds(sampler, size, explained)
    evidence = whole - without.max(axis=1) - sampler.log_size[size] + sampler.log_size[size - 1]
    without[own, slot] -= sampler.chains[0].menu.log_weight[snps[own, slot]]
    gain = whole - without.max(axis=1)
    is_linked = np.bincount(row[np.abs(r) > LINKED], minlength=len(snps)) > 0
    kept = gain > np.where(is_linked, np.log(OCCAM), -np.log(OCCAM))
    kept &= evidence > np.log(OCCAM)
    return snps[kept], counts[kept], (effects / scale)[kept], n_small


def _log_odds(sampler: Sampler, size: np.ndarray | int, explained: np.ndarray) -> np.ndarray:
    """Configurations' log posterior odds against the empty one, their SNPs' weights aside.

    BF = ∫ (1+g)^(−size/2) (1 − R² g/(1+g))^(−df/2) p(g) dg, summed over a grid on log g.
    """
    now, prior = sampler.chains[0].response.now, sampler.chains[0].prior
    g, shape = prior["g_scale"] * np.exp(_LOG_G), prior["g_shape"]
    log_prior = np.log(_LOG_G[1] - _LOG_G[0]) - gammaln(shape) - shape * _LOG_G - np.exp(-_LOG_G)
    r2 = np.minimum(explained / now["total"], 1.0)
    terms = np.log1p(r2[:, None] * (-g / (1 + g))) * (-now["df"] / 2)
    terms += log_prior - np.multiply.outer(size, 0.5 * np.log1p(g))
    peak = terms.max(axis=1)
    log_evidence = peak + np.log(np.exp(terms - peak[:, None]).sum(axis=1))
    return log_evidence + sampler.log_size[size] - sampler.log_size[0]
