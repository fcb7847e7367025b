from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp

from pymc_rjmlp.data.genotypes import Genotypes
from pymc_rjmlp.simulate import simulate_curves
from pymc_rjmlp.simulate.timecourse import QTL
from pymc_rjmlp.timecourse.basis import eigenbasis, mean_curve, offset_curve, supported_rank
from pymc_rjmlp.timecourse.candidates import Candidates
from pymc_rjmlp.timecourse.covariance import KERNELS, matern
from pymc_rjmlp.timecourse.hyperparameters import HYPERPRIOR, LENGTH_SCALES, MAGNITUDES
from pymc_rjmlp.timecourse.model import CurveModel
from pymc_rjmlp.timecourse.residuals import fit_ar1, fit_unstructured
from pymc_rjmlp.timecourse.stepwise import select_curves
from tests.reference.curves import dense_posterior

PUBLISHED = {"residuals": "independent", "pi": 0.2}


def markers(dosages, patterns=None, transcripts=None, log_weights=None):
    """By default each marker is a pattern and a transcript, and transcripts weigh the same."""
    patterns = patterns or [[j] for j in range(len(dosages))]
    labels = range(len(patterns)) if transcripts is None else transcripts
    _, owners, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    log_weights = -np.log(sizes)[owners] if log_weights is None else log_weights
    layout = np.cumsum([0, *map(len, patterns)]), np.concatenate(patterns), owners
    return Candidates(lambda columns: dosages[columns].astype(float), *layout, log_weights)


def chosen(fit):
    return [step.pattern for step in fit.steps]


def simulated(variant, **options):
    simulation = simulate_curves(variant, **options)
    table = simulation.phenotypes
    if variant == "irregular":
        table = table.pivot(index="id", columns="time", values="value")
    table = table.reindex(simulation.genotypes.index)
    return table.to_numpy(), table.columns.to_numpy(float), simulation.genotypes.to_numpy().T


def small(n=60, m=5, missing=0.0, seed=0):
    """Markers 0 and 1 have effects."""
    rng = np.random.default_rng(seed)
    times, dosages = np.linspace(0, 1, m), rng.binomial(2, 0.4, (20, n)).astype(float)
    values = 5 + dosages[:2].T @ [3 * times, 2 + 0 * times] + rng.normal(size=(n, m))
    return np.where(rng.random((n, m)) < missing, np.nan, values), times, dosages


def dense_evidence(values, times, rank, columns, hyperparameters, residual, between=None):
    basis = eigenbasis(times, rank)
    projector = basis.matrix @ basis.matrix.T
    scaled = (columns.T - columns.mean(axis=1)) / columns.std(axis=1)
    return dense_posterior(
        values - offset_curve(mean_curve(values, times), basis),
        np.column_stack([np.ones(len(values)), scaled]),
        [a * projector @ matern(times, length_scale=ell) @ projector for a, ell in hyperparameters],
        residual,
        between,
    )[0]


@pytest.mark.parametrize("residuals", ["unstructured", "independent", "ar1"])
@pytest.mark.parametrize(("m", "missing"), [(4, 0), (9, 0), (9, 0.2), (9, 0.6)])
def test_the_fitted_evidence_is_the_dense_gaussian_density(residuals, m, missing):
    values, times, dosages = small(m=m, missing=missing)
    fit = select_curves(
        values, times, markers(dosages), covariates=dosages[[9]].T, residuals=residuals
    )
    rank = supported_rank(~np.isnan(values)) if residuals == "unstructured" else m
    columns = dosages[[9, *chosen(fit)]]
    expected = dense_evidence(values, times, rank, columns, fit.hyperparameters, fit.residual)
    assert set(chosen(fit)) == {0, 1}
    assert fit.curves.log_evidence == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("missing", [0, 0.3])
