"""The prior on structures, and the default priors of `rate` and `g`.

p(structure) ∝ p(k) × Π w_j / e_k(w) × Π (pattern weights)

Here e_k is the elementary symmetric polynomial of the candidates' weights w, so that the size k
keeps its own prior p(k), by default rate^k / k!.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.special import gammaln, logsumexp

from pymc_rjmlp.kernels.jit import NEVER, kernel

_RATE_GRID = 1024


def default_g_prior(n_observed: int) -> tuple[float, float]:
    """Shape and scale of g's InverseGamma prior: a Cauchy prior on standardised effects.

    Zellner and Siow's scale n/2 expects one SNP to explain as much as the noise does. A tenth of it
    suits genetic effects, and the constant keeps small samples from finding signal in noise.
    """
    return 0.5, n_observed / 20 + 5


@kernel
def _symmetric_sums(weights: np.ndarray, scale: np.ndarray, table: np.ndarray) -> None:
    """table[j, k] = e_k(first j weights) / (scale_1 ⋯ scale_k). One row holds the last j alone."""
    last = len(table) - 1
    table[0, 0] = 1.0
    for j in range(len(weights)):
        old, new = table[min(j, last)], table[min(j + 1, last)]
        for k in range(len(scale), 0, -1):
            new[k] = old[k] + weights[j] / scale[k - 1] * old[k - 1]
        new[0] = 1.0


@kernel
def _symmetric_gradient(
    weights: np.ndarray, scale: np.ndarray, table: np.ndarray, adjoint: np.ndarray, out: np.ndarray
) -> None:
    """Reverse-mode derivative of `_symmetric_sums` with respect to the log weights."""
    for j in range(len(weights) - 1, -1, -1):
        total = 0.0
        for k in range(len(scale)):
            step = adjoint[k + 1] * weights[j] / scale[k]
            total += step * table[j, k]
            adjoint[k] += step
        out[j] = total


def _scaled(log_weights: np.ndarray, top: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Weights, a scale for each k that keeps e_k within floating point, and its running log."""
    peak = log_weights.max()
    weights = np.exp(log_weights - peak)
    tails = np.cumsum(np.sort(weights))[::-1][:top]
    scale = np.maximum(tails, 1e-300) / np.arange(1, len(tails) + 1)
    return weights, scale, np.concatenate([[0.0], np.cumsum(np.log(scale) + peak)])


def log_symmetric(log_weights: np.ndarray, top: int) -> np.ndarray:
    """log e_k for k = 0 … top; −inf where there are fewer than k candidates."""
    out = np.full(top + 1, -np.inf)
    q = len(log_weights)
    k = np.arange(min(top, q) + 1)
    if q == 0 or np.ptp(log_weights) == 0:
        out[k] = gammaln(q + 1) - gammaln(k + 1) - gammaln(q - k + 1) + k * log_weights[:1].sum()
        return out
    weights, scale, log_scale = _scaled(log_weights, top)
    table = np.zeros((1, len(k)))
    _symmetric_sums(weights, scale, table)
    out[k] = np.log(np.maximum(table[0], 1e-300)) + log_scale
    return out


