"""A transcript's patterns from its credible sets, which are taken to be independent."""

import numpy as np

from pymc_rjmlp.eqtl.thinning import RESOLUTION, thin_several

_DRAWS_PER_PATTERN = 8


def combine_sets(
    snp: np.ndarray, label: np.ndarray, pip: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Patterns of one member per set, as places in the arguments (n, n_sets), and their weights.

    label: each member's set, from 0. A weight is the product of the members' shares of their sets.
    Too many combinations are thinned, and a SNP that two sets share leaves a −1 in the second.
    """
    sets = [np.flatnonzero(label == k) for k in range(label.max() + 1)]
    share = pip / np.bincount(label, pip)[label]
    n_patterns = max(round(1 / RESOLUTION), len(snp))
    if np.prod([float(len(members)) for members in sets]) <= n_patterns:
        chosen = np.column_stack([grid.ravel() for grid in np.meshgrid(*sets, indexing="ij")])
        weight = share[chosen].prod(axis=1)
    else:
        rng, n_draws = np.random.default_rng(0), _DRAWS_PER_PATTERN * n_patterns
        points = (np.arange(n_draws) + 0.5) / n_draws
        draws = [rng.permutation(m[np.searchsorted(share[m].cumsum(), points)]) for m in sets]
        chosen, counts = np.unique(np.column_stack(draws), axis=0, return_counts=True)
        weight = thin_several(chosen, counts / n_draws, 1 / n_patterns, rng)
    order = np.argsort(-weight, kind="stable")[: np.count_nonzero(weight)]
    chosen = chosen[order]
    repeated = np.tril(snp[chosen][:, :, None] == snp[chosen][:, None, :], -1).any(axis=2)
    return np.where(repeated, -1, chosen), weight[order]
