"""Time courses with nine QTL, after Li (2018), and harder variants.

The effect curves, the QTL's positions and the sizes are Li's. The genotypes, the times
and the noise are not stated there and are our choice.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit

from pymc_rjmlp.simulate import inheritance
from pymc_rjmlp.simulate.genome import (
    BP_PER_CM,
    CHROMOSOME_CM,
    Genome,
    genome_from_dosages,
    require_at_least,
    snp_table,
)
from pymc_rjmlp.simulate.simulation import Simulation

# Per chromosome, marker number (from 1) to cM. The inner ones are the QTL.
ANCHORS: tuple[dict[int, float], ...] = (
    {1: 0, 35: 40, 52: 56, 78: 88, 93: 100},
    {94: 0, 98: 3.6, 118: 31, 174: 88, 190: 100},
    {191: 0, 216: 25, 280: 100},
    {281: 0, 358: 85, 370: 100},
    {371: 0, 433: 81, 453: 100},
)
QTL = np.array([marker - 1 for anchors in ANCHORS for marker in list(anchors)[1:-1]])
N_SIRES, N_DAMS = 5, 20
LAST_TIME = 24.0
NOISE_VARIANCE = 15.0


class Variant(NamedTuple):
    n_individuals: int = 500
    n_times: int = 30
    effect_scale: float = 1.0
    design: str = "families"
    noise: str = "exponential"
    visits: str = "all"


VARIANTS = {
    "main": Variant(),
    "weak": Variant(effect_scale=0.5),
    "tight_linkage": Variant(design="f2"),
    "strong_autocorrelation": Variant(noise="ar"),
    "random_growth": Variant(noise="growth", effect_scale=0.3),
    "null": Variant(effect_scale=0.0),
    "dense_grid": Variant(n_individuals=162, n_times=241),
    "missing": Variant(visits="half"),
    "irregular": Variant(n_times=241, visits="few"),
    "timing": Variant(n_individuals=1000, design="unlinked"),
}


def simulate_curves(
    variant: str = "main",
    *,
    n_individuals: int | None = None,
    n_times: int | None = None,
    n_snps: int | None = None,
    effect_scale: float | None = None,
    seed: int | None = None,
) -> Simulation:
    """Simulate one of the ``VARIANTS``, whose sizes the keywords override.

    ``effect_scale=0`` makes any variant a null one. Only ``timing``, whose markers are
    unlinked, takes ``n_snps`` (10,000 by default); the others have a map of 453.
    The phenotypes are individuals × times, except in ``irregular``, where they have the
    columns id, time and value. ``curves`` holds the true effects per allele.
    """
    if variant not in VARIANTS:
        raise ValueError(f"variant is {variant!r}. Choose one of {', '.join(VARIANTS)}.")
    spec = VARIANTS[variant]
    n_individuals = spec.n_individuals if n_individuals is None else n_individuals
    n_times = spec.n_times if n_times is None else n_times
    effect_scale = spec.effect_scale if effect_scale is None else effect_scale
    require_at_least(2, n_individuals=n_individuals, n_times=n_times)
    rng = np.random.default_rng(seed)
    if spec.design == "unlinked":
        genome = _unlinked_genome(n_individuals, 10_000 if n_snps is None else n_snps, rng)
        qtl = ((np.arange(len(QTL)) + 0.5) * len(genome.snps) / len(QTL)).astype(int)
    elif n_snps is None:
        genome, qtl = _mapped_genome(n_individuals, spec.design, rng), QTL
    else:
        raise ValueError(f"n_snps is {n_snps}, but {variant!r} has a fixed map. Use 'timing'.")

    times = np.linspace(0, LAST_TIME, n_times)
    effects = effect_scale * _effect_curves(times)
    codes = genome.take(qtl) - 1.0
    values = 30 * expit(0.3 * times) + codes @ effects
    values += _noise(spec.noise, times, n_individuals, rng)
    shares = codes.var(axis=0) * (effects**2).mean(axis=1) / values.var(axis=0).mean()
    names = genome.snps["snp"].to_numpy()[qtl]
    truth = pd.DataFrame(
        {"trait": "value", "transcript": "", "snps": names, "variance_explained": shares}
    )
    curves = pd.DataFrame(
        {"snp": names.repeat(n_times), "time": np.tile(times, len(qtl)), "effect": effects.ravel()}
    )
    if effect_scale == 0:
        truth, curves = truth.iloc[:0], curves.iloc[:0]
    phenotypes = _observe(values, genome.ids, times, spec.visits, rng)
    return Simulation(genome, phenotypes, truth, curves=curves)


def _effect_curves(t: np.ndarray) -> np.ndarray:
    """QTL × times, in the order of the map."""
    return np.array(
        [
            2 + 2 * np.sin(np.pi * t / 12),
            np.full_like(t, 2),
            2 / (1 + ((t - 15) / 4) ** 10),
            3 * expit(5 - t),
            0.1 * t + 1,
            expit(t - 5),
            3 * expit(t - 20),
            np.ones_like(t),
            2 * expit(15 - t),
        ]
    )


def _mapped_genome(n: int, design: str, rng: Generator) -> Genome:
    """An F2, or the offspring of every sire with every dam, on the map of ``ANCHORS``."""
    families = np.arange(n) if design == "f2" else np.arange(n) % (N_SIRES * N_DAMS)
    parents = np.concatenate([families // N_DAMS, N_SIRES + families % N_DAMS])
    maps = [
        np.interp(np.arange(min(anchors), max(anchors) + 1), list(anchors), list(anchors.values()))
        for anchors in ANCHORS
    ]
    dosages = []
    for cm in maps:
        gametes = inheritance.strands(cm, inheritance.draw_crossovers(CHROMOSOME_CM, 2 * n, rng))
        if design == "families":
            n_haplotypes = 2 * (N_SIRES + N_DAMS)
            latent = inheritance.autoregressive(np.exp(-np.diff(cm) / 5), n_haplotypes, rng)
            haplotypes = inheritance.lowest_carry(latent, rng.integers(5, 26, len(cm)))
            gametes = inheritance.transmit(haplotypes, parents, gametes)
        dosages.append(inheritance.unite(gametes))
    chrom = np.repeat(np.arange(len(maps)), [len(cm) for cm in maps])
    pos = np.rint(np.concatenate(maps) * BP_PER_CM).astype(int) + 1
    return genome_from_dosages(snp_table(chrom, pos, rng), families, np.vstack(dosages))


def _unlinked_genome(n: int, n_snps: int, rng: Generator) -> Genome:
    require_at_least(len(QTL), n_snps=n_snps)
    alleles = rng.integers(5, size=(n_snps, 2 * n), dtype=np.int8) < 2  # frequency 0.4
    snps = snp_table(np.zeros(n_snps, int), 1 + 1000 * np.arange(n_snps), rng)
    return genome_from_dosages(snps, np.arange(n), inheritance.unite(alleles.view(np.int8)))


def _noise(kind: str, times: np.ndarray, n: int, rng: Generator) -> np.ndarray:
    if kind == "growth":
        size, pace, onset = rng.standard_normal((3, n, 1))
        phase = 0.3 * np.exp(0.2 * pace) * (times - 10 - 1.5 * onset)
        error = rng.normal(0, 0.2 + 0.8 * times / LAST_TIME, (n, len(times)))
        return 30 * np.exp(0.15 * size) * expit(phase) + error
    steps = np.diff(times)
    correlations = np.full_like(steps, 0.9) if kind == "ar" else 0.5**steps
    return np.sqrt(NOISE_VARIANCE) * inheritance.autoregressive(correlations, n, rng).T


def _observe(
    values: np.ndarray, ids: pd.Index, times: np.ndarray, visits: str, rng: Generator
) -> pd.DataFrame:
    if visits == "few":
        ranks = rng.permuted(np.broadcast_to(np.arange(len(times)), values.shape), axis=1)
        who, when = np.nonzero(ranks < rng.integers(3, 11, (len(ids), 1)))
        return pd.DataFrame({"id": ids[who], "time": times[when], "value": values[who, when]})
    if visits == "half":
        values = np.where(rng.random(values.shape) < 0.5, np.nan, values)
    return pd.DataFrame(values, ids, times)