def _prefix_sums(log_weights: np.ndarray, top: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    weights, scale, _ = _scaled(log_weights, top)
    table = np.zeros((len(weights) + 1, len(scale) + 1))
    _symmetric_sums(weights, scale, table)
    return weights, scale, table


def expected_inclusion(log_weights: np.ndarray, size_weights: np.ndarray) -> np.ndarray:
    """Σ_k size_weights[k] × P(candidate is active | k), which is d/d log w of Σ_k … log e_k."""
    if np.ptp(log_weights) == 0:
        mean = size_weights @ np.arange(len(size_weights))
        return np.full(len(log_weights), mean / len(log_weights))
    top = int(np.flatnonzero(np.abs(size_weights) > 1e-14).max(initial=0))
    weights, scale, table = _prefix_sums(log_weights, top)
    adjoint = size_weights[: len(scale) + 1] / np.maximum(table[-1], 1e-300)
    out = np.empty(len(weights))
    _symmetric_gradient(weights, scale, table, adjoint, out)
    return out


def draw_subset(log_weights: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    """k candidates, with probability proportional to the product of their weights."""
    if k == 0:
        return np.zeros(0, int)
    table = _prefix_sums(log_weights, k)[2]
    chosen, stop = [], len(log_weights)
    for size in range(k, 0, -1):
        # table[j, size] is the weight of the subsets within the first j: a distribution function.
        cumulative = table[: stop + 1, size]
        stop = int(np.searchsorted(cumulative, rng.random() * cumulative[-1], side="right")) - 1
        chosen.append(stop)
    return np.array(chosen)


def log_convolve(tables: Sequence[np.ndarray], top: int) -> np.ndarray:
    """The log coefficients 0 … top of a product of polynomials, given theirs."""
    total = np.full(top + 1, -np.inf)
    total[: len(tables[0])] = tables[0][: top + 1]
    for table in tables[1:]:
        terms = np.full((min(len(table), top + 1), top + 1), -np.inf)
        for k in range(len(terms)):
            terms[k, k:] = table[k] + total[: top + 1 - k]
        total = np.logaddexp.reduce(terms, axis=0)
    return total


def log_poisson(rate: float | np.ndarray, top: int) -> np.ndarray:
    """log(rate^k / k!) for k = 0 … top, along a new last axis."""
    k = np.arange(top + 1)
    return np.log(np.maximum(rate, 1e-300))[..., None] * k - gammaln(k + 1)


class ExponentialRate:
    """The default rate ~ Exponential(1), integrated out of the size prior and drawn given k.

    Size limits make the Poisson's normaliser depend on the rate, so the usual Gamma draw is not
    exact. Both jobs use a grid on log rate. `log_allowed[k]` is the log share of size k's weight
    that respects the limits.
    """

    def __init__(self, log_allowed: np.ndarray) -> None:
        top = len(log_allowed) - 1
        self._grid = np.linspace(-16.0, np.log(2 * top + 40), _RATE_GRID)
        rate = np.exp(self._grid)
        joint = log_poisson(rate, top)
        joint += (self._grid - rate - logsumexp(joint + log_allowed, axis=1))[:, None]
        self._step = self._grid[1] - self._grid[0]
        self.log_size = logsumexp(joint, axis=0) + np.log(self._step)
        cumulative = np.cumsum(np.exp(joint - joint.max(axis=0)), axis=0)
        # Size k's distribution function runs from k to k + 1, so one search serves all sizes.
        self._cumulative = (cumulative / cumulative[-1] + np.arange(top + 1)).T.ravel()

    def draw(self, sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        point, jitter = rng.random((len(sizes), 2)).T
        cell = np.searchsorted(self._cumulative, sizes + point, side="right") % _RATE_GRID
        return np.exp(self._grid[cell] + (jitter - 0.5) * self._step)


@lru_cache(maxsize=64)
def _exponential_rate(log_allowed: tuple[float, ...]) -> ExponentialRate:
    return ExponentialRate(np.array(log_allowed))


class PoolPrior:
    """The prior of one pool, given its traits' weights and size limits.

    log_weights: per trait, the log weights of its available candidates.
    caps: each trait's largest size. top: the pool's.
    """

    def __init__(
        self, log_weights: Sequence[np.ndarray], min_active: int, caps: Sequence[int], top: int
    ) -> None:
        self.log_weights, self.min_active, self.caps, self.top = log_weights, min_active, caps, top
        self._limited = [log_symmetric(w, cap) for w, cap in zip(log_weights, caps, strict=True)]
        alone = len(caps) == 1 and caps[0] == top
        self.log_sums = (
            self._limited[0].copy() if alone else log_symmetric(np.concatenate(log_weights), top)
        )
        for table in self._limited:
            table[:min_active] = -np.inf
        self._log_limited = log_convolve(self._limited, top)
        possible = np.isfinite(self._log_limited)
        self.log_sums[~possible] = 0.0
        self.log_allowed = self._log_limited - self.log_sums

    @property
    def exponential_rate(self) -> ExponentialRate:
        return _exponential_rate(tuple(self.log_allowed))

    def log_normaliser(self, log_size: np.ndarray) -> float:
        return float(np.logaddexp.reduce(log_size + self.log_allowed))

    def size_probabilities(self, log_size: np.ndarray) -> np.ndarray:
        return np.exp(log_size + self.log_allowed - self.log_normaliser(log_size))

    def table(self, log_size: np.ndarray) -> np.ndarray:
        """What the moves need: the log prior of a structure by its size, weights aside."""
        table = np.where(np.isfinite(self.log_allowed), log_size - self.log_sums, NEVER)
        return np.concatenate([np.maximum(table, NEVER), [NEVER, NEVER]])

    def trait_sizes(self, size_probabilities: np.ndarray, trait: int) -> np.ndarray:
        """The distribution of one trait's size, given that of the pool's."""
        if len(self.caps) == 1:
            return size_probabilities
        others = log_convolve(self._limited[:trait] + self._limited[trait + 1 :], self.top)
        per_weight = np.where(np.isfinite(self.log_allowed), -self._log_limited, -np.inf)
        own = self._limited[trait][: self.top + 1]
        shares = (
            np.exp(log_own + others[: self.top + 1 - k] + per_weight[k:]) @ size_probabilities[k:]
            for k, log_own in enumerate(own)
        )
        return np.fromiter(shares, float)

    def inclusion(self, size_probabilities: np.ndarray) -> list[np.ndarray]:
        """Each candidate's prior inclusion probability, per trait."""
        return [
            expected_inclusion(w, self.trait_sizes(size_probabilities, t)) if len(w) else w
            for t, w in enumerate(self.log_weights)
        ]

    def weight_gradient(self, log_size: np.ndarray, k: int) -> np.ndarray:
        """d/d log w of −log e_k(w) − log normaliser, over all traits' candidates in turn."""
        sizes = self.size_probabilities(log_size)
        observed = np.eye(1, self.top + 1, k)[0]
        everything = np.concatenate(self.log_weights)
        if len(self.caps) == 1:
            return -expected_inclusion(everything, observed)
        limited = np.concatenate(self.inclusion(sizes))
        return expected_inclusion(everything, sizes - observed) - limited

    def draw(self, log_size: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        """Each trait's active candidates, as places in its weights."""
        left = rng.choice(self.top + 1, p=self.size_probabilities(log_size))
        chosen = []
        for t, log_weights in enumerate(self.log_weights):
            k = left
            if t + 1 < len(self.caps):
                own = self._limited[t][: left + 1]
                rest = log_convolve(self._limited[t + 1 :], left)[left - np.arange(len(own))]
                k = int(np.argmax(own + rest + rng.gumbel(size=len(own))))
            chosen.append(draw_subset(log_weights, k, rng))
            left -= k
        return chosen


def normalise_within(log_weight: np.ndarray, candidate: np.ndarray) -> np.ndarray:
    """Log pattern weights that sum to one within each candidate; −inf stays −inf."""
    peak = np.full(candidate.max() + 1, -1e300)
    np.maximum.at(peak, candidate, log_weight)
    shifted = log_weight - peak[candidate]
    return shifted - np.log(np.maximum(np.bincount(candidate, np.exp(shifted)), 1.0))[candidate]
