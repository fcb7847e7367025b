"""Catalogs from published eQTL results."""

from typing import Any

import numpy as np
import pandas as pd

from pymc_rjmlp.data.catalog_matching import Parts, apply_to, match_rate
from pymc_rjmlp.data.genotypes import Genotypes
from pymc_rjmlp.data.patterns import SCORE, PatternSet
from pymc_rjmlp.eqtl.credible_sets import combine_sets
from pymc_rjmlp.io.eqtl_results import read_credible_sets, read_predictdb
from pymc_rjmlp.io.files import describe, note_dropped
from pymc_rjmlp.io.source import SNP_COLUMNS


def transcript_rows(names: Any, candidate: np.ndarray, weight: Any, own: Any) -> pd.DataFrame:
    """Rows for patterns of the transcripts `names[candidate]`, on offer to every trait."""
    rows = pd.DataFrame({"transcript": np.asarray(names, object)[candidate], "trait": ""})
    return rows.assign(weight=weight, transcript_weight=own, candidate=candidate)


def from_credible_sets(genotypes: Genotypes, source: Any) -> Parts:
    name, members = describe(source, "the credible sets"), read_credible_sets(source)
    by_rsid = members[["effect_allele", "other_allele"]].assign(snp=members["rsid"])
    index, flipped = genotypes.locate(members[SNP_COLUMNS])
    named, named_flipped = genotypes.locate(by_rsid)
    # An rsid outlives a change of genome build, and a position does not.
    members["row"] = np.where(named >= 0, named, index)
    sign = np.where(np.where(named >= 0, named_flipped, flipped), -1, 1)
    members["beta"] = members.get("beta", np.nan) * sign
    distinct = members.drop_duplicates("snp")
    notes = [match_rate(genotypes, distinct["snp"], distinct["row"].to_numpy() >= 0, name)]
    kept = members[(members["row"] >= 0) & (members["pip"] > 0)]
    if kept.empty:
        raise ValueError(f"{name}: every SNP that the genotypes have has a pip of 0. Check it.")
    n_sets, n_kept = (len(t.drop_duplicates(["transcript", "set"])) for t in (members, kept))
    if n_kept < n_sets:
        notes.append(f"Dropped {n_sets - n_kept:,} of {n_sets:,} sets, with no genotyped member.")
    gone = members["transcript"][~members["transcript"].isin(kept["transcript"])]
    notes += note_dropped(gone.drop_duplicates(), "transcript", "with no set left")

    row, pip, beta, label = (kept[column].to_numpy() for column in ("row", "pip", "beta", "set"))
    names, sizes, snps, effects, weights = [], [], [], [], []
    for transcript, own in kept.groupby("transcript", sort=False).indices.items():
        chosen, weight = combine_sets(row[own], pd.factorize(label[own])[0], pip[own])
        places = own[chosen[chosen >= 0]]
        names.append(transcript)
        sizes.append((chosen >= 0).sum(axis=1))
        snps.append(row[places])
        # Published effects are marginal, so they hold only where there is one signal.
        effects.append(beta[places] if chosen.shape[1] == 1 else np.full(len(places), np.nan))
        weights.append(weight)
    candidate = np.repeat(np.arange(len(names)), list(map(len, weights)))
    snp, effect = np.concatenate(snps), np.concatenate(effects)
    start = np.concatenate([[0], *sizes]).cumsum()
    known = None if np.isnan(effect).all() else effect
    patterns = PatternSet(start, snp, np.zeros(len(candidate), np.int8), np.ones(len(snp)), known)
    return Parts(transcript_rows(names, candidate, np.concatenate(weights), 1.0), patterns, notes)


def from_predictdb(genotypes: Genotypes, source: Any) -> Parts:
    weights = read_predictdb(source)
    gene, names = pd.factorize(weights["transcript"])
    weights = weights.iloc[np.argsort(gene, kind="stable")]
    snp = weights.groupby(SNP_COLUMNS, sort=False).ngroup().to_numpy()
    start, weight = np.append(0, np.bincount(gene).cumsum()), weights["weight"].to_numpy()
    patterns = PatternSet(start, snp, np.full(len(names), SCORE, np.int8), weight, weight)
    parts = Parts(transcript_rows(names, np.arange(len(names)), 1.0, 1.0), patterns, [])
    return apply_to(genotypes, parts, weights[SNP_COLUMNS].drop_duplicates(), describe(source))
