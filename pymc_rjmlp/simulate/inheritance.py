"""Haplotypes and their transmission. Every array has one row per SNP."""

import numpy as np
from numpy.random import Generator

N_ANCESTORS = 64
LINKAGE_SNPS = 25.0  # latent correlation falls to 1/e over this many SNPs
SEGMENT_SNPS = 16  # a person's haplotype may change ancestor this often
SWITCH_PROBABILITY = 0.15


def autoregressive(correlations: np.ndarray, n_series: int, rng: Generator) -> np.ndarray:
    """Standard normal series in which row i+1 has ``correlations[i]`` with row i."""
    series = rng.standard_normal((len(correlations) + 1, n_series))
    series[1:] *= np.sqrt(1 - correlations**2)[:, None]
    for row, correlation in enumerate(correlations):
        series[row + 1] += correlation * series[row]
    return series


def lowest_carry(latent: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Give the allele to the ``counts[i]`` haplotypes with the lowest values in row i."""
    thresholds = np.sort(latent, axis=1)[np.arange(len(latent)), counts - 1]
    return (latent <= thresholds[:, None]).astype(np.int8)


def population_haplotypes(n_snps: int, n_haplotypes: int, rng: Generator) -> np.ndarray:
    """Mosaics of a few ancestors: tight clusters of proxies in linkage that decays."""
    # Mostly tiny steps and a few long ones, as between recombination hotspots.
    steps = rng.gamma(0.25, 4 / LINKAGE_SNPS, n_snps - 1)
    latent = autoregressive(np.exp(-steps), N_ANCESTORS, rng)
    # Only SNPs of like frequency can be close proxies, so frequencies come in runs.
    runs = np.cumsum(rng.random(n_snps) < 0.5)
    counts = rng.integers(4, N_ANCESTORS - 3, n_snps + 1)[runs]
    panel = lowest_carry(latent, counts)
    haplotypes = np.empty((n_snps, n_haplotypes), np.int8)
    ancestor = rng.integers(N_ANCESTORS, size=n_haplotypes)
    for start in range(0, n_snps, SEGMENT_SNPS):
        rows = slice(start, start + SEGMENT_SNPS)
        panel[rows].take(ancestor, axis=1, out=haplotypes[rows], mode="clip")
        switching = rng.random(n_haplotypes) < SWITCH_PROBABILITY
        ancestor[switching] = rng.integers(N_ANCESTORS, size=switching.sum())
    return haplotypes


def draw_crossovers(length_cm: float, n_gametes: int, rng: Generator) -> np.ndarray:
    """Positions, in cM, at which each gamete (a column) changes strand; padded with infinity.

    They form a Poisson process (Haldane's map). The first row lies before the
    chromosome for half of the gametes, which makes the starting strand random.
    """
    counts = rng.poisson(length_cm / 100, n_gametes)
    positions = rng.uniform(0, length_cm, (counts.max() + 1, n_gametes))
    positions[np.arange(len(positions))[:, None] > counts] = np.inf
    positions[0] = np.where(rng.random(n_gametes) < 0.5, -1, np.inf)
    return positions


def strands(cm: np.ndarray, crossovers: np.ndarray) -> np.ndarray:
    """The strand, 0 or 1, that each gamete carries at the increasing positions ``cm``."""
    gametes = np.arange(crossovers.shape[1])
    changes = np.zeros((len(cm) + 1, len(gametes)), np.int8)
    for rows in np.searchsorted(cm, crossovers):
        changes[rows, gametes] ^= 1
    for row in range(1, len(cm)):
        changes[row] ^= changes[row - 1]
    return changes[:-1]


def transmit(haplotypes: np.ndarray, parents: np.ndarray, strand: np.ndarray) -> np.ndarray:
    """Gametes of ``parents``, parent j owning the haplotypes 2j and 2j+1."""
    first, second = (haplotypes.take(2 * parents + side, axis=1) for side in (0, 1))
    return first ^ (strand & (first ^ second))


def unite(gametes: np.ndarray) -> np.ndarray:
    """Dosages of individuals, individual i uniting the gametes i and n + i."""
    paternal, maternal = np.split(gametes, 2, axis=1)
    return paternal + maternal
