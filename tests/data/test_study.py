import json
import pickle

import numpy as np
import pandas as pd
import pytest

from pymc_rjmlp.data import kinship
from pymc_rjmlp.data.covariates import encode_covariates
from pymc_rjmlp.data.genotypes import Genotypes
from pymc_rjmlp.data.study import Study
from pymc_rjmlp.data.traits import parse_times

IDS = ["007", "7", "NA", "d", "e", "f"]
G = pd.DataFrame({"s": [0, 1, 2, 0, 1, np.nan], "t": [0, 0, 0, 0, 0, 1]}, IDS)
Y = pd.DataFrame({"y": [1, 2, 4, 3, 0, 5.0], "z": [1, 2, 4, 3, np.nan, np.nan]}, IDS)


def test_tables_are_joined_by_id():
    study = Study(G, Y.drop("d").iloc[::-1])
    assert list(study.individuals) == ["007", "7", "NA", "e", "f"]
    assert study.phenotypes["y"].tolist() == [1, 2, 4, 0, 5]
    assert study.genotypes.values([0]).tolist() == [[0, 1, 2, 1, 0.8]]
    assert any("Dropped 1 individual" in note and "'d'" in note for note in study.notes)
    assert pickle.loads(pickle.dumps(study.select("z"))).traits == ["z"]


@pytest.mark.parametrize(
    ("traits", "message"),
    [
        (Y.rename({"d": "e"}), "'e' appears more than once.*'007'"),
        (Y.rename(lambda name: f"x{name}"), "'x007'.*'007'"),
        (Y.reset_index(drop=True), "no ids"),
        (Y.assign(y=1), "'y' is constant"),
        (Y.replace(5, np.inf), "id f, column 'y'"),
        (Y.astype(object).replace(5, "dead"), "'dead'"),
        (np.ones(4), "shape"),
    ],
)
def test_bad_traits_are_refused(traits, message):
    with pytest.raises(ValueError, match=message):
        Study(G, traits)


def test_an_accent_matches_however_it_is_saved():
    study = Study(G.rename({"d": "d\u00e9"}), Y.rename({"d": "de\u0301"}))
    assert len(study.individuals) == 6


def test_repeated_and_foreign_ids_are_refused_in_every_table():
    with pytest.raises(ValueError, match=r"genotypes: the id 'e' appears more than once"):
        Study(G.rename({"d": "e"}), Y)
    with pytest.raises(ValueError, match=r"covariate.*'e' appears more than once.*'007'"):
        Study(G, Y, Y.rename({"d": "e"}))
    with pytest.raises(ValueError, match=r"covariate.*'x007'.*'007'"):
        Study(G, Y, Y.rename(lambda name: f"x{name}"))


def test_plink_missing_code_in_covariates(tmp_path):
    path = tmp_path / "c.txt"
    path.write_text("#IID age site\n007 -9 a\n7 1 -9\nNA 2 a\nd 3 b\ne 5 b\nf 4 a\n")
    study = Study(G, Y["y"], path)
    assert study.covariates.to_dict("list") == {"age": [2, 3, 5, 4], "site[b]": [0, 1, 1, 0]}
    assert "Dropped 2 individuals missing a covariate" in " ".join(study.notes)
    path.write_text(path.read_text().replace("f 4", "f -9.5"))
    with pytest.raises(ValueError, match=r"c\.txt, column 'age'.*ambiguous.*-9\.5"):
        Study(G, Y["y"], path)


@pytest.mark.parametrize("header", ["FID IID y\n", "#FID\tIID y\n", ""])
def test_plink_missing_code(tmp_path, header):
    path = tmp_path / "p.txt"
    path.write_text(header + "0 007 -9\n0 7 1\n0 d 2\n0 e 3\n")
    np.testing.assert_array_equal(Study(G, path).phenotypes.iloc[:, 0], [np.nan, 1, 2, 3])
    path.write_text(path.read_text() + "0 f -8.5\n")
    with pytest.raises(ValueError, match="ambiguous"):
        Study(G, path)


def test_factors_redundancy_and_new_individuals():
    table = pd.DataFrame({"age": [1, 5, 2, 3, 3, 9], "site": list("aaaabb")}, IDS)
    study = Study(G, Y, table)
    assert list(study.covariates) == ["age", "site[b]"]
    kept = [study.independent_covariates(study.phenotypes[t].notna()).tolist() for t in "yz"]
    assert kept == [[0, 1], [0]]
    assert any("'z'" in note and "site[b]" in note for note in study.notes)
    coding = json.loads(json.dumps(study.covariate_coding))
    assert encode_covariates(table, coding, ["f", "7"]).to_numpy().tolist() == [[9, 1], [5, 0]]
    with pytest.raises(ValueError, match="'c'"):
        encode_covariates(table.replace("b", "c"), coding, ["f"])
    assert Study(G, Y, table.T).covariates.equals(study.covariates)
    assert len(Study(G, Y, table.replace(9, np.nan)).individuals) == 5


