"""Catalogs as tables: reading, matching, saving, and published eQTLs."""

import contextlib
import dataclasses
import sqlite3

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pymc_rjmlp.data.catalog import Catalog
from pymc_rjmlp.data.genotypes import Genotypes
from pymc_rjmlp.data.study import Study

RNG = np.random.default_rng(0)
DOSAGES = pd.DataFrame(RNG.binomial(2, 0.4, (40, 6)), [f"i{i}" for i in range(40)], list("abcdef"))
TRAITS = pd.DataFrame(RNG.normal(size=(40, 2)), DOSAGES.index, ["height", "mass"])


def make_study(names="abcdef", flip=(), keep=range(6), **options):
    dosages = DOSAGES.set_axis(list(names), axis=1)
    flipped = np.isin(range(6), flip)
    genotypes = Genotypes.read(dosages.where(np.tile(~flipped, (40, 1)), 2 - dosages))
    snps = genotypes.snps.assign(
        chrom="1",
        pos=100 * np.arange(1, 7),
        effect_allele=np.where(flipped, "A", "G"),
        other_allele=np.where(flipped, "G", "A"),
    )
    return Study(dataclasses.replace(genotypes, snps=snps).take(snps=list(keep)), TRAITS, **options)


STUDY = make_study()


@pytest.fixture
def read(tmp_path):
    def read(text, study=STUDY):
        (tmp_path / "c.tsv").write_text(text.replace("|", "\t").replace("/", "\n"))
        return Catalog.read(study, tmp_path / "c.tsv")

    return read


def test_rows_are_patterns_in_order(read):
    catalog = read("Transcript|SNPs|Terms/G|a, b|/|c|/H|a b c|Epistasis/G|d|score/NA|c|dominance")
    table = catalog.to_frame()
    assert table["snps"].tolist() == ["a,b", "c", "a,b,c", "d", "c"]
    assert table["terms"].tolist() == ["additive", "additive", "epistasis", "score", "dominance"]
    assert catalog.rows["candidate"].tolist() == [0, 1, 2, 0, 1]
    assert catalog.candidates["is_direct"].tolist() == [False, True, False]
    assert catalog.eqtl_effects is None and catalog.genes is None


def test_weights_may_be_stated_once_and_differ_between_traits(read):
    text = "transcript|snps|trait|transcript_weight/G|a||/G|b||4/G|c|mass|/H|d|mass|2/H|e|height|3"
    for study in (STUDY, make_study(trait="height")):
        candidate, pattern = read(text, study).log_weights("height")
        assert np.exp(candidate) == pytest.approx([4, 3])
        assert np.exp(pattern).tolist() == [1, 1, 0, 0, 1]
    assert "'mass'" in " ".join(read(text, study).notes)
    assert np.exp(read(text).log_weights("mass")[0]) == pytest.approx([4, 2])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gene|snps/G|a", "no column 'transcript'"),
        ("transcript|snps/G|a/H|", "line 3: snps is empty"),
        ("transcript|snps/G|a,b,a", "line 2.*twice"),
        ("transcript|snps/G|x,y", "none of its 2 SNPs.*'x'.*'a'"),
        ("transcript|snps/G|a,y", "every pattern.*'y'"),
        ("transcript|snps|terms/G|a|recessive", "'recessive'.*additive"),
        ("transcript|snps|weight/G|a|high", "line 2.*'high'"),
        ("transcript|snps|weight/G|a|inf", "line 2.*'inf'"),
        ("transcript|snps|weight/G|a|-1", "line 2.*negative"),
        ("transcript|snps|weight/G|a|0.1/G|b|", "line 3.*empty"),
        ("transcript|snps|weight/H|c|1/G|a|0/G|b|0", "line 3.*'G' is 0"),
        ("transcript|snps|transcript_weight/G|a|0/H|b|0", "above 0"),
        ("transcript|snps|transcript_weight/G|a|1/G|b|2", "line 3.*otherwise"),
        ("transcript|snps|trait|transcript_weight/G|a||1/G|b|mass|2", "line 3.*otherwise"),
        ("transcript|snps|trait/G|a|/G|b|Mass", "line 3.*'Mass'.*'mass'"),
        ("transcript|snps|trait/G|a|mass/G|b|hieght", "line 3.*'hieght'.*'height'"),
        ("transcript|snps|trait/G|a|mass,height", "one trait"),
        ("transcript|snps|terms|coefficients/G|a,b|score|1", "one value per SNP"),
        ("transcript|snps|terms|coefficients/G|a,b|score|0 0", "not all zeros"),
        ("transcript|snps|coefficients/G|a,b|1 2", "Only a score"),
        ("transcript|snps|variants/G|a|1-100", "chrom:pos"),
        ("transcript|snps|direct_share/G|a|1", "below 1"),
    ],
)
def test_refusals_name_the_place_and_the_value(read, text, message):
    with pytest.raises(ValueError, match=rf"c\.tsv.*{message}"):
        read(text)


