"""The builder's weights against exact enumeration."""

from itertools import combinations
from math import factorial

import numpy as np
import pytest
from scipy import integrate, stats

from pymc_rjmlp.eqtl.configurations import find_configurations, window_design
from pymc_rjmlp.kernels.columns import Sources

N, P = 90, 6


@pytest.fixture(scope="module")
def gene():
    """A fair and a weak eQTL, each with a linked neighbour, a covariate and missing values."""
    rng = np.random.default_rng(5)
    x = rng.binomial(2, 0.4, (P, N)).astype(float)
    for snp in (1, 3):
        x[snp] = np.where(rng.random(N) < 0.85, x[snp - 1], x[snp])
    z = np.column_stack([np.ones(N), x[5] + rng.normal(size=N)])
    noise = rng.normal(size=N) + z[:, 1]
    return x, z, noise, np.arange(N) >= 7, np.log([1.0, 0.5, 0.3, 1.0, 2.0, 0.2])


def find(x, y, z, observed, log_prior, **options):
    empty = np.zeros((0, 2, 2), np.uint64), np.zeros(0)
    sources = Sources(*empty, x - x.mean(axis=1, keepdims=True), None)
    design = window_design(sources, np.arange(len(x)), observed, z)
    return find_configurations(design, y, log_prior, np.random.default_rng(1), **options)


def as_dict(found):
    return {tuple(row[row >= 0]): p for row, p in zip(*found[:2], strict=True)}


def enumerate_weights(x, y, z, observed, log_prior, screen=True):
    x, y, z = x[:, observed].T, y[observed], z[observed]
    x, y = (v - z @ np.linalg.lstsq(z, v)[0] for v in (x, y))
    df, p, w = len(y) - z.shape[1], x.shape[1], np.exp(log_prior)
    log_g = np.linspace(-5, 25, 3000)
    g = np.exp(log_g)
    g_prior = stats.invgamma(0.5, scale=len(y) / 20 + 5).pdf(g) * g

    def size_prior(rate, k):
        return (
            np.exp(-rate)
            * rate**k
            / factorial(k)
            / sum(rate**j / factorial(j) for j in range(p + 1))
        )

    posterior, evidence = {}, {}
    for k in range(p + 1):
        subsets = list(combinations(range(p), k))
        prior = integrate.quad(size_prior, 0, 60, args=(k,))[0]
        prior /= sum(w[list(s)].prod() for s in subsets)
        for s in subsets:
            r2 = y @ x[:, s] @ np.linalg.lstsq(x[:, s], y)[0] / (y @ y) if k else 0.0
            factor = (1 + g) ** (-k / 2) * (1 - r2 * g / (1 + g)) ** (-df / 2)
            evidence[s] = np.trapezoid(factor * g_prior, log_g)
            posterior[s] = prior * w[list(s)].prod() * evidence[s]
    r = np.abs(np.corrcoef(x.T))

    def stays(s):
        if len(s) < 2 or not screen:
            return bool(s)
        if evidence[s] < 20 * max(evidence[t] for t in combinations(s, len(s) - 1)):
            return False
        odds = posterior[s] / max(posterior[t] for t in combinations(s, len(s) - 1))
        return odds > (20 if any(r[pair] > 0.5 for pair in combinations(s, 2)) else 1 / 20)

    any_eqtl = 1 - posterior[()] / sum(posterior.values())
    kept = {s: value for s, value in posterior.items() if stays(s)}
    return {s: any_eqtl * value / sum(kept.values()) for s, value in kept.items()}


def distance(a, b):
    return max(abs(a.get(s, 0.0) - b.get(s, 0.0)) for s in a.keys() | b.keys())


@pytest.mark.parametrize("effects", [(0.0, 0.0), (0.35, 0.25), (0.7, 0.4), (0.8, 0.7)])
def test_weights_match_enumeration(gene, effects, monkeypatch):
    monkeypatch.setattr("pymc_rjmlp.eqtl.configurations._FIRST_DRAWS", 60_000)
    x, z, noise, observed, log_prior = gene
    y = noise + effects @ x[[0, 2]]
    found = as_dict(find(x, y, z, observed, log_prior, resolution=1e-4))
    exact = enumerate_weights(x, y, z, observed, log_prior)
    assert distance(found, exact) < 0.01
    assert sum(found.values()) == pytest.approx(sum(exact.values()), abs=0.005)


def test_wrong_models_are_told_apart(gene):
    x, z, noise, observed, log_prior = gene
    y = noise + 0.7 * x[0] + 0.4 * x[2]
    found = as_dict(find(x, y, z, observed, log_prior, n_draws=60_000, resolution=1e-4))
    assert distance(found, enumerate_weights(x, y, z, observed, log_prior)) < 0.01
    assert distance(found, enumerate_weights(x, y, z, observed, 0 * log_prior)) > 0.03
    assert distance(found, enumerate_weights(x, y, z[:, :1], observed, log_prior)) > 0.03
    assert distance(found, enumerate_weights(x, y, z, observed, log_prior, screen=False)) > 0.03


def test_effects_are_joint_least_squares(gene):
    x, z, noise, observed, log_prior = gene
    y = noise + x[0] - x[2]
    found = find(x, y, z, observed, log_prior)
    for snps, effects in zip(found.snps, found.effects, strict=True):
        columns = np.column_stack([x[snps[snps >= 0]].T, z])[observed]
        expected = np.linalg.lstsq(columns, y[observed])[0][:-2]
        assert effects[snps >= 0] == pytest.approx(expected, rel=1e-5)


def test_every_snp_of_two_blocks_keeps_its_share():
    rng = np.random.default_rng(2)
    signals = rng.binomial(2, 0.4, (2, 128)).astype(float)
    x, y = np.repeat(signals, 40, axis=0), signals.sum(axis=0) + rng.normal(size=128) / 2
    found = find(x, y, np.ones((128, 1)), np.ones(128, bool), np.zeros(80), n_draws=4096)
    likely = found.snps[found.probability > 1e-3]
    assert len(likely) <= 130 and (likely[:, :2] // 40 == [0, 1]).all()
    assert (likely[:, 2:] < 0).all()
    share = np.bincount(found.snps.ravel() + 1, found.probability.repeat(found.snps.shape[1]))[1:]
    assert len(share) == 80 and share.min() > 0.3 / 40 and share.max() < 2 / 40


def test_linked_snps_stay_together_when_both_are_needed(gene):
    x, z, noise, observed, log_prior = gene
    found = find(x, noise + 4 * (x[0] - x[1]), z, observed, log_prior)
    assert as_dict(found)[0, 1] > 0.5


def test_measured_values_replace_scores_only_where_they_fit_better():
    rng = np.random.default_rng(3)
    x = 2.0 * rng.binomial(1, 0.5, (3, 100))
    y = 3 * x[0] + rng.normal(size=100)
    scores = stats.norm.ppf((stats.rankdata(y) - 0.5) / 100)
    rest = np.ones((100, 1)), np.ones(100, bool), np.zeros(3)
    assert find(x, scores, *rest, measured=y).effects[0, 0] == pytest.approx(3, abs=0.3)
    assert find(x, scores, *rest, measured=np.exp(y)).effects[0, 0] < 1
