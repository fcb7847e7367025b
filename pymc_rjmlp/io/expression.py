"""Expression tables, phenotype BED files, and the positions of genes."""

import re
from typing import Any

import numpy as np
import pandas as pd

from pymc_rjmlp.io.chromosomes import normalise_chroms
from pymc_rjmlp.io.files import InputError, describe, examples, extension, is_path, open_text
from pymc_rjmlp.io.individuals import check_unique_ids, id_index, read_individuals
from pymc_rjmlp.io.numbers import to_numbers, to_positions
from pymc_rjmlp.io.tables import find_column, load_table, read_table

GENE = ("gene", "gene_id", "phenotype_id", "transcript", "gene_stable_id", "ensembl_gene_id", "id")
CHROM = ("chrom", "chr", "chromosome", "seqname", "seqnames", "chromosome_name")
START = ("start", "gene_start", "gene_start_bp", "start_position", "left", "tss", "pos", "position")
END = ("end", "gene_end", "gene_end_bp", "end_position", "right", "stop")


def read_expression(
    source: Any, known: pd.Index | None = None
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Floats, individuals x genes, and the genes' positions if the file is a phenotype BED.

    Given `known`, the genotyped ids, a plain table may also have its genes in rows.
    """
    name = describe(source, "the expression table")
    if not _is_bed(source):
        table = read_individuals(source, known, "expression")
        table.check_unique(known)
        if known is not None:
            table.match(known)
        return table.numbers(), None
    bed = load_table(source)
    genes = _bed_genes(bed, name)
    # QTLtools adds a group and a strand.
    has_strand = bed.shape[1] > 6 and bed.iloc[:, 5].isin(["+", "-", "."]).all()
    cells = bed.iloc[:, 6 if has_strand else 4 :]
    ids = id_index(cells.columns)
    check_unique_ids(ids, name, known)
    return pd.DataFrame(to_numbers(cells, name).T, ids, genes["gene"].to_numpy()), genes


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
    if _is_bed(source):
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


def _is_bed(source: Any) -> bool:
    if isinstance(source, pd.DataFrame):
        return [str(label).lower() for label in source.columns[:2]] == ["#chr", "start"]
    return is_path(source) and (extension(source) == ".bed" or ".bed." in str(source)[-13:])


def _bed_genes(bed: pd.DataFrame, name: str) -> pd.DataFrame:
    if bed.shape[1] < 4 or not re.match(r"#|chr(om(osome)?)?$", bed.columns[0], re.IGNORECASE):
        raise InputError(
            f"{name}: its header starts with {examples(bed.columns, 4)}. A phenotype BED starts "
            "with #chr, start, end and phenotype_id, followed by the individuals."
        )
    ends = to_positions(bed.iloc[:, 1:3], name) + np.array([1, 0])
    return _genes(name, bed.iloc[:, 3], bed.iloc[:, 0], ends, keep_unplaced=True)


def _genes(
    name: str,
    gene: Any,
    chrom: Any,
    ends: np.ndarray,
    symbol: Any = None,
    keep_unplaced: bool = False,
) -> pd.DataFrame:
    genes = pd.DataFrame({"gene": id_index(gene), "chrom": normalise_chroms(chrom)})
    genes["start"], genes["end"] = ends.min(axis=1), ends.max(axis=1)
    if symbol is not None:
        genes["symbol"] = np.asarray(symbol)
    if not keep_unplaced:
        genes = genes[(genes["chrom"] != "") & (genes["start"] >= 0)].drop_duplicates()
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
