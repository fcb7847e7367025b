"""The curve sampler against exact answers."""

from collections import Counter

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import pymc_rjmlp as rj
from pymc_rjmlp.inference import curve_target
from pymc_rjmlp.kernels.draws import new_draws
from pymc_rjmlp.simulate import simulate_curves
from pymc_rjmlp.timecourse import sampler
from pymc_rjmlp.timecourse.covariance import matern
from pymc_rjmlp.timecourse.noise import DECAY_TIMES, Known, _autoregressive
from pymc_rjmlp.timecourse.visits import Observations
from tests.reference.curves import enumerate_curves

N, TIMES = 36, np.array([0.0, 1.0, 3.0, 4.0])
RESIDUAL = 0.6 ** np.abs(TIMES[:, None] - TIMES) * np.outer(*[np.linspace(0.8, 1.3, 4)] * 2)
PATTERNS = {"A": [["s0"], ["s0", "s1"]], "B": ["s2"], "C": ["s3"], "copy": ["s4"]}
MEMBERS, OWNERS = [[0], [0, 1], [2], [3], [4]], [0, 0, 1, 2, 3]


def tiny(missing=0.0, related=False, times=TIMES, residual=RESIDUAL):
    rng = np.random.default_rng(11)
    x = rng.binomial(2, 0.4, (N, 5)).astype(float)
    x[:, 4] = x[:, 0]
    age, kinship = (
        rng.normal(size=N),
        np.kron(np.eye(N // 4), np.full((4, 4), 0.9)) + 0.1 * np.eye(N),
    )
    y = 5 + np.outer(age, times) + np.outer(x[:, 0], np.linspace(0.1, 0.8 + missing, len(times)))
    # The default factor, an SVD, gives other data for the same seed on another processor.
    y += rng.multivariate_normal(np.zeros(len(times)), residual, N, method="cholesky")
    y[:, 1:][rng.random((N, len(times) - 1)) < missing] = np.nan
    ids = [f"i{i}" for i in range(N)]
    study = rj.Study(
        pd.DataFrame(x, ids).add_prefix("s"),
        pd.DataFrame(y, ids, times),
        pd.DataFrame({"age": age}, ids),
        kinship=kinship if related else "none",
    )
    return rj.Catalog.from_dict(study, PATTERNS), x, y, np.column_stack([np.ones(N), age])


def sample(catalog, draws=12_000, proposals="informed", prepare=None, **options):
    """The structures' frequencies, the inclusion tally and the curves' variables."""
    values = catalog.study.phenotypes.to_numpy()
    target = curve_target.CurveTarget(catalog, values, curve_target.CurveOptions(**options))
    if prepare:
        prepare(target)
    target.search()
    log_size = stats.poisson.logpmf(np.arange(5), 1) - np.log(special.comb(4, np.arange(5)))
    chain = target.problem.new_chain(target.weights.log_pattern, 4)
    rng = np.random.default_rng(1)
    own = sampler.CurveSampler(target.problem, [chain], log_size, rng, proposals=proposals)
    own.start([target.pilot.leads])
    own.draw(20)
    (out,) = own.draw(draws)
    return target, out, own.parts


def error(out, exact):
    """The total variation distance, and the largest error of the tallied inclusions."""
    counts = Counter(tuple(row[row >= 0].tolist()) for row in out.patterns)
    distance = sum(abs(counts[s] / len(out.patterns) - p) for s, p in exact.items()) / 2
    tally = np.bincount(out.visited.ravel() + 1, out.mass.ravel(), 6)[1:] / len(out.mass)
    inclusion = [sum(p for s, p in exact.items() if j in s) for j in range(5)]
    return max(distance, np.abs(tally - inclusion).max())


def exact_answer(x, y, fixed, priors, residual=RESIDUAL, between=None):
    blocks = [x[:, snps] for snps in MEMBERS]
    return enumerate_curves(y, fixed, blocks, OWNERS, priors, residual, between)


def prior_of(target, length_scale=0.5, magnitude=0.1):
    return N * magnitude * target.variance * matern(target.data.times, length_scale=length_scale)


FIXED = {"residuals": RESIDUAL, "length_scale": 0.5, "magnitude": 0.1}


@pytest.mark.parametrize(
    ("missing", "h", "proposals"),
    [(0, None, "informed"), (0, None, "uniform"), (0.4, None, "informed"), (0.3, 0.7, "informed")],
)
def test_structures_and_curves_match_enumeration(missing, h, proposals):
    catalog, x, y, fixed = tiny(missing, related=h is not None)
    draws = 3000 if proposals == "uniform" else 12_000  # a uniform draw follows more moves
    target, out, parts = sample(catalog, draws, proposals, heritability=h, **FIXED)
    between = None if h is None else h * catalog.study.kinship + (1 - h) * np.eye(N)
    exact, effects = exact_answer(x, y, fixed, [prior_of(target)], between=between)
    assert max(exact.values()) < 0.6
    assert error(out, exact) < 0.04
    for structure in [(0,), (0, 4)]:
        chosen = (out.patterns == [*structure, -1, -1, -1][:4]).all(axis=1)
        drawn = parts["effects"][chosen, : len(structure), 0]
        standard_error = drawn.std(axis=0) / np.sqrt(len(drawn))
        assert (np.abs(drawn.mean(axis=0) - effects[structure]) < 6 * standard_error).all()


def test_a_sampler_that_never_redraws_the_gaps_is_detected(monkeypatch):
    catalog, x, y, fixed = tiny(0.4)
    freeze = lambda _: monkeypatch.setattr(Observations, "impute", lambda *_: 0.0)  # noqa: E731
    target, out, _ = sample(catalog, 1500, prepare=freeze, **FIXED)
    assert error(out, exact_answer(x, y, fixed, [prior_of(target)])[0]) > 0.1


def test_a_wrong_penalty_is_detected(monkeypatch):
    right = sampler.CurveSampler._shrinkage

    def wrong(self, place):
        return right(self, place)._replace(penalty=0.7 * right(self, place).penalty)

    monkeypatch.setattr(sampler.CurveSampler, "_shrinkage", wrong)
    catalog, x, y, fixed = tiny()
    target, out, _ = sample(catalog, 1500, **FIXED)
    assert error(out, exact_answer(x, y, fixed, [prior_of(target)])[0]) > 0.1


def test_the_grid_of_priors_is_integrated_over():
    catalog, x, y, fixed = tiny()
    scales, sizes = [0.1, 2.0], [0.01, 0.1, 1.0]
    target, out, _ = sample(catalog, residuals=RESIDUAL, length_scale=scales, magnitude=sizes)
    priors = [prior_of(target, scale, size) for scale in scales for size in sizes]
    assert error(out, exact_answer(x, y, fixed, priors)[0]) < 0.04
    assert error(out, exact_answer(x, y, fixed, priors[:1])[0]) > 0.1


@pytest.mark.parametrize("h", [None, 0.7])
def test_unusual_individuals_have_the_variance_that_the_model_states(h):
    catalog, x, y, fixed = tiny(0.2, related=h is not None)
    excess = np.where(np.arange(N) % 2 == 0, 25.0, 0.0)

    def prepare(target):
        target.data.excess[:] = excess
        target.problem = target.problem._replace(excess=curve_target.Excess(excess))

    target, out, _ = sample(catalog, 30_000, prepare=prepare, heritability=h, **FIXED)
    between = np.eye(N) if h is None else h * catalog.study.kinship + (1 - h) * np.eye(N)
    cells, priors = np.kron(between + np.diag(excess), RESIDUAL), [prior_of(target)]
    assert error(out, exact_answer(x, y, fixed, priors, cells, between)[0]) < 0.04
    assert error(out, exact_answer(x, y, fixed, priors, RESIDUAL, between)[0]) > 0.08


def test_sparse_visits_on_a_basis_match_enumeration(monkeypatch):
    times, nugget = np.arange(20.0), 0.5
    catalog, x, y, fixed = tiny(0.85, times=times, residual=np.eye(20) / 2 + 0.5)
    monkeypatch.setattr(curve_target, "MAX_TIMES", 3)
    monkeypatch.setattr(Observations, "draw_nugget", lambda *_: nugget)
    inner = np.diag([3.0, 1.0, 0.7])

    def prepare(target):
        target.problem = target.problem._replace(noise=Known(inner))

    options = FIXED | {"residuals": "independent"}
    target, out, _ = sample(catalog, 24_000, prepare=prepare, **options)
    phi = target.data.basis
    assert phi.shape[1] == 3
    assert np.linalg.norm(phi, 2) > 1.05
    # On the basis, the fixed terms are flat and the curves have the projected prior.
    span, residual = phi @ np.linalg.pinv(phi), phi @ (inner - nugget * np.eye(3)) @ phi.T
    blocks, priors = [x[:, snps] for snps in MEMBERS], [span @ prior_of(target) @ span]
    centred, residual = y - target.data.offset, residual + nugget * np.eye(20)
    exact, _ = enumerate_curves(centred, fixed, blocks, OWNERS, priors, residual, basis=phi)
    assert max(exact.values()) < 0.6
    assert error(out, exact) < 0.04
    # The noise outside the basis replaces part of S; it does not add to all of it.
    added = phi @ inner @ phi.T + nugget * np.eye(20)
    wrong, _ = enumerate_curves(centred, fixed, blocks, OWNERS, priors, added, basis=phi)
    assert error(out, wrong) > 0.08


def test_the_noise_variance_is_integrated_over():
    """With S = σ²I unknown, the exact answer is a sum over a fine grid of σ²."""
    catalog, x, y, fixed = tiny(residual=np.eye(4))
    target, out, _ = sample(catalog, **FIXED | {"residuals": "independent"})
    left = np.eye(N) - fixed @ np.linalg.pinv(fixed)
    strengths, turn = np.linalg.eigh(prior_of(target))
    variances, y, log_weights = np.exp(np.linspace(-2, 2, 400))[:, None], left @ y @ turn, {}
    for structure in exact_answer(x, y, fixed, [np.eye(4)])[0]:
        design, k = left @ x[:, [j for p in structure for j in MEMBERS[p]]], len(structure)
        fit = design @ np.linalg.pinv(design, rcond=1e-9) @ y
        rank = np.linalg.matrix_rank(design) if k else 0
        inside = (fit**2).sum(axis=0) / (variances + strengths) + rank * np.log(
            variances + strengths
        )
        outside = ((y - fit) ** 2).sum(axis=0) / variances + (N - 2 - rank) * np.log(variances)
        log_prior = -np.log(special.perm(4, k) * 2 ** bool({0, 1} & set(structure)))
        log_weights[structure] = log_prior + special.logsumexp(-(inside + outside).sum(axis=1) / 2)
    exact = dict(zip(log_weights, special.softmax(list(log_weights.values())), strict=True))
    assert error(out, exact) < 0.04


@pytest.mark.parametrize(("residuals", "missing"), [("unstructured", 0.3), ("ar1", 0.3)])
def test_the_residual_covariance_is_recovered(residuals, missing):
    rng = np.random.default_rng(0)
    truth = 2 * 0.6 ** np.abs(TIMES[:, None] - TIMES)
    x = rng.binomial(2, 0.5, (1500, 5))
    y = rng.multivariate_normal(np.zeros(4), truth, 1500, method="cholesky")
    y = np.where(rng.random(y.shape) < missing, np.nan, y + x[:, 2:3])
    ids = [f"i{i}" for i in range(1500)]
    study = rj.Study(pd.DataFrame(x, ids).add_prefix("s"), pd.DataFrame(y, ids, TIMES))
    _, _, parts = sample(rj.Catalog.from_dict(study, PATTERNS), 200, residuals=residuals)
    np.testing.assert_allclose(parts["covariance"].mean(axis=0), truth, atol=0.2)


def test_ar1_shapes_match_the_dense_matrix():
    basis = np.random.default_rng(0).normal(size=(4, 3))
    for tau in DECAY_TIMES[::40]:
        dense = basis.T @ np.exp(-np.abs(TIMES[:, None] - TIMES) / tau) @ basis
        np.testing.assert_allclose(_autoregressive(np.diff(TIMES) / tau, basis), dense, atol=1e-9)


@given(st.integers(0, 1000), st.integers(2, 6))
def test_merged_tallies_keep_their_total(seed, n_cycles):
    rng, catalog = np.random.default_rng(seed), tiny()[0]
    target = curve_target.CurveTarget(catalog, tiny()[2], curve_target.CurveOptions())
    cycles = [
        new_draws(target.problem.new_chain(target.weights.log_pattern, 2), 1)
        for _ in range(n_cycles)
    ]
    for cycle in cycles:
        cycle.visited[0], cycle.mass[0] = rng.choice(60, 14, replace=False), rng.beta(0.3, 2, 14)
    total = np.mean([cycle.mass.sum() for cycle in cycles])
    merged = sampler._merge(cycles, rng)
    assert merged.mass.sum() == pytest.approx(total, rel=1e-5)
    assert len(set(merged.visited[merged.mass > 0])) == np.count_nonzero(merged.mass)


def test_pm_sample_matches_enumeration_and_the_dense_density():
    catalog, x, y, fixed = tiny(0.3)
    with pm.Model() as model:
        outcome = rj.CurveRegression("y", rj.Patterns("patterns", catalog, rate=1.0), **FIXED)
        idata = pm.sample(800, tune=50, chains=2, cores=1, random_seed=1, progressbar=False)
        rj.annotate(idata)
        law = outcome.owner.op.law
    exact, _ = exact_answer(x, y, fixed, [prior_of(law.target)])
    pips = rj.inclusion(idata, by="pattern").set_index("pattern")["pip"].sort_index()
    inclusion = [sum(p for s, p in exact.items() if j in s) for j in range(5)]
    np.testing.assert_allclose(pips, inclusion, atol=0.03)

    point = {rv.name: idata.posterior[rv.name].values[0, -1] for rv in model.free_RVs}
    errors = y - law.mean(point["patterns"], point["y_effects"], point["y_coefficients"])
    dense = sum(
        stats.multivariate_normal(cov=RESIDUAL[np.ix_(seen, seen)]).logpdf(row[seen])
        for row, seen in zip(errors, ~np.isnan(y), strict=True)
    )
    terms = model.compile_fn(
        model.logp([outcome]), inputs=model.value_vars, on_unused_input="ignore"
    )
    assert terms(point) == pytest.approx(dense)


def test_the_pilot_rates_few_unlinked_markers_as_promising():
    """A survey from a structure that is fitted to an earlier response rates them all."""
    sim = simulate_curves("timing", n_individuals=400, n_snps=600, seed=0)
    catalog = rj.Catalog.from_snps(rj.Study(sim.genotypes, sim.phenotypes))
    target = curve_target.CurveTarget(
        catalog, sim.phenotypes.to_numpy(), curve_target.CurveOptions()
    )
    target.search()
    assert 9 <= np.count_nonzero(target.pilot.leads.promise > 0.1) < 20
