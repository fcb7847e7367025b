import copy
import dataclasses

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest

import pymc_rjmlp as rj
from pymc_rjmlp.data.targets import Cohorts, Target
from pymc_rjmlp.simulate import simulate_curves
from pymc_rjmlp.summaries import findings
from pymc_rjmlp.summaries.influence import find_outliers
from pymc_rjmlp.summaries.store import Fit

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
N = 300
IDS = [f"id{i}" for i in range(N)]
RUN = {"random_seed": 1, "progressbar": False, "cores": 1}


def describe(idata):
    fit = Fit(idata)
    return findings.describe(fit, fit.traits)


@pytest.fixture(scope="module")
def study():
    """s0 has two copies, s4 is close to s3, and only id7 and id8 carry s29."""
    rng = np.random.default_rng(5)
    x = rng.binomial(2, 0.4, (N, 30)).astype(float)
    x[:, 1], x[:, 2] = x[:, 0], 2 - x[:, 0]
    x[:, 4] = np.where(rng.random(N) < 0.15, x[:, 4], x[:, 3])
    x[:, 29] = np.isin(np.arange(N), [7, 8])
    means = {
        "copies": x[:, 0],
        "two": 1.5 * x[:, 3] - x[:, 10],
        "null": 0,
        "outlier": 14.0 * (np.arange(N) == 7) + x[:, 12],
        "rare": 9 * x[:, 29],
        "pair": x[:, 20] + x[:, 21],
        "product": 2 * (x[:, 22] - x[:, 22].mean()) * (x[:, 23] - x[:, 23].mean()),
        "weak": 0.26 * x[:, 15],
    }
    traits = pd.DataFrame({name: mean + rng.normal(size=N) for name, mean in means.items()}, IDS)
    return rj.Study(pd.DataFrame(x, IDS, [f"s{j}" for j in range(30)]), traits, kinship="none")


@pytest.fixture(scope="module")
def direct(study):
    return rj.fit(rj.Catalog.from_snps(study), **RUN)


@pytest.fixture(scope="module")
def catalog(study):
    rows = [
        *[("A", "s0", "additive"), ("B", "s1", "additive"), ("C", "s20,s21", "additive")],
        *[("D", "s22,s23", "epistasis"), ("E", "s3", "additive"), ("", "s10", "additive")],
        *[(f"F{j}", f"s{j}", "additive") for j in range(11, 20)],
    ]
    table = pd.DataFrame(rows, columns=["transcript", "snps", "terms"])
    return rj.Catalog.read(study.select(["copies", "two", "pair", "product"]), table)


@pytest.fixture(scope="module")
def genes(catalog):
    effects = np.where(catalog.patterns.snp == 21, -1.0, 1.0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rj.Catalog, "eqtl_effects", effects)
        return rj.fit(catalog, **RUN)


def of(table, trait):
    return table[table["trait"] == trait]


def members(idata, trait, level="snp", **options):
    table = of(rj.credible_sets(idata, **options), trait).query(f"level == '{level}'")
    return sorted(sorted(names) for _, names in table.groupby("set")["member"])


def test_copies_share_one_set_one_group_and_one_effect(direct, study):
    table, signal = of(rj.credible_sets(direct), "copies"), of(rj.signals(direct), "copies")
    assert members(direct, "copies") == [["s0", "s1", "s2"]]
    assert set(table["group"]) == set(table["purity"]) == {1}
    assert np.ptp(table["pip"]) < 0.03
    x, y = study.genotypes.values([0])[0], study.phenotypes["copies"]
    slope = np.polyfit(x, y, 1)[0] * (-1 if signal["lead_snp"].item() == "s2" else 1)
    assert signal["effect"].item() == pytest.approx(slope, abs=0.04)
    assert signal["effect_lower"].item() < slope < signal["effect_upper"].item()
    explained = np.corrcoef(x, y)[0, 1] ** 2
    assert signal["variance_explained"].item() == pytest.approx(explained, abs=0.02)
    assert "tie: the data cannot tell them apart" in describe(direct)["copies"][0]


