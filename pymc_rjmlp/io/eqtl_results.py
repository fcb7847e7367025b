"""Published eQTL results: credible sets and PredictDB weights."""

import sqlite3
from contextlib import closing
from typing import Any

import numpy as np
import pandas as pd

from pymc_rjmlp.io.files import (
    InputError,
    describe,
    examples,
    existing,
    extension,
    is_path,
    reading,
)
from pymc_rjmlp.io.numbers import refuse_cells, to_numbers
from pymc_rjmlp.io.tables import find_column, load_table, read_table
from pymc_rjmlp.io.variant_ids import parse_variant_ids


def is_predictdb(source: Any) -> bool:
    return is_path(source) and extension(source) in (".db", ".sqlite", ".sqlite3")


def has_credible_sets(source: Any) -> bool:
    try:
        load_table(source, required=("cs_id", "pip"))
    except InputError:
        return False
    return True


def read_credible_sets(source: Any) -> pd.DataFrame:
    """tensorQTL's or the eQTL Catalogue's sets, a row per member.

    Columns: transcript, set (unique within a transcript), snp, chrom, pos, effect_allele,
    other_allele, pip, rsid ('' if unknown) and, if the file has it, the marginal effect beta.
    """
    name, table = describe(source), read_table(source, required=("cs_id", "pip"))
    transcript = find_column(table, "phenotype_id", "molecular_trait_id", "gene_id")
    variant = find_column(table, "variant_id", "variant")
    if transcript is None or variant is None:
        raise InputError(
            f"{name}: its columns are {examples(table.columns, 8)}. Credible sets need "
            "phenotype_id and variant_id (tensorQTL), or molecular_trait_id and variant."
        )
    pip = to_numbers(table[["pip"]], name)
    refuse_cells(table[["pip"]], np.isnan(pip), name, "line")
    if len(lines := table.index[(pip[:, 0] < 0) | (pip[:, 0] > 1 + 1e-6)]):
        raise InputError(f"{name}, line {lines[0]}: pip must lie between 0 and 1. Correct it.")
    sets = parse_variant_ids(table[variant])
    sets.insert(0, "transcript", table[transcript].to_numpy())
    sets.insert(1, "set", table["cs_id"].to_numpy())
    sets["pip"] = pip[:, 0]
    sets["rsid"] = table["rsid"].replace("NA", "").to_numpy() if "rsid" in table else ""
    if "beta" in table:
        sets["beta"] = to_numbers(table[["beta"]], name)[:, 0]
    if len(lines := table.index[(table[[transcript, variant, "cs_id"]] == "").any(axis=1)]):
        raise InputError(f"{name}, line {lines[0]}: its gene, variant or set is empty. Fill it in.")
    # The eQTL Catalogue repeats a variant for each of its rsids.
    return sets.drop_duplicates(["transcript", "set", "snp"], ignore_index=True)


def read_predictdb(source: Any) -> pd.DataFrame:
    """Columns transcript, snp, chrom, pos, effect_allele, other_allele and weight."""
    uri = existing(source).resolve().as_uri() + "?mode=ro"
    with reading(source, "a PredictDB model"), closing(sqlite3.connect(uri, uri=True)) as database:
        table = pd.read_sql_query("SELECT * FROM weights", database)
    table = read_table(table, required=("gene", "rsid", "ref_allele", "eff_allele", "weight"))
    weight = to_numbers(table[["weight"]], str(source), "row")
    refuse_cells(table[["weight"]], np.isnan(weight), str(source), "row")
    variant = table.get("varid", table["rsid"])
    weights = parse_variant_ids(variant).assign(
        snp=np.where(table["rsid"].isin(["", ".", "NA"]), variant, table["rsid"]),
        effect_allele=table["eff_allele"].to_numpy(),
        other_allele=table["ref_allele"].to_numpy(),
        weight=weight[:, 0],
    )
    weights.insert(0, "transcript", table["gene"].to_numpy())
    if not weight.any():
        raise InputError(f"{source}: it has no weight but 0. Choose another model.")
    return weights[weight[:, 0] != 0].reset_index(drop=True)