def test_bayes_factors_are_ratios_of_dense_densities(missing):
    values, times, dosages = small(n=20, m=3, missing=missing)
    model = CurveModel(values, times, dosages[:1].T, "matern52", "ar1", None)
    evidence = model.evidence([dosages[5:6], dosages[1:3]])[1]

    def dense(*added):
        priors = [*model.hyperparameters, *added, *added]
        columns = dosages[: len(priors) - 1]
        return dense_evidence(values, times, 3, columns, priors, model.state.residual)

    scales, shares = LENGTH_SCALES[HYPERPRIOR[0].ravel()], MAGNITUDES[HYPERPRIOR[1].ravel()]
    table = [dense((model.priors.variance * a, ell)) for a in shares for ell in scales]
    assert evidence.log_best == pytest.approx(dense(evidence.hyperparameters) - dense())
    assert evidence.log_best >= max(table) - dense() - 1e-9
    assert evidence.log_averaged == pytest.approx(logsumexp(table, b=1 / len(table)) - dense())


def test_prior_odds_match_enumeration():
    weights, owners = np.array([1, 2, 0.5, 3, 1]), [0, 0, 1, 2, 3]
    candidates = markers(np.eye(5), transcripts=owners, log_weights=np.log(weights))
    e1, e2 = (sum(map(np.prod, combinations([3, 0.5, 3, 1], k))) for k in (1, 2))
    expected = np.r_[0, 0, weights[2:]] * e1 / e2 / 2
    np.testing.assert_allclose(np.exp(candidates.log_prior_odds([1], None)), expected)
    np.testing.assert_allclose(markers(np.eye(5)).log_prior_odds([], -3.0), -3)


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_transcript_gives_one_pattern_of_any_width(kernel):
    values, times, dosages = small(n=200)
    dosages[3] = 1
    patterns = [[0], [1], [0, 1, 3], [4], [5, 6]]
    fit = select_curves(
        values, times, markers(dosages, patterns, transcripts=[*"aaabc"]), kernel=kernel
    )
    assert chosen(fit) == [2]
    assert fit.steps[0].rows == range(1, 4)
    truth = [5 + 0 * times, 3 * times, 2 + 0 * times, 0 * times]
    np.testing.assert_allclose(fit.curves.mean, truth, atol=0.5)
    rivals = markers(dosages, patterns[:2], transcripts=[0, 0])
    assert len(select_curves(values, times, rivals, kernel=kernel).steps) == 1


def test_units_and_the_order_of_times_do_not_matter():
    values, times, dosages = small(m=12, missing=0.2)
    fit = select_curves(values, times, markers(dosages))
    other = select_curves(1e4 + values[:, ::-1] / 1e3, 60 * times[::-1], markers(2 - dosages))
    assert chosen(other) == chosen(fit)
    np.testing.assert_allclose(-1e3 * other.curves.mean[1:, ::-1], fit.curves.mean[1:], atol=1e-2)


def test_the_limit_is_reported():
    values, times, dosages = small()
    fit = select_curves(values, times, markers(dosages), max_active=1)
    assert (len(fit.steps), fit.reached_limit) == (1, True)
    assert not select_curves(values, times, markers(dosages), max_active=2).reached_limit


@pytest.mark.parametrize("missing", [0, 0.1, 0.6])
@pytest.mark.parametrize("h", [0, 0.6])
def test_h_is_estimated_given_the_loci(h, missing):
    rng = np.random.default_rng(2)
    family, times = np.arange(200) // 5, np.arange(4.0)
    dosages = rng.binomial(2, 0.5, (20, 40))[:, family].astype(float)
    kinship = np.equal.outer(family, family).astype(float)
    noise = h**0.5 * rng.normal(size=(40, 4))[family] + (1 - h) ** 0.5 * rng.normal(size=(200, 4))
    values = np.where(rng.random((200, 4)) < missing, np.nan, 3 * dosages[0][:, None] + noise)
    fit = select_curves(values, times, markers(dosages), kinship=kinship)
    assert chosen(fit) == [0]
    assert fit.h == pytest.approx(h, abs=0.11)
    rank, between = supported_rank(~np.isnan(values)), fit.h * kinship + (1 - fit.h) * np.eye(200)
    cells = values, times, rank, dosages[:1], fit.hyperparameters, fit.residual, between
    assert fit.curves.log_evidence == pytest.approx(dense_evidence(*cells))


