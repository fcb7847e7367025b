"""A damaged file is read as far as it is right, or refused by a ValueError that names it."""

import contextlib
import gzip
import sqlite3
import zipfile

import numpy as np
import pandas as pd
import pytest

from pymc_rjmlp.data.catalog import Catalog
from pymc_rjmlp.data.genotypes import Genotypes
from pymc_rjmlp.data.study import Study
from pymc_rjmlp.io.expression import read_expression, read_genes
from pymc_rjmlp.io.formats import read_cross
from pymc_rjmlp.io.individuals import read_individuals
from tests.io.writers import IDS, X, write

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
N_DAMAGED = 60
PATCHES = [
    "",
    ",",
    "\t",
    "\n",
    '"',
    " ",
    "#",
    "-",
    "é",
    "1e999",
    ";",
    ":",
    "0",
    "9" * 20,
    "NA",
    "\0",
]
KNOWN = pd.Index(IDS[:5])
STUDY = Study(pd.DataFrame(X[:5], KNOWN).add_prefix("rs"), pd.Series(range(5), KNOWN, name="y"))
TEXTS = {
    "t.csv": "id,a,b\n007,1,2\n7,NA,3\nNA,2,4\ni3,5,1\n",
    "t.pheno": "FID IID a\n0 007 1\n0 7 -9\n0 NA 2\n",
    "e.bed": "#chr\tstart\tend\tid\t007\t7\nchr1\t9\t10\tg\t1\t2\nchr1\t19\t20\th\t3\t4\n",
    "genes.tsv": "gene\tchrom\tstart\tend\ng\t1\t5\t9\nh\tX\t2\t3\n",
    "g.gtf": "".join(f'II\te\texon\t5\t9\t.\t+\t.\tgene_id "{gene}";\n' for gene in "gh"),
    "c.tsv": "transcript\tsnps\tterms\tweight\tcoefficients\tvariants\tdirect_share\n"
    "G\trs0,rs1\tscore\t2\t1,3\t1:5:C:T,1:6:C:T\t0.5\nH\trs2\t\t\t\t\t\n",
    "s.tsv": "gene_id\tvariant\trsid\tcs_id\tpip\tbeta\ng\tchr1_5_C_T\trs1\tL1\t0.9\t2\n"
    "g\trs2\tNA\tL2\t1\t1\n",
    "x.csv": "y,sex,id,m1,m2,x1\n,,,1,1,X\n,,,0,10,0\n1,0,a,A,-,A\n2,0,b,B,C,H\n3,1,c,H,H,A\n",
    "q.yaml": "crosstype: f2\ngeno: geno.csv\ngmap: map.csv\npmap: map.csv\ncovar: covar.csv\n"
    "sex:\n  covar: sex\ngenotypes:\n  N: 1\n  Y: 2\n",
    "geno.csv": "# note\nid,m1,m2\na,N,Y\nb,Y,-\n",
    "map.csv": "marker,chr,pos\nm1,1,1.5\nm2,X,2\n",
    "covar.csv": "id,sex\na,f\nb,m\n",
}


def table_of(genotypes):
    return pd.DataFrame(genotypes.values().T, genotypes.individuals, genotypes.snps["snp"])


def genotypes(path):
    return table_of(Genotypes.read(path))


def cross(path):
    return table_of(Genotypes.from_sources([read_cross(path).source(None)], None))


def individuals(path):
    return read_individuals(path, KNOWN).numbers()


def catalog(path):
    return Catalog.read(STUDY, path).to_frame()[["weight", "transcript_weight"]]


def genes(path):
    return read_genes(path).set_index("gene")[["start", "end"]]


