"""Fast algebra against dense algebra. These also run with the compiler off."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pymc_rjmlp as rj
from pymc_rjmlp.data.targets import Cohorts, offered_weights
from pymc_rjmlp.kernels import arithmetic, jit, lanes, priors
from pymc_rjmlp.kernels.draws import LOG_EVIDENCE, advance, new_draws, set_patterns
from pymc_rjmlp.kernels.leads import Leads
from pymc_rjmlp.kernels.pilot import default_chain, default_sampler
from pymc_rjmlp.kernels.survey import log_ratios
from tests.reference import scalar
from tests.reference.problems import awkward, linked_genotypes


def chain_of(catalog, g, cap):
    y = catalog.study.phenotypes.iloc[:, 0].to_numpy()
    design = Cohorts(catalog)[~np.isnan(y)].plain
    response, weights = design.new_response(), offered_weights(catalog, "")
    design.respond(response, np.nan_to_num(y)[None])
    chain = default_chain(design, response, weights, cap)
    chain.prior["g"], chain.prior["g_shape"] = g, 0.0
    return chain, weights


def evidence_of(chain, patterns):
    set_patterns(chain, np.array(patterns, int))
    out = new_draws(chain, 1)
    advance(chain, np.random.default_rng(0), False, 1, out)
    return out.scalars[0, LOG_EVIDENCE]


@jit.kernel
def exp_and_log(x, out):
    lanes.store(out[0], 0, arithmetic.exp_negative(0.0 - lanes.load(x, 0)))
    lanes.store(out[1], 0, arithmetic.log_positive(lanes.load(x, 0)))
    return lanes.total_of(lanes.load(x, 0)), lanes.largest_of(lanes.load(x, 0))


@given(st.lists(st.floats(1e-15, 590), min_size=lanes.N_LANES, max_size=lanes.N_LANES))
def test_arithmetic_on_lanes_matches_numpy(x):
    x, out = np.array(x), np.zeros((2, lanes.N_LANES))
    assert exp_and_log(x, out) == pytest.approx((x.sum(), x.max()))
    np.testing.assert_allclose(out[0], np.exp(-x), rtol=1e-12)
    np.testing.assert_allclose(out[1], np.log(x), atol=1e-13)


@given(seed=st.integers(0, 999), n=st.integers(30, 140), dosages=st.booleans())
def test_cross_products_match_dense_ones(seed, n, dosages):
    rng = np.random.default_rng(seed)
    genotypes = linked_genotypes(rng, n, 4) * (0.9 if dosages else 1)
    genotypes = genotypes.mask(rng.random((n, 4)) < [0, 0, 0.1, 0.2])
    y = pd.Series(rng.normal(size=n), genotypes.index, name="y").mask(rng.random(n) < 0.2)
    covariates = pd.DataFrame({"z": rng.normal(size=n)}, genotypes.index)
    terms = ["additive", "epistasis", "score", "additive" if dosages else "dominance"]
    table = pd.DataFrame({"transcript": "T", "snps": "s0,s1,s2,s3", "terms": terms[:3]})
    table.loc[3] = "U", "s1,s2", terms[3]
    catalog = rj.Catalog.read(rj.Study(genotypes, y, covariates, kinship="none"), table)
    seen = y.notna().to_numpy()
    design = Cohorts(catalog)[seen].plain
    for pattern, row in table.iterrows():
        dense = scalar.pattern_columns(genotypes[row.snps.split(",")].to_numpy(), row.terms)[seen]
        z = np.column_stack([np.ones(n), covariates])[seen]
        dense -= z @ np.linalg.lstsq(z, dense, rcond=None)[0]
        columns = catalog.layout.column[slice(*catalog.layout.start[pattern : pattern + 2])]
        fast, slow = design.products(columns[:, None], columns), dense.T @ dense
        np.testing.assert_allclose(np.linalg.eigvalsh(fast), np.linalg.eigvalsh(slow), atol=1e-9)


def test_a_scan_gives_the_evidence_of_each_addition():
    genotypes, phenotypes, covariates, table = awkward()
    catalog = rj.Catalog.read(rj.Study(genotypes, phenotypes[["b"]], covariates), table)
    exact = scalar.Exact(genotypes, phenotypes[["b"]], table, covariates, rate=1.0, g=9.0)
    chain, _ = chain_of(catalog, 9.0, 4)
    for (state,), log_fit in zip(exact.states, exact.log_fit, strict=True):
        assert evidence_of(chain, state) == pytest.approx(log_fit, abs=1e-10)
    set_patterns(chain, np.zeros(0, int))
    singles = [exact.log_fit[exact.states.index(((p,),))] for p in range(len(table))]
    ratios = log_ratios(chain, np.random.default_rng(0))[0]
    np.testing.assert_allclose(ratios - chain.menu.log_weight, singles, atol=1e-10)


def test_rounding_error_does_not_build_up():
    genotypes, phenotypes, covariates, table = awkward()
    catalog = rj.Catalog.read(rj.Study(genotypes, phenotypes[["a"]], covariates), table)
    chain, weights = chain_of(catalog, 9.0, 4)
    sampler = default_sampler(chain, weights, np.random.default_rng(0))
    sampler.start([Leads.none(len(table))])
    (draws,) = sampler.draw(5, 30 if os.environ.get("NUMBA_DISABLE_JIT") else 20_000)
    for row, scalars in zip(draws.patterns, draws.scalars, strict=True):
        assert scalars[LOG_EVIDENCE] == evidence_of(chain, row[row >= 0])


@pytest.mark.skipif(bool(os.environ.get("NUMBA_DISABLE_JIT")), reason="too slow uncompiled")
def test_evidence_matches_bas_on_every_model(real_data):
    folder = real_data / "uscrime_exact"
    catalog = rj.Catalog.from_snps(rj.Study(folder / "predictors.tsv", folder / "response.tsv"))
    chain, _ = chain_of(catalog, 47.0, 15)
    table = pd.read_csv(folder / "log_bayes_factors.tsv.gz", sep="\t")
    ours = [evidence_of(chain, np.flatnonzero(mask >> np.arange(15) & 1)) for mask in table["mask"]]
    assert len(ours) == 32_768
    np.testing.assert_allclose(ours, table.iloc[:, -1], atol=1e-8, rtol=0)


@given(st.lists(st.floats(-30, 30), min_size=1, max_size=7))
def test_symmetric_polynomials_and_their_gradient(log_weights):
    log_weights, top = np.array(log_weights), len(log_weights)
    weights = np.exp(log_weights)
    slow = [np.log(scalar.symmetric_polynomial(weights, k)) for k in range(top + 1)]
    np.testing.assert_allclose(priors.log_symmetric(log_weights, top), slow, atol=1e-9)
    k = (top + 1) // 2
    others = [scalar.symmetric_polynomial(np.delete(weights, j), k - 1) for j in range(top)]
    fast = priors.expected_inclusion(log_weights, np.eye(top + 1)[k])
    np.testing.assert_allclose(fast, weights * others / np.exp(slow[k]), atol=1e-9)


@pytest.mark.skipif(bool(os.environ.get("NUMBA_DISABLE_JIT")), reason="there is no cache")
def test_the_cache_notices_an_edit_to_a_callee_in_another_file(tmp_path):
    shutil.copy(jit.__file__, tmp_path / "jit.py")
    caller = "from jit import kernel\nfrom callee import value\n@kernel\ndef f(): return value()\n"
    (tmp_path / "caller.py").write_text(caller)

    def run(value):
        callee = f"from jit import inner\n@inner\ndef value(): return {value}\n"
        Path(tmp_path / "callee.py").write_text(callee)
        script = "from caller import f; print(f(), len(f.stats.cache_hits))"
        command = [sys.executable, "-B", "-c", script]
        return subprocess.check_output(command, cwd=tmp_path, text=True).split()

    assert [run(1), run(1), run(2)] == [["1", "0"], ["1", "1"], ["2", "0"]]
