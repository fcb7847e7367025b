import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pymc_rjmlp.eqtl.credible_sets import combine_sets
from pymc_rjmlp.eqtl.thinning import thin_singles


@given(st.integers(0, 1000), st.integers(1, 3000), st.floats(0.05, 5))
def test_single_snps_keep_their_mass_along_the_genome(seed, n_snps, spread):
    rng = np.random.default_rng(seed)
    weight = rng.lognormal(0, spread, n_snps)
    weight *= rng.random() / weight.sum()
    thinned = thin_singles(weight, 1 / 128, rng)
    assert np.count_nonzero(thinned) <= 129
    assert thinned.sum() == pytest.approx(weight.sum())
    assert np.abs((thinned - weight).cumsum()).max() < 1 / 128 + 2e-3


@given(st.integers(0, 1000), st.lists(st.integers(1, 60), min_size=1, max_size=4))
def test_members_of_credible_sets_keep_their_probability(seed, sizes):
    rng = np.random.default_rng(seed)
    label, pip = np.repeat(np.arange(len(sizes)), sizes), rng.random(sum(sizes)) + 0.01
    chosen, weight = combine_sets(np.arange(len(pip)), label, pip)
    assert (label[chosen] == np.arange(len(sizes))).all()
    assert len(weight) <= max(129, len(pip) + 1) and weight.sum() == pytest.approx(1)
    share = np.bincount(chosen.ravel(), weight.repeat(len(sizes)), len(pip))
    assert np.abs(share - pip / np.bincount(label, pip)[label]).max() < 2 / 128


def test_a_snp_in_two_sets_enters_a_pattern_once():
    chosen, _ = combine_sets(np.array([7, 7, 8]), np.array([0, 1, 1]), np.array([1, 0.6, 0.4]))
    assert chosen.tolist() == [[0, -1], [0, 2]]
