"""What new users type and save."""

import gzip

import numpy as np
import pandas as pd
import pytest

import pymc_rjmlp as rj
from pymc_rjmlp.data.genotypes import Genotypes
from pymc_rjmlp.simulate import simulate_study


@pytest.mark.parametrize("foot", ["Total,2,3\n", "\nTOTAL:,2,3\nMean,1,1\n", "Total,n=2,n=3\n"])
def test_summary_rows_under_genotypes_are_not_individuals(tmp_path, foot):
    path = tmp_path / "genotypes.csv"
    path.write_text("id,s1,s2\nSum,0,1\nb,NA,0\nc,2,2\n" + foot)
    genotypes = Genotypes.read(path)
    assert list(genotypes.individuals) == ["Sum", "b", "c"]
    assert genotypes.values().tolist() == [[0, 1, 2], [1, 0, 2]]
    assert "summary row" in genotypes.notes[0]


def test_a_gene_of_a_phenotype_bed_is_a_trait(tmp_path):
    path = tmp_path / "expression.bed.gz"
    rows = ["#chr start end gene_id a b c", "chr22 1 2 G1 1 2 4", "chr22 5 6 G2 3 1 2"]
    path.write_bytes(gzip.compress("\n".join(rows).replace(" ", "\t").encode()))
    study = rj.Study(pd.DataFrame({"s": [0, 1, 2]}, [*"abc"]), path, trait="G2")
    assert study.phenotypes.to_dict("list") == {"G2": [3, 1, 2]}


def test_a_folder_in_place_of_a_fit_points_to_load(tmp_path):
    for folder in ("results", tmp_path):
        with pytest.raises(ValueError, match=r"rj\.load\("):
            rj.signals(folder)


def test_a_correlation_that_rounds_to_zero_has_no_sign(monkeypatch, tmp_path):
    folder = simulate_study(60, 100, 0, seed=1).write(tmp_path)
    monkeypatch.setattr(np, "vdot", lambda *_: -1e-9)
    assert "correlate at 0.00" in rj.Study(folder / "genotypes.bed").notes[-1]


@pytest.mark.parametrize("contigs", ["", "##contig=<ID=1>\n"])
def test_a_bad_call_on_an_undeclared_chromosome_is_refused(tmp_path, contigs):
    pytest.importorskip("cyvcf2")
    text = f"##fileformat=VCFv4.2\n{contigs}"
    text += '##FORMAT=<ID=GT,Number=1,Type=String,Description="">\n'
    text += "#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT a b\n"
    text += "1 5 r1 A C . . . GT 0/1 1/1\n2 5 r2 A C . . . GT 0/x 1/1\n"
    path = tmp_path / "calls.vcf"
    path.write_text(text.replace(" ", "\t"))
    with pytest.raises(ValueError, match="the line after 1:5"):
        Genotypes.read(path)
    path.write_text(path.read_text().replace("0/x", "0/0"))
    assert Genotypes.read(path).values().tolist() == [[1, 2], [0, 2]]
