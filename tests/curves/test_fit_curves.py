"""Time courses as a user meets them."""

import matplotlib
import numpy as np
import pandas as pd
import pymc as pm
import pytest

import pymc_rjmlp as rj
from pymc_rjmlp.simulate import simulate_curves
from pymc_rjmlp.summaries.store import Fit
from pymc_rjmlp.timecourse import sampler

matplotlib.use("Agg")
QUICK = {"chains": 2, "draws": 100, "tune": 25, "max_effort": 1, "progressbar": False}
TIMES = np.linspace(1, 12, 8)
EFFECT = np.sin(TIMES / 4)


def make(n=240, times=TIMES, seed=0):
    """Genotypes, curves and a covariate. The SNP s3 has the effect curve sin(t/4)."""
    rng = np.random.default_rng(seed)
    ids = [f"m{i}" for i in range(n)]
    x = pd.DataFrame(rng.binomial(2, 0.4, (n, 12)), ids).add_prefix("s")
    age = pd.DataFrame({"age": rng.normal(size=n)}, ids)
    y = 20 + times + np.outer(x["s3"], np.sin(times / 4)) + np.outer(age, times / 6)
    y += 0.5 * rng.normal(size=(n, 1)) + 0.5 * rng.normal(size=y.shape)
    return x, pd.DataFrame(y, ids, times), age


def fit(x, y, age=None, catalog=None, kinship="none", **options):
    study = rj.Study(x, y, age, kinship=kinship)
    catalog = (
        rj.Catalog.from_snps(study) if catalog is None else rj.Catalog.from_dict(study, catalog)
    )
    return rj.fit_curves(catalog, **{"random_seed": 1} | QUICK | options)


def found(idata):
    return rj.inclusion(idata, by="snp").query("pip > 0.5")["snp"].tolist()


def curve(idata, snp="s3"):
    return rj.curves(idata).query("snp == @snp")


@pytest.fixture(scope="module")
def idata():
    return fit(*make())


@pytest.mark.parametrize(
    "options",
    [
        {"method": "stepwise"},
        {"method": "stepwise", "kernel": "pspline", "residuals": "ar1"},
        {"kernel": "pspline"},
        {"kernel": "matern12", "residuals": "ar1"},
        {"kernel": "matern32", "residuals": "independent", "max_active": 1},
    ],
)
def test_every_model_recovers_the_curve_and_predicts(options):
    x, y, age = make()
    y = y.mask(np.random.default_rng(1).random(y.shape) < 0.2)
    idata = fit(x, y, age, **options)
    assert found(idata) == ["s3"]
    np.testing.assert_allclose(curve(idata)["effect"], EFFECT, atol=0.2)
    x, _, age = make(30, seed=5)
    truth = 20 + TIMES + np.outer(x["s3"], EFFECT) + np.outer(age, TIMES / 6)
    np.testing.assert_allclose(rj.predict(idata, x, age), truth, atol=0.45)


def test_bands_heritability_and_genotype_means(idata):
    x, y, _ = make()
    band = curve(idata)
    assert ((band["lower"] < EFFECT) & (band["upper"] > EFFECT)).mean() > 0.8
    assert (band["upper"] - band["lower"]).max() < 0.35
    genetic = x["s3"].var() * EFFECT**2
    shares = rj.heritability(idata)["explained"]
    np.testing.assert_allclose(shares, genetic / (genetic + 0.5), atol=0.09)
    means = rj.genotype_curves(idata).query("snp == 's3'")
    means = means.pivot(index="genotype", columns="time", values="mean")
    np.testing.assert_allclose(means, y.groupby(x["s3"]).mean())


def test_prediction_intervals_cover_new_curves(idata):
    x, y, age = make(400, seed=7)
    table = rj.predict(idata, x, age, interval=0.9, noise=True)
    lower, upper = (table.filter(like=end).to_numpy() for end in ("_lower", "_upper"))
    assert 0.85 < ((lower < y) & (y < upper)).to_numpy().mean() < 0.95


def test_a_saved_fit_gives_the_same_curves_and_plots(idata, tmp_path):
    rj.save(idata, tmp_path / "out")
    loaded = rj.load(tmp_path / "out")
    pd.testing.assert_frame_equal(rj.curves(loaded), rj.curves(idata))
    np.testing.assert_allclose(rj.plot_curves(loaded).lines[0].get_ydata(), curve(idata)["effect"])
    assert len(rj.plot_genotype_curves(loaded).lines) == 3
    assert len(rj.plot_heritability(loaded).lines) == 1
    with pytest.raises(ValueError, match="not for 'absent'"):
        rj.plot_curves(loaded, "absent")
    matplotlib.pyplot.close("all")


