"""The tables that a fit stores, so that its summaries need neither the model nor the genotypes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pymc_rjmlp.data.catalog import Catalog
from pymc_rjmlp.data.patterns import DOMINANCE, heterozygosity
from pymc_rjmlp.summaries.estimates import Columns, TraitResult, chance_spread, estimate
from pymc_rjmlp.summaries.inclusion import SMALLEST_PIP
from pymc_rjmlp.summaries.signal_tables import SignalTables

SNP_COLUMNS = ["snp", "chrom", "pos", "effect_allele", "other_allele"]


def long_table(names: Sequence[str], parts: Sequence[Columns]) -> pd.DataFrame:
    """Per-trait columns as one table, with the trait's name first."""
    lengths = [len(next(iter(part.values()))) for part in parts]
    columns = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    return pd.DataFrame({"trait": np.repeat(np.array(names, dtype=object), lengths)} | columns)


def _best_first(columns: Columns, keep: np.ndarray) -> Columns:
    rows = np.flatnonzero(keep)
    rows = rows[np.argsort(-columns["pip"][rows], kind="stable")]
    return {key: values[rows] for key, values in columns.items()}


def build_tables(catalog: Catalog, results: Sequence[TraitResult]) -> dict[str, pd.DataFrame]:
    """Tables about traits have a `trait` column, so that fits of different traits combine."""
    names = [result.name for result in results]
    is_transcript = (catalog.rows["transcript"] != "").to_numpy()
    signals = SignalTables(catalog, is_transcript)
    patterns, transcripts, snps, traits = [], [], [], []
    for result in results:
        by_pattern, by_candidate, by_snp = levels = estimate(catalog, result.draws)
        worst = {
            key: max(level[key].max(initial=0.0) for level in levels) for key in ("mcse", "spread")
        }
        spread = signals.add(result, levels)
        worst["spread"] = max(worst["spread"], spread)
        n_chains, n_draws, _ = result.draws.patterns.shape
        # A slow mode that is spread over many SNPs hides from the errors of their pips.
        if spread > chance_spread(n_draws):
            worst["mcse"] = max(worst["mcse"], spread / 2 / np.sqrt(n_chains))
        traits.append(
            {"trait": result.name, "n": int(result.cohort.observed.sum())} | result.facts | worst
        )
        leaders = by_candidate["pattern"]
        by_candidate["prior"] = result.inclusion_prior[by_candidate["candidate"]]
        drawn = np.bincount(result.draws.patterns.ravel() + 1, minlength=len(catalog) + 1)[1:] > 0
        patterns.append(
            _best_first(
                by_pattern, (by_pattern["pip"] >= SMALLEST_PIP) | drawn[by_pattern["pattern"]]
            )
        )
        transcripts.append(
            _best_first(
                by_candidate, is_transcript[leaders] & (by_candidate["pip"] >= SMALLEST_PIP)
            )
        )
        snps.append(_best_first(by_snp, by_snp["pip"] >= SMALLEST_PIP))

    tables = {
        "traits": pd.DataFrame(traits),
        "patterns": long_table(names, patterns),
        "transcripts": long_table(names, transcripts),
        "snps": long_table(names, snps),
        "sizes": long_table(names, [_sizes(result) for result in results]),
    }
    used = np.union1d(tables["patterns"]["pattern"], tables["transcripts"]["pattern"])
    labels = catalog.to_frame(used)
    for table, columns in (
        ("patterns", ["transcript", "snps", "terms"]),
        ("transcripts", ["transcript", "snps"]),
    ):
        rows = np.searchsorted(used, tables[table]["pattern"])
        for column in columns:
            tables[table][column] = labels[column].array[rows]
    tables["transcripts"] = tables["transcripts"].rename(columns={"snps": "best_pattern"})
    known, rows = catalog.study.genotypes.snps, tables["snps"]["snp"].to_numpy()
    tables["snps"] = tables["snps"].assign(
        **{column: known[column].array[rows] for column in known.filter([*SNP_COLUMNS, "cm"])}
    )
    return tables | {"members": _members(catalog, used)} | signals.finish()


def _sizes(result: TraitResult) -> Columns:
    sizes = (result.draws.patterns >= 0).sum(axis=-1).ravel()
    n = 1 + max(sizes.max(), np.flatnonzero(result.size_prior > 0).max())
    posterior = np.bincount(sizes, minlength=n) / len(sizes)
    return {"size": np.arange(n), "prior": result.size_prior[:n], "posterior": posterior}


def _members(catalog: Catalog, patterns: np.ndarray) -> pd.DataFrame:
    """A row per SNP of each pattern, with all that rebuilding its columns takes."""
    genotypes, chosen = catalog.study.genotypes, catalog.patterns.take(patterns)
    terms, share = np.repeat(chosen.terms, chosen.sizes), np.zeros(len(chosen.snp))
    share[terms == DOMINANCE] = heterozygosity(genotypes, chosen.snp[terms == DOMINANCE])
    table = genotypes.snps[SNP_COLUMNS].iloc[chosen.snp].reset_index(drop=True)
    return table.assign(
        pattern=np.repeat(patterns, chosen.sizes),
        terms=terms,
        coefficient=chosen.coefficient,
        mean=genotypes.mean[chosen.snp],
        heterozygosity=share,
    )
