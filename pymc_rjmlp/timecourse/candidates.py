"""The patterns on offer to forward selection: their columns, their prior and a quick scan."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from pymc_rjmlp.timecourse.hyperparameters import (
    CurvePriors,
    Hyperparameters,
    diagonalise,
    log_bayes_factor,
)
from pymc_rjmlp.timecourse.likelihood import Likelihood

CHUNK_CELLS = 500_000
SCAN_LENGTH_SCALES = (0.125, 0.5, 2.0)
SCAN_MAGNITUDES = (0.004, 0.06)


class Candidates:
    """Patterns, each a group of columns, of which a transcript can have one selected.

    ``values(columns)`` gives columns × individuals, and pattern p has the columns
    ``column[start[p]:start[p+1]]``. ``transcripts`` and ``log_weights`` have an entry per
    pattern; the weight is its transcript's times its share within the transcript.
    """

    def __init__(
        self,
        values: Callable[[np.ndarray], np.ndarray],
        start: np.ndarray,
        column: np.ndarray,
        transcripts: np.ndarray,
        log_weights: np.ndarray,
    ) -> None:
        self._values, self._start, self._column = values, start, column
        self._widths, self._log_weights = np.diff(start), log_weights
        distinct, self._owners = np.unique(transcripts, return_inverse=True)
        self._log_totals = np.full(len(distinct), -np.inf)
        np.logaddexp.at(self._log_totals, self._owners, log_weights)

    def __len__(self) -> int:
        return len(self._widths)

    def read(self, pattern: int) -> np.ndarray:
        """A pattern's columns × individuals."""
        return self._values(self._column[self._start[pattern] : self._start[pattern + 1]])

    def log_prior_odds(self, selected: Sequence[int], log_odds: float | None) -> np.ndarray:
        """The change in log prior from adding each pattern to ``selected``.

        A structure of k patterns has prior 2⁻ᵏ Π w / e_k, e_k being the elementary symmetric
        polynomial of the transcripts' weights: C(q, k) if all are 1. With ``log_odds``,
        a transcript of average weight has those odds whatever k is.
        """
        is_open = ~np.isin(self._owners, self._owners[list(selected)])
        is_open &= self._log_weights > -np.inf
        if not is_open.any():
            return np.full(len(self), -np.inf)
        if log_odds is None:
            log_e = np.zeros(len(self._log_totals) + 1)  # e_k of each leading run of weights
            for _ in range(len(selected) + 1):
                before = log_e[-1]
                log_e = np.r_[-np.inf, np.logaddexp.accumulate(log_e[:-1] + self._log_totals)]
            shift = before - log_e[-1] - np.log(2)
        else:
            n_transcripts = np.isfinite(self._log_totals).sum()
            shift = log_odds + np.log(n_transcripts) - np.logaddexp.reduce(self._log_totals)
        return np.where(is_open, self._log_weights + shift, -np.inf)

    def scan(
        self, likelihood: Likelihood, priors: CurvePriors, design: np.ndarray, fitted: np.ndarray
    ) -> np.ndarray:
        """Rough log Bayes factors at a few fixed hyperparameters, to rank the patterns.

        The design is projected out as if its prior were flat, and all individuals share
        one precision up to a weight. That makes the evidence a sum over directions.
        """
        n = len(design)
        scores = likelihood.residual_scores(fitted)
        whitened = likelihood.whiten(design.T)
        solver, design_scores = np.linalg.pinv(whitened, rcond=1e-8), design.T @ scores
        design_gram = whitened @ whitened.T
        spectra = [
            diagonalise(
                likelihood.mean_precision, priors.root(Hyperparameters(priors.variance, scale))
            )
            for scale in SCAN_LENGTH_SCALES
        ]
        result = np.full(len(self), -np.inf)
        for patterns, indices in self._chunks(n):
            distinct, places = np.unique(indices, return_inverse=True)
            places = places.reshape(indices.shape)
            x = standardise(self._values(distinct))[0]
            white = likelihood.whiten(x)
            slopes = white @ solver
            score = (x @ scores - slopes @ design_scores)[places]
            white, slopes = white[places], slopes[places]
            gram = white @ white.mT - slopes @ design_gram @ slopes.mT
            sizes, turn = np.linalg.eigh(gram)
            score = turn.mT @ score
            for strengths, directions in spectra:
                scaled, turned = sizes.clip(0)[..., None] * strengths, score @ directions
                for magnitude in SCAN_MAGNITUDES:
                    log_factors = log_bayes_factor(scaled, turned, magnitude).sum(axis=1)
                    result[patterns] = np.maximum(result[patterns], log_factors)
        return result

    def _chunks(self, n: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Patterns of one width, with their column indices as patterns × width."""
        for width in np.unique(self._widths):
            alike, size = np.flatnonzero(self._widths == width), max(1, CHUNK_CELLS // (n * width))
            for patterns in np.split(alike, range(size, len(alike), size)):
                yield patterns, self._column[self._start[patterns, None] + np.arange(width)]


def standardise(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows with mean 0 and variance 1, their means and their scales. Constant rows become 0."""
    means = columns.mean(axis=1)
    centred = columns - means[:, None]
    scales = np.sqrt(np.einsum("ij,ij->i", centred, centred) / columns.shape[1])
    scales[scales <= 1e-12 * np.abs(means)] = np.inf
    centred /= scales[:, None]
    return centred, means, scales
