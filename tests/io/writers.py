"""The same genotypes in every format that is read."""

import gzip

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed

HEADER = """##fileformat=VCFv4.2
##FORMAT=<ID=GT,Number=1,Type=String,Description="">
##FORMAT=<ID=DS,Number=A,Type=Float,Description="">
#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT
"""
X = np.random.default_rng(0).choice([0, 1, 2, np.nan], (70, 6))
IDS = ["007", "7", "NA", *(f"i{i}" for i in range(3, 200))]
SITES = [(str(1 + j // 3), 100 * (j + 1), f"rs{j}") for j in range(6)]
FORMATS = ["bed", "pgen", "vcf", "vcf.gz", "bcf", "bgen", "raw", "csv"]


def filled(x):
    """SNPs x individuals, with each SNP's mean in its gaps."""
    return pd.DataFrame(x).fillna(pd.DataFrame(x).mean()).fillna(0).to_numpy().T


def write_vcf(path, ids, records):
    pytest.importorskip("cyvcf2")
    head = HEADER.rstrip().replace(" ", "\t") + "\t" + "\t".join(ids) + "\n"
    text = head + "".join("\t".join(record.split()) + "\n" for record in records)
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return path


def write(folder, kind, x=X, sites=SITES, sex=0):
    """`x`, individuals x SNPs, counts the allele T against C."""
    path, ids, sites = folder / f"g.{kind}", IDS[: len(x)], sites[: x.shape[1]]
    chrom, pos, names = zip(*sites, strict=True)
    people = pd.DataFrame({"FID": 0, "IID": ids, "PAT": 0, "MAT": 0, "SEX": sex, "PHENOTYPE": -9})
    if kind == "bed":
        labels = {"chromosome": chrom, "bp_position": pos, "sid": names, "iid": ids}
        labels |= {"allele_1": ["T"] * len(pos), "allele_2": ["C"] * len(pos)}
        to_bed(path, x.copy(), labels | {"sex": people["SEX"].tolist()}, num_threads=1)
        bim = path.with_suffix(".bim")
        bim.write_text(bim.read_text().replace("\t", " "))
    elif kind == "pgen":
        pgenlib = pytest.importorskip("pgenlib")
        with pgenlib.PgenWriter(bytes(path), len(x), len(pos), dosage_present=True) as writer:
            writer.append_dosages_batch(np.ascontiguousarray(np.nan_to_num(x.T, nan=-9)))
        listing = people[["IID", "SEX"]].rename(columns={"IID": "#IID"})
        listing.to_csv(path.with_suffix(".psam"), sep="\t", index=False)
        rows = "".join(f"{c}\t{p}\t{n}\tC\tT\n" for c, p, n in sites)
        path.with_suffix(".pvar").write_text("#CHROM\tPOS\tID\tREF\tALT\n" + rows)
    elif kind == "bcf":
        cyvcf2 = pytest.importorskip("cyvcf2")
        vcf = cyvcf2.VCF(str(write(folder, "vcf", x, sites)))
        for name in set(chrom):
            vcf.add_to_header(f"##contig=<ID=chr{name}>")
        writer = cyvcf2.Writer(str(path), vcf, mode="wb")
        for record in vcf:
            writer.write_record(record)
        writer.close()
    elif "vcf" in kind:
        records = [
            f"chr{c} {p} {n} C T . . . {_vcf_cells(column)}"
            for (c, p, n), column in zip(sites, x.T, strict=True)
        ]
        write_vcf(path, ids, records)
    elif kind == "bgen":
        with pytest.importorskip("bgen").BgenWriter(path, len(x), samples=ids) as writer:
            for (c, p, n), column in zip(sites, x.T, strict=True):
                chances = (1 - np.abs(column[:, None] - np.arange(3))).clip(0)
                writer.add_variant(n, n, c, p, ["C", "T"], chances, bit_depth=16)
    elif kind == "raw":
        table = people.join(pd.DataFrame(x, columns=[f"{n}_T" for n in names]))
        table.to_csv(path, sep=" ", na_rep="NA", index=False)
    else:
        pd.DataFrame(x, ids, names).to_csv(path, na_rep="NA")
    return path


def _vcf_cells(column):
    if (np.nan_to_num(column) % 1).any():
        return " ".join(["DS", *map(str, column)]).replace("nan", ".")
    return " ".join(["GT", *({0: "0/0", 1: "1|0", 2: "1/1"}.get(v, "./.") for v in column)])
