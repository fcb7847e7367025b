"""BGEN: the expected count of each variant's second allele."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pymc_rjmlp.io.chromosomes import Region
from pymc_rjmlp.io.files import InputError, existing, open_text, reading
from pymc_rjmlp.io.individuals import id_index, plink_ids
from pymc_rjmlp.io.source import GenotypeSource, Record, sex_labels, streamed_source
from pymc_rjmlp.io.tables import check_widths


def open_bgen(path: Path, region: Region | None) -> GenotypeSource:
    with reading(path, "BGEN"), _reader(existing(path)) as reader:
        individuals, header = id_index(reader.samples), reader.header
    design: dict[str, np.ndarray] = {}
    if (sample := path.with_suffix(".sample")).exists():
        individuals, design = _read_sample(sample, len(individuals))
    elif not header.has_sample_ids:
        raise InputError(f"{path}: it does not name its individuals. Put {sample.name} beside it.")

    def records() -> Iterator[Record]:
        n_skipped = 0
        with reading(path, "BGEN"), _reader(path) as reader:
            for variant in _variants(reader, path, region):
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
        if n_skipped:
            source.notes.append(f"{path}: {n_skipped:,} variants without two alleles are left out.")

    source = streamed_source(str(path), individuals, records())
    source.design = design
    source.n_snps = header.nvariants if region is None else None
    return source


def _reader(path: Path) -> Any:
    from bgen import BgenReader

    # The library calls logging.debug, which gives a bare root logger a handler for good. Every
    # note would then be printed twice.
    logging.root.addHandler(placeholder := logging.NullHandler())
    try:
        return BgenReader(str(path), delay_parsing=True)
    finally:
        logging.root.removeHandler(placeholder)


def _variants(reader: Any, path: Path, region: Region | None) -> Iterator[Any]:
    """The region's variants, whose probabilities are unpacked only when asked for."""
    if region is None:
        return iter(reader)
    is_wanted = region.chrom_filter()
    if Path(f"{path}.bgi").exists():
        names = filter(is_wanted, dict.fromkeys(reader.chroms()))
        return (v for name in names for v in reader.fetch(name, region.start, region.end))
    return (v for v in reader if region.start <= v.pos <= region.end and is_wanted(v.chrom))


def _count(probabilities: np.ndarray, ploidy: np.ndarray, phased: bool) -> np.ndarray:
    """Dosages for any ploidy; rows are padded with NaN, and a haploid counts double."""
    columns = np.arange(probabilities.shape[1])
    dosage = np.nansum(probabilities * (columns % 2 if phased else columns), axis=1)
    return np.where(np.isnan(probabilities[:, 0]), np.nan, dosage * np.where(ploidy == 1, 2, 1))


def _read_sample(path: Path, n: int) -> tuple[pd.Index, dict[str, np.ndarray]]:
    """An Oxford .sample file: names, a row of types, then a row per individual."""
    with open_text(path) as stream:
        lines = [(i, cells) for i, line in enumerate(stream, 1) if (cells := line.split())]
    header, rows = lines[0][1] if lines else [], lines[2:]
    check_widths(rows, len(header), str(path), pad=False)
    table = pd.DataFrame([cells for _, cells in rows], columns=list(map(str.lower, header)))
    if len(table) != n:
        raise InputError(f"{path}: it lists {len(table):,} individuals, not {n:,}. Copy it again.")
    first = table.iloc[:, 0]
    ids = plink_ids(first, table["id_2"]) if "id_2" in table else id_index(first)
    return ids, {"sex": sex_labels(table["sex"])} if "sex" in table else {}
