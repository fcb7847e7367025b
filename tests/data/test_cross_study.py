"""What a cross says besides its genotypes and traits: sex, direction and codes."""

import numpy as np
import pandas as pd
import pytest

import pymc_rjmlp as rj
from pymc_rjmlp.cli.main import main


@pytest.fixture
def cross(tmp_path):
    rows = ["wk1,wk2,wk3,liver,sex,id,m1,m2", ",,,,,,1,2", ",,,,,,0,0"]
    rows += [
        f"{i},{i * i},{i % 5},{i % 7},{'fm'[i % 2]},a{i},{'AHB'[i % 3]},{'AHBH'[i % 4]}"
        for i in range(24)
    ]
    (tmp_path / "cross.csv").write_text("\n".join(rows))
    return tmp_path / "cross.csv"


def test_a_column_that_is_no_time_is_named(cross):
    with pytest.raises(ValueError, match=r"'liver' names no time.*--trait"):
        rj.Study.from_cross(cross, timecourse=True)
    study = rj.Study.from_cross(cross, timecourse=True, trait=["wk1", "wk2", "wk3"])
    assert list(study.times) == [1, 2, 3]


def test_sex_is_a_covariate_once_and_only_if_both_occur(cross):
    sex = pd.DataFrame({"male": [0, 1] * 12}, [f"a{i}" for i in range(24)])
    assert rj.Study.from_cross(cross).covariates["sex[male]"].tolist() == [0, 1] * 12
    assert list(rj.Study.from_cross(cross, sex).covariates) == ["male"]
    cross.write_text(cross.read_text().replace(",m,", ",f,"))
    assert list(rj.Study.from_cross(cross).covariates) == []
    cross.write_text(cross.read_text().replace(",f,a3,", ",w,a3,"))
    with pytest.raises(ValueError, match=r"cross\.csv, id a3: the sex 'w'"):
        rj.Study.from_cross(cross)


CONTROL = """crosstype: f2
geno: geno.csv
gmap: map.csv
pmap: map.csv
covar: covar.csv
x_chr: 20
genotypes: {SS: 1, SB: 2, BB: 3}
"""
# In another order than the genotypes. Of the females, a and b are forward, c and d reverse.
COVAR = "id,Sex,way\nf,Male,BxS\ne,Male,SxB\nd,Fem,BxS\nc,Fem,BxS\nb,Fem,SxB\na,Fem,SxB\n"
GENO = "id,m1,x1,x2\na,SS,SS,-\nb,SB,SB,-\nc,BB,BB,-\nd,SB,SB,-\ne,SS,SS,SS\nf,BB,SB,BB\n"


@pytest.fixture
def qtl2(tmp_path):
    def read(control, **tables):
        defaults = {"geno": GENO, "covar": COVAR, "map": "m,chr,pos\nm1,1,1\nx1,20,1\nx2,20,1.01\n"}
        for name, text in (defaults | tables).items():
            (tmp_path / f"{name}.csv").write_text(text)
        (tmp_path / "c.yaml").write_text(control)
        return rj.Study.from_cross(tmp_path / "c.yaml")

    return read


@pytest.mark.parametrize(
    "settings",
    [
        "sex: {covar: Sex, Fem: Female, Male: male}\ncross_info: {covar: way, SxB: 0, BxS: 1}",
        "sex: {file: sex.csv}\ncross_info: way.csv",
    ],
)
def test_qtl2_sex_and_direction_shape_the_x(qtl2, settings):
    sex, way = "id,s\nf,1\ne,1\nd,0\nc,0\nb,0\na,0\n", "id,w\na,0\nb,0\nc,1\nd,1\ne,0\nf,1\n"
    study = qtl2(CONTROL + settings, sex=sex, way=way)
    assert study.covariates.to_dict("list") == {
        "sex[male]": [0, 0, 0, 0, 1, 1],
        "direction[reverse]": [0, 0, 1, 1, 0, 1],
    }
    assert study.genotypes.snps["chrom"].tolist() == ["1", "X", "X"]
    assert study.genotypes.snps["cm"].tolist() == [1, 1, 1.01]
    np.testing.assert_allclose(study.genotypes.values()[1:], [[0, 1, 2, 1, 0, 2]] * 2, atol=0.01)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("sex: {covar: sex}", "sex names 'sex'.*'Sex', 'way'"),
        ("sex: {covar: Sex, Male: male}", "id a: the sex 'Fem'"),
        ("cross_info: {covar: way, SxB: 0}", "id c: the cross direction 'BxS'"),
    ],
)
def test_qtl2_codes_that_are_not_explained_are_refused(qtl2, settings, message):
    with pytest.raises(ValueError, match=rf"c\.yaml.*{message}"):
        qtl2(CONTROL + settings)


def test_qtl2_default_codes_and_a_map_in_base_pairs(qtl2):
    geno, places = "id,m1\na,A\nb,H\nc,B\n", "m,chr,pos\nm1,1,3000000\n"
    study = qtl2(CONTROL.partition("genotypes")[0], geno=geno, map=places)
    assert study.genotypes.values().tolist() == [[0, 1, 2]]
    assert study.genotypes.snps["pos"].tolist() == [3_000_000]


def test_a_lines_rare_heterozygote_is_missing_but_wrong_codes_are_refused(qtl2):
    control = CONTROL.replace("f2", "risib").replace("SB: 2, BB: 3", "BB: 2")
    rows = [f"l{i},{call},{call}\n" for i, call in enumerate(["SS", "BB"] * 5)]
    geno = "".join(["id,x1,x2\n", *rows, "h,BB,SB\n"])
    study = qtl2(control, geno=geno)
    assert study.genotypes.values()[1, -1] == pytest.approx(2, abs=0.01)
    assert "1 calls ('SB')" in " ".join(study.notes)
    with pytest.raises(ValueError, match=r"'BB'.*number its codes from 1 to 2"):
        qtl2(control.replace("BB: 2", "BB: 3"), geno=geno)


def test_a_column_given_as_the_covariates_gets_the_remedy(cross, capsys):
    with pytest.raises(ValueError, match=r"liver: .*table of its own"):
        rj.Study.from_cross(cross, "liver")
    out = str(cross.with_name("out"))
    assert main(["fit", "--cross", str(cross), "--covariates", "sex", "--out", out]) == 2
    assert "a covariate already" in " ".join(capsys.readouterr().err.split())
