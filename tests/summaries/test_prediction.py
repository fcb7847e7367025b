import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pymc_rjmlp as rj
from pymc_rjmlp.data.genotypes import Genotypes
from pymc_rjmlp.simulate import simulate_study
from pymc_rjmlp.summaries.store import Fit

IDS = [f"i{i}" for i in range(150)]
CATALOG = pd.DataFrame(
    [
        ("A", "s0,s1", "additive"),
        ("B", "s2", "dominance"),
        ("C", "s3,s4", "epistasis"),
        ("D", "s5,s6", "score"),
        ("", "s7", "additive"),
    ],
    columns=["transcript", "snps", "terms"],
)


def read(table):
    """A table of genotypes whose effect allele is G."""
    genotypes = Genotypes.read(table)
    return replace(genotypes, snps=genotypes.snps.assign(effect_allele="G", other_allele="A"))


@pytest.fixture(scope="module", params=["calls", "dosages"])
def trained(request):
    rng = np.random.default_rng(0)
    x = rng.binomial(2, 0.4, (150, 8)).astype(float)
    covariates = pd.DataFrame({"age": rng.normal(size=150), "pen": ["a", "b", "c"] * 50}, IDS)
    y = x[:, 0] - x[:, 1] + 2 * (x[:, 2] == 1) + x[:, 3] * x[:, 4] + x[:, 5] + x[:, 6]
    traits = pd.DataFrame({"y": y + covariates["age"], "z": x[:, 7]}) + rng.normal(size=(150, 2))
    traits.iloc[:20, 1] = np.nan
    if request.param == "dosages":
        x = np.clip(x + rng.normal(0, 0.05, x.shape), 0, 2)
    x[rng.random(x.shape) < 0.03] = np.nan
    table = pd.DataFrame(x, IDS, [f"s{j}" for j in range(8)])
    study = rj.Study(read(table), traits.iloc[5:], covariates)
    with pm.Model():
        outcome = rj.Regression("y", rj.Patterns("patterns", rj.Catalog.read(study, CATALOG)))
        idata = pm.sample(
            100, tune=50, chains=2, cores=1, random_seed=1, quiet=True, progressbar=False
        )
        rj.annotate(idata)
    return idata, table, covariates, outcome.owner.op.law


def test_it_equals_the_models_own_mean_for_every_kind_of_column(trained):
    idata, table, covariates, law = trained
    found = rj.inclusion(idata, "pattern").query("trait == 'y' and pip > 0.9")
    assert set(found["terms"]) == {"additive", "dominance", "epistasis", "score"}
    parts = [Fit(idata).draws(part) for part in ("patterns", "effects", "coefficients")]
    means = [law.mean(*(part[i] for part in parts)) for i in np.ndindex(2, 100)]
    predicted = rj.predict(idata, read(table), covariates, interval=0.8).iloc[5:]
    np.testing.assert_allclose(predicted[["y", "z"]], np.mean(means, axis=0), atol=1e-9)
    upper = np.quantile(means, 0.9, axis=0)
    np.testing.assert_allclose(predicted[["y_upper", "z_upper"]], upper, atol=1e-9)


@given(st.permutations(range(8)), st.lists(st.booleans(), min_size=8, max_size=8))
def test_order_alleles_and_companions_do_not_matter(trained, order, swapped):
    idata, table, covariates, _ = trained
    expected = rj.predict(idata, read(table), covariates).iloc[40:10:-1]
    new, swapped = table.iloc[40:10:-1, order].copy(), np.array(swapped)
    new.loc[:, swapped] = 2 - new.loc[:, swapped]
    genotypes = read(new)
    if swapped.any():
        assert not np.allclose(rj.predict(idata, genotypes, covariates), expected)
    genotypes.snps.loc[swapped, ["effect_allele", "other_allele"]] = ["A", "G"]
    np.testing.assert_allclose(rj.predict(idata, genotypes, covariates), expected, atol=1e-9)


def test_an_absent_snp_adds_nothing_and_is_reported(trained, caplog):
    idata, table, covariates, _ = trained
    fit = Fit(idata)
    predicted = rj.predict(idata, read(table.drop(columns="s2")), covariates)
    assert predicted.attrs["absent"] == ["s2"]
    pips = rj.inclusion(idata, "snp").query("trait == 'y'").set_index("snp")["pip"]
    assert f"{pips['s2'] / pips.sum():.1%} for 'y'" in caplog.text
    without = idata.copy(deep=True) if hasattr(idata, "children") else idata.copy()
    Fit(without).draws("effects")[fit.draws("patterns") == 1] = 0
    np.testing.assert_allclose(predicted, rj.predict(without, read(table), covariates), atol=1e-9)


def test_refusals(trained):
    idata, table, covariates, _ = trained
    for arguments, options, message in [
        ((table.add_prefix("other"), covariates), {}, "None of the fit's SNPs"),
        ((table,), {}, "used the covariates 'age', 'pen'"),
        ((table, covariates.assign(pen="d")), {}, "'pen' is 'd'"),
        ((table, covariates), {"interval": 95}, "such as 0.95"),
        ((table, covariates), {"noise": True}, "give one"),
    ]:
        with pytest.raises(ValueError, match=message):
            rj.predict(idata, *arguments, **options)


def test_an_offset_is_said_to_be_left_out(trained):
    _, table, _, _ = trained
    catalog = rj.Catalog.from_snps(rj.Study(table, np.arange(150.0) % 7))
    with pm.Model():
        rj.Regression("y", rj.Patterns("patterns", catalog), offset=np.arange(150.0) % 2)
        idata = pm.sample(5, tune=5, chains=1, quiet=True, progressbar=False)
        rj.annotate(idata)
    assert "offset" in rj.predict(idata, table).attrs["notes"][-1]


def test_a_saved_fit_predicts_held_out_individuals_in_a_new_process(tmp_path):
    simulation = simulate_study(1200, 60, 0, 1, heritability=0.5, seed=3)
    simulation.write(tmp_path)
    train, test = simulation.phenotypes.iloc[:400], simulation.phenotypes.iloc[400:]
    study = rj.Study(tmp_path / "genotypes.bed", train, simulation.covariates)
    idata = rj.fit(rj.Catalog.from_snps(study), draws=1500, random_seed=1, progressbar=False)
    idata.to_netcdf(tmp_path / "fit.nc")
    script = (
        "import sys, arviz, pymc_rjmlp as rj;"
        "rj.predict(arviz.from_netcdf('fit.nc'), 'genotypes.bed', 'covariates.tsv',"
        " interval=0.9, noise=True).to_csv('out.csv');"
        "assert 'pymc' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    predicted = pd.read_csv(tmp_path / "out.csv", index_col="id").loc[test.index]
    y, (mean, lower, upper) = test.to_numpy()[:, 0], predicted.to_numpy().T
    assert np.corrcoef(y, mean)[0, 1] > 0.65
    assert ((lower < y) & (y < upper)).mean() == pytest.approx(0.9, abs=0.04)
