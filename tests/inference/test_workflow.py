"""What a PyMC user would try next works, or says why not."""

import warnings

import arviz as az
import numpy as np
import pymc as pm
import pytest

import pymc_rjmlp as rj
from tests.reference.problems import awkward
from tests.reference.scalar import Exact

QUICK = {"tune": 50, "chains": 2, "cores": 1, "random_seed": 1, "progressbar": False}


@pytest.fixture(scope="module")
def catalog():
    genotypes, phenotypes, covariates, table = awkward(n=150)
    return rj.Catalog.read(rj.Study(genotypes, phenotypes, covariates), table)


def build(catalog, patterns=None, **regression):
    with pm.Model() as model:
        rj.Regression("y", rj.Patterns("patterns", catalog, **(patterns or {})), **regression)
    return model


@pytest.fixture(scope="module")
def fitted(catalog):
    with build(catalog) as model, warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        warnings.simplefilter("error", UserWarning)
        return model, rj.annotate(pm.sample(300, **QUICK))


def test_the_step_is_assigned_and_its_results_are_labelled(fitted):
    _, idata = fitted
    patterns = idata.posterior["patterns"]
    assert patterns.dims == ("chain", "draw", "trait", "slot")
    padded = np.where(patterns < 0, 99, patterns)
    assert (np.diff(padded, axis=-1) >= 0).all()
    acceptance = idata.sample_stats["patterns_acceptance"].isel(draw=-1)
    assert (acceptance.sel(move=["A", "D", "C", "M"]) > 0).all()
    assert (acceptance <= 1).all()


def test_az_summary_has_few_rows_without_diagnostics(fitted):
    summary = az.summary(fitted[1])
    assert summary["r_hat"].astype(float).isna().mean() < 0.2


def test_log_likelihood_loo_and_compare_prefer_the_true_loci(catalog, fitted):
    model, idata = fitted
    with build(catalog, {"max_active": 0}) as empty:
        null = rj.annotate(pm.sample(300, **QUICK))
    for own_model, own in ((model, idata), (empty, null)):
        pm.compute_log_likelihood(own, model=own_model, progressbar=False)
    assert idata.log_likelihood["y"].shape == (2, 300, catalog.study.phenotypes.count().sum())
    assert az.compare({"null": null, "loci": idata}).index[0] == "loci"
    assert (az.loo(idata, pointwise=True).pareto_k < 0.7).all()


def test_posterior_predictive_follows_the_data(catalog, fitted):
    model, idata = fitted
    with model:
        predicted = pm.sample_posterior_predictive(idata, random_seed=1, progressbar=False)
    draws, observed = predicted.posterior_predictive["y"].values, idata.observed_data["y"].values
    assert np.corrcoef(draws.mean(axis=(0, 1)), observed)[0, 1] > 0.5
    assert np.mean(np.abs(observed - draws.mean(axis=(0, 1))) < 2 * draws.std(axis=(0, 1))) > 0.9


def test_prior_predictive_needs_a_proper_noise_prior(catalog):
    with build(catalog), pytest.raises(ValueError, match="noise_prior"):
        pm.sample_prior_predictive(5)
    with build(catalog, {"rate": 1e-9}, noise_prior=(10, 32)):
        prior = pm.sample_prior_predictive(300, random_seed=1)
    assert float(prior.prior_predictive["y"].var()) == pytest.approx(32 / 8, rel=0.15)


def test_set_data_changes_the_posterior():
    genotypes, phenotypes, covariates, table = awkward()
    catalog = rj.Catalog.read(rj.Study(genotypes, phenotypes[["a"]], covariates), table)
    other = phenotypes[["a"]] + 0.6 * genotypes[["s4"]].to_numpy()
    with pm.Model():
        values = pm.Data("values", phenotypes[["a"]].to_numpy())
        patterns = rj.Patterns("patterns", catalog, rate=pm.Data("rate", 1.0))
        rj.Regression("y", patterns, observed=values, g=10.0)
        pm.set_data({"values": other.to_numpy(), "rate": 3.0})
        idata = rj.annotate(pm.sample(3000, compute_convergence_checks=False, **QUICK))
    ours = rj.inclusion(idata, by="pattern").set_index("pattern")["pip"]
    exact = Exact(genotypes, other, table, covariates, rate=3.0, g=10.0).inclusion()
    np.testing.assert_allclose(ours, exact[ours.index], atol=0.02)


@pytest.mark.parametrize("intervene", [pm.do, pm.observe])
def test_an_intervention_fixes_the_structure(catalog, intervene):
    fixed = np.array([[2, 5, -1, -1], [5, -1, -1, -1]], np.int32)
    with intervene(build(catalog), {"patterns": fixed}):
        idata = rj.annotate(pm.sample(200, compute_convergence_checks=False, **QUICK))
    assert rj.best(idata)["snps"].tolist() == ["s1", "s4", "s4"]
    assert float(idata.posterior["y_effects"].sel(trait="b")[..., 0, 0].mean()) > 0.2


