"""VCF and BCF: dosages (DS) where a record has them, calls (GT) otherwise."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from pymc_rjmlp.io.chromosomes import Region, normalise_chrom
from pymc_rjmlp.io.files import InputError, existing, extension, optional_library, reading
from pymc_rjmlp.io.individuals import id_index
from pymc_rjmlp.io.source import GenotypeSource, Record, streamed_source

# Every block-compressed file ends with this empty block.
BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
MISSING, ABSENT = -1, -2  # an unknown allele, and the padding of a lower ploidy


def open_vcf(path: Path, region: Region | None) -> GenotypeSource:
    cyvcf2 = optional_library("cyvcf2", path)
    _check_end(existing(path))
    cyvcf2.cyvcf2.set_htslib_log_level(0)
    with reading(path, "VCF or BCF"):
        vcf = cyvcf2.VCF(str(path))
        individuals = id_index(vcf.samples)
        is_indexed = any(Path(f"{path}{suffix}").exists() for suffix in (".tbi", ".csi"))
        if not is_indexed and extension(path) != ".bcf":  # these two list all chromosomes
            # cyvcf2 overlooks an error in the first record of an undeclared chromosome, and then
            # crashes the process. Without samples it skips the calls, so this pass is quick.
            sites = _located(cyvcf2.VCF(str(path), samples=[], lazy=True), path)
            for chrom in dict.fromkeys(site.CHROM for site in sites):
                vcf.add_to_header(f"##contig=<ID={chrom}>")

    def records() -> Iterator[Record]:
        counts: Counter[str] = Counter()
        haploid_x, diploid_x = np.zeros((2, len(individuals)), dtype=bool)
        with reading(path, "VCF or BCF"):
            for variant in _located(_variants(vcf, region, is_indexed), path):
                fields, alts = variant.FORMAT, variant.ALT
                if not alts or not {"GT", "DS"} & set(fields):
                    counts["had no ALT allele or no genotypes, and are left out"] += 1
                    continue
                if len(alts) > 1:
                    counts["had several ALT alleles, and give a SNP for each"] += 1
                calls = variant.genotype.array()[:, :-1] if "GT" in fields else None
                values, haploid = _values(variant, calls, f"{path}, {variant.CHROM}:{variant.POS}")
                if calls is not None and normalise_chrom(variant.CHROM) in ("X", "23"):
                    haploid_x |= haploid & (calls[:, 0] >= 0)
                    diploid_x |= ~haploid
                for alt, row in zip(alts, values, strict=True):
                    yield (variant.ID or ".", variant.CHROM, variant.POS, alt, variant.REF), row
        vcf.close()
        source.notes += [f"{path}: {n:,} records {what}." for what, n in counts.items()]
        if haploid_x.any():
            source.design["sex"] = np.select([haploid_x, diploid_x], ["male", "female"], "")

    source = streamed_source(str(path), individuals, records())
    if is_indexed and region is None:
        with suppress(ValueError):  # an old index has no counts
            source.n_snps = vcf.num_records
    return source


def _check_end(path: Path) -> None:
    """htslib reads a file that is cut between blocks, or in its last call, without complaint."""
    with path.open("rb") as stream:
        start = stream.read(16)
        stream.seek(-min(path.stat().st_size, 4096), os.SEEK_END)
        end = stream.read()
    if start[:4] == BGZF_END[:4] and start[12:14] == b"BC":
        whole = end.endswith(BGZF_END)
    else:
        whole = not start.startswith(b"##") or bool(re.search(rb"(\n|\t[\d.][/|][\d.])\Z", end))
    if not whole:
        raise InputError(
            f"{path}: it seems to be cut short. Copy it again; a plain VCF that is whole must end "
            "with a line break."
        )


def _variants(vcf: Any, region: Region | None, is_indexed: bool) -> Iterator[Any]:
    if region is None:
        return iter(vcf)
    is_wanted, variants = region.chrom_filter(), vcf
    if is_indexed:
        span = f"{max(region.start, 1)}-{min(region.end, 2**31 - 1)}"
        variants = (v for name in filter(is_wanted, vcf.seqnames) for v in vcf(f"{name}:{span}"))
    # The index also gives records that only reach into the region.
    return (v for v in variants if region.start <= v.POS <= region.end and is_wanted(v.CHROM))


def _located(variants: Iterator[Any], path: Path) -> Iterator[Any]:
    """The same records. htslib does not say where it failed, so this names the last one read."""
    last = None
    try:
        for variant in variants:
            if variant.CHROM:  # a first empty line comes through as a record
                yield (last := variant)
    except Exception as error:
        place = "a record" if last is None else f"the line after {last.CHROM}:{last.POS}"
        raise InputError(
            f"{path}: {place} cannot be read. Remove empty lines and stray spaces; if the file is "
            "damaged or cut short, copy or export it again."
        ) from error


def _values(variant: Any, calls: np.ndarray | None, place: str) -> tuple[np.ndarray, np.ndarray]:
    """ALT alleles x individuals, and who is haploid. A haploid counts double, as in PLINK."""
    n_alts = len(variant.ALT)
    dosages = variant.format("DS") if "DS" in variant.FORMAT else None
    if dosages is not None and dosages.dtype.kind not in "fi":
        raise InputError(
            f"{place}: the header lacks a ##FORMAT line with ID=DS,Type=Float. Add it."
        )
    if calls is None:
        assert dosages is not None
        haploid = np.zeros(len(dosages), dtype=bool)
        values = np.full((n_alts, len(dosages)), np.nan)
    else:
        if calls.max() > n_alts:
            raise InputError(
                f"{place}: a call names allele {calls.max()}, which ALT lacks. Mend it."
            )
        copies = np.ascontiguousarray(calls.T)
        haploid = (copies[1:] == ABSENT).all(axis=0) & (copies[0] >= 0)
        values = np.array([(copies == k + 1).sum(axis=0, dtype=np.float32) for k in range(n_alts)])
        values[:, haploid] *= 2
        values[:, (copies == MISSING).any(axis=0) | (copies[0] < 0)] = np.nan
    if dosages is not None and dosages.shape[1] == n_alts:
        # Rounding undoes the library's single precision: 0.1 stays 0.1.
        with np.errstate(invalid="ignore"):
            given = dosages.T.astype(np.float64).round(6)
        if np.isinf(given).any():
            raise InputError(f"{place}: a dosage is infinite. Correct it, or write '.'.")
        # Imputation servers put haploids on 0 to 1, and some other tools on 0 to 2.
        if not (given[:, haploid] > 1).any():
            given[:, haploid] *= 2
        values = np.where(given >= 0, given, values)
    elif calls is None:
        raise InputError(f"{place}: DS needs a value per ALT allele. Run `bcftools norm -m-`.")
    return values, haploid
