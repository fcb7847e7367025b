"""Expression tables, phenotype BED files, and the positions of genes."""

import re
from typing import Any

import numpy as np
import pandas as pd

from pymc_rjmlp.io.chromosomes import normalise_chroms
from pymc_rjmlp.io.files import InputError, describe, examples, extension, is_path, open_text
from pymc_rjmlp.io.individuals import id_index, is_phenotype_bed, read_individuals
from pymc_rjmlp.io.numbers import to_positions
from pymc_rjmlp.io.tables import find_column, read_table

GENE = ("gene", "gene_id", "phenotype_id", "transcript", "gene_stable_id", "ensembl_gene_id", "id")
CHROM = ("chrom", "chr", "chromosome", "seqname", "seqnames", "chromosome_name")
START = ("start", "gene_start", "gene_start_bp", "start_position", "left", "tss", "pos", "position")
END = ("end", "gene_end", "gene_end_bp", "end_position", "right", "stop")


def read_expression(source: Any, known: pd.Index) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Floats, individuals x genes, and the genes' positions if the file is a phenotype BED.

    `known` holds the genotyped ids, which show when a plain table has its genes in rows.
    """
    table = read_individuals(source, known, "expression")
    table.check_ids(known)
    bed = table.bed_columns
    return table.numbers(), None if bed is None else _bed_genes(bed, table.name)


def read_genes(source: Any) -> pd.DataFrame:
    """The columns gene, chrom, start and end (from 1, inclusive), and symbol if there is one.

    A gene without a position is left out. `match_chromosomes` respells chrom for the genotypes.
    """
    name = describe(source, "the gene table")
    if is_path(source) and extension(source) in (".gtf", ".gff", ".gff3"):
        return _read_gtf(source)
    if isinstance(source, pd.DataFrame) and not find_column(source.rename(columns=str), *GENE):
        source = source.reset_index(drop=source.index.dtype.kind in "iu")
    table = read_table(source)
    if is_phenotype_bed(table) and (table.columns[0][0] == "#" or extension(name) == ".bed"):
        return _bed_genes(table, name)
    chrom, start = find_column(table, *CHROM), find_column(table, *START)
    if chrom is None or start is None or table.columns.has_duplicates:
        raise InputError(
            f"{name}: its columns are {examples(table.columns, 8)}. It needs gene, chrom, start "
            "and end, once each."
        )
    gene = table[find_column(table, *GENE) or table.columns[0]]
    ends = to_positions(table[[start, find_column(table, *END) or start]], name)
    symbol = find_column(table, "symbol", "gene_name", "gene_symbol")
    return _genes(name, gene, table[chrom], ends, None if symbol is None else table[symbol])


def _bed_genes(bed: pd.DataFrame, name: str) -> pd.DataFrame:
    ends = to_positions(bed.iloc[:, 1:3], name) + np.array([1, 0])
    return _genes(name, bed.iloc[:, 3], bed.iloc[:, 0], ends)


def _genes(name: str, gene: Any, chrom: Any, ends: np.ndarray, symbol: Any = None) -> pd.DataFrame:
    genes = pd.DataFrame({"gene": id_index(gene), "chrom": normalise_chroms(chrom)})
    genes["start"], genes["end"] = ends.min(axis=1), ends.max(axis=1)
    is_placed = genes["start"] >= 0
    if symbol is not None:
        genes["symbol"] = np.asarray(symbol)
    genes = genes[(genes["chrom"] != "") & is_placed].drop_duplicates()
    if len(twice := genes["gene"][genes["gene"].duplicated()]):
        raise InputError(f"{name}: the gene {examples(twice)} is listed twice. Keep one row each.")
    if genes.empty:
        raise InputError(f"{name}: no gene has a position. Give chrom, start and end.")
    return genes.reset_index(drop=True)


def _read_gtf(source: Any) -> pd.DataFrame:
    """Each gene spans all its features, so a file without `gene` lines serves too."""
    spans: dict[str, list[Any]] = {}
    gene_id = re.compile(r'(?:^|[; ])gene_id[ =]"?([^";\n]+)')
    gene_name = re.compile(r'(?:^|[; ])(?:gene_name|Name)[ =]"?([^";\n]+)')
    with open_text(source) as stream:
        for number, line in enumerate(stream, 1):
            if line.startswith("#") or not line.strip():
                continue
            cells = line.split("\t")
            if len(cells) < 9 or not (cells[3] + cells[4]).isdigit() or cells[8].count('"') % 2:
                raise InputError(
                    f"{source}, line {number}: {line[:60]!r} is not a GTF record of nine fields "
                    "separated by tabs. Download the file again."
                )
            if not (found := gene_id.search(cells[8])):
                continue
            start, end = int(cells[3]), int(cells[4])
            span = spans.setdefault(found[1], [cells[0], start, end, ""])
            if span[0] == cells[0]:  # a pseudoautosomal gene keeps its place on X
                span[1:3] = min(span[1], start), max(span[2], end)
            if not span[3] and (symbol := gene_name.search(cells[8])):
                span[3] = symbol[1]
        if not spans:
            raise InputError(f"{source}: no record has a gene_id. Give a GTF file, or a table.")
        chroms, starts, ends, symbols = zip(*spans.values(), strict=True)
        return _genes(str(source), spans, chroms, np.array([starts, ends], np.int64).T, symbols)
