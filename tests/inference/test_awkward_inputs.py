"""Inputs that break tools of this kind, from files or frames all the way to the posterior."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pymc_rjmlp as rj
from pymc_rjmlp.kernels.pilot import Pilot
from pymc_rjmlp.simulate import simulate_study
from tests.reference.problems import linked_genotypes


def snps(genotypes, phenotypes, covariates=None, *, kinship="auto", pairs=False, **options):
    catalog = rj.Catalog.from_snps(
        rj.Study(genotypes, phenotypes, covariates, kinship=kinship), pairs=pairs
    )
    idata = rj.fit(catalog, **{"random_seed": 1, "progressbar": False, "cores": 1} | options)
    return idata, rj.inclusion(idata, by="snp").set_index("snp")


def one_locus(seed=0, n=150, n_snps=12, effect=0.6):
    rng = np.random.default_rng(seed)
    genotypes = linked_genotypes(rng, n, n_snps)
    return rng, genotypes, (effect * genotypes["s3"] + rng.normal(size=n)).rename("y")


def assert_same_pips(first, second, atol):
    both = pd.concat([first["pip"], second["pip"]], axis=1).fillna(0)
    np.testing.assert_allclose(both.iloc[:, 0], both.iloc[:, 1], atol=atol)


def test_row_order_and_an_absent_individual_change_nothing():
    _, genotypes, y = one_locus()
    idata, shuffled = snps(genotypes, y.iloc[:0:-1])
    assert_same_pips(shuffled, snps(genotypes.iloc[1:], y.iloc[1:])[1], 0.02)
    pd.testing.assert_frame_equal(shuffled, snps(genotypes, y.iloc[1:])[1])
    assert "'i0'" in idata.posterior.attrs["rjmlp"]


@settings(max_examples=6)
@given(
    seed=st.integers(0, 99),
    scale=st.sampled_from([1e-6, 1000.0]),
    shift=st.sampled_from([0.0, 1e6]),
    order=st.permutations(range(12)),
)
def test_units_allele_coding_and_snp_order_change_only_the_effects(seed, scale, shift, order):
    _, genotypes, y = one_locus(seed, effect=1.0)
    other = genotypes.assign(s3=2 - genotypes["s3"]).iloc[:, list(order)]
    plain, changed = snps(genotypes, y)[1], snps(other, scale * (y + shift))[1]
    assert_same_pips(plain, changed, 0.03)
    assert changed.loc["s3", "effect"] == pytest.approx(
        -scale * plain.loc["s3", "effect"], rel=0.05
    )


def test_adding_a_trait_leaves_another_exactly_as_it_was():
    rng, genotypes, y = one_locus()
    other = pd.Series(rng.normal(size=len(y)) + genotypes[["s0", "s7"]].sum(axis=1), name="other")
    both = snps(genotypes, pd.concat([other.iloc[40:], y.iloc[:120]], axis=1))[1]
    alone = snps(genotypes, y.iloc[:120].reindex(y.index))[1]
    pd.testing.assert_frame_equal(both[both["trait"] == "y"], alone)


def test_a_covariate_keeps_its_correlated_snp_out():
    rng, genotypes, _ = one_locus()
    age = genotypes["s3"] + 0.5 * rng.normal(size=len(genotypes))
    y = (age + rng.normal(size=len(age))).rename("y")
    site = np.where(np.arange(len(y)) < 20, "north", rng.choice(["east", "west"], len(y)))
    y.iloc[:20] = np.nan
    covariates = pd.DataFrame({"age": age, "site": site})
    assert snps(genotypes, y, covariates)[1]["pip"].max() < 0.2
    assert snps(genotypes, y)[1].loc["s3", "pip"] > 0.9


def test_snps_that_do_not_vary_are_named_and_never_included():
    _, genotypes, y = one_locus()
    genotypes = genotypes.assign(constant=2.0, rare=np.eye(len(y))[0])
    y.iloc[0] = np.nan
    idata, table = snps(genotypes, y)
    assert not {"constant", "rare"} & set(table.index)
    assert table[["pip", "mcse", "effect", "effect_sd"]].notna().all(axis=None)
    assert "'constant', 'rare'" in idata.posterior.attrs["rjmlp"]


def test_copies_share_their_probability_and_their_effect():
    _, genotypes, y = one_locus(effect=1.0)
    table = snps(genotypes.assign(copy=genotypes["s3"], mirror=2 - genotypes["s3"]), y)[1]
    shared = table.loc[["s3", "copy", "mirror"]]
    np.testing.assert_allclose(shared["pip"], shared["pip"].mean(), atol=0.02)
    assert 1 <= shared["pip"].sum() < 1.5
    assert shared["effect"] @ [1, 1, -1] == pytest.approx(1.0, abs=0.25)


@pytest.mark.parametrize("max_active", [None, 2, 500])
def test_a_noise_trait_with_five_candidates_stays_empty(max_active):
    rng = np.random.default_rng(2)
    genotypes = linked_genotypes(rng, 100, 5)
    noise = pd.DataFrame(rng.normal(size=(100, 10)), genotypes.index).add_prefix("noise ")
    idata, _ = snps(genotypes, noise, max_active=max_active)
    assert float((idata.posterior["patterns_size"] == 0).mean()) > 0.7
    assert rj.credible_sets(idata).empty


def test_fifty_individuals_and_many_snps_do_not_saturate():
    _, genotypes, y = one_locus(n=50, n_snps=5000, effect=2.0)
    idata, table = snps(genotypes, y)
    assert table["pip"].idxmax() == "s3"
    assert float(idata.posterior["patterns_size"].mean()) < 4


def many_signals():
    rng = np.random.default_rng(0)
    genotypes = linked_genotypes(rng, 600, 80, correlation=0.0)
    return genotypes, (genotypes.iloc[:, :45].sum(axis=1) + rng.normal(size=600)).rename("y")


@pytest.mark.parametrize("pilot_misses_them", [False, True])
def test_the_default_cap_never_decides_the_answer(monkeypatch, pilot_misses_them):
    if pilot_misses_them:
        monkeypatch.setattr(Pilot, "cap", 20)
    table = snps(*many_signals(), draws=100)[1]
    assert (table.loc[[f"s{j}" for j in range(45)], "pip"] > 0.99).all()


def test_a_hand_written_model_that_runs_out_of_slots_says_so(monkeypatch):
    monkeypatch.setattr(Pilot, "cap", 20)
    with pm.Model(), pytest.raises(ValueError, match="slots=60"):
        rj.Regression("y", rj.Patterns("patterns", rj.Catalog.from_snps(rj.Study(*many_signals()))))
        pm.sample(50, tune=50, chains=1, progressbar=False)


def test_a_masking_pair_is_found():
    rng = np.random.default_rng(4)
    genotypes = linked_genotypes(rng, 800, 300, correlation=0.995)
    signal = genotypes["s100"] - genotypes["s103"]
    y = (0.5 * signal / signal.std() + rng.normal(size=800)).rename("y")
    assert (snps(genotypes, y)[1].loc[["s100", "s103"], "pip"] > 0.9).all()


def test_a_pure_interaction_is_found_and_additive_effects_are_not_taken_for_one():
    rng = np.random.default_rng(5)
    genotypes = linked_genotypes(rng, 900, 60)
    a, b = (genotypes[snp] - genotypes[snp].mean() for snp in ("s7", "s41"))
    signals = {"product": a * b / (a * b).std(), "sum": (a + b) / (a + b).std()}
    idata, _ = snps(genotypes, pd.DataFrame(signals) / 3 + rng.normal(size=(900, 2)), pairs=True)
    pairs = rj.inclusion(idata, by="pattern").query("terms == 'epistasis'")
    assert pairs.query("trait == 'product' and snps == 's7,s41'")["pip"].item() > 0.9
    assert pairs.query("trait == 'sum'")["pip"].sum() < 0.1


def test_family_effects_are_not_taken_for_loci(tmp_path):
    made = simulate_study(400, 1000, 2, 1, design="sibships", sibship_size=20, seed=1)
    made.write(tmp_path)
    rng = np.random.default_rng(0)
    y = pd.Series(
        np.repeat(1.5 * rng.normal(size=20), 20) + rng.normal(size=400),
        made.genotypes.index,
        name="y",
    )
    idata, _ = snps(tmp_path / "genotypes.bed", y)
    assert rj.credible_sets(idata).empty
    assert float(idata.posterior["y_background"].mean()) > 0.4
    assert not rj.credible_sets(
        snps(tmp_path / "genotypes.bed", y, kinship="none", max_effort=1)[0]
    ).empty
