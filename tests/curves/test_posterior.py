import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from pymc_rjmlp.timecourse.covariance import matern, pspline
from pymc_rjmlp.timecourse.likelihood import Related, Relatedness, Unrelated
from pymc_rjmlp.timecourse.posterior import condition, covariance_root
from tests.reference.curves import dense_posterior

TIMES = np.array([0, 1, 2.5, 6, 10])


@pytest.mark.parametrize("nu", [0.5, 1.5, 2.5])
def test_matern_matches_the_bessel_form(nu):
    r = np.sqrt(2 * nu) * TIMES[1:] / 3
    expected = 2 ** (1 - nu) / special.gamma(nu) * r**nu * special.kv(nu, r)
    np.testing.assert_allclose(matern(TIMES, length_scale=0.3, smoothness=nu)[0, 1:], expected)


@pytest.mark.parametrize("kernel", [matern, pspline])
def test_priors_ignore_the_unit(kernel):
    full = kernel(TIMES, length_scale=0.2)
    np.testing.assert_allclose(kernel(60 * TIMES + 7, length_scale=0.2), full)


def test_matern_agrees_between_sets_of_times():
    cross = matern(TIMES, TIMES[2:4], length_scale=0.2)
    np.testing.assert_allclose(cross, matern(TIMES, length_scale=0.2)[:, 2:4])


def problem(seed, missing):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random((12, 5)) < missing, np.nan, rng.normal(size=(12, 5)))
    priors = [2 * matern(TIMES, length_scale=0.5), pspline(TIMES, length_scale=0.1)]
    return values, rng.normal(size=(12, 2)), priors, np.cov(rng.normal(size=(5, 20)))


def curve_posterior(values, design, priors, residual, related=None):
    cells = values, np.eye(5), residual
    likelihood = Unrelated(*cells) if related is None else Related(*cells, related)
    score, roots = (design.T @ likelihood.scores).ravel(), list(map(covariance_root, priors))
    return condition(likelihood.information(design), score, roots, likelihood.log_null)


@pytest.mark.parametrize("h", [0, 0.6])
@given(seed=st.integers(0, 999), missing=st.sampled_from([0, 0.3, 0.7]))
def test_woodbury_matches_the_dense_gaussian(h, seed, missing):
    kinship = np.corrcoef(np.random.default_rng(1).normal(size=(12, 6)))
    related = Relatedness(*np.linalg.eigh(kinship), h) if h else None
    posterior = curve_posterior(*problem(seed, missing), related)
    between = h * kinship + (1 - h) * np.eye(12)
    log_density, mean, covariance = dense_posterior(*problem(seed, missing), between)
    assert posterior.log_evidence == pytest.approx(log_density, abs=1e-8)
    np.testing.assert_allclose(posterior.mean.ravel(), mean, atol=1e-8)
    np.testing.assert_allclose(posterior.root @ posterior.root.T, covariance, atol=1e-8)


def test_draws_follow_the_posterior():
    draws = curve_posterior(*problem(0, 0.3)).draw(50_000, np.random.default_rng(0))
    _, mean, covariance = dense_posterior(*problem(0, 0.3))
    np.testing.assert_allclose(draws.mean(axis=0).ravel(), mean, atol=0.01)
    np.testing.assert_allclose(np.cov(draws.reshape(50_000, -1).T), covariance, atol=0.005)
