"""PLINK's genotype files: .bed, .pgen and .raw."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from pymc_rjmlp.io.chromosomes import Region
from pymc_rjmlp.io.files import InputError, examples, existing, open_text, optional_library, reading
from pymc_rjmlp.io.individuals import id_index, plink_ids
from pymc_rjmlp.io.numbers import to_numbers
from pymc_rjmlp.io.source import GenotypeSource, indexed_source, sex_labels, snp_table

FAM = ["FID", "IID", "PAT", "MAT", "SEX", "PHENOTYPE"]
BIM = ["CHROM", "ID", "CM", "POS", "ALT", "REF"]


def open_bed(path: Path, region: Region | None) -> GenotypeSource:
    import bed_reader

    with existing(path).open("rb") as stream:
        if stream.read(3) != b"\x6c\x1b\x01":
            raise InputError(
                f"{path}: it does not start as a PLINK .bed file does. Write it again with "
                "`plink --make-bed`."
            )
    # The library cannot read a .bim separated by spaces, so it is told only the counts.
    samples = _read_listing(path.with_suffix(".fam"), FAM)
    snps = _read_variants(path.with_suffix(".bim"))
    size, expected = path.stat().st_size, 3 + len(snps) * -(-len(samples) // 4)
    if size != expected:
        raise InputError(
            f"{path}: it has {size:,} bytes, but the {len(samples):,} individuals of its .fam and "
            f"the {len(snps):,} SNPs of its .bim need {expected:,}. One of the three is cut short "
            "or from another set: copy them again."
        )
    bed = bed_reader.open_bed(path, iid_count=len(samples), sid_count=len(snps), num_threads=1)

    def read(rows: np.ndarray) -> np.ndarray:
        with reading(path, "a PLINK .bed file"):
            return bed.read(np.s_[:, rows], dtype="int8", order="F").T

    return _with_samples(indexed_source(str(path), _ids(samples), snps, read, region), samples)


def open_pgen(path: Path, region: Region | None) -> GenotypeSource:
    pgenlib = optional_library("pgenlib", path)
    samples = _read_listing(_beside(path, ".psam", ".fam"), FAM)
    variants = _read_variants(_beside(path, ".pvar", ".pvar.zst", ".bim"))
    n_alts = variants["effect_allele"].str.count(",").to_numpy() + 1
    offsets = np.concatenate([[0], np.cumsum(n_alts + 1)]).astype(np.uintp)
    with reading(path, "a PLINK 2 .pgen file that matches its .pvar and .psam"):
        reader = pgenlib.PgenReader(
            bytes(existing(path)),
            raw_sample_ct=len(samples),
            variant_ct=len(variants),
            allele_idx_offsets=offsets if (n_alts > 1).any() else None,
        )
    snps = variants.assign(effect_allele=variants["effect_allele"].str.split(","))
    snps = snps.explode("effect_allele")
    record = snps.index.to_numpy(dtype=np.uint32)
    allele = snps.groupby(level=0).cumcount().to_numpy() + 1

    def read(rows: np.ndarray) -> np.ndarray:
        values = np.empty((len(rows), len(samples)), dtype=np.float32)
        calls = np.empty(len(samples), dtype=np.int8)
        with reading(path, "a PLINK 2 .pgen file"):
            for out, row in zip(values, rows, strict=True):
                if n_alts[record[row]] == 1:
                    reader.read_dosages(record[row], out)
                else:  # the format has no dosages for several alleles
                    reader.read(record[row], calls, allele_idx=allele[row])
                    out[:] = calls
        values[values == -9] = np.nan
        return values

    return _with_samples(indexed_source(str(path), _ids(samples), snps, read, region), samples)


def open_raw(path: Path, region: Region | None) -> GenotypeSource:
    """The text that `plink --recode A` and `plink2 --export A` write."""
    with open_text(path) as stream:
        lines = _fields(stream)
        _, header = next(lines, (0, []))
        if [label.lstrip("#") for label in header[:6]] != FAM:
            raise InputError(
                f"{path}: its header starts with {examples(header)}, not {' '.join(FAM)}. Write "
                "it with `plink2 --export A`."
            )
        labels = pd.Index(header[6:], dtype=object)
        additive = ~labels.str.endswith("_HET")
        people, rows = [], []
        for number, cells in lines:
            _check_width(path, number, cells, len(header))
            people.append(cells[:6])
            row = pd.DataFrame(np.array([cells[6:]], dtype=object), [number], labels, dtype=object)
            values = to_numbers(row, str(path))[0, additive]
            calls = np.isin(values, (0, 1, 2)) | np.isnan(values)
            rows.append(values.astype(np.float16) if calls.all() else values)
    samples = pd.DataFrame(people, columns=FAM, dtype=object)
    names = labels[additive].str.extract(r"^(.*?)(?:_([^_(]*)(?:\(/(.*)\))?)?$").fillna("")
    snps = snp_table(names[0], effect=names[1], other=names[2])
    matrix = np.array(rows).reshape(len(rows), len(snps))
    source = indexed_source(str(path), _ids(samples), snps, lambda j: matrix[:, j].T, region)
    return _with_samples(source, samples)


def _fields(stream: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
    """Each line's number and fields, without empty lines and a .pvar's preamble."""
    for number, line in enumerate(stream, 1):
        if (cells := line.split()) and not line.startswith("##"):
            yield number, cells


def _beside(path: Path, *suffixes: str) -> Path:
    """The first of these companions that exists, or else the usual one."""
    paths = [path.with_suffix(suffix) for suffix in suffixes]
    return next(filter(Path.exists, paths), paths[0])


def _check_width(path: Path, number: int, cells: list[str], width: int) -> None:
    if len(cells) != width:
        raise InputError(
            f"{path}, line {number}: it has {len(cells)} fields ({examples(cells)}) where "
            f"{width} are expected. The file is cut short or was edited: write it again."
        )


def _read_listing(path: Path, columns: list[str], keep: list[str] | None = None) -> pd.DataFrame:
    """A .fam, .psam, .bim or .pvar; `columns` apply unless it has a header of its own."""
    with open_text(path) as stream:
        lines = _fields(stream)
        number, first = next(lines, (0, []))
        if first and first[0] in ("#FID", "#IID", "#CHROM"):
            columns = [first[0][1:], *first[1:]]
        elif first:
            lines = chain([(number, first)], lines)
            if len(first) == 5:
                columns = [name for name in columns if name not in ("CM", "PHENOTYPE")]
            elif columns == FAM:  # GEMMA keeps further traits here
                columns = FAM + [f"PHENOTYPE{j}" for j in range(2, len(first) - 4)]
        kept: dict[int, list[str]] = {
            j: [] for j, name in enumerate(columns) if keep is None or name in keep
        }
        numbers = []
        for number, cells in lines:
            if "INFO" not in columns or len(cells) < len(columns):  # INFO may hold spaces
                _check_width(path, number, cells, len(columns))
            numbers.append(number)
            for j, column in kept.items():
                column.append(cells[j])
    if not numbers:
        raise InputError(f"{path}: it is empty. Write the files again with PLINK.")
    listing = pd.DataFrame({columns[j]: cells for j, cells in kept.items()}, numbers, dtype=object)
    if absent := [name for name in keep or ["IID"] if name not in listing]:
        raise InputError(f"{path}: it has no column {absent[0]}. Write the files again with PLINK.")
    return listing


def _read_variants(path: Path) -> pd.DataFrame:
    listing = _read_listing(path, BIM, keep=["CHROM", "ID", "POS", "ALT", "REF"])
    pos = np.nan_to_num(to_numbers(listing[["POS"]], str(path))[:, 0]).clip(0, 2**53)
    return snp_table(listing["ID"], listing["CHROM"], pos, listing["ALT"], listing["REF"])


def _ids(samples: pd.DataFrame) -> pd.Index:
    if "FID" in samples:
        return plink_ids(samples["FID"], samples["IID"])
    return id_index(samples["IID"])


def _with_samples(source: GenotypeSource, samples: pd.DataFrame) -> GenotypeSource:
    if "SEX" in samples:
        source.design["sex"] = sex_labels(samples["SEX"])
    traits = samples.drop(columns=[*FAM[:5], "SID"], errors="ignore")
    traits = traits.loc[:, ~traits.isin(["-9", "0", "NA", "nan"]).all()]
    for name in traits.columns[traits.isin(["-9", "0", "1", "2", "NA"]).all()]:
        if traits[name].eq("2").any():  # case-control coding, where 0 is missing too
            traits[name] = traits[name].replace("0", "NA")
    if traits.shape[1]:
        source.phenotypes = traits.set_axis(source.individuals, axis=0)
    return source