def test_filters_and_ranks():
    assert list(Study(G, Y, min_maf=0.1).genotypes.snps["snp"]) == ["s"]
    assert list(Study(G, Y, max_missing=0.1).genotypes.snps["snp"]) == ["t"]
    scores = Study(G, Y, rank_normal=True).phenotypes
    assert scores.equals(Study(G, np.exp(Y), rank_normal=True).phenotypes)
    assert scores.loc["007", "z"] == pytest.approx(-1.1503, abs=1e-4)


def test_long_tables_keep_everyone():
    long = pd.DataFrame({"id": list("dddee"), "week": [4, 1, 2, 1, 3], "mass": [9, 5, 6, 4, 7]})
    study = Study(G, long)
    assert (study.is_timecourse, study.curve_name) == (True, "mass")
    assert study.times.tolist() == [1, 2, 3, 4]
    np.testing.assert_array_equal(study.phenotypes, [[5, 6, np.nan, 9], [4, np.nan, 7, np.nan]])
    stranger = pd.DataFrame({"id": ["total"], "week": [11], "mass": [31]})
    cluttered = pd.concat([long, stranger], ignore_index=True).assign(remark="checked")
    assert Study(G, cluttered).phenotypes.equals(study.phenotypes)
    with pytest.raises(ValueError, match="two values at time 1"):
        Study(G, long.replace({"week": {3: 1}}))
    with pytest.raises(ValueError, match="times"):
        Study(G, Y, timecourse=True)


def test_times_in_names():
    assert parse_times(["wk4", "wk10"]).tolist() == [4, 10]
    assert parse_times(["-1", "0.5"]).tolist() == [-1, 0.5]
    assert parse_times(["day-1", "day-2"]).tolist() == [1, 2]
    assert parse_times(["wk4", "d5"]) is None


def population(n_families, n_sibs, n_chroms, n_snps, seed=0):
    """Full sibs who inherit whole chromosomes."""
    rng = np.random.default_rng(seed)
    parents = rng.random((n_families, 1, 2, 2, n_chroms, n_snps)) < rng.uniform(0.1, 0.5, n_snps)
    which = rng.random((n_families, n_sibs, 2, n_chroms, 1)) < 0.5
    x = np.where(which, parents[:, :, :, 0], parents[:, :, :, 1]).sum(axis=2)
    genotypes = Genotypes.read(x.reshape(n_families * n_sibs, -1))
    genotypes.snps["chrom"] = np.repeat(np.arange(1, n_chroms + 1), n_snps).astype(str)
    return genotypes


@pytest.mark.parametrize(
    ("design", "related"),
    [
        ((20, 10, 2, 20), True),
        ((50, 4, 4, 25), True),
        ((200, 2, 2, 50), True),
        ((20, 10, 1, 100), False),
        ((300, 1, 4, 50), False),
        ((15, 1, 10, 500), False),
        ((1, 150, 6, 20), False),
    ],
)
def test_kinship_is_used_only_for_unequal_relatedness(design, related):
    assert [Study(population(*design, seed)).has_kinship for seed in range(5)] == [related] * 5


def test_kinship_on_public_data(real_data):
    related = [p.parent.name for p in real_data.glob("*/genotypes.bed") if Study(p).has_kinship]
    assert related == ["mouse_hs1940"]


def test_kinship_matrices(tmp_path, monkeypatch):
    study = Study(G, Y, kinship="genotypes")
    x = (G - G.mean()).fillna(0).to_numpy()
    expected = x @ x.T / np.mean(np.diag(x @ x.T))
    np.testing.assert_allclose(study.kinship, expected, atol=1e-12)
    assert study.select("y").kinship is study.kinship
    pd.DataFrame(3 * expected, IDS, IDS).iloc[::-1].round(5).to_csv(tmp_path / "k.csv")
    for given in (tmp_path / "k.csv", expected):
        matrix = Study(G, Y, kinship=given).kinship
        np.testing.assert_allclose(matrix, expected, atol=1e-4)
        assert np.linalg.eigvalsh(matrix)[0] > -1e-9
    for bad, message in ((np.triu(expected), "symmetric"), (2 - np.eye(6), "semi-definite")):
        with pytest.raises(ValueError, match=message):
            Study(G, Y, kinship=bad)
    monkeypatch.setattr(kinship, "MAX_INDIVIDUALS", 5)
    with pytest.raises(ValueError, match="--kinship none"):
        Study(G, Y, kinship="genotypes")
