"""Known answers in public data, with default settings."""

import numpy as np
import pandas as pd
import pytest

import pymc_rjmlp as rj


def study_of(folder, **options):
    return rj.Study(folder / "genotypes.bed", folder / "phenotypes.tsv", **options)


def test_inclusion_matches_bas(real_data):
    folder = real_data / "uscrime_exact"
    catalog = rj.Catalog.from_snps(rj.Study(folder / "predictors.tsv", folder / "response.tsv"))
    exact = pd.read_csv(folder / "inclusion.tsv", sep="\t", index_col=0)["pip"]
    for seed in range(5):
        idata = rj.fit(catalog, rate=3, g=47, max_active=8, random_seed=seed, progressbar=False)
        pip = rj.inclusion(idata, by="snp").set_index("snp")["pip"]
        np.testing.assert_allclose(pip[exact.index], exact, atol=0.01)


def test_the_findable_causal_snps_are_in_credible_sets_and_seeds_agree(real_data):
    catalog = rj.Catalog.from_snps(study_of(real_data / "human_n3finemapping"))
    fits = [rj.fit(catalog, random_seed=seed, progressbar=False) for seed in (1, 2)]
    sets = rj.credible_sets(fits[0]).groupby("trait")["member"].agg(set)
    assert sets["sim1"] >= {"v0403", "v0653", "v0773"}
    assert sets["sim2"] >= {"v0614", "v0795"}
    first, second = (rj.inclusion(fit, by="snp").set_index(["trait", "snp"])["pip"] for fit in fits)
    assert first.sub(second, fill_value=0).abs().max() < 0.03


def test_cd8_maps_to_chromosome_17(real_data):
    catalog = rj.Catalog.from_snps(study_of(real_data / "mouse_hs1940", trait="CD8"))
    idata = rj.fit(catalog, random_seed=1, progressbar=False, cores=1)
    # The two largest signals tie, and the file has no position for the lead of one of them.
    signals = rj.signals(idata).nlargest(2, "variance_explained")
    assert signals["chrom"].tolist() == ["17", "17"]
    assert signals["pos"].max() == pytest.approx(34.3e6, abs=4e6)


def test_dse1_gets_the_transcript_at_its_locus(real_data):
    study = study_of(real_data / "yeast_byxrm", trait="DSE1")
    markers, patterns = study.genotypes.snps, {}
    for name, chrom, pos in [("AMN1", "2", 556e3), ("LEU2", "3", 91e3), ("HAP1", "12", 650e3)]:
        own = markers[markers["chrom"] == chrom]
        near = own["snp"].iloc[np.argsort((own["pos"] - pos).abs())].tolist()
        patterns[name] = [near[:2], near[1:4], [near[0], near[8]]]
    idata = rj.fit(rj.Catalog.from_dict(study, patterns), random_seed=1, progressbar=False)
    pip = rj.inclusion(idata).set_index("transcript")["pip"]
    assert pip["AMN1"] > 0.99
    assert pip.drop("AMN1").max() < 0.5
