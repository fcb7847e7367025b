"""The patterns on offer to forward selection: their columns, their prior and a quick scan."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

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

    ``columns(indices)`` gives those columns as rows, indices × individuals. ``patterns``
    lists each pattern's column indices, or is a count of single columns. By default each
    pattern is its own transcript, and transcripts weigh the same. ``log_weights`` has an
    entry per pattern: its transcript's weight times its share within the transcript.
    """

    def __init__(
        self,
        columns: Callable[[np.ndarray], np.ndarray],
        patterns: int | Sequence[Any],
        transcripts: ArrayLike | None = None,
        log_weights: ArrayLike | None = None,
    ) -> None:
        self.columns = columns
        if isinstance(patterns, int | np.integer):
            self._widths, self._indices = np.ones(patterns, int), np.arange(patterns)
        else:
            self._widths = np.array([len(pattern) for pattern in patterns], int)
            self._indices = np.array([index for pattern in patterns for index in pattern], int)
        if not self._widths.all():
            raise ValueError(f"Pattern {self._widths.argmin()} has no columns. Leave it out.")
        self._starts = np.cumsum(self._widths) - self._widths
        labels = np.arange(len(self)) if transcripts is None else np.asarray(transcripts)
        _, self._owners, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        self._log_weights = (
            -np.log(sizes)[self._owners] if log_weights is None else np.asarray(log_weights, float)
        )
        for name, array in (("transcripts", labels), ("log_weights", self._log_weights)):
            if array.shape != (len(self),):
                raise ValueError(
                    f"{name} has shape {array.shape}. Give one entry to each of the "
                    f"{len(self)} patterns."
                )
        if not (self._log_weights < np.inf).all():
            raise ValueError("log_weights holds NaN or +inf. Use -inf to rule a pattern out.")
        self._log_totals = np.full(len(sizes), -np.inf)
        np.logaddexp.at(self._log_totals, self._owners, self._log_weights)

    def __len__(self) -> int:
        return len(self._widths)

    def indices(self, pattern: int) -> np.ndarray:
        return self._indices[self._starts[pattern] :][: self._widths[pattern]]

    def read(self, indices: np.ndarray, n: int) -> np.ndarray:
        block = np.asarray(self.columns(indices), float)
        if block.shape != (len(indices), n):
            raise ValueError(
                f"columns gave shape {block.shape}, not {(len(indices), n)}. Return a row per "
                "index, with an entry per individual."
            )
        if not (finite := np.isfinite(block.sum(axis=1))).all():
            raise ValueError(f"Column {indices[finite.argmin()]} is not finite. Fill its gaps.")
        return block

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
            x = standardise(self.read(distinct, n))[0]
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
                yield patterns, self._indices[self._starts[patterns, None] + np.arange(width)]


def standardise(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows with mean 0 and variance 1, their means and their scales. Constant rows become 0."""
    means = columns.mean(axis=1)
    centred = columns - means[:, None]
    scales = np.sqrt(np.einsum("ij,ij->i", centred, centred) / columns.shape[1])
    scales[scales <= 1e-12 * np.abs(means)] = np.inf
    centred /= scales[:, None]
    return centred, means, scales