def test_units_and_the_order_of_columns_do_not_matter(idata):
    x, y, age = make()
    other = fit(x, (1e6 * y + 1e9).set_axis(1440 * TIMES + 7, axis=1).iloc[:, ::-1], age)
    np.testing.assert_allclose(curve(other)["effect"] / 1e6, curve(idata)["effect"], atol=0.03)
    np.testing.assert_allclose(curve(other)["time"], 1440 * TIMES + 7)


@pytest.mark.parametrize("method", ["mcmc", "stepwise"])
def test_nobody_is_dropped_for_a_missed_visit(method):
    x, y, _ = make(60, np.arange(1.0, 5.0))
    visits = y.rename_axis(index="id", columns="week").stack().rename("weight").reset_index()
    weeks = {0: [1, 2, 4], 1: [1, 3]}
    kept = [
        week in weeks[int(name[1:]) % 2]
        for name, week in zip(visits["id"], visits["week"], strict=True)
    ]
    idata = fit(x, visits[kept], method=method)
    assert Fit(idata).table("traits")[["trait", "n"]].to_numpy().tolist() == [["weight", 60]]
    assert rj.heritability(idata)["time"].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("method", ["mcmc", "stepwise"])
def test_more_times_than_individuals_and_times_of_their_own(method):
    times = np.linspace(1, 12, 400)
    x, y, age = make(120, times)
    for values in (y, y.mask(np.random.default_rng(0).random(y.shape) > 0.02)):
        band = curve(fit(x, values, age, method=method))
        assert len(band) == 256
        assert np.abs(band["effect"] - np.sin(band["time"] / 4)).mean() < 0.15


def test_a_subtracted_baseline_an_empty_visit_and_an_empty_row():
    x, y, age = make()
    y = y.sub(y.iloc[:, 0], axis=0)
    y.iloc[:, 4] = y.iloc[0] = np.nan
    band = curve(fit(x, y, age))
    np.testing.assert_allclose(band["effect"], np.delete(EFFECT - EFFECT[0], 4), atol=0.2)


def test_a_mistyped_visit_is_no_locus():
    x, y, age = make()
    x["twin"] = x["s0"]
    x.loc["m9", "twin"] = (x.loc["m9", "s0"] + 1) % 3
    y.loc["m9"] += np.linspace(0, 12, 8)
    # The default effort, since now and then a chain starts at the twins and stays for a round.
    robust = fit(x, y, age, chains=4, draws=250, tune=50, max_effort=32)
    assert found(robust) == ["s3"]
    assert any("'m9'" in note for note in Fit(robust).about["notes"])
    assert "twin" in found(fit(x, y, age, robust=False))


@pytest.mark.parametrize("method", ["mcmc", "stepwise"])
def test_a_transcript_with_two_snps_gets_a_curve_for_each(method):
    x, y, age = make()
    y += np.outer(x["s7"], np.full(8, -0.6))
    catalog = {"GENE": [["s3"], ["s3", "s7"], ["s1", "s7"]], "OTHER": ["s5", "s6"]}
    idata = fit(x, y, age, catalog, method=method)
    assert rj.best(idata)[["transcript", "snps"]].to_numpy().tolist() == [["GENE", "s3,s7"]]
    np.testing.assert_allclose(curve(idata, "s7")["effect"], -0.6, atol=0.2)


def test_kinship_absorbs_families():
    x, y, age = make()
    rng, families = np.random.default_rng(2), np.arange(240) // 12
    x["marker"] = rng.binomial(2, 0.5, 20)[families]
    shared = rng.normal(size=(20, 8)) * 0.7 + rng.normal(size=(20, 1)) * 0.7
    y = (y + shared[families]).mask(rng.random(y.shape) < 0.1)
    idata = fit(x, y, age, kinship=(families[:, None] == families).astype(float))
    assert found(idata) == ["s3"]
    assert 0.5 < Fit(idata).table("traits")["heritability"][0] < 0.8
    assert "marker" in found(fit(x, y, age))


def test_a_model_of_ones_own_with_a_learned_rate_and_predictive_checks():
    x, y, age = make(80, np.linspace(1, 12, 12))
    catalog = rj.Catalog.from_snps(rj.Study(x, y, age))
    with pm.Model():
        patterns = rj.Patterns("patterns", catalog, rate=pm.Gamma("rate", 2, 1))
        rj.CurveRegression("y", patterns, observed=catalog.study.phenotypes)
        idata = pm.sample(60, tune=40, chains=1, random_seed=1, progressbar=False)
        rj.annotate(idata)
        drawn = pm.sample_posterior_predictive(idata, var_names=["y"], progressbar=False)
    assert found(idata) == ["s3"]
    assert idata.posterior["trait"].values.tolist() == ["curve"]
    drawn = drawn.posterior_predictive["y"].values[0]
    assert 0.8 < np.std((y.to_numpy().ravel() - drawn.mean(axis=0)) / drawn.std(axis=0)) < 1.2