def test_an_intervention_fixes_the_rate_or_is_refused_by_name(catalog):
    with pm.do(build(catalog), {"patterns_rate": np.full(2, 1e-12)}):
        idata = pm.sample(50, compute_convergence_checks=False, **QUICK)
    assert (idata.posterior["patterns"] == -1).all()
    with (
        pm.do(build(catalog), {"y_sigma2": np.ones(2)}),
        pytest.raises(ValueError, match="y_sigma2"),
    ):
        pm.sample(5, **QUICK)


def test_the_model_prints_and_draws_itself(catalog):
    model = build(catalog)
    text = model.str_repr()
    assert "patterns ~ Patterns(patterns_rate)" in text
    assert "y_effects ~ Zellner(patterns, y_g, y_sigma2)" in text
    assert "patterns -> y_effects" in pm.model_to_graphviz(model).source


@pytest.mark.parametrize(
    ("name", "extra"),
    [
        ("penalty", lambda m: pm.Potential("penalty", -(m["patterns"] >= 0).sum())),
        ("on_value", lambda m: pm.Potential("on_value", -m.rvs_to_values[m["y_effects"]].sum())),
        ("second", lambda m: pm.Normal("second", m["y_effects"].sum(), observed=1.0)),
        ("child", lambda m: pm.Normal("child", m["y_g"].sum())),
    ],
)
def test_a_term_that_the_step_would_ignore_is_refused_by_name(catalog, name, extra):
    with build(catalog) as model:
        extra(model)
        with pytest.raises(ValueError, match=name):
            pm.sample(5, **QUICK)


def test_a_sampler_that_would_bypass_the_step_is_refused(catalog):
    with build(catalog) as model:
        with pytest.raises(ValueError, match=r"Slice.*y_sigma2"):
            pm.sample(5, step=pm.Slice([model["y_sigma2"]]), **QUICK)
        with pytest.raises(ValueError, match=r"NUTS alone|differentiable"):
            pm.sample(5, nuts_sampler="nutpie", **QUICK)
        with pytest.raises(ValueError, match="SMC"):
            pm.sample_smc(10, chains=1, cores=1, progressbar=False)


def test_two_regressions_live_in_one_model(catalog):
    with pm.Model():
        for trait in "ab":
            rj.Regression(f"y{trait}", rj.Patterns(f"p{trait}", catalog.select(trait)))
        idata = rj.annotate(pm.sample(1000, compute_convergence_checks=False, **QUICK))
    genotypes, phenotypes, covariates, table = awkward(n=150)
    for trait in "ab":
        ours = rj.inclusion(idata, by="pattern", name=f"y{trait}").set_index("pattern")["pip"]
        exact = Exact(genotypes, phenotypes[[trait]], table, covariates).inclusion()
        np.testing.assert_allclose(ours, exact[ours.index], atol=0.02)


@pytest.mark.parametrize("context", ["fork", "forkserver", "spawn"])
def test_one_seed_gives_the_same_draws_on_any_number_of_cores(fitted, context):
    model, alone = fitted
    with model:
        idata = rj.annotate(pm.sample(300, mp_ctx=context, **QUICK | {"cores": 2}))
    for name in ("patterns", "y_effects", "y_sigma2", "patterns_rate", "y_coefficients"):
        np.testing.assert_array_equal(idata.posterior[name], alone.posterior[name])
    assert not np.array_equal(*idata.posterior["patterns"].values)


def test_an_interrupt_returns_the_draws_so_far(catalog):
    def interrupt(trace, draw):
        if draw.draw_idx == 170:
            raise KeyboardInterrupt

    with build(catalog):
        idata = rj.annotate(pm.sample(1000, callback=interrupt, **QUICK | {"chains": 1}))
    assert 100 < idata.posterior.sizes["draw"] < 130
    assert len(rj.inclusion(idata))


@pytest.mark.parametrize(
    ("patterns", "regression", "message"),
    [
        ({"rate": -1}, {}, "rate must be positive"),
        ({"rate": [1, 2, 3]}, {}, "rate has the shape"),
        ({"min_active": 3, "max_active": 2}, {}, "max_active is 2"),
        ({"min_active": 9}, {}, "needs 9"),
        ({"transcript_weights": [1, 2]}, {}, "transcript_weights has the shape"),
        ({"rate": 1, "size_prior": [1, 1]}, {}, "size_prior replaces"),
        ({}, {"g": 0}, "g must be positive"),
        ({}, {"noise_prior": 3}, "noise_prior must be a pair"),
        ({}, {"offset": np.zeros(5)}, "offset has the shape"),
        ({}, {"observed": np.zeros((5, 2))}, "observed has the shape"),
    ],
)
def test_bad_options_are_refused(catalog, patterns, regression, message):
    with pytest.raises(ValueError, match=message):
        build(catalog, patterns, **regression)