def test_independent_signals_have_a_set_each(direct):
    assert members(direct, "two") == [["s10"], ["s3"]]
    assert "is associated" in describe(direct)["two"][1]


@pytest.mark.parametrize("coverage", [0.5, 0.95, 0.995])
def test_coverage_is_counted_from_the_joint_draws(direct, coverage):
    fit, table = Fit(direct), rj.credible_sets(direct, coverage)
    assert table["trait"].nunique() >= 5
    for (trait, _), own in table.groupby(["trait", "set"]):
        drawn = fit.draws("patterns")[:, :, fit.traits.index(trait)]
        share = np.isin(drawn, [int(name[1:]) for name in own["member"]]).any(axis=-1).mean()
        assert set(own["coverage"]) == {share}
        assert share >= coverage


def test_purity_is_the_weakest_correlation(study):
    x = study.genotypes.values([3, 4])
    y = pd.DataFrame({"y": x.sum(axis=0) + np.random.default_rng(0).normal(0, 3, N)}, IDS)
    catalog = rj.Catalog.from_snps(rj.Study(study.genotypes, y, kinship="none"))
    table = rj.credible_sets(rj.fit(catalog, max_active=1, **RUN), 0.999)
    assert sorted(table["member"]) == ["s3", "s4"]
    assert table["purity"].tolist() == pytest.approx([np.corrcoef(x)[0, 1]] * 2, abs=1e-5)


def test_a_coverage_in_percent_is_refused(direct):
    with pytest.raises(ValueError, match="coverage is 95"):
        rj.credible_sets(direct, 95)


@pytest.mark.parametrize("max_active", [2, 5])
def test_noise_with_five_candidates_finds_nothing_and_says_so(study, max_active, tmp_path):
    catalog = rj.Catalog.from_dict(study.select(["null"]), {f"G{j}": f"s{j}" for j in range(5, 10)})
    rj.fit(catalog, max_active=max_active, **RUN).to_netcdf(tmp_path / "fit.nc")
    idata = az.from_netcdf(tmp_path / "fit.nc")
    assert rj.credible_sets(idata).empty
    assert rj.signals(idata).empty
    assert describe(idata)["null"][0].startswith("Nothing found")


def test_a_signal_that_rests_on_one_individual_is_set_apart(direct):
    signals, text = rj.signals(direct), describe(direct)["outlier"]
    found = of(signals, "outlier").set_index("lead_snp")["outlier"]
    assert found.to_dict() == {"s12": "", "s29": "id7"}
    assert members(direct, "outlier") == [["s12"]]
    assert [("id7" in line, "rank" in line) for line in text if "s29" in line] == [(True, True)]
    assert members(direct, "rare") == [["s29"]]  # either carrier would show it alone


