import contextlib
import json
import sqlite3
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pymc_rjmlp.data.study import Study
from pymc_rjmlp.io.chromosomes import match_chromosomes
from pymc_rjmlp.io.eqtl_results import read_credible_sets, read_predictdb
from pymc_rjmlp.io.expression import read_expression, read_genes
from pymc_rjmlp.io.individuals import read_individuals
from pymc_rjmlp.io.tables import read_table

CLEAN = "id,a,b\n007,1.5,2\n7,NA,-3\nNA,1200.25,4\n"
CROSS = """y,sex,id,m1,m2,m3,x1
,,,1,1,1,X
,,,0,10,20,0
1.0,0,a,A,-,A,A
2.0,0,b,B,-,B,H
3.5,1,c,H,H,C,A
0.5,1,d,A,H,B,H
"""
GTF = 'chrII\te\texon\t5\t9\t.\t+\t.\tgene_id "g"; gene_name "S";\nchrII\te\texon\t20\t30\t.\t+\t.\tgene_id "g";\n'  # noqa: E501
BED = "#chr\tstart\tend\tphenotype_id\ta\tb\nchr1\t9\t10\tg\t1\t2\n"
SETS = "molecular_trait_id\tvariant\trsid\tcs_id\tpip\ng\tchr1_5_C_T\trs1\tL1\t0.9\ng\tchr1_5_C_T\trs2\tL1\t0.9\n"  # noqa: E501
CONTROL = "crosstype: f2\ngeno: g.csv\ngmap: m.csv\npmap: m.csv\ngenotypes:\n  N: 1\n  Y: 2\n"
TABLES = {
    "g.csv": "# note\nid,m1,m2\na,N,Y\nb,Y,Y\n",
    "m.csv": "marker,chr,pos\nm1,1,1.5\nm2,1,2\n",
}


@pytest.fixture
def save(tmp_path):
    def save(text, name="t.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "   "),
        "My mice today\n\n" + CLEAN.replace(",", "\t"),
        "Weights,,\n,,\n" + CLEAN + ",,\n",
        CLEAN.replace("\n", ",\n").replace("1200.25", '"1,200.25"').replace("-", "−"),
        CLEAN.replace("id,", ""),
        CLEAN.replace(",", ";").replace(".", ",").replace(";4", ";4.0"),
        CLEAN.replace(",2\n", ',"2\n"\n'),
        CLEAN.replace("id", '""'),
    ],
)
def test_tables_as_people_save_them(save, text):
    table = read_individuals(save(text)).numbers()
    assert (list(table.index), list(table.columns)) == (["007", "7", "NA"], ["a", "b"])
    np.testing.assert_array_equal(table, [[1.5, 2], [np.nan, -3], [1200.25, 4]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "x,1\n", "line 5"),
        (CLEAN.replace("1.5", "tall"), "id 007, column 'a': 'tall'"),
        (CLEAN.replace("1.5", "inf"), "'inf' is not a finite"),
        ("id;a\nx;1,234\ny;2,345\n", "decimals or thousands"),
        ("id,a,a\nx,1,2\n", "two columns"),
        ('id,a\nx,"1\ny,2\n', "not closed"),
        ("", "empty"),
    ],
)
def test_bad_tables_are_refused(save, text, message):
    with pytest.raises(ValueError, match=message):
        read_individuals(save(text)).numbers()


@given(
    st.lists(st.tuples(st.floats(-1e9, 1e9), st.floats(-1, 1)), min_size=1, max_size=5),
    st.sampled_from([",", ";", "\t", " ", "csv.gz", "csv.bz2", "xlsx", "parquet"]),
)
def test_numbers_survive_any_container(tmp_path_factory, rows, kind):
    table = pd.DataFrame(rows, pd.Index([f"0{i}" for i in range(len(rows))], name="id"), ["a", "b"])
    path = tmp_path_factory.mktemp("t") / f"t.{kind if len(kind) > 1 else 'txt'}"
    if len(kind) == 1:
        table.to_csv(path, sep=kind)
    else:
        {"xlsx": table.to_excel, "parquet": table.to_parquet}.get(kind, table.to_csv)(path)
    read = read_individuals(path).numbers()
    assert list(read.index) == list(table.index)
    np.testing.assert_allclose(read, table, rtol=1e-14, atol=1e-300)


@pytest.mark.parametrize(
    "text", [",y\na,NA\nb,1\n", '"y"\n"a" NA\n"b" 1\n', ",y\na,north\nb,south\n"]
)
def test_a_header_without_a_corner_is_not_taken_for_a_title(save, text):
    cells = read_individuals(save(text)).cells
    assert (list(cells.index), list(cells.columns)) == (["a", "b"], ["y"])


def test_a_known_header_is_found(save):
    text = "Candidates, v2\nTranscript\tSNPs\tweight\ng\trs1,rs2\t2\n\trs3 rs4\n"
    table = read_table(save(text), required=("transcript", "snps"))
    assert table.loc[3:, ["transcript", "snps"]].to_numpy().tolist() == [
        ["g", "rs1,rs2"],
        ["", "rs3 rs4"],
    ]
    with pytest.raises(ValueError, match="no column 'transcript'"):
        read_table(save(CLEAN), required=("transcript", "snps"))


def test_chromosome_names_are_matched():
    names = ["chr1", "NC_035161.2", "X"]
    assert list(match_chromosomes(names, ["1", "22", "23"])) == ["1", "NC_035161.2", "23"]
    assert list(match_chromosomes(["X"], ["22", "23", "29"])) == ["X"]
    assert list(match_chromosomes(["chrIV", "X"], ["4", "10"])) == ["4", "10"]


