from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import pymc_rjmlp as rj
from pymc_rjmlp.data.genotypes import Genotypes
from pymc_rjmlp.report.posterior import read_posterior, write_posterior
from pymc_rjmlp.simulate import simulate_study
from pymc_rjmlp.summaries.combine import combine
from pymc_rjmlp.summaries.store import Fit

SIM = simulate_study(300, 300, 0, design="sibships", seed=1)
RNG = np.random.default_rng(0)
X = SIM.genotypes.mask(RNG.random(SIM.genotypes.shape) < 0.01)
FILLED = X.fillna(X.mean()).to_numpy()
NEW = np.arange(300) % 5 == 0
AGE = pd.DataFrame({"age": RNG.normal(size=300)}, X.index)
OFFSET = 3 * RNG.normal(size=((~NEW).sum(), 1))
POLYGENIC = FILLED @ RNG.normal(size=(300, 2))
TRUTH = POLYGENIC / POLYGENIC.std(axis=0) + FILLED[:, [10, 200]] + AGE.to_numpy()
TRAITS = pd.DataFrame(TRUTH + 0.6 * RNG.normal(size=(300, 2)), X.index, ["a", "b"])
TRAINING = TRAITS[~NEW].assign(b=TRAITS["b"][~NEW].iloc[20:])


def read(table, flipped=False):
    flipped = np.broadcast_to(flipped, table.shape[1])
    genotypes = Genotypes.read(table.mask(np.tile(flipped, (len(table), 1)), 2 - table))
    effect, other = np.where(flipped, "A", "G"), np.where(flipped, "G", "A")
    return replace(genotypes, snps=genotypes.snps.assign(effect_allele=effect, other_allele=other))


def train(traits=TRAINING, kinship="genotypes", **options):
    study = rj.Study(read(X), traits, AGE, kinship=kinship)
    catalog = pd.DataFrame({"transcript": "", "snps": X.columns[::10]})
    with pm.Model():
        patterns = rj.Patterns("patterns", rj.Catalog.read(study, catalog))
        outcome = rj.Regression("y", patterns, **options)
        idata = pm.sample(
            100, tune=30, chains=1, cores=1, random_seed=1, quiet=True, progressbar=False
        )
        return rj.annotate(idata), outcome.owner.op.law


@pytest.fixture(scope="module")
def trained():
    return train()


def dense(idata, filled=FILLED):
    """The loci with the covariates, and the background, of the new individuals."""
    fit, centre = Fit(idata), FILLED[~NEW].mean(axis=0)
    old, new = FILLED[~NEW] - centre, filled[NEW] - centre
    scale = (old**2).sum() / len(old)
    linear, background = np.zeros((2, NEW.sum(), 2))
    for t, h in enumerate(fit.table("traits")["heritability"]):
        patterns, effects = fit.draws("patterns")[0, :, t], fit.draws("effects")[0, :, t, :, 0]
        beta = np.bincount(10 * patterns[patterns >= 0], effects[patterns >= 0], 300) / 100
        intercept, slope = fit.draws("coefficients")[0, :, t].mean(axis=0)
        mean = intercept + slope * AGE["age"].to_numpy()
        residual = (
            TRAINING.iloc[:, t].to_numpy() - mean[~NEW] - (FILLED[~NEW] - X.mean().values) @ beta
        )
        seen = ~np.isnan(residual)
        v = h * old[seen] @ old[seen].T / scale + (1 - h) * np.eye(seen.sum())
        background[:, t] = h * new @ old[seen].T / scale @ np.linalg.solve(v, residual[seen])
        linear[:, t] = mean[NEW] + (filled[NEW] - X.mean().values) @ beta
    return linear, background


def test_it_is_the_dense_blup_whatever_the_order_and_alleles(trained):
    rng = np.random.default_rng(1)
    shuffled = read(X[NEW].iloc[:, rng.permutation(300)], rng.random(300) < 0.5)
    predicted = rj.predict(trained[0], shuffled, AGE)
    linear, background = dense(trained[0])
    assert predicted.to_numpy() == pytest.approx(linear + background, abs=1e-5)
    errors = [np.mean((TRUTH[NEW] - guess) ** 2) for guess in (predicted.to_numpy(), linear)]
    assert errors[0] < 0.7 * errors[1]
    assert not predicted.attrs["absent"] and "relatives" not in str(predicted.attrs["notes"])


def test_absent_snps_are_reported_and_count_as_their_mean(trained, caplog):
    gone, filled = X.columns[1:8], FILLED.copy()
    filled[:, 1:8] = X[gone].mean()
    predicted = rj.predict(trained[0], read(X[NEW].drop(columns=gone)), AGE)
    assert predicted.to_numpy() == pytest.approx(sum(dense(trained[0], filled)), abs=1e-5)
    assert predicted.attrs["absent"] == list(gone) and "7 of the background's" in caplog.text


@pytest.mark.parametrize(("noise", "truth"), [(False, TRUTH), (True, TRAITS.to_numpy())])
def test_intervals_cover(trained, noise, truth):
    predicted = rj.predict(trained[0], read(X[NEW]), AGE, interval=0.9, noise=noise)
    lower, upper = (predicted[[f"a_{end}", f"b_{end}"]].to_numpy() for end in ("lower", "upper"))
    assert np.mean((lower < truth[NEW]) & (truth[NEW] < upper)) >= 0.9


def test_the_weights_survive_combining_and_saving(trained, tmp_path):
    other, _ = train(TRAINING[["a"]].set_axis(["c"], axis=1) * 2)
    write_posterior(combine([trained[0], other], ["c", "b"]), tmp_path / "fit.nc")
    loaded, new = read_posterior(tmp_path / "fit.nc"), read(X[NEW])
    apart = pd.concat([rj.predict(idata, new, AGE) for idata in (trained[0], other)], axis=1)
    assert rj.predict(loaded, new, AGE).to_numpy() == pytest.approx(apart[["c", "b"]].to_numpy())
    weights = loaded["y_background"]["weights"]
    assert weights.shape == (2, 300) and weights.dtype == np.float32


def test_an_offset_is_not_taken_for_background(trained):
    h = Fit(trained[0]).table("traits")["heritability"].mean()
    idata, _ = train(TRAINING + OFFSET, offset=np.tile(OFFSET, 2), heritability=h)
    predicted = rj.predict(idata, read(X[NEW]), AGE)
    assert predicted.to_numpy() == pytest.approx(sum(dense(idata)), abs=1e-5)


def test_a_given_matrix_predicts_no_background_and_says_so(trained, caplog):
    idata, _ = train(kinship=trained[1].catalog.study.kinship)
    predicted = rj.predict(idata, read(X[NEW]), AGE)
    assert predicted.to_numpy() == pytest.approx(dense(idata)[0])
    assert "not the relatives' traits" in caplog.text
