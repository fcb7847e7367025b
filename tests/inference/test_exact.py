"""`rj.fit` and `pm.sample` against exact enumeration."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import pymc_rjmlp as rj
from pymc_rjmlp.inference import fitting
from pymc_rjmlp.inference.rounds import Tally
from tests.reference.problems import awkward, linked_genotypes
from tests.reference.scalar import Exact, fit_terms

SETTINGS = {
    "fixed": {"rate": 1.5, "g": 10.0},
    "learned": {},
    "both limits": {"min_active": 1, "max_active": 2},
    "pooled": {"pooled": True, "g": 10.0},
    "the report's": {"pooled": True, "min_active": 1, "max_active": 3},
}
QUICK = {"random_seed": 3, "progressbar": False, "cores": 1}


def pips(idata, trait, n_patterns):
    table = rj.inclusion(idata, by="pattern").query("trait == @trait")
    return table.set_index("pattern")["pip"].reindex(range(n_patterns), fill_value=0).to_numpy()


@pytest.mark.parametrize("proposals", ["informed", "uniform"])
@pytest.mark.parametrize("name", SETTINGS)
def test_fit_matches_enumeration_and_the_printed_ratios_do_not(name, proposals):
    genotypes, phenotypes, covariates, table = awkward()
    catalog = rj.Catalog.read(rj.Study(genotypes, phenotypes, covariates), table)
    settings = dict(SETTINGS[name])
    idata = rj.fit(catalog, proposals=proposals, **settings, **QUICK)
    pooled = settings.pop("pooled", False)
    for t, trait in enumerate(phenotypes):
        data = genotypes, phenotypes if pooled else phenotypes[[trait]], table, covariates
        exact, place = Exact(*data, **settings), t if pooled else 0
        ours = pips(idata, trait, len(table))
        np.testing.assert_allclose(ours, exact.inclusion(place), atol=0.02)
        assert np.abs(ours - Exact(*data, **settings, printed=True).inclusion(place)).max() > 0.05
        snps = rj.inclusion(idata, by="snp").query("trait == @trait").set_index("snp")["pip"]
        np.testing.assert_allclose(
            snps, pd.Series(exact.snp_inclusion(place))[snps.index], atol=0.025
        )
        if "rate" not in settings:
            rate = idata.posterior["patterns_rate"]
            rate = rate if pooled else rate.sel(trait=trait)
            assert float(rate.mean()) == pytest.approx(exact.mean_rate, abs=0.12)


@pytest.mark.parametrize("kinship", [False, True])
def test_every_kind_of_column_matches_enumeration(kinship):
    genotypes, phenotypes, covariates, _ = awkward(1)
    rows = [
        ("T1", "s1", "dominance"),
        ("T1", "s1", "additive"),
        ("T2", "s0,s1,s4", "epistasis"),
        ("T2", "s3,s4", "epistasis"),
        ("T3", "s1,s2,s4", "score"),
        ("T3", "s2,s4", "dominance"),
        ("", "s4", "additive"),
    ]
    table = pd.DataFrame(rows, columns=["transcript", "snps", "terms"])
    family = np.arange(len(genotypes)) // 5
    related = 0.5 * (family[:, None] == family) + 0.5 * np.eye(len(family))
    phenotypes["b"] += 1.5 * np.random.default_rng(0).normal(size=len(family))[family]
    study = rj.Study(genotypes, phenotypes[["b"]], covariates, kinship=related if kinship else None)
    with pm.Model():
        patterns = rj.Patterns("patterns", rj.Catalog.read(study, table), rate=2.0)
        rj.Regression("y", patterns, g=3.0, heritability=0.9 if kinship else None)
        idata = rj.annotate(pm.sample(1500, tune=100, compute_convergence_checks=False, **QUICK))
    covariances = [None, 0.9 * related + 0.1 * np.eye(len(family))]
    right, wrong = (
        Exact(genotypes, phenotypes[["b"]], table, covariates, covariances[i], rate=2.0, g=3.0)
        for i in (kinship, not kinship)
    )
    np.testing.assert_allclose(pips(idata, "b", len(table)), right.inclusion(), atol=0.015)
    assert np.abs(pips(idata, "b", len(table)) - wrong.inclusion()).max() > 0.03


@pytest.mark.parametrize("proposals", ["informed", "uniform"])
@pytest.mark.parametrize("limits", [{}, {"min_active": 1, "max_active": 3}])
def test_without_a_likelihood_the_step_and_prior_draws_give_the_prior(proposals, limits):
    genotypes, phenotypes, _, table = awkward()
    table["trait"] = ["", "a", "", "b", "a", "a", "a", ""]
    catalog = rj.Catalog.read(rj.Study(genotypes, phenotypes), table)
    exact = Exact(genotypes, phenotypes, table, likelihood=False, **limits)
    with pm.Model():
        patterns = rj.Patterns("patterns", catalog, pooled=True, **limits)
        options = {
            "rjmlp": {"proposals": proposals, "min_sweeps": 8},
            "compute_convergence_checks": False,
        }
        idata = pm.sample(2500, tune=50, chains=1, **options, **QUICK)
    draws = idata.posterior["patterns"].values[0, ::2]
    assert exact.pvalue(draws) > 1e-3
    assert (
        Exact(genotypes, phenotypes, table, likelihood=False, printed=True, **limits).pvalue(draws)
        < 1e-6
    )
    if proposals == "informed":
        assert exact.pvalue(pm.draw(patterns, 1000, random_seed=1)) > 1e-3


def test_move_r_draws_from_its_conditional():
    genotypes, phenotypes, covariates, _ = awkward()
    table = pd.DataFrame({"transcript": ["T"], "snps": ["s4,s1,copy"]})
    catalog = rj.Catalog.read(rj.Study(genotypes, phenotypes[["b"]], covariates), table)
    posterior = rj.fit(catalog, min_active=1, g=4.0, draws=2000, **QUICK).posterior
    seen = phenotypes["b"].notna().to_numpy()
    x = (genotypes - genotypes.mean()).fillna(0)[["s4", "s1"]].to_numpy()
    _, explained, total, df = fit_terms(phenotypes["b"].to_numpy(), x, covariates)
    sigma2 = (total - 0.8 * explained) / (df - 2)
    assert float(posterior["y_sigma2"].mean()) == pytest.approx(sigma2, rel=0.01)

    z = np.column_stack([np.ones(len(x)), covariates])[seen]
    left = x[seen] - z @ np.linalg.lstsq(z, x[seen], rcond=None)[0]
    design = np.hstack([x[seen], z])
    precision = design.T @ design
    precision[:2, :2] += left.T @ left / 4.0
    mean = np.linalg.solve(precision, design.T @ phenotypes["b"][seen])
    effects = posterior["y_effects"].values.reshape(-1, 3)
    np.testing.assert_allclose(effects[:, 1], effects[:, 2], atol=1e-9)
    draws = np.column_stack(
        [effects[:, 0], 2 * effects[:, 1], posterior["y_coefficients"].values.reshape(-1, 2)]
    )
    white = (draws - mean) @ np.linalg.cholesky(precision / sigma2)
    np.testing.assert_allclose(white.mean(axis=0), 0, atol=0.05)
    np.testing.assert_allclose(np.cov(white.T), np.eye(4), atol=0.06)


@pytest.mark.parametrize("keeps_earlier", [True, False])
def test_pips_of_several_rounds_match_enumeration(keeps_earlier, monkeypatch):
    """The control weighs the last round as usual, but loses the tallies of those before it."""
    genotypes, phenotypes, covariates, table = awkward()
    catalog = rj.Catalog.read(rj.Study(genotypes, phenotypes[["a"]], covariates), table)
    single = rj.fit(catalog, draws=1500, precision=1.0, **QUICK)
    first = rj.diagnose(single)["max_mcse"].item()
    if not keeps_earlier:
        monkeypatch.setattr(fitting, "Tally", lambda visited, mass: Tally(visited, 0 * mass))
    idata = rj.fit(catalog, draws=1500, precision=0.75 * first, **QUICK)
    exact = Exact(genotypes, phenotypes[["a"]], table, covariates).inclusion()
    error = np.abs(pips(idata, "a", len(table)) - exact).max()
    assert (error < 0.03) == keeps_earlier
    assert rj.diagnose(idata)["max_mcse"].item() <= 0.75 * first
    assert set(idata.sample_stats.coords) == set(single.sample_stats.coords)


@pytest.mark.parametrize("effect", [0.8, 0.35, 0.2])
def test_a_snp_that_transcripts_share_is_counted_once_and_precisely(effect):
    """The control is the sum of its patterns' pips."""
    rng = np.random.default_rng(0)
    genotypes = linked_genotypes(rng, 200, 6)
    phenotypes = (effect * genotypes["s0"] + rng.normal(size=200)).to_frame("y")
    table = pd.DataFrame({"transcript": list("TUVW"), "snps": ["s0", "s0", "s0,s3", "s5"]})
    catalog = rj.Catalog.read(rj.Study(genotypes, phenotypes, kinship="none"), table)
    exact = Exact(genotypes, phenotypes, table).snp_inclusion()["s0"]
    is_likely = exact > 0.98
    assert is_likely == (effect > 0.2)
    idata = rj.fit(catalog, draws=250 if is_likely else 2000, **QUICK)
    snp = rj.inclusion(idata, by="snp").set_index("snp").loc["s0"]
    assert snp["pip"] == pytest.approx(exact, abs=0.012)
    assert snp["mcse"] < 0.006
    assert pips(idata, "y", 4)[:3].sum() > exact + 0.1
