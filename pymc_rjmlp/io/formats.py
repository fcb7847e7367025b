"""Choosing the reader for a source of genotypes."""

import glob
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pymc_rjmlp.io import bgen, plink, vcf
from pymc_rjmlp.io.chromosomes import Region
from pymc_rjmlp.io.cross import Cross
from pymc_rjmlp.io.files import InputError, existing, extension, is_path, note_dropped
from pymc_rjmlp.io.individuals import IndividualTable, read_individuals
from pymc_rjmlp.io.rqtl import read_rqtl
from pymc_rjmlp.io.rqtl2 import CONTROL, read_rqtl2
from pymc_rjmlp.io.source import GenotypeSource, indexed_source, snp_table

READERS = {
    ".bed": plink.open_bed,
    ".pgen": plink.open_pgen,
    ".raw": plink.open_raw,
    ".vcf": vcf.open_vcf,
    ".bcf": vcf.open_vcf,
    ".bgen": bgen.open_bgen,
}
COMPANIONS = {".bim": ".bed", ".fam": ".bed", ".pvar": ".pgen", ".psam": ".pgen"}
# Read as plain tables, these would fail on some cell, or take positions for genotypes.
UNSUPPORTED = (".ped", ".map", ".tped", ".tfam", ".traw", ".gen")
SUMMARY_ROW = re.compile(r"((grand )?totals?|sum|mean|average|count):?", re.IGNORECASE)


def open_genotypes(source: Any, region: Region | None = None) -> list[GenotypeSource]:
    """Open a path, a pattern, a list of either, a data frame or an array."""
    if is_path(source):
        source = [source]
    if isinstance(source, list | tuple) and source and all(map(is_path, source)):
        paths = dict.fromkeys(path for name in source for path in _expand(name))
        return [READERS.get(extension(path), _open_table)(path, region) for path in paths]
    return [_open_table(source, region)]


def read_cross(path: Any) -> Cross:
    return read_rqtl2(path) if extension(path) in (*CONTROL, ".zip") else read_rqtl(path)


def _expand(name: Any) -> list[Path]:
    """The files that a name stands for: itself, those of a PLINK prefix, or a pattern's."""
    path = Path(name).expanduser()
    for candidate in (path, Path(f"{path}.bed"), Path(f"{path}.pgen")):
        if candidate.is_file():
            matches = [str(candidate)]
            break
    else:
        matches = glob.glob(str(path)) or [str(existing(name))]  # noqa: PTH207
        matches = [m for m in matches if extension(m) in READERS] or matches
    # chr2 comes before chr10.
    matches.sort(key=lambda match: re.sub(r"\d+", lambda digits: digits[0].zfill(20), match))
    paths = [Path(match) for match in matches]
    if extension(paths[0]) in UNSUPPORTED:
        raise InputError(
            f"{paths[0]}: this format is not read. Convert it with `plink2 --make-bed`."
        )
    return [p.with_suffix(COMPANIONS.get(p.suffix.lower(), p.suffix)) for p in paths]


def _open_table(source: Any, region: Region | None) -> GenotypeSource:
    """Individuals in rows, SNPs in columns, and any real numbers."""
    if not (is_path(source) or isinstance(source, pd.DataFrame)) and np.ndim(source) != 2:
        raise InputError(
            "Genotypes must be a path, a list of paths, a data frame, or an array of "
            f"individuals x SNPs; this is a {type(source).__name__} of shape {np.shape(source)}."
        )
    table = read_individuals(source, what="snp", unique_columns=False)
    name = table.name if is_path(source) else "the genotypes"
    n_rows = len(table.cells)
    while n_rows and SUMMARY_ROW.fullmatch(table.cells.index[n_rows - 1]):
        n_rows -= 1
    notes = note_dropped(table.cells.index[n_rows:], "summary row", f"at the foot of {name}")
    cells = table.cells = table.cells.iloc[:n_rows]
    snps = snp_table(cells.columns)
    if is_path(source):  # what a comma means is decided over the whole table
        cells = table.numbers()

    def read(rows: np.ndarray) -> np.ndarray:
        return IndividualTable(cells.iloc[:, rows], name).numbers().to_numpy().T

    opened = indexed_source(name, cells.index, snps, read, region)
    opened.notes += notes
    return opened