def test_a_misspelled_trait_is_told_from_an_unselected_one(read):
    text = "transcript|snps|trait/G|a|/G|b|mass/H|c|{}"
    for study in (make_study(trait="height"), STUDY.select("height")):
        assert "not in this run ('mass')" in " ".join(read(text.format("height"), study).notes)
        with pytest.raises(ValueError, match=r"line 4.*'mas'.*'mass', 'height'.*another trait"):
            read(text.format("mas"), study)
    assert len(read(text.format("mas"), Study(STUDY.genotypes))) == 3


def test_unmatched_snps_are_counted_and_never_promote_a_poor_pattern(read):
    catalog = read("transcript|snps|weight/G|a|1/G|b,x|1/H|y|99/H|c|1/K|z|1/L|d|9/L|x|1")
    assert catalog.to_frame()["snps"].tolist() == ["a", "c", "d"]
    assert catalog.transcript_weights == pytest.approx([1, 0.02, 1])
    notes = " ".join(catalog.notes)
    assert "4 of the 7 SNPs (57.1%)" in notes and "left: 'K'" in notes and "match: 'H'" in notes


def test_a_score_survives_the_loss_of_a_minor_snp(read):
    catalog = read("transcript|snps|terms|coefficients/G|a,x,b|score|2,1,-1/H|c,x|score|1,2")
    assert catalog.to_frame()["snps"].tolist() == ["a,b"]
    assert catalog.patterns.coefficient.tolist() == [2, -1]


SAVED = (
    "transcript|snps|terms|trait|weight|coefficients|effects|gene_chrom|gene_start|gene_end/"
    "=1+1|a,b|score||0.3|-0.1,0.7|0.5,-2|chr1|5|9/=1+1|b|||0.7||1.5|chr1|5|9/"
    "007|c,d|epistasis|mass|1||||/|e|||1||||"
)


def test_a_saved_catalog_reads_back_the_same(read, tmp_path):
    catalog = read(SAVED).with_direct_snps(0.3)
    catalog.write(tmp_path / "saved.tsv")
    text = (tmp_path / "saved.tsv").read_text()
    assert text.count("\n") == 5 and "\n=1" not in text
    again = Catalog.read(STUDY, tmp_path / "saved.tsv")
    pd.testing.assert_frame_equal(again.to_frame(), catalog.to_frame())
    pd.testing.assert_frame_equal(again.genes, catalog.genes)
    np.testing.assert_equal(vars(again.patterns), vars(catalog.patterns))
    with pytest.raises(ValueError, match="exists"):
        catalog.write(tmp_path / "saved.tsv")


def test_a_saved_catalog_applies_to_other_ids_orders_and_alleles(read, tmp_path):
    catalog = read(SAVED).with_direct_snps()
    catalog.write(tmp_path / "saved.csv")
    other = Catalog.read(make_study("uvwxyz", [1], [4, 3, 2, 1, 0]), tmp_path / "saved.csv")
    assert other.to_frame()["snps"].tolist() == ["u,v", "v", "w,x", "y", "x", "w", "v", "u"]
    assert other.eqtl_effects[:3].tolist() == [0.5, 2, -1.5]
    assert other.transcript_weights[3:].sum() == pytest.approx(other.transcript_weights.sum() / 2)
    ours, theirs = (c.layout.sources.dense[0] for c in (catalog, other))
    assert ours == pytest.approx(theirs) and ours.std() > 0


