"""Single-SNP association for plots: in full near the signals, and thinned elsewhere."""

from collections.abc import Sequence

import numpy as np

from pymc_rjmlp.data.targets import Target
from pymc_rjmlp.summaries.estimates import Columns
from pymc_rjmlp.summaries.linkage import Linkage, dot_columns, residual

_N_BINS = 400
_FLANK = 150


def _peaks(lod: np.ndarray, low: int, high: int) -> np.ndarray:
    """The strongest SNP in each of at most `_N_BINS` runs between two places."""
    run = -(-(high - low) // _N_BINS)
    starts = np.arange(low, high, run)
    padded = np.full(len(starts) * run, -1.0)
    padded[: high - low] = lod[low:high]
    return starts + padded.reshape(-1, run).argmax(axis=1)


def scan(
    linkage: Linkage, target: Target, values: np.ndarray, sets: Sequence[np.ndarray]
) -> Columns:
    """`snp`, `lod`, and near a signal its number (`set`, else 0) and `r2` with its lead.

    sets: each signal's SNPs as places in `linkage.snps`, lead first.
    """
    design, n_snps = linkage.design, len(linkage.snps)
    if design is target.cohort.plain:
        design, values = target.design, target.coordinates(values)
    left = residual(design, values)
    cross = dot_columns(design, np.arange(n_snps), left * design.weight)
    spread = design.gram.norm[:n_snps] * (left**2 @ design.weight)
    explained = np.divide(cross**2, spread, out=np.zeros(n_snps), where=spread > 0)
    lod = -target.observed.sum() / 2 * np.log10(np.maximum(1 - explained, 1e-14))

    windows = [(max(s.min() - _FLANK, 0), min(s.max() + _FLANK + 1, n_snps)) for s in sets]
    kept = np.unique(np.concatenate([_peaks(lod, *w) for w in [(0, n_snps), *windows]] + [*sets]))
    number, r2 = np.zeros(len(kept), np.int16), np.full(len(kept), -1.0, np.float32)
    for s, (members, window) in enumerate(zip(sets, windows, strict=True), 1):
        near = np.arange(*np.searchsorted(kept, window))
        own = linkage.correlation(members[:1], kept[near])[0] ** 2
        closer = own > r2[near]
        number[near[closer]], r2[near[closer]] = s, own[closer]
    r2[number == 0] = np.nan
    return {"snp": linkage.snps[kept], "lod": lod[kept].astype("f4"), "set": number, "r2": r2}
