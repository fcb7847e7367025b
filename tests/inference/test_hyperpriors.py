"""`model.logp` and the step agree, so that NUTS and the step sample one joint distribution."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special

import pymc_rjmlp as rj
from pymc_rjmlp.inference.scalar_runner import ScalarRunner
from tests.reference.problems import awkward, linked_genotypes
from tests.reference.scalar import Exact

QUICK = {"chains": 1, "random_seed": 1, "progressbar": False, "compute_convergence_checks": False}


def log_integral(log_density, size):
    """The log integral of exp(f) for a quadratic f, exactly, from values of f alone."""
    unit, at_zero = np.eye(size), log_density(np.zeros(size))
    up, down = (np.array([log_density(sign * e) for e in unit]) for sign in (1, -1))
    both = np.array([[log_density(a + b) for a in unit] for b in unit])
    precision, slope = up + up[:, None] - both - at_zero, (up - down) / 2
    peak = at_zero + slope @ np.linalg.solve(precision, slope) / 2
    return peak + size / 2 * np.log(2 * np.pi) - np.linalg.slogdet(precision)[1] / 2


@pytest.mark.parametrize("kinship", [False, True])
def test_integrating_logp_gives_the_steps_target(kinship):
    genotypes, phenotypes, covariates, table = awkward()
    table, trait = table.iloc[[0, 2, 3, 5, 7]], phenotypes[["b"]] - 10
    related = 0.5 * np.kron(np.eye(14), np.ones((5, 5))) + 0.5 * np.eye(70)
    study = rj.Study(genotypes, trait, covariates, kinship=related if kinship else None)
    with pm.Model() as model:
        patterns = rj.Patterns("patterns", rj.Catalog.read(study, table), rate=1.5, max_active=2)
        rj.Regression(
            "y", patterns, g=6.0, noise_prior=(3, 2), heritability=0.6 if kinship else None
        )
    logp = model.compile_logp(mode="FAST_COMPILE")
    covariance = 0.6 * related + 0.4 * np.eye(70) if kinship else None
    options = {"rate": 1.5, "g": 6.0, "noise": {"nu": 3, "gamma": 2}, "max_active": 2}
    exact = Exact(genotypes, trait, table, covariates, covariance, **options)

    def log_marginal(state):
        slots = np.array([[*state, -1, -1][:2]], np.int32)

        def given(sigma2):
            point = {"patterns": slots, "y_sigma2": np.array([sigma2])}
            return lambda x: logp(
                point | {"y_effects": x[:4].reshape(1, 2, 2), "y_coefficients": x[None, 4:]}
            )

        grid = np.linspace(-1.2, 1.6, 29)
        return special.logsumexp([log_integral(given(np.exp(u)), 6) + u for u in grid])

    states = [(), (0,), (2,), (1, 4), (2, 3)]
    ours = np.array([log_marginal(state) for state in states])
    wanted = np.log([exact.posterior[exact.states.index((state,))] for state in states])
    np.testing.assert_allclose(ours - ours[0], wanted - wanted[0], atol=1e-5)


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize("own_size_prior", [False, True])
def test_gradients_match_finite_differences(pooled, own_size_prior):
    genotypes, phenotypes, covariates, table = awkward()
    related = 0.5 * np.kron(np.eye(14), np.ones((5, 5))) + 0.5 * np.eye(70)
    catalog = rj.Catalog.read(rj.Study(genotypes, phenotypes, covariates, kinship=related), table)
    with pm.Model() as model:
        x = pm.Normal("x", shape=20)
        w = pt.exp(x)
        size = (
            {"size_prior": pm.NegativeBinomial.dist(mu=w[0], alpha=2)}
            if own_size_prior
            else {"rate": w[0]}
        )
        weights = {"transcript_weights": w[1:9].reshape((2, 4)), "pattern_weights": w[9:17]}
        patterns = rj.Patterns(
            "patterns", catalog, min_active=1, max_active=4, pooled=pooled, **size, **weights
        )
        offset = x[19] * genotypes[["s0"]].to_numpy()
        rj.Regression(
            "y", patterns, g=w[17], noise_prior=(3, w[18]), offset=offset, heritability=0.5
        )
    rng, point = np.random.default_rng(0), model.initial_point()
    point["patterns"] = np.full_like(point["patterns"], -1)
    point["patterns"][0, :2], point["patterns"][1, 0] = [1, 4], 6
    point |= {"x": rng.normal(size=20) / 2, "y_effects": rng.normal(size=point["y_effects"].shape)}
    logp = model.compile_logp(mode="FAST_COMPILE")
    slow = [
        (logp(point | {"x": point["x"] + e}) - logp(point | {"x": point["x"] - e})) / 2e-5
        for e in 1e-5 * np.eye(20)
    ]
    np.testing.assert_allclose(
        model.compile_dlogp([x], mode="FAST_COMPILE")(point), slow, atol=1e-5
    )


def geweke_scores(n_rounds):
    """Alternate the sampler with fresh data, which leaves the prior as it is if both are right.

    Returns how many standard errors the hyperparameters' moments are from the prior's.
    """
    rng = np.random.default_rng(5)
    genotypes = linked_genotypes(rng, 12, 4)
    table = pd.DataFrame({"transcript": list("TTUV"), "snps": ["s0", "s0,s1", "s2", "s3"]})
    start = pd.Series(rng.normal(size=12), genotypes.index, name="a")
    catalog = rj.Catalog.read(rj.Study(genotypes, start, kinship="none"), table)
    with pm.Model() as model:
        x, data = pm.Normal("x", shape=5), pm.Data("data", start.to_numpy()[:, None])
        weights = {"transcript_weights": pt.exp(x[2] * np.array([1, 0, -1]))}
        weights["pattern_weights"] = pt.exp(x[3] * np.array([1, -1, 0, 0]))
        patterns = rj.Patterns("patterns", catalog, rate=pt.exp(x[0]), **weights)
        offset = 0.5 * x[4] * genotypes[["s1"]].to_numpy()
        y = rj.Regression(
            "y", patterns, observed=data, g=2 * pt.exp(x[1]), noise_prior=(8, 8), offset=offset
        )
        step = pm.step_methods.CompoundStep(
            [rj.ReversibleJump(rng=1), pm.NUTS([x], rng=2, step_scale=1.0)]
        )
    step.stop_tuning()
    point, draws, law = model.initial_point(), [], y.owner.op.law
    for _ in range(n_rounds):
        point, _ = step.step(point)
        linear = {part: point[f"y_{part}"] for part in ("effects", "coefficients", "sigma2")}
        offset = 0.5 * point["x"][4] * genotypes[["s1"]].to_numpy()
        data.set_value(law.draw_outcome(rng, patterns=point["patterns"], offset=offset, **linear))
        draws.append(point["x"])
    moments = np.hstack([draws, np.square(draws) - 1]).reshape(25, -1, 10).mean(axis=1)
    return moments.mean(axis=0) / moments.std(axis=0, ddof=1) * 5


def test_nuts_and_the_step_leave_the_joint_distribution_alone():
    assert np.abs(geweke_scores(4000)).max() < 3.8


@pytest.mark.parametrize(
    ("name", "place"),
    [("rate", 0), ("g", 1), ("transcript_weights", 2), ("pattern_weights", 3), ("offset", 4)],
)
def test_a_step_that_misreads_a_hyperparameter_is_detected(monkeypatch, name, place):
    apply = ScalarRunner.apply

    def misread(self, params):
        value = params[name]
        tilt = 50.0 ** np.arange(1, value.size + 1).reshape(value.shape)
        # A gross error in these two makes the chain drift, which inflates its standard errors.
        apply(self, params | {name: value * {"offset": 0.0, "g": 0.1}.get(name, tilt)})

    monkeypatch.setattr(ScalarRunner, "apply", misread)
    assert np.abs(geweke_scores(3000)[[place, place + 5]]).max() > 3.8


def test_an_annotations_enrichment_is_recovered_and_helps():
    rng = np.random.default_rng(3)
    genotypes = linked_genotypes(rng, 200, 120, correlation=0.95)
    marked = rng.random(120) < 0.2
    chance = np.exp(2.5 * marked) / np.exp(2.5 * marked).sum()
    causal = np.array([rng.choice(120, 2, replace=False, p=chance) for _ in range(15)])
    traits = {
        f"t{t}": 0.6 * genotypes.iloc[:, own].sum(axis=1) + rng.normal(size=200)
        for t, own in enumerate(causal)
    }
    table = pd.DataFrame({"transcript": [f"G{j}" for j in range(120)], "snps": genotypes.columns})
    catalog = rj.Catalog.read(rj.Study(genotypes, pd.DataFrame(traits), kinship="none"), table)

    def causal_pip(idata):
        pip = rj.inclusion(idata).set_index(["trait", "transcript"])["pip"]
        return np.mean(
            [pip.get((f"t{t}", f"G{j}"), 0) for t, own in enumerate(causal) for j in own]
        )

    with pm.Model():
        enrichment = pm.Normal("enrichment", 0, 2)
        patterns = rj.Patterns("patterns", catalog, transcript_weights=pt.exp(enrichment * marked))
        rj.Regression("y", patterns)
        idata = rj.annotate(pm.sample(1200, tune=100, **QUICK))
    low, high = np.quantile(idata.posterior["enrichment"], [0.025, 0.975])
    assert 0 < low < 2.5 < high
    assert causal_pip(idata) > causal_pip(rj.fit(catalog, random_seed=1, progressbar=False)) + 0.03