@given(
    st.lists(
        st.text('ab ,%2C=-+@:"é', min_size=1).map(str.strip).filter(bool),
        min_size=6,
        max_size=6,
        unique=True,
    )
)
def test_any_names_survive_saving(tmp_path_factory, names):
    study = Study(DOSAGES.set_axis(names, axis=1), TRAITS)
    base = Catalog.from_dict(STUDY, {names[0]: [["a", "b"]], names[1]: ["c"]})
    catalog, path = Catalog(study, base.rows, base.patterns), tmp_path_factory.mktemp("c") / "c.tsv"
    catalog.write(path)
    pd.testing.assert_frame_equal(Catalog.read(study, path).to_frame(), catalog.to_frame())


@pytest.mark.parametrize("options", [{}, {"terms": "additive,dominance"}, {"pairs": True}])
def test_catalogs_of_snps_are_saved_whole(tmp_path, options):
    catalog = Catalog.from_snps(STUDY, **options)
    catalog.write(tmp_path / "c.tsv")
    again = Catalog.read(STUDY, tmp_path / "c.tsv")
    pd.testing.assert_frame_equal(again.rows, catalog.rows, check_dtype=False)


@pytest.mark.parametrize("carrier", [1, 0.9])
def test_patterns_that_only_tell_whose_call_is_missing_are_recognised(carrier):
    nan = np.nan
    x = {"gaps": [carrier, nan, 0, 0], "real": [0, nan, 1, 0], "mean": [0, nan, 1, 2]}
    study = Study(pd.DataFrame(x, list("wxyz")))
    catalog = Catalog.from_dict(study, {"G": ["gaps", "real", "mean", ["gaps", "real"]]})
    assert catalog.only_gaps_vary(np.arange(4) > 0).tolist() == [True, False, False, False]
    assert not catalog.only_gaps_vary(np.ones(4, bool)).any()


def test_new_scores_use_eqtl_effects(read):
    catalog = read("transcript|snps|effects/G|a,b|2,-1/G|c|3/H|d,e|").with_terms("score")
    assert catalog.to_frame()["terms"].tolist() == ["score", "additive", "score"]
    assert catalog.patterns.coefficient.tolist() == [2, -1, 1, 1, 1]


def test_tensorqtl_sets_give_one_snp_of_each(read):
    catalog = read(
        "phenotype_id|variant_id|pip|af|cs_id/G|a|0.6|.2|1/G|b|0.2|.2|1/G|x|0.2|.2|1/"
        "G|c|0.9|.2|2/H|d|1|.2|1/K|y|1|.2|1"
    )
    table = catalog.to_frame()
    assert table["snps"].tolist() == ["a,c", "b,c", "d", *"abcdef"]
    assert table["weight"][:3].tolist() == pytest.approx([0.75, 0.25, 1])
    assert "'K'" in " ".join(catalog.notes)


def test_eqtl_catalogue_sets_match_by_position_and_alleles(read):
    catalog = read(
        "molecular_trait_id|gene_id|variant|rsid|cs_id|pip|beta/T|G|chr1_100_A_G|rs1|L1|0.5|0.4/"
        "T|G|chr1_100_A_G|rs2|L1|0.5|0.4/T|G|chr1_200_G_A|NA|L1|0.3|0.4/T|G|chr1_9_A_G|c|L1|0.2|1"
    )
    assert catalog.to_frame()["snps"][:3].tolist() == ["a", "b", "c"]
    assert catalog.rows["weight"][:3].tolist() == pytest.approx([0.5, 0.3, 0.2])
    assert catalog.eqtl_effects[:3].tolist() == [0.4, -0.4, 1]


def test_predictdb_weights_become_scores(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "m.db")) as database:
        database.executescript(
            "CREATE TABLE weights(gene, rsid, varID, ref_allele, eff_allele, weight);"
            "INSERT INTO weights VALUES ('G', 'a', '', 'A', 'G', 0.5), ('H', 'a', '', 'A', 'G', 1),"
            "('G', 'rs9', 'chr1_200_A_G_b38', 'G', 'A', 0.25), ('G', 'rs8', '', 'A', 'G', 0.1)"
        )
    catalog = Catalog.read(STUDY, tmp_path / "m.db")
    assert catalog.to_frame()["snps"][:2].tolist() == ["a,b", "a"] and len(catalog) == 8
    score = 0.5 * DOSAGES["a"] + 0.25 * (2 - DOSAGES["b"])
    assert catalog.layout.sources.dense[0] == pytest.approx((score - score.mean()).to_numpy())
