import numpy as np
import pandas as pd
import pytest
from bed_reader import open_bed
from hypothesis import given
from hypothesis import strategies as st

from pymc_rjmlp.simulate import (
    DESIGNS,
    simulate_genome,
    simulate_interaction,
    simulate_study,
    simulate_trait,
)


@pytest.fixture(scope="module")
def demo():
    return simulate_study(seed=1)


def r_squared(columns, y):
    design = np.column_stack([np.ones(len(y)), columns])
    return 1 - np.var(y - design @ np.linalg.lstsq(design, y)[0]) / np.var(y)


def test_the_seed_decides_everything(demo):
    again = simulate_study(seed=1)
    for name in ("genotypes", "snps", "phenotypes", "expression", "catalog", "truth"):
        pd.testing.assert_frame_equal(getattr(demo, name), getattr(again, name))
    assert not demo.genotypes.equals(simulate_study(seed=2).genotypes)


def test_linkage_is_tight_nearby_and_decays(demo):
    r2 = np.corrcoef(demo.genotypes.T) ** 2
    near, middle, far = (np.diagonal(r2, lag).mean() for lag in (1, 10, 200))
    assert near > 0.4 > middle > 0.05 > 0.01 > far


def test_the_truth_explains_the_traits(demo):
    for trait, causes in demo.truth.groupby("trait"):
        y = demo.phenotypes[trait]
        snps = ",".join(causes["snps"]).split(",")
        base = r_squared(demo.covariates, y)
        full = r_squared(demo.covariates.join(demo.genotypes[snps]), y)
        assert (full - base) / (1 - base) == pytest.approx(0.4, abs=0.07)
        assert causes["variance_explained"].sum() == pytest.approx(0.4, abs=0.07)
        assert (causes["transcript"] == "").sum() == 1


def test_each_trait_has_a_transcript_with_three_weakly_linked_eqtls(demo):
    for cause in demo.truth.groupby("trait").head(1).itertuples():
        dosages = demo.genotypes[cause.snps.split(",")]
        assert dosages.shape[1] == 3
        assert np.triu(dosages.corr() ** 2, 1).max() < 0.3
        explained = demo.expression.apply(lambda y, x=dosages: r_squared(x, y))
        assert explained[cause.transcript] > 0.5 > 0.2 > explained.drop(cause.transcript).max()


@given(
    design=st.sampled_from(DESIGNS),
    n=st.integers(2, 40),
    n_snps=st.integers(30, 90),
    n_transcripts=st.integers(3, 8),
    n_causal=st.integers(0, 3),
    seed=st.integers(0, 99),
)
def test_the_catalog_holds_the_truth_at_any_size(design, n, n_snps, n_transcripts, n_causal, seed):
    study = simulate_study(n, n_snps, n_transcripts, 2, n_causal, design=design, seed=seed)
    assert study.genotypes.shape == (n, n_snps)
    assert study.genotypes.isin([0, 1, 2]).all(axis=None)
    assert np.isfinite(study.phenotypes).all(axis=None)
    assert len(study.truth.merge(study.catalog)) == len(study.truth) == 2 * n_causal


@pytest.mark.parametrize("design", DESIGNS)
def test_written_files_hold_the_same_data(design, tmp_path):
    study = simulate_study(37, 2500, 4, n_chromosomes=2, design=design, seed=3)
    study.write(tmp_path)
    with open_bed(tmp_path / "genotypes.bed") as bed:
        np.testing.assert_array_equal(bed.read(), study.genotypes)
        assert list(bed.allele_1) == list(study.snps["effect_allele"])
        assert list(bed.iid) == list(study.phenotypes.index)
    written = pd.read_csv(tmp_path / "phenotypes.tsv", sep="\t", index_col="id")
    pd.testing.assert_frame_equal(written, study.phenotypes)
    assert len(list(tmp_path.iterdir())) == 9


def test_a_full_disk_leaves_nothing_behind(tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(pd.DataFrame, "to_csv", full)
    with pytest.raises(ValueError, match=rf"{tmp_path.name}.*No space left"):
        simulate_study(20, 50, 3).write(tmp_path)
    assert not list(tmp_path.iterdir())


def test_writing_replaces_nothing(demo, tmp_path):
    (tmp_path / "genes.tsv").write_text("mine")
    with pytest.raises(ValueError, match=r"already holds genes\.tsv"):
        demo.write(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_an_f2_follows_haldanes_map_across_chunks():
    genome = simulate_genome(4000, 2100, n_chromosomes=1, design="f2", seed=0)
    snps = [0, 500, 1023, 1024, 2099]
    morgans = genome.snps["pos"].to_numpy()[snps] / 1e8
    expected = np.exp(-2 * np.abs(morgans[:, None] - morgans))
    np.testing.assert_allclose(np.corrcoef(genome.take(snps).T), expected, atol=0.05)


def test_sibs_share_half_their_genome():
    genome = simulate_genome(200, 2000, n_chromosomes=20, design="sibships", seed=0)
    dosages = genome.take(range(2000))
    kinship = np.corrcoef(dosages - dosages.mean(axis=0))
    same = genome.families[:, None] == genome.families
    assert kinship[np.triu(same, 1)].mean() == pytest.approx(0.5, abs=0.05)
    assert kinship[~same].mean() == pytest.approx(0, abs=0.03)


def test_traits_on_dosages_with_missing_calls():
    rng = np.random.default_rng(0)
    dosages = rng.binomial(2, 0.3, (20_000, 4)).astype(float)
    dosages[::50, 1] = np.nan
    families = np.arange(20_000) // 2
    trait = simulate_trait(dosages, [1, 3], 0.2, rng, families=families, family_share=0.3)
    assert trait.genetic.var() / trait.values.var() == pytest.approx(0.2, abs=0.01)
    assert np.corrcoef(trait.values[::2], trait.values[1::2])[0, 1] == pytest.approx(0.3, abs=0.03)
    fixed = simulate_trait(dosages, [0], None, rng, effects=[0.7])
    assert np.polyfit(dosages[:, 0], fixed.values, 1)[0] == pytest.approx(0.7, abs=0.03)


def test_a_pure_interaction_has_no_marginal_effect():
    pair = simulate_genome(20_000, 100, seed=0).take([2, 12])
    trait = simulate_interaction(pair, (0, 1), 0.3, np.random.default_rng(0))
    assert r_squared(pair, trait.genetic) == pytest.approx(0, abs=1e-10)
    explained = r_squared(np.column_stack([pair, pair.prod(axis=1)]), trait.values)
    assert explained == pytest.approx(0.3, abs=0.015)


@pytest.mark.parametrize(
    "options",
    [
        {"heritability": 40},
        {"n_individuals": 0},
        {"design": "trios"},
        {"n_causal": 100},
        {"n_transcripts": 5000},
        {"family_share": 0.2},
    ],
)
def test_impossible_settings_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        simulate_study(**options)
