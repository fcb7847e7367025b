"""What tuning knows of each pattern. It steers the moves, and never changes the posterior."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pymc_rjmlp.kernels.survey import ALONE, PAIR

# A pattern is stuck if its log ratio in a pair is this much above its own, and at least the second.
_BARRIER, _LEAST_STUCK = 1.5, -7.5
_MOVES_FOR_NOISE = 2.5  # pair moves per sweep, shared among what an earlier run found noisy


class Leads(NamedTuple):
    """Arrays by pattern.

    promise: the surveys' rating, as a probability. inclusion: as sampled so far.
    stuck: the further pair moves per sweep that it needs, because single moves seldom shift it.
    """

    promise: np.ndarray
    inclusion: np.ndarray
    stuck: np.ndarray

    @classmethod
    def none(cls, n_patterns: int) -> "Leads":
        return cls(*np.zeros((3, n_patterns)))

    @classmethod
    def of_survey(cls, ratios: np.ndarray) -> "Leads":
        """Promise goes a little above 1, to rank what is far better than the present structure."""
        best = np.maximum(ratios[ALONE], ratios[PAIR])
        odds, high = np.exp(np.clip(best, -40.0, 40.0)), np.flatnonzero(best > 0)
        leads = cls(odds / (1 + odds), *np.zeros((2, len(best))))
        leads.promise[high] += 1e-3 * np.log1p(best[high])
        tied = np.flatnonzero(ratios[PAIR] > np.maximum(ratios[ALONE] + _BARRIER, _LEAST_STUCK))
        leads.stuck[tied] = 0.7 * np.exp(0.5 * np.minimum(best[tied], -2.0))
        return leads

    def after_surveys(self, surveys: Sequence["Leads"], inclusion: np.ndarray) -> "Leads":
        """What was once promising fades slowly, and what was once stuck stays so."""
        promise = np.maximum(0.8 * self.promise, sum(own.promise for own in surveys) / len(surveys))
        return Leads(promise, inclusion, np.max([own.stuck for own in (self, *surveys)], axis=0))

    def after_run(self, patterns: np.ndarray, pip: np.ndarray, mcse: np.ndarray) -> "Leads":
        """With what a whole run has seen, and with more moves for what it found noisy."""
        inclusion, noise = (np.bincount(patterns, x, len(self.promise)) for x in (pip, mcse**2))
        stuck = noise * (_MOVES_FOR_NOISE / max(noise.sum(), 1e-12))
        stuck = np.where(stuck < 0.01, 0.0, stuck)
        promise = np.maximum(self.promise, np.minimum(1.5 * inclusion, 1.0))
        return Leads(promise, inclusion, np.maximum(self.stuck, stuck))
