import numpy as np
import pandas as pd
import pytest

from pymc_rjmlp.simulate import VARIANTS, simulate_curves


def test_regression_recovers_the_true_curves():
    study = simulate_curves(n_individuals=20_000, n_times=13, seed=0)
    true = study.curves.pivot(index="snp", columns="time", values="effect")
    assert [int(name[3:]) for name in true.index] == [35, 52, 78, 98, 118, 174, 216, 358, 433]
    assert true.loc["snp035", 6.0] == pytest.approx(4)
    design = np.column_stack([np.ones(20_000), study.genotypes[true.index] - 1])
    estimate = np.linalg.lstsq(design, study.phenotypes)[0]
    np.testing.assert_allclose(estimate[1:], true, atol=0.3)
    np.testing.assert_allclose(estimate[0, [0, -1]], [15, 30], atol=0.3)
    residual = np.cov((study.phenotypes - design @ estimate).T)
    np.testing.assert_allclose(residual[0, :3], [15, 15 / 4, 15 / 16], atol=0.5)


def test_strong_autocorrelation_goes_by_grid_steps():
    study = simulate_curves("strong_autocorrelation", effect_scale=0, seed=0)
    assert np.diagonal(study.phenotypes.corr(), 1).mean() == pytest.approx(0.9, abs=0.02)
    assert study.truth.empty
    assert study.curves.empty


def test_visits():
    missing = simulate_curves("missing", seed=0).phenotypes
    assert missing.isna().to_numpy().mean() == pytest.approx(0.5, abs=0.02)
    visits = simulate_curves("irregular", seed=0).phenotypes.groupby("id")["time"].nunique()
    assert (len(visits), visits.min(), visits.max()) == (500, 3, 10)


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_is_written(variant, tmp_path):
    study = simulate_curves(variant, n_individuals=20, seed=0)
    written = pd.read_csv(study.write(tmp_path) / "phenotypes.tsv", sep="\t")
    assert written["id"].nunique() == 20
    assert study.genotypes.shape == (20, 10_000 if variant == "timing" else 453)
    assert len(study.truth) == (0 if variant == "null" else 9)
