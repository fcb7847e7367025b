"""A few weighted configurations that stand for a posterior over very many.

Two signals in blocks of 50 near-identical SNPs make 2,500 configurations. The most frequent ones
in a chain are an accident, and leave most SNPs out. Here the rare configurations are replaced by a
sample that is balanced, so that each SNP, and each number of SNPs, keeps its probability.
"""

import numpy as np

from pymc_rjmlp.kernels.jit import kernel

_NEGLIGIBLE = 1e-3  # of a transcript's probability


def thin(
    single: np.ndarray, draws: np.ndarray, mass: float, resolution: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Configurations (n, width) padded with −1, and their probabilities, in falling order.

    single: (n_snps,) the probability of each SNP alone. draws: (n_draws, slots) configurations of
    several SNPs, each worth `mass`. Those above `resolution` are kept as they are.
    """
    negligible = _NEGLIGIBLE * (single.sum() + mass * len(draws))
    alone, probability = _thin_singles(single, resolution, negligible, rng)
    snps = np.full((len(alone), draws.shape[1]), -1)
    snps[:, 0] = alone
    if len(draws):
        draws = draws[np.lexsort(draws.T)]
        first = np.flatnonzero(np.append(True, (draws[1:] != draws[:-1]).any(axis=1)))
        distinct, weight = draws[first], mass * np.diff(first, append=len(draws))
        rare = np.flatnonzero(weight < resolution)
        total = weight[rare].sum()
        if (n_kept := int(np.ceil(total / resolution))) < len(rare):
            rare = rng.permutation(rare)
            weight[rare] = _herd(distinct[rare], weight[rare] / total, n_kept) * total / n_kept
        snps = np.concatenate([snps, distinct[weight > 0]])
        probability = np.concatenate([probability, weight[weight > 0]])
    order = np.argsort(-probability, kind="stable")
    return snps[order][:, (snps >= 0).any(axis=0)], probability[order]


def _thin_singles(
    single: np.ndarray, resolution: float, negligible: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Keep the SNPs that matter if they are few, else sample the rare ones along the genome."""
    ranked = np.sort(single)
    kept = np.flatnonzero(
        single >= ranked[min((ranked.cumsum() < negligible).sum(), len(ranked) - 1)] * (1 - 1e-6)
    )
    kept = kept[single[kept] > 0]
    weight = single[kept] * single.sum() / single[kept].sum()
    rare = np.flatnonzero(weight < resolution)
    if len(kept) * resolution > 1 and len(rare):
        cumulative = weight[rare].cumsum()
        n_kept = int(np.ceil(cumulative[-1] / resolution))
        step = cumulative[-1] / n_kept
        chosen = np.searchsorted(cumulative, (rng.random() + np.arange(n_kept)) * step)
        weight[rare] = np.bincount(chosen, minlength=len(rare)) * step
    return kept[weight > 0], weight[weight > 0]


@kernel
def _herd(snps: np.ndarray, share: np.ndarray, n_kept: int) -> np.ndarray:
    """How often to take each configuration, n_kept in all, so that the SNPs keep their shares.

    Each turn goes to the size that is owed most, and within it to the configuration whose SNPs are
    owed most (herding: Welling 2009).
    """
    sizes = np.zeros(len(snps), np.int64)
    owed, size_owed = np.zeros(snps.max() + 1), np.zeros(snps.shape[1] + 1)
    for i in range(len(snps)):
        while sizes[i] < snps.shape[1] and snps[i, sizes[i]] >= 0:
            owed[snps[i, sizes[i]]] += share[i] * n_kept
            sizes[i] += 1
        size_owed[sizes[i]] += share[i] * n_kept
    due = owed.copy()
    counts = np.zeros(len(snps))
    for turn in range(n_kept):
        size, ahead = size_owed.argmax(), 1.0 - (turn + 1.0) / n_kept
        best, best_gain = 0, -1e300
        for i in range(len(snps)):
            if sizes[i] == size:
                gain = 0.0
                for slot in range(size):
                    gain += owed[snps[i, slot]] - ahead * due[snps[i, slot]]
                if gain > best_gain:
                    best, best_gain = i, gain
        counts[best] += 1.0
        size_owed[size] -= 1.0
        for slot in range(size):
            owed[snps[best, slot]] -= 1.0
    return counts
