import logging
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from pymc_rjmlp.data import memory, packing
from pymc_rjmlp.data.genotypes import Genotypes
from pymc_rjmlp.data.study import Study
from pymc_rjmlp.io import source
from pymc_rjmlp.io.formats import open_genotypes
from tests.io.writers import FORMATS, IDS, SITES, X, filled, write, write_vcf

FILLED = filled(X)


@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_gives_the_same_genotypes(tmp_path, kind, monkeypatch):
    monkeypatch.setattr(source, "CHUNK_CELLS", 280)
    path = write(tmp_path, kind)
    genotypes = Genotypes.read(path)
    assert list(genotypes.individuals) == IDS[:70]
    assert list(genotypes.snps["snp"]) == [name for *_, name in SITES]
    assert genotypes.dosages is None
    np.testing.assert_allclose(genotypes.values(), FILLED)
    if kind not in ("raw", "csv"):
        part = Genotypes.read(path, "chr2:450-600")
        assert part.snps.iloc[0].tolist() == ["rs4", "2", 500, "T", "C"]
        np.testing.assert_allclose(part.values(), FILLED[4:])
    with pytest.raises(ValueError, match="no SNP lies in the region"):
        Genotypes.read(path, "9")


@pytest.mark.parametrize("kind", FORMATS)
@settings(max_examples=12)
@given(data=st.data())
def test_any_genotypes_survive_any_format(tmp_path_factory, kind, data):
    dosages = [] if kind == "bed" else data.draw(st.sampled_from([[], [0.25, 1.5]]))
    shape = data.draw(st.tuples(st.integers(2, 130), st.integers(1, 6)))
    x = data.draw(arrays(float, shape, elements=st.sampled_from([0, 1, 2, np.nan, *dosages])))
    genotypes = Genotypes.read(write(tmp_path_factory.mktemp("g"), kind, x))
    assert list(genotypes.individuals) == IDS[: len(x)]
    np.testing.assert_allclose(genotypes.values(), filled(x), atol=1e-4)
    np.testing.assert_allclose(genotypes.missing_rate, np.isnan(x).mean(axis=0))


def test_a_region_is_read_without_the_rest(tmp_path, monkeypatch):
    bed_reader, asked = pytest.importorskip("bed_reader"), []
    read = bed_reader.open_bed.read
    monkeypatch.setattr(
        bed_reader.open_bed,
        "read",
        lambda self, index, **options: asked.extend(index[1]) or read(self, index, **options),
    )
    Study(write(tmp_path, "bed"), region="2:450-600")
    assert asked == [4, 5]


def test_a_bgen_index_spares_the_scan(tmp_path):
    path = write(tmp_path, "bgen")
    path.write_bytes(path.read_bytes()[:-200])  # which a scan would stumble over
    np.testing.assert_allclose(Genotypes.read(path, "chr1:200-300").values(), FILLED[1:3])
    path.with_suffix(".bgen.bgi").unlink()
    with pytest.raises(ValueError, match=r"g\.bgen"):
        Genotypes.read(path, "chr1:200-300")
    write(tmp_path, "bgen").with_suffix(".bgen.bgi").unlink()
    np.testing.assert_allclose(Genotypes.read(path, "chr1:200-300").values(), FILLED[1:3])


def test_bgen_haplotypes_and_haploids_are_counted(tmp_path):
    bgen, nan = pytest.importorskip("bgen"), np.nan
    with bgen.BgenWriter(tmp_path / "g.bgen", 3, samples=list("abc")) as writer:
        phased = np.array([[1.0, 0, 0, 1], [0, 1, 0, 1], [1, 0, 1, 0]])
        writer.add_variant("p", "p", "1", 1, ["C", "T"], phased, phased=True)
        mixed, ploidy = np.array([[0, 1, nan], [1, 0, nan], [0, 1, 0]]), np.uint8([1, 1, 2])
        writer.add_variant("x", "x", "X", 1, ["C", "T"], mixed, ploidy=ploidy)
    (tmp_path / "g.sample").write_text("ID_1 ID_2 sex\n0 0 D\nf u 1\nf v 1\nf w 2\n")
    study = Study(tmp_path / "g.bgen")
    assert study.genotypes.values().tolist() == [[1, 2, 0], [2, 0, 1]]
    assert study.covariates["sex[male]"].to_dict() == {"u": 1, "v": 1, "w": 0}


def test_reading_bgen_leaves_logging_alone(tmp_path, monkeypatch):
    path = write(tmp_path, "bgen")
    monkeypatch.setattr(logging.root, "handlers", [])
    Genotypes.read(path, "1")
    assert not logging.root.handlers


def test_pgen_splits_alleles_and_takes_any_companions(tmp_path):
    pgenlib, path = pytest.importorskip("pgenlib"), tmp_path / "g.pgen"
    with pgenlib.PgenWriter(bytes(path), 3, 1, allele_ct_limit=3) as writer:
        writer.append_alleles(np.int32([0, 1, 1, 2, 2, 2]), allele_ct=3)
    path.with_suffix(".psam").write_text(
        "#FID IID SEX PHENOTYPE b\n0 a 1 3 4\n0 b 1 5 -9\n0 c 2 4 1\n"
    )
    with pa.output_stream(path.with_suffix(".pvar.zst")) as stream:
        stream.write(b"##source=x\n#CHROM POS ID REF ALT\n1 5 . A C,G\n")
    genotypes = Genotypes.read(path)
    assert genotypes.values().tolist() == [[1, 1, 0], [0, 1, 2]]
    assert genotypes.snps["effect_allele"].tolist() == ["C", "G"]
    assert genotypes.phenotypes.loc["a"].to_dict() == {"PHENOTYPE": "3", "b": "4"}
    write(tmp_path, "pgen", X[:3])
    for file in tmp_path.glob("g.p[sv]*"):
        file.unlink()
    write(tmp_path, "bed", X[:3])
    np.testing.assert_allclose(Genotypes.read(path).values(), filled(X[:3]))


