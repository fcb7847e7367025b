"""Expression, its covariates and its genes' positions, joined to the genotypes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pymc_rjmlp.data.covariates import apply_coding, learn_coding, read_covariates
from pymc_rjmlp.data.genotypes import Genotypes
from pymc_rjmlp.data.traits import to_normal_scores
from pymc_rjmlp.io.chromosomes import match_chromosomes
from pymc_rjmlp.io.expression import read_expression, read_genes
from pymc_rjmlp.io.files import describe, examples, note_dropped

MIN_MEASURED = 10


@dataclass
class Panel:
    """The expression cohort: `values` and `covariates` follow the individuals of `genotypes`.

    genes: the position of each column of `values`.
    measured: the standardised values, where `values` are their normal scores.
    """

    genotypes: Genotypes
    values: pd.DataFrame
    genes: pd.DataFrame
    covariates: pd.DataFrame
    has_own_covariates: bool
    measured: pd.DataFrame | None
    notes: list[str]


def read_panel(
    genotypes: Genotypes, expression: Any, genes: Any, covariates: Any, rank_normal: bool
) -> Panel:
    """Join expression, its covariates and its genes' positions to the genotypes."""
    name, known = describe(expression, "the expression table"), genotypes.individuals
    values, positions = read_expression(expression, known)
    if genes is not None:
        positions = read_genes(genes)
    elif positions is None:
        raise ValueError(
            f"{name}: it does not tell where its genes lie. Give a table with gene, chrom, start "
            "and end, or a GTF file (genes=, --genes)."
        )
    kept = known.isin(values.dropna(how="all").index)
    notes = note_dropped(
        values.index[~values.index.isin(known)], "individual", f"of {name} without genotypes"
    )
    table = pd.DataFrame(index=known)
    if covariates is not None:
        table = read_covariates(covariates, known).dropna()
        lacking = kept & ~known.isin(table.index)
        notes += note_dropped(known[lacking], "individual", "missing a covariate of expression")
        kept &= ~lacking
    if kept.sum() < MIN_MEASURED:
        raise ValueError(
            f"{name}: only {kept.sum()} of its individuals (such as {examples(values.index)}) are "
            f"among the genotyped (such as {examples(known)}) and have their covariates, and "
            f"{MIN_MEASURED} are needed. Check the ids. If expression was measured in another "
            "cohort, build the catalog from its genotypes (genotypes=, rjmlp catalog)."
        )
    genotypes = genotypes.take(individuals=np.flatnonzero(kept))
    table = table.reindex(genotypes.individuals)
    table = apply_coding(table, learn_coding(table))
    for label, levels in genotypes.design.items():
        if len(set(levels)) > 1:
            indicators = pd.get_dummies(pd.Series(levels, table.index), label, drop_first=True)
            table = pd.concat([table, indicators.astype(float)], axis=1)
            notes.append(f"Expression is adjusted for {label}, which came with the genotypes.")
    notes.insert(0, f"Matched {kept.sum():,} individuals by id with {name}.")

    positions = _place(values.columns, positions, describe(genes, "the gene table"), name)
    placed = values.columns.isin(positions["gene"])
    notes += note_dropped(values.columns[~placed], "gene", "without a position")
    values = values.loc[:, placed].reindex(genotypes.individuals)
    usable = (values.count() >= MIN_MEASURED) & (values.min() < values.max())
    notes += note_dropped(
        values.columns[~usable], "gene", f"with no variation or under {MIN_MEASURED} values"
    )
    if not usable.any():
        raise ValueError(f"{name}: no gene varies in {MIN_MEASURED} individuals. Check the table.")
    values = values.loc[:, usable]
    values = (values - values.mean()) / values.std()
    values, measured = (to_normal_scores(values), values) if rank_normal else (values, None)
    positions = positions.set_index("gene").loc[values.columns].reset_index(names="gene")
    positions["chrom"] = match_chromosomes(positions["chrom"], genotypes.snps["chrom"])
    return Panel(genotypes, values, positions, table, covariates is not None, measured, notes)


def _place(names: pd.Index, genes: pd.DataFrame, gene_file: str, name: str) -> pd.DataFrame:
    """The positions of these genes, found by id, by id without its version, or by symbol."""

    def unversioned(ids: pd.Series) -> pd.Series:
        return ids.str.replace(r"^(ENS\w+)\.\d+$", r"\1", regex=True)

    wanted = pd.Series(names, dtype=object)
    row = np.full(len(names), -1)
    keys = [(wanted, genes["gene"]), (unversioned(wanted), unversioned(genes["gene"]))]
    for ours, theirs in keys + ([(wanted, genes["symbol"])] if "symbol" in genes else []):
        unique = theirs.drop_duplicates(keep=False)
        found = np.append(unique.index, -1)[pd.Index(unique).get_indexer(pd.Index(ours))]
        row = np.where(row < 0, found, row)
    if (row < 0).all():
        raise ValueError(
            f"{gene_file}: none of its genes (such as {examples(genes['gene'])}) is in {name} "
            f"(such as {examples(names)}). Use the same kind of name in both."
        )
    return genes.iloc[row[row >= 0]].assign(gene=names[row >= 0])
