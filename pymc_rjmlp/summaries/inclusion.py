"""Inclusion probabilities and the most frequent structure, as tables."""

from typing import Any

import numpy as np
import pandas as pd

from pymc_rjmlp.summaries.store import Fit

SMALLEST_PIP = 5e-4
_COLUMNS = {
    "transcript": ["transcript", "pip", "mcse", "prior", "best_pattern"],
    "pattern": ["transcript", "snps", "terms", "pip", "mcse", "pattern"],
    "snp": [
        *("snp", "chrom", "pos", "effect_allele", "other_allele"),
        *("pip", "mcse", "effect", "effect_sd", "cm"),
    ],
}


def inclusion(idata: Any, by: str = "transcript", *, name: str | None = None) -> pd.DataFrame:
    """Posterior inclusion probabilities (`pip`) and their Monte Carlo errors (`mcse`).

    `by` is "transcript", "pattern" or "snp". Rows are by trait, best first, and those with a
    negligible `pip` are left out. A SNP's `effect` is its posterior mean per copy of the effect
    allele, counting zero where it is not included.
    """
    if by not in _COLUMNS:
        raise ValueError(f"by is {by!r}, but must be 'transcript', 'pattern' or 'snp'.")
    table = Fit(idata, name).table(f"{by}s")
    return table.filter(["trait", *_COLUMNS[by]])[table["pip"] >= SMALLEST_PIP].reset_index(
        drop=True
    )


def best(idata: Any, *, name: str | None = None) -> pd.DataFrame:
    """Each trait's most frequent structure, a row per pattern; one row without SNPs if empty."""
    fit = Fit(idata, name)
    labels = fit.table("patterns").drop_duplicates("pattern").set_index("pattern")
    labels = labels[["transcript", "snps", "terms"]].to_dict("index")
    empty = {"transcript": "", "snps": "", "terms": ""}
    patterns, rows = fit.draws("patterns"), []
    for t, trait in enumerate(fit.traits):
        draws = np.ascontiguousarray(patterns[:, :, t].reshape(-1, patterns.shape[-1]))
        keys = draws.view(f"V{draws[0].nbytes}").ravel()
        _, first, counts = np.unique(keys, return_index=True, return_counts=True)
        winner = draws[first[counts == counts.max()].min()]
        for pattern in winner[winner >= 0].tolist() or [-1]:
            rows.append(
                {"trait": trait, "probability": counts.max() / len(draws)}
                | labels.get(pattern, empty)
            )
    return pd.DataFrame(rows, columns=["trait", "transcript", "snps", "probability", "terms"])