def test_genes_and_expression(save):
    assert read_genes(save(GTF, "g.gtf")).to_numpy().tolist() == [["g", "II", 5, 30, "S"]]
    genes = read_genes(save('Gene,Chr,Start,End\ng,chr1,"1,000",900\nh,NA,NA,NA\n'))
    assert genes.to_numpy().tolist() == [["g", "1", 900, 1000]]
    for text in (BED, BED.replace("_id", "_id\tgid\tstrand").replace("\tg\t", "\tg\t.\t+\t")):
        for name in ("e.bed", "e.txt"):
            values, genes = read_expression(save(text, name), pd.Index(["b", "a"]))
            assert values["g"].to_dict() == {"a": 1, "b": 2}
            assert genes.to_numpy().tolist() == [["g", "1", 10, 10]]
            assert read_genes(save(text, name)).equals(genes)
    with pytest.raises(ValueError, match="line 3: the name '' is empty"):
        read_individuals(save(BED + "Total\t\t\t\t1\t2\n"))


def test_positions_in_mb_are_not_taken_for_grouped_digits(save):
    genes = read_genes(save("gene;chr;start;end\ng;1;12.345;1.200.000\n"))
    assert genes.to_numpy().tolist() == [["g", "1", 12345, 1200000]]
    with pytest.raises(ValueError, match="not Mb"):
        read_genes(save("gene,chr,start,end\ng,1,12.345,12.367\n"))


@pytest.mark.parametrize("header", ["FID IID a b", "#FID\tIID\ta\tb", "#IID\ta\tb", "IID a\tb"])
@given(data=st.data())
def test_plink_tables_take_any_white_space(tmp_path_factory, header, data):
    rows = [["007", "1", "-9"], ["7", "NA", "2"], ["NA", "3", "nan"], ["d", "4", "5"]]
    gaps = st.sampled_from([" ", "\t", "  ", " \t"])
    lines = [data.draw(gaps).join(["0"] * ("FID" in header) + row) for row in rows]
    path = tmp_path_factory.mktemp("p") / "p.txt"
    path.write_text("\n".join([header, *lines]))
    table = read_individuals(path).numbers()
    assert (list(table.index), list(table.columns)) == (["007", "7", "NA", "d"], ["a", "b"])
    np.testing.assert_array_equal(table, [[1, np.nan], [np.nan, 2], [3, np.nan], [4, 5]])


def test_public_annotation(real_data):
    folder = real_data / "format_samples"
    genes = read_genes(next(folder.glob("annotation/*"))).set_index("gene")
    assert genes.loc["YDL248W"].tolist() == ["IV", 1802, 2953, "COS7"]


def test_published_eqtls(save, tmp_path):
    sets = read_credible_sets(save(SETS)).to_numpy().tolist()
    assert sets == [["g", "L1", "chr1_5_C_T", "1", 5, "T", "C", 0.9, "rs1"]]
    sets = read_credible_sets(
        save("phenotype_id,variant_id,pip,af,cs_id\ng,v,1,.2,1\nh,v,1,.2,1\n")
    )
    assert list(sets["transcript"]) == ["g", "h"]
    with contextlib.closing(sqlite3.connect(tmp_path / "m.db")) as database:
        database.executescript(
            "CREATE TABLE weights(gene, rsid, varID, ref_allele, eff_allele, weight);"
            "INSERT INTO weights VALUES ('g', 'rs1', 'chr1_5_C_T_b38', 'T', 'C', -0.5)"
        )
    weights = read_predictdb(tmp_path / "m.db").to_numpy().tolist()
    assert weights == [["g", "rs1", "1", 5, "C", "T", -0.5]]


def test_a_cross_is_filled_from_neighbours_and_adjusted_for_sex(save):
    study = Study.from_cross(save(CROSS))
    values = study.genotypes.values()
    r = (1 - np.exp(-0.2)) / 2
    double = r**2 / (r**2 + (1 - r) ** 2)  # two crossovers in one of the two meioses
    np.testing.assert_allclose(values[1], [2 * double, 2 - 2 * double, 1, 1], atol=1e-3)
    assert 1 < values[2, 2] < 1.2
    assert values[3].tolist() == [0, 1, 0, 2]
    assert study.traits == ["y"]
    assert study.covariates["sex[male]"].tolist() == [0, 0, 1, 1]
    assert Study.from_cross(save(CROSS), region="1").covariates.equals(study.covariates)


@pytest.mark.parametrize(("kind", "two"), [("f2", 1), ("bc", 1), ("riself", 2), ("haploid", 2)])
def test_code_two_depends_on_the_cross(save, tmp_path, kind, two):
    control = {"crosstype": kind, "geno": "g.csv", "pmap": "m.csv", "genotypes": {"N": 1, "Y": 2}}
    with zipfile.ZipFile(tmp_path / "c.zip", "w") as archive:
        for name, text in (TABLES | {"c.json": json.dumps(control)}).items():
            archive.write(save(text, name), f"cross/{name}")
    for path in (save(CONTROL.replace("f2", kind), "c.yaml"), tmp_path / "c.zip"):
        genotypes = Study.from_cross(path).genotypes
        assert genotypes.values().tolist() == [[0, two], [two, two]]
        assert list(genotypes.snps["pos"]) == [1_500_000, 2_000_000]
    with pytest.raises(ValueError, match="multi-parent"):
        Study.from_cross(save(CONTROL.replace("f2", "do"), "c.yaml"))