def test_residual_covariances_are_recovered_from_incomplete_curves():
    rng = np.random.default_rng(0)
    times = np.array([0, 1, 2, 4, 7, 8.0])
    truth = 2 * 0.8 ** np.abs(times[:, None] - times)
    errors = rng.multivariate_normal(np.zeros(6), truth, 5000, method="cholesky")
    errors[rng.random(errors.shape) < 0.4] = np.nan
    np.testing.assert_allclose(fit_ar1(errors, times, 1e-8), truth, atol=0.1)
    estimate = fit_unstructured(errors, np.eye(6), 1e-8).covariance(np.eye(6))
    np.testing.assert_allclose(estimate, truth, atol=0.15)


@pytest.mark.parametrize("variant", ["main", "missing", "irregular"])
def test_the_loci_are_found_with_bands_that_cover_them(variant):
    values, times, dosages = simulated(variant, seed=1)
    fit = select_curves(values, times, markers(dosages))
    assert set(chosen(fit)) == set(QTL)
    truth = simulate_curves(variant, seed=1).curves["effect"].to_numpy().reshape(9, -1)
    draws = fit.curves.draw(400, np.random.default_rng(0))[:, 1 + np.argsort(chosen(fit))]
    lower, upper = np.quantile(draws, [0.025, 0.975], axis=0)
    assert ((lower < truth) & (truth < upper)).mean() > 0.85


@pytest.mark.parametrize("variant", ["strong_autocorrelation", "random_growth", "irregular"])
def test_null_runs_select_nothing(variant):
    runs = [simulated(variant, effect_scale=0, n_individuals=200, seed=seed) for seed in range(20)]
    assert sum(bool(select_curves(y, t, markers(x)).steps) for y, t, x in runs) <= 1


def test_independent_residuals_fail_the_null_check():
    values, times, dosages = simulated("random_growth", effect_scale=0, seed=0)
    assert select_curves(values, times, markers(dosages), max_active=1, **PUBLISHED).steps


def read(path):
    return pd.read_csv(path, sep="\t", index_col=0)


@pytest.mark.parametrize(
    "name",
    [
        "mouse_gough_growth/timecourse_weight.tsv",
        "arabidopsis_gravitropism/timecourse_angle_rep1.tsv.gz",
    ],
)
def test_permuted_genotypes_select_nothing(real_data, name):
    table, rng = read(real_data / name), np.random.default_rng(0)
    dosages = Genotypes.read((real_data / name).with_name("genotypes.bed")).values()
    candidates, times = markers(dosages[:: len(dosages) // 200]), table.columns.to_numpy(float)
    fits = [select_curves(rng.permutation(table), times, candidates) for _ in range(20)]
    assert sum(bool(fit.steps) for fit in fits) <= 1


def test_the_published_settings_find_the_published_loci(real_data):
    folder = real_data / "mouse_gough_growth"
    table, dosages = read(folder / "timecourse_weight.tsv"), read(folder / "reduced_dosages.tsv.gz")
    male = read(folder / "covariates.tsv")[["male"]].to_numpy(float)
    curves = table.to_numpy(), table.columns.to_numpy(float), markers(dosages.to_numpy().T)
    fit = select_curves(*curves, covariates=male, max_active=7, **PUBLISHED)
    assert sorted(1 + marker for marker in chosen(fit)) == [3, 81, 102, 113, 136, 143, 150]


def test_deferring_the_refit_ends_at_the_same_model(monkeypatch):
    values, times, dosages = small(n=100, missing=0.3)
    kinship = np.cov(dosages.T)
    eager = select_curves(values, times, markers(dosages), kinship=kinship)
    monkeypatch.setattr("pymc_rjmlp.timecourse.model.MAX_CHEAP_CELLS", 0)
    deferred = select_curves(values, times, markers(dosages), kinship=kinship)
    assert (set(chosen(deferred)), deferred.h) == (set(chosen(eager)), eager.h)
    np.testing.assert_allclose(deferred.residual, eager.residual, atol=0.1)