@pytest.mark.parametrize("variant", ["random_growth", "irregular"])
def test_null_curves_give_no_locus(variant):
    sim = simulate_curves(variant, n_individuals=200, effect_scale=0, seed=2)
    idata = fit(sim.genotypes, sim.phenotypes)
    assert found(idata) == []
    assert not rj.plot_curves(idata).lines


def test_the_defaults_find_the_gravitropism_loci(real_data):
    folder = real_data / "arabidopsis_gravitropism"
    idata = fit(folder / "genotypes.bed", folder / "timecourse_angle_rep1.tsv.gz", tune=50)
    snps = rj.inclusion(idata, by="snp")
    for chrom, cm in (("1", 61), ("4", 41)):
        assert (
            snps["pip"][(snps["chrom"] == chrom) & (abs(snps["pos"] / 1e6 - cm) < 10)].sum() > 0.8
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "greedy"}, "mcmc or stepwise"),
        ({"kernel": "rbf"}, "kernel is 'rbf'"),
        ({"residuals": "ar2"}, "residuals is 'ar2'"),
        ({"residuals": np.eye(3)}, "each of the 8 times"),
        ({"pi": 0.2}, "method='stepwise'"),
        ({"method": "stepwise", "rate": 2}, "method='mcmc'"),
        ({"g": 10}, "magnitude"),
        ({"magnitude": -1}, "magnitude is -1"),
        ({"heritability": 0.5}, "kinship"),
        ({"drawz": 5}, "no option 'drawz'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        fit(*make(40), **options)


def test_tables_that_are_no_time_course_are_refused():
    x, y, _ = make(40)
    with pytest.raises(ValueError, match="not the distinct times"):
        fit(x, y.iloc[:, :2].set_axis(["height", "weight"], axis=1))
    with pytest.raises(ValueError, match="two times or more"):
        fit(x, y.iloc[:, :1])
    with pytest.raises(ValueError, match="do not differ"):
        fit(x, 0 * y + TIMES)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "rbf"}, "kernel is 'rbf'"),
        ({"residuals": "ar2"}, "residuals is 'ar2'"),
        ({"residuals": np.eye(8)}, "matrix of residuals"),
        ({"pi": 1}, "pi is 1"),
        ({"max_active": -1}, "max_active is -1"),
    ],
)
def test_forward_selection_names_a_bad_option(options, message):
    with pytest.raises(ValueError, match=message):
        fit(*make(), method="stepwise", **options)


@pytest.mark.parametrize("method", ["mcmc", "stepwise"])
def test_a_fit_beyond_the_memory_is_refused(method, monkeypatch):
    monkeypatch.setattr("pymc_rjmlp.data.memory.available_memory", lambda: 2e8)
    with pytest.raises(ValueError, match=r"240 individuals at 8 times needs.*fewer draws"):
        fit(*make(), method=method, draws=10**5)
    if method == "stepwise":
        with pytest.raises(ValueError, match="Forward selection at 3,000 times needs"):
            fit(*make(40, np.arange(3000.0)), method=method)


def test_a_model_with_curves_draws_itself():
    x, y, _ = make()
    with pm.Model() as model:
        catalog = rj.Catalog.from_snps(rj.Study(x, y, kinship="none"))
        rj.CurveRegression("y", rj.Patterns("patterns", catalog))
    assert "y_covariance -> y" in pm.model_to_graphviz(model).source


def test_forward_selection_may_choose_more_markers_than_the_prior_expects():
    sim = simulate_curves("random_growth", seed=7)
    catalog = rj.Catalog.from_snps(
        rj.Study(sim.genotypes, sim.phenotypes, kinship="none", timecourse=True)
    )
    idata = rj.fit_curves(catalog, method="stepwise", residuals="independent", pi=0.2, draws=5)
    assert len(rj.best(idata)) > 20
    assert not idata["y_traits"]["filled"].any()


@pytest.mark.parametrize("rate", [sampler._GRID_RATE, 0.01])
def test_chains_cross_between_length_scales_that_fit_at_distant_magnitudes(rate, monkeypatch):
    """The control draws from the grid too seldom, but often enough to show both modes."""
    is_control = rate != sampler._GRID_RATE
    monkeypatch.setattr(sampler, "_GRID_RATE", rate)
    sim = simulate_curves("random_growth", seed=0)
    catalog = rj.Catalog.from_snps(rj.Study(sim.genotypes, sim.phenotypes, timecourse=True))
    idata = rj.fit_curves(catalog, max_effort=1, random_seed=0, progressbar=False)
    ess = rj.summary(idata).set_index("quantity")["ess"]["explained"]
    assert (ess < 100) == is_control
