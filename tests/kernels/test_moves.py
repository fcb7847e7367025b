"""Every kind of move against exact enumeration, with blocks forced small."""

import numpy as np
import pytest

import pymc_rjmlp as rj
from pymc_rjmlp.data.targets import Cohorts, offered_weights
from pymc_rjmlp.kernels import tuning
from pymc_rjmlp.kernels.leads import Leads
from pymc_rjmlp.kernels.pilot import default_chain
from pymc_rjmlp.kernels.priors import PoolPrior, log_poisson
from pymc_rjmlp.kernels.sampler import Sampler
from pymc_rjmlp.kernels.state import active_patterns
from pymc_rjmlp.kernels.tally import batch_means
from tests.reference.problems import awkward
from tests.reference.scalar import Exact

RATE, G = 2.0, 8.0
PLANS = {
    "too few seats": ([range(8)], 1),
    "some seats": ([range(8)], 2),
    "spare seats": ([range(8)], 5),
    "small blocks": ([[0, 2], [1, 3, 7], [4, 5, 6]], 2),
    "small blocks, one seat": ([[0, 2], [1, 3, 7], [4, 5]], 1),
    "mostly cold": ([[1, 2]], 1),
    "all cold": ([], 1),
}


@pytest.fixture(scope="module")
def problem():
    genotypes, phenotypes, covariates, table = awkward()
    study = rj.Study(genotypes, phenotypes[["a"]], covariates, kinship="none")
    exact = Exact(genotypes, phenotypes[["a"]], table, covariates, rate=RATE, g=G)
    return rj.Catalog.read(study, table), exact


def new_sampler(catalog, proposals="informed"):
    y = catalog.study.phenotypes["a"].to_numpy()
    design = Cohorts(catalog)[np.ones(len(y), bool)].plain
    response, weights = design.new_response(), offered_weights(catalog, "a")
    design.respond(response, y[None])
    chain = default_chain(design, response, weights, 4)
    chain.prior["g"], chain.prior["g_shape"] = G, 0.0
    table = PoolPrior([weights.log_candidate], 0, [4], 4).table(log_poisson(RATE, 4))
    sampler = Sampler([chain], table, np.random.default_rng(7), proposals=proposals)
    sampler.start([Leads.none(len(catalog))])
    return sampler, chain


def force_plan(chain, blocks, n_seats):
    """Lopsided proposals and anchors, so that a missing correction for either would show."""
    rng = np.random.default_rng(1)
    hot, sizes = np.array([p for block in blocks for p in block], int), list(map(len, blocks))
    anchor, proposal = rng.uniform(0.05, 1, size=(2, 8))
    across = hot[1::2] if len(blocks) > 1 else hot[:0]
    hot, focus = (tuning.Anchored(own, anchor[own]) for own in (hot, across))
    tuning.write_plan(chain, hot, sizes, [n_seats] * len(sizes), focus, proposal)
    chain.shelf.n["wrap"] = 1  # so that kept rows evict each other
    chain.plan.n["window"] = 3


@pytest.mark.parametrize("plan", PLANS)
def test_informed_moves_sample_the_exact_posterior(problem, plan):
    catalog, exact = problem
    sampler, chain = new_sampler(catalog)
    force_plan(chain, *PLANS[plan])
    (draws,) = sampler.draw(10_000, 15)
    assert exact.pvalue(draws.patterns[:, None]) > 1e-3
    seen, means = batch_means(draws.visited, draws.mass, np.zeros(10_000, int))
    np.testing.assert_allclose(means[0], exact.inclusion()[seen], atol=0.006)


def test_uniform_moves_sample_the_exact_posterior(problem):
    catalog, exact = problem
    sampler, _ = new_sampler(catalog, "uniform")
    assert exact.pvalue(sampler.draw(5000, 8)[0].patterns[:, None]) > 1e-3


def test_blocks_that_follow_the_state_are_detected(problem):
    catalog, exact = problem
    sampler, chain = new_sampler(catalog)
    draws = []
    for _ in range(1500):
        active = active_patterns(chain)
        for _ in range(3):
            force_plan(chain, [active[:1]] if len(active) else [range(8)], 1)
            chain.plan.n_tickets[:] = 0
            active = (drawn := sampler.draw(1, 1)[0].patterns)[drawn >= 0]
        draws.append(drawn)
    assert exact.pvalue(np.array(draws)) < 1e-6


@pytest.mark.parametrize("error", ["no size penalty", "pattern prior counted twice"])
def test_the_reports_printed_ratios_are_detected(problem, error):
    catalog, exact = problem
    sampler, chain = new_sampler(catalog, "uniform")
    sampler.draw(1)
    if error == "no size penalty":
        chain.prior["g"] = chain.prior["penalty"] = 0.0  # the other terms keep their values
    else:
        candidate = chain.menu.candidate
        chain.menu.log_weight[:] -= np.log(np.bincount(candidate)[candidate])
    assert exact.pvalue(sampler.draw(3000, 8)[0].patterns[:, None]) < 1e-6
