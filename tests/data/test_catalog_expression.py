"""Catalogs built from expression."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

import pymc_rjmlp as rj
from pymc_rjmlp.data.genotypes import Genotypes
from pymc_rjmlp.eqtl.window import cross_window
from pymc_rjmlp.simulate import simulate_study

SIM = simulate_study(300, 300, 8, n_chromosomes=2, seed=3)
GENOTYPES = dataclasses.replace(Genotypes.read(SIM.genotypes), snps=SIM.snps)
STUDY = rj.Study(GENOTYPES, SIM.phenotypes, SIM.covariates, kinship="none")


def build(study=STUDY, expression=SIM.expression, genes=SIM.genes, **options):
    return rj.Catalog.from_expression(study, expression, genes, progressbar=False, **options)


def assert_same(a, b):
    pd.testing.assert_frame_equal(a.to_frame(), b.to_frame(), check_dtype=False)
    np.testing.assert_allclose(a.eqtl_effects, b.eqtl_effects, rtol=1e-5)


@pytest.fixture(scope="module")
def catalog():
    return build(cores=1)


def test_direct_snps_share_half_and_patterns_sum_to_one(catalog):
    weight = catalog.candidates.groupby("is_direct")["weight"]
    assert weight.count().tolist() == [8, 300]
    assert weight.sum()[True] == pytest.approx(weight.sum()[False])
    assert catalog.rows.groupby("candidate")["weight"].sum().to_numpy() == pytest.approx(1)
    assert not build(direct=False).candidates["is_direct"].any()


def test_cores_traits_row_order_and_chromosome_names_change_nothing(catalog):
    assert_same(build(cores=2), catalog)
    assert_same(build(rj.Study(GENOTYPES)), catalog)
    assert_same(
        build(rj.Study(GENOTYPES, SIM.phenotypes.mask(SIM.phenotypes.rank() > 99))), catalog
    )
    genes = SIM.genes.assign(chrom="chr" + SIM.genes["chrom"].astype(str))[::-1]
    assert_same(build(expression=SIM.expression[::-1], genes=genes), catalog)


def test_a_gene_does_not_depend_on_the_others(catalog):
    alone = build(expression=SIM.expression.iloc[:, [5]], direct=False).to_frame()
    among = catalog.to_frame().query("transcript == @alone.transcript[0]").reset_index(drop=True)
    pd.testing.assert_frame_equal(alone, among, check_dtype=False)


def test_dosages_give_the_catalog_of_calls(catalog):
    real = dataclasses.replace(GENOTYPES, calls=None, dosages=GENOTYPES.values())
    # Rounding breaks ties between copies of a SNP differently, and the chains then part.
    a, b = (
        c.to_frame().set_index(["transcript", "snps"]) for c in (build(rj.Study(real)), catalog)
    )
    assert a["weight"].sub(b["weight"], fill_value=0).abs().max() < 0.06
    assert (a["transcript_weight"] - b["transcript_weight"]).abs().max() < 1e-3


def test_missing_values_leave_out_only_those_individuals():
    expression = SIM.expression.iloc[:, :2].copy()
    expression.iloc[:60, 0] = np.nan
    tables = [
        build(expression=e, window=500_000, direct=False).to_frame().query("transcript == 'gene1'")
        for e in (expression.set_axis(["gene1", "gene2"], axis=1).iloc[start:] for start in (0, 60))
    ]
    pd.testing.assert_frame_equal(*tables)
    assert len(tables[0])


def test_an_eqtl_that_a_covariate_explains_gets_little_weight():
    snp = SIM.snps["pos"].where(SIM.snps["chrom"] == SIM.genes["chrom"][0])
    batch = SIM.genotypes.iloc[:, (snp - SIM.genes["start"][0]).abs().argmin()].astype(float)
    rng = np.random.default_rng(0)
    batch += rng.normal(size=300)
    expression = (batch + rng.normal(size=300)).to_frame(SIM.genes["gene"][0])
    assert build(expression=expression).transcript_weights[0] > 0.99
    assert build(expression=expression, covariates=batch).transcript_weights[0] < 0.5


def test_missing_calls_are_no_eqtl():
    x = SIM.genotypes.astype(float)
    x.iloc[:, 0] = np.select([np.arange(300) == 0, np.arange(300) < 40], [1, np.nan], 0)
    expression = (3 * x.iloc[:, 0].isna() + np.random.default_rng(0).normal(size=300)).to_frame("g")
    genes = pd.DataFrame({"gene": ["g"], "chrom": "1", "start": 1})
    study = rj.Study(dataclasses.replace(Genotypes.read(x), snps=SIM.snps))
    catalog = build(study, expression[1:], genes, direct=False)
    assert 0 not in catalog.patterns.snp


def test_dropped_genes_are_named():
    expression = SIM.expression.assign(flat=1.0, nowhere=SIM.expression.iloc[:, 0])
    expression["far"] = expression["nowhere"]
    extra = pd.DataFrame({"gene": ["flat", "far"], "chrom": ["1", "9"], "start": 1, "end": 2})
    catalog = build(expression=expression, genes=pd.concat([SIM.genes, extra]))
    assert catalog.genes["gene"].tolist() == SIM.genes["gene"].tolist()
    for words in ("position: 'nowhere'", "values: 'flat'", "window: 'far'"):
        assert words in " ".join(catalog.notes)


def test_genes_are_found_without_their_version_or_by_symbol():
    names = [f"ENSG{j}" for j in range(8)]
    genes = SIM.genes.assign(gene=[f"{name}.4" for name in names], symbol=SIM.genes["gene"])
    expression = SIM.expression.set_axis([*names[:4], *SIM.genes["gene"][4:]], axis=1)
    found = build(expression=expression, genes=genes).genes
    assert found["gene"].tolist() == list(expression) and found["start"].equals(genes["start"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"genes": None}, "where its genes lie"),
        ({"genes": SIM.genes.assign(gene=list("abcdefgh"))}, "'a'.*'gene1'"),
        ({"genes": SIM.genes.assign(chrom="7")}, "'7:.*'1:"),
        ({"expression": SIM.expression[:5]}, "only 5"),
        ({"study": rj.Study(SIM.genotypes)}, "no positions"),
        ({"window": -1}, "window is -1"),
        ({"n_factors": 8}, "0 to 7"),
        ({"cores": 0}, "cores is 0"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        build(**options)


def test_another_cohort_directly_or_through_a_file(tmp_path):
    cohort = GENOTYPES.take(individuals=np.arange(150))
    study = rj.Study(GENOTYPES.take(np.arange(0, 300, 2), np.arange(150, 300)), SIM.phenotypes)
    build(rj.Study(cohort)).write(tmp_path / "c.tsv")
    assert_same(build(study, genotypes=cohort), rj.Catalog.read(study, tmp_path / "c.tsv"))


def test_the_causal_transcripts_are_found_and_saving_keeps_the_posterior(catalog, tmp_path):
    catalog.write(tmp_path / "c.tsv")
    first, second = (
        rj.inclusion(rj.fit(c, random_seed=1, cores=1, progressbar=False), by="transcript")
        for c in (catalog, rj.Catalog.read(STUDY, tmp_path / "c.tsv"))
    )
    pd.testing.assert_frame_equal(first, second, atol=1e-6)
    sure = first[first["pip"] > 0.8]
    assert len(sure) >= 2 and len(sure.merge(SIM.truth, on=["trait", "transcript"])) == len(sure)


@pytest.mark.parametrize(("bp_per_cm", "expected"), [(3e3, 3e4), (2e6, 2e7), (None, None)])
def test_the_window_follows_linkage(bp_per_cm, expected):
    rng = np.random.default_rng(0)
    crossovers = rng.random((3, 100, 300)) < (0.01 if bp_per_cm else 0.2)
    values = (crossovers.cumsum(axis=1) + rng.integers(2, size=(3, 1, 300))).reshape(300, 300) % 2
    pos = np.tile(np.arange(1, 101), 3) * int(bp_per_cm or 5e3)
    window = cross_window(np.arange(300) // 100, pos, lambda places: 2.0 * values[places])
    assert window == (expected and pytest.approx(expected, rel=0.2))
