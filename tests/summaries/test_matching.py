import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pymc_rjmlp.summaries.matching import match_signals, rank_members

seeds = st.integers(0, 2**32 - 1)


def match(active, r):
    draw, snp = np.nonzero(active)
    return draw, snp, match_signals(draw, snp, len(active), lambda a, b: r[np.ix_(a, b)], 0.3)


def clouds(rng, sizes, chances, within, between, n_draws=400):
    """Draws with at most one SNP from each cloud."""
    cloud = np.repeat(np.arange(len(sizes)), sizes)
    r = np.where(cloud[:, None] == cloud, within, between)
    np.fill_diagonal(r, 1.0)
    active = np.zeros((n_draws, len(cloud)), bool)
    for c, chance in enumerate(chances):
        draws = np.flatnonzero(rng.random(n_draws) < chance)
        active[draws, rng.choice(np.flatnonzero(cloud == c), len(draws))] = True
    return cloud, active, r


@given(seeds, st.lists(st.integers(1, 30), min_size=1, max_size=5), st.floats(0, 0.7))
def test_each_cloud_is_one_signal(seed, sizes, between):
    cloud, active, r = clouds(np.random.default_rng(seed), sizes, [1] * len(sizes), 0.9, between)
    _, snp, signal = match(active, r)
    assert signal.min() == 0
    assert len(set(signal)) == len(set(zip(signal, cloud[snp], strict=True))) == len(sizes)


def test_a_doubtful_signal_takes_nothing_from_a_sure_neighbour():
    cloud, active, r = clouds(np.random.default_rng(0), [1, 20], [0.6, 1], 0.9, 0.5)
    _, snp, signal = match(active, r)
    assert len(set(zip(signal, cloud[snp], strict=True))) == len(set(signal)) == 2


def test_a_diffuse_signal_is_found_behind_many_weak_snps():
    sizes, chances = [1] * 30 + [80], [0.1] * 30 + [1]
    cloud, active, r = clouds(np.random.default_rng(0), sizes, chances, 0.95, 0.0)
    _, snp, signal = match(active, r)
    np.testing.assert_array_equal(signal, np.where(cloud[snp] == 30, 0, -1))


@given(seeds, st.integers(1, 12), st.floats(0, 1))
def test_a_signal_has_at_most_one_snp_in_a_draw(seed, n_snps, density):
    rng = np.random.default_rng(seed)
    r = np.abs(np.atleast_2d(np.corrcoef(rng.normal(size=(n_snps, 5)))))
    draw, _, signal = match(rng.random((60, n_snps)) < density, r)
    pairs = list(zip(draw[signal >= 0], signal[signal >= 0], strict=True))
    assert len(pairs) == len(set(pairs))


@given(seeds, st.integers(1, 15), st.floats(0.01, 1))
def test_coverage_is_the_share_of_draws_with_any_member(seed, n_members, coverage):
    rng = np.random.default_rng(seed)
    active = rng.random((200, n_members)) < rng.random(n_members) ** 2
    score, group = active.mean(axis=0), rng.integers(n_members, size=n_members)
    order, before, after = rank_members(score, group, *np.nonzero(active), len(active))
    chosen = order[before < coverage]
    assert sorted(order) == list(range(n_members))
    assert list(chosen) == list(order[: len(chosen)])
    assert after[len(chosen) - 1] == active[:, chosen].any(axis=1).mean()
    assert after[len(chosen) - 1] >= coverage or len(chosen) == n_members


def test_a_tie_enters_whole_but_a_copy_with_a_low_prior_does_not():
    member = np.repeat(np.arange(41), [25] * 39 + [24, 1])
    score, group = np.bincount(member) / 1000, np.zeros(41, int)
    order, before, _ = rank_members(score, group, np.arange(1000), member, 1000)
    assert sorted(order[before < 0.95]) == list(range(40))
