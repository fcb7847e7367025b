"""One trait's inclusion probabilities and effects, from its draws and its tally of all moves."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pymc_rjmlp.data.catalog import Catalog
from pymc_rjmlp.data.targets import Cohort, Target
from pymc_rjmlp.kernels.tally import batch_means

_BATCHES_PER_CHAIN = 8
Columns = dict[str, np.ndarray]


class TraitDraws(NamedTuple):
    """Arrays that start with (chain, draw). `effects` is None for a trait that is not scalar."""

    patterns: np.ndarray
    effects: np.ndarray | None
    visited: np.ndarray
    mass: np.ndarray


@dataclass
class TraitResult:
    """One trait after sampling, with the data still at hand.

    values: (n_individuals,) the trait, zero where it is not observed; None if it is not scalar.
    facts: further columns of the table `traits`.
    size_prior: (slots + 1,) and inclusion_prior: (n_candidates,) are prior probabilities.
    target: a scalar trait's design, for the marginal scan and the check for outliers.
    """

    name: str
    cohort: Cohort
    values: np.ndarray | None
    draws: TraitDraws
    size_prior: np.ndarray
    inclusion_prior: np.ndarray
    facts: dict[str, float]
    target: Target | None = None


class Estimates(NamedTuple):
    """Of all that the chains have visited, in the order of their numbers. A candidate's `pattern`
    is its best."""

    patterns: Columns
    candidates: Columns
    snps: Columns


def chance_spread(n_draws: int) -> float:
    """The most that well-mixed chains differ in a frequency: eight standard errors, or more."""
    return float(np.clip(4 / np.sqrt(n_draws), 0.2, 0.9))


def places_in(ordered: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Where values stand among distinct whole numbers that hold them all. Faster than a search."""
    lookup = np.empty(ordered.max(initial=0) + 1, np.int64)
    lookup[ordered] = np.arange(len(ordered))
    return lookup[values]


def _estimate(means: np.ndarray, n_chains: int) -> Columns:
    """`pip` and `mcse` from batch means (n_batches, n), and the `spread` of the chains' means.

    Batches miss what changes more slowly than they do, so whole chains serve as batches too.
    """
    by_chain = means.reshape(n_chains, len(means) // n_chains, -1).mean(axis=1)
    variance = means.var(axis=0) / max(len(means) - 1, 1)
    if n_chains > 1:
        # Its few degrees of freedom make this one noisy, so it counts only when clearly larger.
        variance = np.maximum(variance, 0.5 * by_chain.var(axis=0, ddof=1) / n_chains)
    pip = np.clip(means.mean(axis=0), 0.0, 1.0)
    return {"pip": pip, "mcse": np.sqrt(variance), "spread": np.ptp(by_chain, axis=0)}


def _summed(
    means: np.ndarray, rows: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The distinct labels, and the sums of the columns `rows` of `means` under each."""
    if len(labels) == means.shape[1] and (np.diff(labels) > 0).all():
        return labels, means
    distinct, place = np.unique(labels, return_inverse=True)
    shape = len(distinct), means.shape[1]
    return distinct, (sparse.csr_array((np.ones(len(rows)), (place, rows)), shape) @ means.T).T


def _counted_once(
    sums: np.ndarray, batch: np.ndarray, draw: np.ndarray, snp: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Batch means of each SNP's inclusion, from the tallied `sums` of its active patterns.

    A SNP in two active patterns is included once, and only the draws show when that happens: `snp`
    is in `counts` patterns in `draw`. So their frequency is corrected by its regression on the
    count, whose mean the tally knows better. The slope is 1 for a SNP that is never shared, and 0
    for one that is never absent.
    """
    share, mean, square = (
        np.bincount(snp, counts**k, sums.shape[1]) / len(batch) for k in range(3)
    )
    slope, shared = np.ones(len(mean)), (mean > share) & (square > mean**2)
    np.divide(mean * (1 - share), square - mean**2, out=slope, where=shared)
    means, when = slope * sums, batch[draw]
    np.add.at(means, (when, snp), (1 - slope[snp] * counts) / np.bincount(batch)[when])
    return means


def estimate(catalog: Catalog, draws: TraitDraws) -> Estimates:
    """Estimates by `pattern`, by `candidate` and by `snp`, for all that the chains have visited."""
    n_chains, n_draws, n_slots = draws.patterns.shape
    per_chain = min(_BATCHES_PER_CHAIN, n_draws)
    within = np.arange(n_draws) * per_chain // n_draws
    batch = (per_chain * np.arange(n_chains)[:, None] + within).ravel()
    patterns = draws.patterns.reshape(-1, n_slots)
    # A pattern that only a draw has seen still gets a row, with no mass from it.
    visited = np.hstack([draws.visited.reshape(len(batch), -1), patterns])
    mass = np.hstack([draws.mass.reshape(len(batch), -1), np.zeros(patterns.shape, np.float32)])
    seen, means = batch_means(visited, mass, batch)
    direct = _estimate(means, n_chains)
    by_pattern = {"pattern": seen} | direct

    candidates, sums = _summed(means, np.arange(len(seen)), catalog.layout.candidate[seen])
    by_candidate = {"candidate": candidates} | (
        direct if sums is means else _estimate(sums, n_chains)
    )
    ranked = seen[np.argsort(-by_pattern["pip"], kind="stable")]
    first = np.unique(catalog.layout.candidate[ranked], return_index=True)[1]
    by_candidate["pattern"] = ranked[first]

    members = catalog.patterns
    of_seen = members.entries(seen)
    snps, sums = _summed(means, of_seen.owner, members.snp[of_seen.place])
    draw, slot = np.nonzero(patterns >= 0)
    active = members.entries(patterns[draw, slot])
    cells, cell, counts = np.unique(
        draw[active.owner] * len(snps) + places_in(snps, members.snp[active.place]),
        return_inverse=True,
        return_counts=True,
    )
    cell_draw, cell_snp = np.divmod(cells, max(len(snps), 1))
    if (counts > 1).any():
        sums = _counted_once(sums, batch, cell_draw, cell_snp, counts)
    by_snp = {"snp": snps} | (direct if sums is means else _estimate(sums, n_chains))

    by_snp["effect"] = by_snp["effect_sd"] = np.full(len(snps), np.nan)
    if draws.effects is not None:
        effects = draws.effects.reshape(len(batch), n_slots, -1)[draw, slot]
        per_copy = np.bincount(cell, active.per_copy(effects))
        mean, square = (np.bincount(cell_snp, per_copy**k, len(snps)) / len(batch) for k in (1, 2))
        by_snp |= {"effect": mean, "effect_sd": np.sqrt(np.maximum(square - mean**2, 0.0))}
    return Estimates(by_pattern, by_candidate, by_snp)
