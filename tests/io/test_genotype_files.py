import gzip
import sys

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from pymc_rjmlp.data import memory, packing
from pymc_rjmlp.data.genotypes import Genotypes
from pymc_rjmlp.data.study import Study
from pymc_rjmlp.io import source

HEADER = """##fileformat=VCFv4.2
##FORMAT=<ID=GT,Number=1,Type=String,Description="">
##FORMAT=<ID=DS,Number=A,Type=Float,Description="">
#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT
"""
X = np.random.default_rng(0).choice([0, 1, 2, np.nan], (70, 6))
IDS = [f"i{i}" for i in range(70)]
SITES = [(str(1 + j // 3), 100 * (j + 1), f"rs{j}") for j in range(6)]
FILLED = np.where(np.isnan(X), np.nanmean(X, axis=0), X).T
FORMATS = ["bed", "pgen", "vcf", "vcf.gz", "bcf", "bgen", "raw", "csv"]


def write_vcf(path, ids, records):
    head = HEADER.rstrip().replace(" ", "\t") + "\t" + "\t".join(ids) + "\n"
    text = head + "".join("\t".join(record.split()) + "\n" for record in records)
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return path


def write(folder, kind):
    path = folder / f"g.{kind}"
    chrom, pos, names = zip(*SITES, strict=True)
    if kind == "bed":
        labels = {"chromosome": chrom, "bp_position": pos, "sid": names, "iid": IDS}
        to_bed(path, X, labels | {"allele_1": ["T"] * 6, "allele_2": ["C"] * 6})
        bim = path.with_suffix(".bim")
        bim.write_text(bim.read_text().replace("\t", " "))
    elif kind == "pgen":
        with pytest.importorskip("pgenlib").PgenWriter(bytes(path), 70, variant_ct=6) as writer:
            writer.append_biallelic_batch(np.nan_to_num(X.T, nan=-9).astype(np.int8, order="C"))
        path.with_suffix(".psam").write_text("\n".join(["#IID", *IDS]))
        rows = "".join(f"{c}\t{p}\t{n}\tC\tT\n" for c, p, n in SITES)
        path.with_suffix(".pvar").write_text("#CHROM\tPOS\tID\tREF\tALT\n" + rows)
    elif kind == "bcf":
        cyvcf2 = pytest.importorskip("cyvcf2")
        vcf = cyvcf2.VCF(str(write(folder, "vcf")))
        for name in "12":
            vcf.add_to_header(f"##contig=<ID=chr{name}>")
        writer = cyvcf2.Writer(str(path), vcf, mode="wb")
        for record in vcf:
            writer.write_record(record)
        writer.close()
    elif "vcf" in kind:
        pytest.importorskip("cyvcf2")
        calls = [" ".join({0: "0/0", 1: "1|0", 2: "1/1"}.get(v, "./.") for v in x) for x in X.T]
        sites = [f"chr{c} {p} {n} C T . . . GT " for c, p, n in SITES]
        write_vcf(path, IDS, map(str.__add__, sites, calls))
    elif kind == "bgen":
        with pytest.importorskip("bgen").BgenWriter(path, 70, samples=IDS) as writer:
            for (c, p, n), x in zip(SITES, X.T, strict=True):
                chances = np.where(np.isnan(x)[:, None], np.nan, x[:, None] == np.arange(3))
                writer.add_variant(n, n, c, p, ["C", "T"], chances)
        path.with_suffix(".bgen.bgi").unlink()
    elif kind == "raw":
        people = pd.DataFrame({"FID": 0, "IID": IDS, "PAT": 0, "MAT": 0, "SEX": 0, "PHENOTYPE": -9})
        table = people.join(pd.DataFrame(X, columns=[f"{n}_T" for n in names]))
        table.to_csv(path, sep=" ", na_rep="NA", index=False)
    else:
        pd.DataFrame(X, IDS, names).to_csv(path)
    return path


@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_gives_the_same_genotypes(tmp_path, kind, monkeypatch):
    monkeypatch.setattr(source, "CHUNK_CELLS", 280)
    path = write(tmp_path, kind)
    genotypes = Genotypes.read(path)
    assert list(genotypes.individuals) == IDS
    assert list(genotypes.snps["snp"]) == [name for *_, name in SITES]
    assert genotypes.dosages is None
    np.testing.assert_allclose(genotypes.values(), FILLED)
    if kind not in ("raw", "csv"):
        part = Genotypes.read(path, "chr2:450-600")
        assert part.snps.iloc[0].tolist() == ["rs4", "2", 500, "T", "C"]
        np.testing.assert_allclose(part.values(), FILLED[4:])
    with pytest.raises(ValueError, match="no SNP lies in the region"):
        Genotypes.read(path, "9")


@pytest.mark.parametrize("kind", ["bed", "pgen", "vcf", "vcf.gz", "bcf", "bgen"])
def test_a_truncated_file_is_refused(tmp_path, kind):
    path = write(tmp_path, kind)
    whole = path.read_bytes()
    for size in {0, 2, *np.random.default_rng(1).integers(len(whole), size=12), len(whole) - 2}:
        if kind == "vcf" and whole[:size].endswith(b"\n"):
            continue  # a valid, shorter file
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match=f"g.{kind}"):
            Genotypes.read(path)


def test_vcf_calls_alleles_and_dosages(tmp_path):
    pytest.importorskip("cyvcf2")
    records = [
        "1 1 . A C . . . GT ./. ./1 1 0/1",
        "1 2 rs1 A C,G . . . GT 1/2 2/2 0/0 0/1",
        "1 3 . A C . . . DS 0.1 1.9 . 1",
        "1 4 . A C . . . GT:DS 0/0:0.2 1/1:. 1:0.9 ./.:1",
        "1 5 . A . . . . GT 0/0 0/0 0/0 0/0",
    ]
    genotypes = Genotypes.read(write_vcf(tmp_path / "a.vcf", "abcd", records))
    expected = [[1.5, 1.5, 2, 1], [1, 0, 0, 1], [1, 2, 0, 0], [0.1, 1.9, 1, 1], [0.2, 2, 1.8, 1]]
    np.testing.assert_allclose(genotypes.values(), expected)
    assert list(genotypes.snps["snp"][:3]) == ["1:1:A:C", "1:2:A:C", "1:2:A:G"]


def test_files_are_stacked_by_id_and_haploid_x_tells_the_sex(tmp_path):
    pytest.importorskip("cyvcf2")
    write_vcf(tmp_path / "c2.vcf", "abc", ["2 1 s A C . . . GT 0/0 0/1 1/1"])
    write_vcf(tmp_path / "c23.vcf", "cba", ["X 1 t A C . . . GT 1 0 0/1"])
    study = Study(tmp_path / "c*.vcf")
    assert study.genotypes.values().tolist() == [[0, 1, 2], [1, 0, 2]]
    assert study.covariates["sex[male]"].tolist() == [0, 1, 1]
    write_vcf(tmp_path / "c3.vcf", "abz", ["3 1 u A C . . . GT 0/0 0/1 1/1"])
    with pytest.raises(ValueError, match="different individuals"):
        Genotypes.read(tmp_path / "c*.vcf")


def test_a_job_too_large_is_refused_before_reading(tmp_path, monkeypatch):
    path = write(tmp_path, "bed")
    monkeypatch.setattr(memory, "available_memory", lambda: 100)
    with pytest.raises(ValueError, match="region"):
        Genotypes.read(path)
    assert Genotypes.read(path, "1:100-200").n_snps == 2


def test_a_container_limit_counts(tmp_path, monkeypatch):
    for name, text in {"own": "0::/job", "memory.max": "1000", "memory.stat": "anon 400"}.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "CGROUP", tmp_path)
    monkeypatch.setattr(memory, "MEMBERSHIP", tmp_path / "own")
    assert memory.available_memory() == 600


def test_a_missing_library_is_named(tmp_path, monkeypatch):
    path = write(tmp_path, "bed")
    monkeypatch.setitem(sys.modules, "bed_reader", None)
    with pytest.raises(ValueError, match="pip install bed-reader"):
        Genotypes.read(path)


def test_bit_layout():
    assert packing.pack(np.array([[0, 1, 2, np.nan]])).tolist() == [[[0b0110], [0b1100]]]


SHAPES = st.tuples(st.integers(1, 140), st.integers(1, 5))


@given(
    arrays(float, SHAPES, elements=st.sampled_from([0, 1, 2, np.nan])), st.sampled_from([1, -0.5])
)
def test_values_survive_storing_and_selecting(x, last):
    x[-1, -1] = last
    filled = pd.DataFrame(x).fillna(pd.DataFrame(x).mean()).fillna(0).to_numpy().T
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(source, "CHUNK_CELLS", 1)
        genotypes = Genotypes.read(x)
    assert (genotypes.calls is None) == (last != 1)
    rows = np.arange(len(x))[::-2]
    np.testing.assert_allclose(genotypes.take(individuals=rows).values(), filled[:, rows])


def test_locate_realigns_alleles(tmp_path):
    genotypes = Genotypes.read(write(tmp_path, "bed"))
    wanted = pd.DataFrame(
        [
            ("rs1", "", 0, "T", "C"),
            ("rs1", "", 0, "c", "t"),
            ("rs1", "", 0, "G", "C"),
            ("other", "chr2", 400, "C", "T"),
            ("chr1_300_C_T_b38", "", 0, "", ""),
            ("1:300:T:C", "", 0, "", ""),
            ("1:300:C:G", "", 0, "", ""),
            ("rs5", "", 0, "C", ""),
            ("rs99", "", 0, "", ""),
        ],
        columns=source.SNP_COLUMNS,
    )
    index, flipped = genotypes.locate(wanted)
    assert index.tolist() == [1, 1, -1, 3, 2, 2, -1, 5, -1]
    assert np.flatnonzero(flipped).tolist() == [1, 3, 5, 7]


def test_public_samples_agree(real_data):
    folder = real_data / "format_samples"
    bed = Genotypes.read(folder / "same_genotypes/slice.bed")
    for kind in ("pgen", "vcf.gz", "raw"):
        other = Genotypes.read(folder / f"same_genotypes/slice.{kind}")
        assert np.array_equal(other.calls, bed.calls)
        assert other.snps["snp"].equals(bed.snps["snp"])
    part = Genotypes.read(folder / "same_genotypes/slice.vcf.gz", "22:24.25-24.26Mb")
    assert np.array_equal(part.calls, Genotypes.read(bed, "22:24250000-24260000").calls)
    vcf, pgen = (Genotypes.read(folder / f"dosage/slice_ds.{kind}") for kind in ("vcf.gz", "pgen"))
    np.testing.assert_allclose(vcf.dosages, pgen.dosages, atol=1e-4)
    for path in [*folder.glob("vcf_spec/*"), folder / "dosage/slice_hardcalls.vcf.gz"]:
        assert np.isfinite(Genotypes.read(path).values()).all()
    for name in ("slice.pheno", "slice_plink2.pheno"):
        study = Study(bed, folder / "same_genotypes" / name, folder / "same_genotypes/slice.covar")
        assert (study.phenotypes.shape, study.covariates.shape) == ((358, 2), (358, 3))
    assert len(Study(vcf, covariates=folder / "dosage/covariates.txt").individuals) == 373