# The file to damage: the file to open, and its reader.
TEXT_FILES = {
    **{name: (name, individuals) for name in ("t.csv", "t.pheno")},
    "e.bed": ("e.bed", lambda path: read_expression(path, KNOWN)[0]),
    **{name: (name, genes) for name in ("genes.tsv", "g.gtf")},
    **{name: (name, catalog) for name in ("c.tsv", "s.tsv")},
    "x.csv": ("x.csv", cross),
    **dict.fromkeys(("q.yaml", "geno.csv", "map.csv", "covar.csv"), ("q.yaml", cross)),
    **{name: (name, genotypes) for name in ("g.raw", "g.csv", "g.vcf")},
    **dict.fromkeys(("g.bim", "g.fam"), ("g.bed", genotypes)),
    **dict.fromkeys(("g.pvar", "g.psam"), ("g.pgen", genotypes)),
    "g.sample": ("g.bgen", genotypes),
}
BINARY_FILES = {
    **{name: (name, genotypes) for name in ("g.bed", "g.pgen", "g.vcf.gz", "g.bcf", "g.bgen")},
    **{name: (name, individuals) for name in ("t.csv.gz", "t.xlsx", "t.parquet")},
    "q.zip": ("q.zip", cross),
    "m.db": ("m.db", catalog),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    for name, text in TEXTS.items():
        (folder / name).write_text(text)
    for kind in ("bed", "pgen", "vcf.gz", "bcf", "bgen", "raw", "csv"):
        write(folder, kind, np.nan_to_num(X[:5]))
    (folder / "g.sample").write_text("ID_1 ID_2\n0 0\n" + "".join(f"0 {i}\n" for i in KNOWN))
    (folder / "t.csv.gz").write_bytes(gzip.compress(TEXTS["t.csv"].encode()))
    individuals(folder / "t.csv").to_excel(folder / "t.xlsx")
    individuals(folder / "t.csv").to_parquet(folder / "t.parquet")
    with zipfile.ZipFile(folder / "q.zip", "w") as archive:
        for name in ("q.yaml", "geno.csv", "map.csv", "covar.csv"):
            archive.write(folder / name, name)
    with contextlib.closing(sqlite3.connect(folder / "m.db")) as database:
        database.executescript(
            "CREATE TABLE weights(gene, rsid, ref_allele, eff_allele, weight);"
            "INSERT INTO weights VALUES ('g', 'rs1', 'T', 'C', -0.5)"
        )
    return folder


def outcomes(folder, name, contents):
    """What each content of the file gives: its table, or None if it is properly refused."""
    (opened, read), path = (TEXT_FILES | BINARY_FILES)[name], folder / name
    whole, results = path.read_bytes(), []
    try:
        for content in contents:
            path.write_bytes(content)
            try:
                results.append(read(folder / opened))
            except ValueError as error:
                assert name in str(error) or opened in str(error), content
                results.append(None)
    finally:
        path.write_bytes(whole)
    return results


@pytest.mark.parametrize("name", TEXT_FILES)
def test_garbled_text_gives_finite_numbers_or_a_refusal(folder, name):
    rng, whole, contents = np.random.default_rng(3), (folder / name).read_text(), []
    for _ in range(N_DAMAGED):
        text = whole
        for start in rng.integers(len(whole), size=rng.integers(1, 3)):
            patch = PATCHES[rng.integers(len(PATCHES))]
            text = text[:start] + patch + text[start + rng.choice([0, 1, 5]) :]
        contents.append(text.encode())
    tables = [table for table in outcomes(folder, name, contents) if table is not None]
    assert 0 < len(tables) < N_DAMAGED
    assert not any(np.isinf(table.to_numpy(float)).any() for table in tables)


@pytest.mark.parametrize("name", TEXT_FILES | BINARY_FILES)
def test_a_truncated_file_is_refused_or_is_a_shorter_one(folder, name):
    """Text cut within its last cell or between lines is valid, but nothing else may change."""
    whole = (folder / name).read_bytes()
    sizes = np.unique(np.linspace(0, len(whole) - 1, N_DAMAGED // 3).astype(int))
    right, *results = outcomes(folder, name, [whole, *(whole[:size] for size in sizes)])
    assert right.size and results[0] is None
    for table in (table for table in results if table is not None):
        if name in BINARY_FILES:
            pd.testing.assert_frame_equal(table, right)
        elif TEXT_FILES[name][1] not in (cross, catalog):  # whose values depend on the other rows
            cut = table.iloc[:-1, : -1 if name == "e.bed" else None]
            pd.testing.assert_frame_equal(cut, right.iloc[: len(cut), : cut.shape[1]])