def test_outliers_are_found_under_kinship_and_missing_values(study):
    kinship = 0.5 * (np.eye(N) + (np.arange(N)[:, None] // 5 == np.arange(N) // 5))
    traits = study.phenotypes.copy()
    traits.iloc[:3] = np.nan
    related = rj.Study(study.genotypes, traits, kinship=pd.DataFrame(kinship, IDS, IDS))
    cohorts = Cohorts(rj.Catalog.from_snps(related))
    for trait, expected in (("outlier", [-1, 7]), ("rare", [-1, -1])):
        target = Target(cohorts, trait, related.phenotypes[trait].to_numpy(), 0.4)
        assert list(find_outliers(target, target.values, np.array([[12], [29]]))) == expected


def test_marginal_scan_equals_a_regression_on_each_snp(direct, study):
    table, x = of(Fit(direct).table("marginal"), "two"), study.genotypes.values()
    r = np.corrcoef(x, study.phenotypes["two"])
    np.testing.assert_allclose(table["lod"], -N / 2 * np.log10(1 - r[-1, :-1] ** 2), rtol=1e-5)
    np.testing.assert_allclose(table["r2"], (r[[3, 10], :-1] ** 2).max(axis=0), rtol=1e-5)


def test_transcripts_with_the_same_genotypes_tie(genes):
    assert members(genes, "copies", "transcript") == [["A", "B"]]
    assert set(of(rj.credible_sets(genes), "copies")["group"]) == {1}
    assert "only the catalog's weights" in describe(genes)["copies"][0]


def test_a_direct_signal_has_no_transcript_set(genes):
    assert members(genes, "two", "transcript") == [["E"]]
    signals = of(rj.signals(genes), "two").set_index("lead_snp")
    assert signals["through_transcript"].to_dict() == {"s3": 1, "s10": 0}
    assert signals["transcripts"].to_dict() == {"s3": "E (1.00)", "s10": ""}


def test_a_pattern_of_two_snps_has_two_snp_sets_and_one_transcript_set(genes):
    assert members(genes, "pair") == [["s20"], ["s21"]]
    assert members(genes, "pair", "transcript") == [["C"]]
    signals = of(rj.signals(genes), "pair").set_index("lead_snp")
    assert signals["sign_agrees"].to_dict() == {"s20": 1, "s21": 0}
    assert any("opposite directions" in line for line in describe(genes)["pair"])


def test_a_pure_interaction_is_a_finding_with_its_variance(genes):
    assert members(genes, "product", "transcript") == [["D"]]
    total = Fit(genes).draws("explained")[:, :, 3].mean()
    shares = of(rj.signals(genes), "product")["variance_explained"]
    assert shares.sum() == pytest.approx(total, abs=0.04)


@pytest.mark.parametrize(
    ("trait", "snps", "interacts"), [("product", "s22,s23", True), ("pair", "s20,s21", False)]
)
def test_only_a_real_interaction_is_described_as_one(study, trait, snps, interacts):
    table = pd.DataFrame({"transcript": ["D"], "snps": snps, "terms": "epistasis"})
    idata = rj.fit(rj.Catalog.read(study.select([trait]), table), **RUN)
    text = " ".join(describe(idata)[trait])
    assert len(rj.signals(idata)) == 2
    assert ("an interaction between the loci at s2" in text) == interacts
    assert text.count("on average each copy") == 2 * interacts


@pytest.mark.filterwarnings("error::FutureWarning", "error::DeprecationWarning")
def test_the_best_structure_may_be_empty_for_every_trait(study):
    idata = rj.fit(rj.Catalog.from_snps(study.select(["null"])), **RUN)
    assert rj.best(idata)[["transcript", "snps", "terms"]].values.tolist() == [["", "", ""]]


def test_a_sure_transcript_is_a_finding_even_if_none_of_its_snps_is(study):
    x = study.genotypes.values([20, 21])
    y = pd.DataFrame({"y": (x.T / x.std(axis=1)).sum(axis=1)}, IDS)
    own = rj.Study(study.genotypes, y, kinship="none")
    idata = rj.fit(rj.Catalog.from_dict(own, {"C": ["s20", "s21"], "E": "s3"}), **RUN)
    assert describe(idata)["y"][0].startswith("The transcript C is associated")


def test_a_score_is_one_signal(study):
    catalog = rj.Catalog.from_dict(study.select(["pair"]), {"C": [["s20", "s21"]], "E": "s3"})
    scores = dataclasses.replace(
        catalog.patterns, terms=np.array([3, 3], np.int8), coefficient=np.array([1.0, 1.3, 1.0])
    )
    idata = rj.fit(rj.Catalog(catalog.study, catalog.rows, scores), **RUN)
    assert members(idata, "pair") == [["s21"]]
    assert members(idata, "pair", "transcript") == [["C"]]


def test_summaries_survive_netcdf(genes, tmp_path):
    genes.to_netcdf(tmp_path / "fit.nc")
    again = az.from_netcdf(tmp_path / "fit.nc")
    for table in (rj.credible_sets, rj.signals, rj.diagnose, rj.summary, rj.prior_sensitivity):
        pd.testing.assert_frame_equal(table(again), table(genes))
    assert describe(again) == describe(genes)


def test_a_default_fit_has_converged_and_shows_no_nan(direct):
    table = rj.diagnose(direct)
    assert table["converged"].all()
    assert table.notna().all(axis=None)
    assert rj.summary(direct).notna().all(axis=None)
    drawn = Fit(direct).draws("patterns")[:, :, 0]
    active = (drawn[..., None] == np.arange(30)).any(axis=2)
    assert table["switches"][0] == np.diff(active, axis=1).sum()
    row = of(rj.summary(direct), "copies").set_index("quantity").loc["sigma2"]
    sigma2 = Fit(direct).draws("sigma2")[:, :, 0]
    assert row["ess"] == pytest.approx(float(az.ess(sigma2, method="mean")))


def test_chains_stuck_on_different_copies_have_not_converged(direct):
    stuck = copy.deepcopy(direct)
    patterns = stuck.posterior["patterns"].values
    patterns[:, :, 0] = -1
    patterns[:, :, 0, 0] = np.array([0, 0, 1, 1])[:, None]
    table = rj.diagnose(stuck)
    assert table["converged"].tolist() == [False] + [True] * 7
    assert (table["disagreement"][0], table["switches"][0]) == (1, 0)
    assert "the chains disagree" in table["problem"][0]


@pytest.mark.parametrize(("chains", "draws"), [(1, 41), (2, 3)])
def test_a_short_hand_written_run_has_not_converged(catalog, chains, draws):
    with pm.Model():
        rj.Regression("y", rj.Patterns("patterns", catalog))
        idata = pm.sample(draws, tune=10, chains=chains, compute_convergence_checks=False, **RUN)
        table = rj.diagnose(rj.annotate(idata))
    assert not table["converged"].any()
    assert table.notna().all(axis=None)


def test_a_stepwise_fit_of_curves_claims_no_probabilities():
    truth = simulate_curves(n_individuals=200, n_times=8, seed=1)
    study = rj.Study(truth.genotypes.iloc[:, ::10], truth.phenotypes, kinship="none")
    idata = rj.fit_curves(rj.Catalog.from_snps(study), method="stepwise", **RUN)
    assert rj.diagnose(idata)["converged"].all()
    assert set(rj.signals(idata)["lead_snp"]) == set(rj.best(idata)["snps"])
    assert Fit(idata).table("marginal").empty
    assert not rj.prior_sensitivity(idata)["reliable"].any()
    assert "gives no probabilities" in describe(idata)["curve"][0]


def test_reweighting_agrees_with_fitting_again(study):
    catalog = rj.Catalog.from_snps(study.select(["weak"]))
    fitted, fewer = (rj.fit(catalog, rate=rate, draws=1000, **RUN) for rate in (1.0, 0.2))
    table = rj.prior_sensitivity(fitted).set_index("prior")
    size = Fit(fewer).draws("size").mean()
    assert table["size"]["fewer signals"] == pytest.approx(size, abs=0.08)
    assert table["size"]["as fitted"] > size + 0.3
    assert table["reliable"]["fewer signals"]


def test_reweighting_few_draws_is_unreliable(study):
    idata = rj.fit(rj.Catalog.from_snps(study.select(["weak"])), draws=20, max_effort=1, **RUN)
    assert not rj.prior_sensitivity(idata)["reliable"].any()


def test_signals_that_mask_each_other_explain_no_more_than_both_do():
    rng = np.random.default_rng(3)
    first = rng.binomial(2, 0.5, 600)
    second = np.where(rng.random(600) < 0.15, rng.binomial(2, 0.5, 600), first)
    y = 1.2 * (first - second) + rng.normal(size=600)
    idata = rj.fit(rj.Catalog.from_snps(rj.Study(np.column_stack([first, second]), y)), **RUN)
    both = np.corrcoef(first - second, y)[0, 1] ** 2
    assert rj.signals(idata)["variance_explained"].tolist() == pytest.approx([both] * 2, abs=0.04)
