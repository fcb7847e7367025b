"""Awkward files, from the disk all the way to findings and predictions."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from hypothesis import given, settings
from hypothesis import strategies as st

import pymc_rjmlp as rj
from pymc_rjmlp.data import memory
from tests.io.writers import IDS, write

N = 160
RNG = np.random.default_rng(0)
X = RNG.binomial(2, 0.4, (N, 6)).astype(float)
Y = pd.Series(X[:, 1] + RNG.normal(size=N), pd.Index(IDS[:N], name="id"), name="y")
MALE = np.arange(N) % 2 == 1


def fit(catalog, **options):
    if isinstance(catalog, rj.Study):
        catalog = rj.Catalog.from_snps(catalog)
    return rj.fit(catalog, **{"random_seed": 1, "progressbar": False, "cores": 1} | options)


def by_snp(idata):
    return rj.inclusion(idata, by="snp").set_index("snp")


def write_bed(path, x, order=range(6), swapped=(), names=None):
    """The SNPs of `write` in another order, some of them counting the other allele."""
    order = np.array(order)
    swap = np.isin(order, swapped)
    labels = {
        "iid": IDS[: len(x)],
        "sid": names or [f"rs{j}" for j in order],
        "chromosome": 1 + order // 3,
        "bp_position": 100 * (order + 1),
        "allele_1": np.where(swap, "C", "T"),
        "allele_2": np.where(swap, "T", "C"),
    }
    to_bed(path, np.where(swap, 2 - x[:, order], x[:, order]), labels, num_threads=1)
    return path


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    Y.to_csv(folder / "y.csv")
    return fit(rj.Study(write(folder, "bed", X), folder / "y.csv"))


@settings(max_examples=4)
@given(st.permutations(range(N)))
def test_the_order_of_individuals_changes_nothing(plain, order):
    genotypes = pd.DataFrame(X, Y.index).add_prefix("rs")
    shuffled = by_snp(fit(rj.Study(genotypes.iloc[order], Y.iloc[order[::-1]])))
    columns = ["pip", "effect"]
    assert by_snp(plain)[columns].sub(shuffled[columns], fill_value=0).abs().max().max() < 0.03


def test_swapped_alleles_turn_the_sign_and_leave_predictions(plain, tmp_path):
    swapped = fit(rj.Study(write_bed(tmp_path / "s.bed", X, swapped=[1]), Y))
    before, after = by_snp(plain).loc["rs1"], by_snp(swapped).loc["rs1"]
    assert (before["effect_allele"], after["effect_allele"]) == ("T", "C")
    assert after[["pip", "effect"]].tolist() == pytest.approx([1, -before["effect"]], abs=0.02)
    new = write(tmp_path, "vcf", X[:20])
    np.testing.assert_allclose(rj.predict(swapped, new), rj.predict(plain, new), atol=0.03)


def test_a_saved_fit_predicts_from_snps_without_ids_in_another_order(plain, tmp_path):
    plain.to_netcdf(tmp_path / "fit.nc")
    other = write_bed(tmp_path / "o.bed", X[:20], [5, 1, 3, 0, 2, 4], [1, 4], names=["."] * 6)
    predicted = rj.predict(az.from_netcdf(tmp_path / "fit.nc"), other)
    assert list(predicted.index[:3]) == ["007", "7", "NA"]
    np.testing.assert_allclose(predicted, rj.predict(plain, write(tmp_path, "bed", X[:20])))
    assert np.corrcoef(predicted["y"], X[:20, 1])[0, 1] > 0.99


def test_a_snp_in_two_active_patterns_is_counted_once():
    x = pd.DataFrame(X, Y.index, list("abcdef"))
    y = (x["a"] + x["b"] + x["c"] + 0.5 * (Y - X[:, 1])).rename("y")
    idata = fit(rj.Catalog.from_dict(rj.Study(x, y), {"G": [["a", "b"]], "H": [["a", "c"]]}))
    assert rj.inclusion(idata, by="transcript")["pip"].tolist() == pytest.approx([1, 1])
    table = by_snp(idata).loc[list("abc")]
    assert table["pip"].tolist() == pytest.approx([1, 1, 1])
    assert table["effect"].tolist() == pytest.approx([1, 1, 1], abs=0.15)
    sets = rj.credible_sets(idata).query("level == 'snp'")
    assert sorted(sets["member"]) == list("abc") and sets["set"].is_unique


def test_a_doubtful_rival_does_not_push_the_sure_snp_out_of_its_set():
    x = pd.DataFrame({"sure": X[:, 1], "rival": X[:, 1]}, Y.index)
    table = pd.DataFrame({"transcript": "", "snps": list(x), "transcript_weight": [0.999, 0.001]})
    idata = fit(rj.Catalog.read(rj.Study(x, Y), table), max_active=1)
    assert by_snp(idata).loc["sure", "pip"] == pytest.approx(0.999, abs=0.002)
    assert rj.credible_sets(idata)["member"].tolist() == ["sure"]


def test_a_covariate_that_a_traits_gaps_make_redundant_changes_nothing():
    x, y = pd.DataFrame(X, Y.index).add_prefix("rs"), Y.mask(np.arange(N) < 30)
    age = pd.DataFrame({"age": np.arange(N) % 7}, Y.index)
    study = rj.Study(x, y, age.assign(months=np.where(y.isna(), 0, 12 * age["age"])))
    assert "collinear with earlier ones: 'months'" in " ".join(study.notes)
    pd.testing.assert_frame_equal(by_snp(fit(study)), by_snp(fit(rj.Study(x, y, age))), atol=0.02)


def sex_linked(folder, kind, tells_sex):
    """An F2 in which sons and daughters differ at an X marker, and sex alone has an effect."""
    y = (2.0 * MALE + Y - X[:, 1]).round(3)
    on_x = (np.random.default_rng(1).random(N) < 0.5) * (1 + MALE)
    if kind == "cross":
        rows = [f"y,{'sex' if tells_sex else 'cage'},id,a,x", ",,,1,X"]
        rows += [
            f"{y.iloc[i]},{'fm'[i % 2]},{IDS[i]},{'AHB'[int(X[i, 0])]},{'AHB'[on_x[i]]}"
            for i in range(N)
        ]
        (folder / "cross.csv").write_text("\n".join(rows))
        return rj.Study.from_cross(folder / "cross.csv")
    sites, sex = [("22", 1, "a"), (kind, 1, "x")], (2 - MALE) * tells_sex
    return rj.Study(write(folder, "bed", np.column_stack([X[:, 0], 1.0 * on_x]), sites, sex), y)


@pytest.mark.parametrize("kind", ["cross", "X", "23"])
def test_a_sex_effect_is_no_locus_on_x(tmp_path, kind):
    assert rj.credible_sets(fit(sex_linked(tmp_path, kind, True))).empty
    blind = sex_linked(tmp_path, kind, False)
    assert "do not tell the individuals' sex" in " ".join(blind.notes)
    assert rj.credible_sets(fit(blind))["member"].tolist() == ["x"]


def test_a_rank_transform_takes_an_outliers_signal_away():
    x = pd.DataFrame({"common": X[:, 1], "rare": np.eye(N)[5]}, Y.index)
    y = Y + 15 * x["rare"]
    signals = rj.signals(fit(rj.Study(x, y.rename("y")))).set_index("lead_snp")
    assert signals["outlier"].to_dict() == {"common": "", "rare": "i5"}
    ranked = by_snp(fit(rj.Study(x, y.rename("y"), rank_normal=True)))["pip"]
    assert ranked["common"] > 0.99 and ranked["rare"] < 0.95


def test_a_constant_trait_among_numbered_ones_is_named():
    traits = pd.DataFrame({"trait1": Y, "trait2": 1.0, "trait3": -Y})
    with pytest.raises(ValueError, match="'trait2' is constant"):
        fit(rj.Study(pd.DataFrame(X, Y.index), traits))


def test_a_search_too_large_for_memory_is_refused_before_sampling(monkeypatch):
    catalog = rj.Catalog.from_snps(rj.Study(pd.DataFrame(X, Y.index), Y))
    monkeypatch.setattr(memory, "available_memory", lambda: 100)
    with pytest.raises(ValueError, match=r"GB of memory.*--region"):
        fit(catalog)


def test_genes_match_contigs_whatever_their_prefix(tmp_path):
    sites = [(chrom, 500, f"s{j}") for j, chrom in enumerate(["1", "NC_035161.2", "22", "23"])]
    study = rj.Study(write(tmp_path, "bed", X[:, :4], sites))
    expression = pd.DataFrame(
        X[:, [0, 1, 3]] + 0.3 * Y.to_numpy()[::-1, None], Y.index, list("abx")
    )
    genes = pd.DataFrame(
        {"gene": list("abx"), "chrom": ["chr1", "NC_035161.2", "chrX"], "start": 9}
    )
    catalog = rj.Catalog.from_expression(study, expression, genes, direct=False, progressbar=False)
    assert catalog.to_frame()["snps"].tolist() == ["s0", "s1", "s3"]


def test_a_snp_whose_only_carrier_lacks_the_trait_does_not_test_its_missing_calls():
    rng = np.random.default_rng(0)
    genotypes = pd.DataFrame(rng.binomial(2, 0.4, (200, 3)).astype(float), columns=list("abc"))
    genotypes["rare"] = np.r_[1.0, np.full(20, np.nan), np.zeros(179)]
    y = (1.5 * genotypes["rare"].isna() + rng.normal(size=200)).rename("y")
    y.iloc[0] = np.nan
    idata = rj.fit(rj.Catalog.from_snps(rj.Study(genotypes, y)), random_seed=1, progressbar=False)
    assert "rare" not in set(rj.inclusion(idata, by="snp")["snp"])
