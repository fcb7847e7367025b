"""BGEN: the expected count of each variant's second allele."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from pymc_rjmlp.io.chromosomes import Region, normalise_chrom
from pymc_rjmlp.io.files import InputError, existing, library, open_text, reading
from pymc_rjmlp.io.individuals import id_index, plink_ids
from pymc_rjmlp.io.source import GenotypeSource, Record, sex_labels, streamed_source


def open_bgen(path: Path, region: Region | None) -> GenotypeSource:
    bgen = library("bgen", path)
    with reading(path, "BGEN"):
        reader = bgen.BgenReader(str(existing(path)), delay_parsing=True)
        individuals, n_variants = id_index(reader.samples), reader.header.nvariants
    design: dict[str, np.ndarray] = {}
    if (sample := path.with_suffix(".sample")).exists():
        individuals, design = _read_sample(sample, len(individuals))
    elif not reader.header.has_sample_ids:
        raise InputError(f"{path}: it does not name its individuals. Put {sample.name} beside it.")

    @cache
    def is_wanted(name: str) -> bool:
        return region is None or normalise_chrom(name) == region.spelled_as([name])

    def records() -> Iterator[Record]:
        n_seen = n_skipped = 0
        with reading(path, "BGEN"), reader:
            for variant in reader:  # probabilities are unpacked only when asked for
                n_seen += 1
                outside = region is not None and not region.start <= variant.pos <= region.end
                if outside or not is_wanted(variant.chrom):
                    continue
                if len(variant.alleles) != 2:
                    n_skipped += 1
                    continue
                other, effect = variant.alleles
                name = variant.varid if variant.rsid in ("", ".") else variant.rsid
                ploidy = np.asarray(variant.ploidy)
                if variant.is_phased or (ploidy != 2).any():
                    dosage = _count(variant.probabilities, ploidy, variant.is_phased)
                else:
                    dosage = variant.alt_dosage
                row = np.asarray(dosage, dtype=np.float64).round(6)
                yield (name, variant.chrom, variant.pos, effect, other), row
        if n_seen != n_variants:
            raise InputError(
                f"{path}: it ends after {n_seen:,} of {n_variants:,} variants. Copy it again."
            )
        if n_skipped:
            source.notes.append(f"{path}: {n_skipped:,} variants without two alleles are left out.")

    source = streamed_source(str(path), individuals, records())
    source.design = design
    source.n_snps = n_variants if region is None else None
    return source


def _count(probabilities: np.ndarray, ploidy: np.ndarray, phased: bool) -> np.ndarray:
    """Dosages for any ploidy; rows are padded with NaN, and a haploid counts double."""
    columns = np.arange(probabilities.shape[1])
    dosage = np.nansum(probabilities * (columns % 2 if phased else columns), axis=1)
    return np.where(np.isnan(probabilities[:, 0]), np.nan, dosage * np.where(ploidy == 1, 2, 1))


def _read_sample(path: Path, n: int) -> tuple[pd.Index, dict[str, np.ndarray]]:
    """An Oxford .sample file: names, a row of types, then a row per individual."""
    with open_text(path) as stream:
        header, _, *rows = (cells for line in stream if (cells := line.split()))
        table = pd.DataFrame(rows, columns=[name.lower() for name in header], dtype=object)
    if len(table) != n:
        raise InputError(f"{path}: it lists {len(table):,} individuals, not {n:,}. Copy it again.")
    first = table.iloc[:, 0]
    ids = plink_ids(first, table["id_2"]) if "id_2" in table else id_index(first)
    return ids, {"sex": sex_labels(table["sex"])} if "sex" in table else {}
