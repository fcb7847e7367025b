"""How far from a gene its cis-eQTLs are sought."""

from collections.abc import Callable

import numpy as np

POPULATION_WINDOW = 1_000_000
_N_PAIRS = 300
_HALF_LIFE_CM = 34.7  # in a cross, markers d Morgans apart correlate by exp(−2d)
_WINDOW_CM = 10.0
_MAX_HALF_LIVES = 16  # a chromosome of a cross is no longer than this


def log_distance_prior(distance: np.ndarray, window: int) -> np.ndarray:
    """SNPs' log prior weights, 1 / (distance from the gene + window / 20).

    Most cis-eQTLs lie close to their gene, and in a cross the nearest marker tags them best. The
    tail is heavy: a SNP at the window's edge weighs a twenty-first of one inside the gene.
    """
    return -np.log1p(20 * np.maximum(distance, 0) / max(window, 1))


def cross_window(
    chrom: np.ndarray, pos: np.ndarray, values: Callable[[np.ndarray], np.ndarray]
) -> int | None:
    """The base pairs of about 10 cM in a cross, or None for a population.

    A cross shows in that nearly all nearby markers are correlated, over a good part of a
    chromosome. chrom, pos: sorted integers per SNP. values: the genotypes of SNPs at such places.
    """
    same = chrom[1:] == chrom[:-1]
    length = np.median(pos[np.append(~same, True)])
    rng, rates = np.random.default_rng(0), []
    for lag in 2 ** np.arange(len(pos).bit_length() - 1):
        first = np.flatnonzero((chrom[lag:] == chrom[:-lag]) & (pos[lag:] > pos[:-lag]))
        first = rng.choice(first, min(_N_PAIRS, len(first)), replace=False)
        a, b = (x - x.mean(axis=1, keepdims=True) for x in (values(first), values(first + lag)))
        scale = np.sqrt((a * a).sum(axis=1) * (b * b).sum(axis=1))
        if not (varies := scale > 1e-9).any():
            continue
        r = np.abs((a * b).sum(axis=1))[varies] / scale[varies]
        if np.quantile(r, 0.25) < 0.4:
            break
        distance = (pos[first + lag] - pos[first])[varies]
        rates.append(-np.log2(np.median(r)) / np.median(distance))
    if not rates or rates[-1] < 1e-12 or rates[-1] * length > _MAX_HALF_LIVES:
        return None
    # Sparse markers must still leave nearly every gene with one.
    window = max(_WINDOW_CM / _HALF_LIFE_CM / rates[-1], np.quantile(np.diff(pos)[same], 0.9) / 2)
    return int(float(f"{window:.1e}"))