def test_a_trait_file_overrides_the_fam(tmp_path):
    path = write(tmp_path, "bed", X[:4])
    fam = path.with_suffix(".fam")
    fam.write_text(
        "".join(f"0 {i} 0 0 0 {y}\n" for i, y in zip("abcd", (3, 5, -9, 4), strict=True))
    )
    np.testing.assert_array_equal(Study(path).phenotypes["PHENOTYPE"], [3, 5, np.nan, 4])
    assert Study(path, pd.Series([1, 2, 4], list("abc"), name="y")).traits == ["y"]


def test_other_plink_formats_are_refused_with_a_remedy(tmp_path):
    (tmp_path / "g.traw").write_text("CHR\tPOS\ta\n1\t5\t0\n")
    with pytest.raises(ValueError, match=r"g\.traw.*--make-bed"):
        Genotypes.read(tmp_path / "g.traw")


def test_a_vcf_may_lack_its_last_line_break_and_a_bad_line_is_located(tmp_path):
    path = write(tmp_path, "vcf")
    whole = path.read_text()
    for text in (whole[:-1], whole + "\n"):
        path.write_text(text)
        np.testing.assert_allclose(Genotypes.read(path).values(), FILLED)
    path.write_text(whole.replace("chr2\t400", " \nchr2\t400"))
    with pytest.raises(ValueError, match=r"g\.vcf: the line after chr1:300"):
        Genotypes.read(path)
    write_vcf(path, "ab", ["1 5 . A C . . . GT 0/0 0/1", "2 5 . A C . . . GT 0/0 0/"])
    with pytest.raises(ValueError, match=r"g\.vcf: the line after 1:5"):
        Genotypes.read(path)


def test_vcf_calls_alleles_and_dosages(tmp_path):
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


def test_absent_and_repeated_ids_get_unique_names(tmp_path):
    sites = [("1", 5, "."), ("1", 6, "rs"), ("2", 6, "rs"), ("1", 5, "."), ("2", 7, "own")]
    genotypes = Genotypes.read(write(tmp_path, "bed", X[:, :5], sites))
    assert list(genotypes.snps["snp"]) == ["1:5:C:T", "1:6:C:T", "2:6:C:T", "1:5:C:T_2", "own"]
    assert "4 SNPs had no id or a repeated one" in " ".join(genotypes.notes)


@pytest.mark.parametrize(
    ("chroms", "is_adjusted"),
    [("1 22 23", True), ("1 2 X", True), ("1 2 Z", True), ("1 23 28", False), ("I IV X", False)],
)
def test_only_a_sex_chromosome_brings_sex_in_and_stays_out_of_kinship(
    tmp_path, chroms, is_adjusted
):
    sites = [(chrom, 1, f"s{j}") for j, chrom in enumerate(chroms.split())]
    study = Study(write(tmp_path, "bed", X[:, :3], sites, [1, 2] * 35), kinship="genotypes")
    assert list(study.covariates) == ["sex[male]"] * is_adjusted
    assert study.kinship_genotypes.n_snps == 3 - is_adjusted


def test_files_are_stacked_by_id_and_haploid_x_tells_the_sex(tmp_path):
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
    with pytest.raises(ValueError, match=r"g\.vcf.*region"):
        Genotypes.read(write(tmp_path, "vcf"))


def test_a_container_limit_counts(tmp_path, monkeypatch):
    for name, text in {"own": "0::/job", "memory.max": "1000", "memory.stat": "anon 400"}.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "CGROUP", tmp_path)
    monkeypatch.setattr(memory, "MEMBERSHIP", tmp_path / "own")
    assert memory.available_memory() == 600


def test_a_missing_library_is_named(tmp_path, monkeypatch):
    path = write(tmp_path, "vcf")
    monkeypatch.setitem(sys.modules, "cyvcf2", None)
    with pytest.raises(ValueError, match="pip install cyvcf2"):
        Genotypes.read(path)


def test_bit_layout():
    assert packing.pack(np.array([[0, 1, 2, np.nan]])).tolist() == [[[0b0110], [0b1100]]]


SHAPES = st.tuples(st.integers(1, 140), st.integers(1, 5))


@given(
    arrays(float, SHAPES, elements=st.sampled_from([0, 1, 2, np.nan])), st.sampled_from([1, -0.5])
)
def test_values_survive_storing_and_selecting(x, last):
    x[-1, -1] = last
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(source, "CHUNK_CELLS", 1)
        genotypes = Genotypes.read(x)
    assert (genotypes.calls is None) == (last != 1)
    rows = np.arange(len(x))[::-2]
    taken = genotypes.take(individuals=rows)
    np.testing.assert_allclose(taken.values(), filled(x)[:, rows])
    np.testing.assert_allclose(taken.own_mean(), filled(x)[:, rows].mean(axis=1), atol=1e-12)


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
    study = Study(vcf, folder / "dosage/expression.bed.gz", folder / "dosage/covariates.txt")
    assert study.phenotypes.shape == (373, 16)
    assert len(Study(bed, folder / "same_genotypes/expression_qtltools.bed.gz").individuals) == 358


def test_an_indexed_vcf_tells_its_size_before_it_is_read(real_data):
    opened = open_genotypes(real_data / "format_samples/same_genotypes/slice.vcf.gz")[0]
    assert opened.n_snps == 404
