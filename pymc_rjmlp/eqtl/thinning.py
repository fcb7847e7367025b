"""A few weighted configurations that stand for a posterior over very many.

Two signals in blocks of 50 near-identical SNPs make 2,500 configurations. The most frequent ones
in a chain are an accident, and leave most SNPs out. Here the rare configurations are replaced by a
sample that is balanced, so that each SNP, and each number of SNPs, keeps its probability.
"""

import numpy as np

from pymc_rjmlp.kernels.jit import kernel

RESOLUTION = 1 / 128  # rarer configurations are represented by a sample
_NEGLIGIBLE = 1e-3  # of a transcript's probability


def thin_singles(weight: np.ndarray, resolution: float, rng: np.random.Generator) -> np.ndarray:
    """New weights of single SNPs, with the same sum and with zeros for those left out.

    The SNPs that matter are all kept if they are few, and else the rare ones are sampled evenly
    along the genome.
    """
    ranked = np.sort(weight)
    if not (total := ranked.sum()):
        return weight
    # The margin keeps copies of a SNP together.
    least = ranked[np.argmax(ranked.cumsum() >= _NEGLIGIBLE * total)] * (1 - 1e-6)
    weight = np.where(weight >= least, weight, 0.0)
    weight *= total / weight.sum()
    rare = np.flatnonzero((weight > 0) & (weight < resolution))
    if np.count_nonzero(weight) * resolution > 1 and len(rare):
        cumulative = weight[rare].cumsum()
        n_kept = int(np.ceil(cumulative[-1] / resolution))
        step = cumulative[-1] / n_kept
        chosen = np.searchsorted(cumulative[:-1], (rng.random() + np.arange(n_kept)) * step)
        weight[rare] = np.bincount(chosen, minlength=len(rare)) * step
    return weight


def thin_several(
    snps: np.ndarray, weight: np.ndarray, resolution: float, rng: np.random.Generator
) -> np.ndarray:
    """The same for distinct configurations (n, width) padded with −1."""
    rare = rng.permutation(np.flatnonzero(weight < resolution))
    total, weight = weight[rare].sum(), weight.copy()
    if (n_kept := int(np.ceil(total / resolution))) < len(rare):
        weight[rare] = _herd(snps[rare], weight[rare] / total, n_kept) * total / n_kept
    return weight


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
