"""Whether a signal rests on one individual, by leaving out each in turn in closed form."""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtri

from pymc_rjmlp.data.targets import Target
from pymc_rjmlp.kernels.columns import column_values
from pymc_rjmlp.summaries.linkage import residual

_LEAST_LOSS = 6.0
_WEAK_P = 1e-3


def find_outliers(target: Target, values: np.ndarray, blocks: Sequence[np.ndarray]) -> np.ndarray:
    """For each signal, given by its columns, the individual without whom it vanishes, or −1.

    A signal vanishes if its likelihood-ratio statistic, given the other signals, loses more than
    half and is left with p > 0.001. With P the matrix that makes residuals, leaving out individual
    i lowers the sum of squares y'Py by (Py)ᵢ² / Pᵢᵢ.
    """
    design, background = target.design, target.cohort.background
    columns = np.unique(np.concatenate(blocks))
    both = np.vstack([column_values(design.layout.sources, columns), target.coordinates(values)])
    both = residual(design, both)
    both /= np.sqrt(np.maximum(both**2 @ design.weight, 1e-300))[:, None]
    weighted, basis, diagonal = both * design.weight, design.basis * design.weight, design.weight
    gram, individuals = weighted @ both.T, np.arange(len(diagonal))
    if background is not None:
        back, individuals = background.vectors.T, np.flatnonzero(target.observed)
        weighted, basis = weighted @ back, basis @ back
        diagonal = np.einsum("ji,ji,j->i", back, back, diagonal)
    diagonal = diagonal - (basis**2).sum(axis=0)

    def log_squares(kept: np.ndarray) -> np.ndarray:
        """The log of y'Py without each individual and, last, with all of them."""
        rows = np.flatnonzero(kept)
        lengths, vectors = np.linalg.eigh(gram[np.ix_(rows, rows)])
        whiten = (vectors[:, lengths > 1e-9] / np.sqrt(lengths[lengths > 1e-9])).T
        directions, along = whiten @ weighted[rows], whiten @ gram[rows, -1]
        left, room = weighted[-1] - along @ directions, diagonal - (directions**2).sum(axis=0)
        drop = np.divide(left**2, room, out=np.zeros(len(room)), where=room > 1e-8)
        return np.log(np.maximum(1 - along @ along - np.append(drop, 0.0), 1e-14))

    full, found = log_squares(np.ones(len(columns), bool)), np.full(len(blocks), -1)
    for s, block in enumerate(blocks):
        statistic = (design.df - len(columns)) * (log_squares(~np.isin(columns, block)) - full)
        worst, whole = statistic[:-1].argmin(), statistic[-1]
        if statistic[worst] < min(whole / 2, whole - _LEAST_LOSS, chdtri(len(block), _WEAK_P)):
            found[s] = individuals[worst]
    return found
