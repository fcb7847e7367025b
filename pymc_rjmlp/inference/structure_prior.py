"""The law of `Patterns`: which patterns are active, before any trait is seen."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt

from pymc_rjmlp.data.catalog import Catalog
from pymc_rjmlp.data.targets import offered_weights
from pymc_rjmlp.inference.graph import Law, Variable
from pymc_rjmlp.kernels.jit import NEVER
from pymc_rjmlp.kernels.pilot import Weights, combine_weights
from pymc_rjmlp.kernels.priors import PoolPrior, log_poisson

WEIGHTS = ("transcript_weights", "pattern_weights")
_ALWAYS_HONOURED = 64


class StructurePrior(Law):
    """Parts: `patterns` (n_traits, slots) and the default `rate`.

    Parameters, all arrays: `rate` or `size_prior`, and optionally the two kinds of weights.
    caps: each trait's largest size. Unless the user set it, it is only room in an array.
    """

    def __init__(
        self,
        catalog: Catalog,
        min_active: int,
        max_active: int | None,
        pooled: bool,
        room: int,
        rooms: Mapping[str, int],
    ) -> None:
        super().__init__()
        self.catalog, self.pooled, self.room, self.rooms = catalog, pooled, room, rooms
        self.min_active, self.max_active = min_active, max_active
        self._traits: list[str] = []

    def offer(self, traits: Sequence[str], weights: Sequence[Weights], room: Sequence[int]) -> None:
        """Say which traits there are, what is on offer to each, and how many it may need."""
        self._traits, self._weights, self._last = list(traits), list(weights), {}
        least, most = self.min_active, self.max_active
        if most is not None and self.pooled:
            most -= least * (len(traits) - 1)
        if most is not None and most < least:
            raise ValueError(
                f"max_active is {self.max_active}, but min_active={least} needs "
                f"{least * (len(traits) if self.pooled else 1)}. Raise one or lower the other."
            )
        self._caps, self.is_room = [], []
        for trait, offered, needed in zip(traits, weights, room, strict=True):
            q = len(offered.candidates)
            if q < max(least, 1):
                raise ValueError(
                    f"The trait {trait!r} has {q} candidates that vary among its individuals, and "
                    f"needs {max(least, 1)}. Add rows for it to the catalog, or leave it out."
                )
            limit = q if most is None else min(q, most)
            cap = min(limit, max(needed, self.room + least, self.rooms.get(trait, 0)))
            self._caps.append(limit if most is not None and limit <= _ALWAYS_HONOURED else cap)
            self.is_room.append(self._caps[-1] < limit)

    @property
    def traits(self) -> list[str]:
        if not self._traits:  # no regression has said otherwise
            traits = self.catalog.study.traits
            self.offer(
                traits, [offered_weights(self.catalog, t) for t in traits], [0] * len(traits)
            )
        return self._traits

    @property
    def caps(self) -> list[int]:
        return self._caps if self.traits else []

    @property
    def n_slots(self) -> int:
        return max([*self.caps, 1])

    @property
    def pools(self) -> list[list[int]]:
        traits = range(len(self.traits))
        return [list(traits)] if self.pooled else [[t] for t in traits]

    def resolve(self, params: dict[str, Any]) -> tuple[list[Weights], list[PoolPrior]]:
        """Each trait's weights and each pool's prior, at these parameters."""
        given = {name: params[name] for name in WEIGHTS if name in params}
        return self.remembered("weights", list(given.values()), lambda: self._resolve(**given))

    def _resolve(
        self, transcript_weights: Any = None, pattern_weights: Any = None
    ) -> tuple[list[Weights], list[PoolPrior]]:
        caps, weights = self.caps, list(self._weights)
        is_reweighted = transcript_weights is not None or pattern_weights is not None
        for t, own in enumerate(weights if is_reweighted else ()):
            log_candidate = np.full(self.catalog.n_candidates, -np.inf)
            log_candidate[own.candidates] = own.log_candidate
            log_pattern = own.log_within
            if transcript_weights is not None:
                log_candidate[own.candidates] = _log_row(transcript_weights, t)[own.candidates]
            if pattern_weights is not None:
                log_pattern = np.where(
                    np.isfinite(log_pattern), _log_row(pattern_weights, t), -np.inf
                )
            weights[t] = combine_weights(self.catalog.layout.candidate, log_candidate, log_pattern)
        priors = []
        for pool in self.pools:
            own_caps = [caps[t] for t in pool]
            top = sum(own_caps) if self.max_active is None else min(sum(own_caps), self.max_active)
            log_weights = [weights[t].log_candidate for t in pool]
            priors.append(PoolPrior(log_weights, self.min_active, own_caps, top))
        return weights, priors

    def log_size(self, params: dict[str, Any], pool: int, prior: PoolPrior) -> np.ndarray:
        """A pool's log prior of size, not normalised. With no parameter for it, the default rate is
        integrated out."""
        if "size_prior" in params:
            return _log_row(params["size_prior"], pool)[: prior.top + 1]
        if "rate" in params:
            return log_poisson(np.broadcast_to(params["rate"], len(self.pools))[pool], prior.top)
        return prior.exponential_rate.log_size

    def start_rate(self) -> np.ndarray:
        return np.ones(() if self.pooled else len(self.traits))

    def draw_rate(self, rng: np.random.Generator) -> np.ndarray:
        return rng.exponential(size=self.start_rate().shape)

    def logp_rate(self, value: Variable) -> Variable:
        return pt.switch(value >= 0, -value, -np.inf).sum()

    def start_patterns(self) -> np.ndarray:
        start = np.full((len(self.traits), self.n_slots), -1, np.int32)
        for t, weights in enumerate(self._weights if self.min_active else ()):
            offered = np.flatnonzero(weights.log_pattern > NEVER)
            first = np.unique(self.catalog.layout.candidate[offered], return_index=True)[1]
            start[t, : self.min_active] = np.sort(offered[first])[: self.min_active]
        return start

    def draw_patterns(self, rng: np.random.Generator, **params: Any) -> np.ndarray:
        weights, priors = self.resolve(params)
        out = np.full((len(self.traits), self.n_slots), -1, np.int32)
        for i, (pool, prior) in enumerate(zip(self.pools, priors, strict=True)):
            for t, places in zip(
                pool, prior.draw(self.log_size(params, i, prior), rng), strict=True
            ):
                for slot, candidate in enumerate(weights[t].candidates[places]):
                    own = np.flatnonzero(self.catalog.layout.candidate == candidate)
                    out[t, slot] = rng.choice(own, p=np.exp(weights[t].log_within[own]))
                out[t, : len(places)].sort()
        return out

    def logp_patterns(self, value: Variable, **params: Variable) -> Variable:
        return self.call("log_density", 0, tuple(params), patterns=value, **params)

    def is_legal(self, patterns: np.ndarray) -> bool:
        """Whether each row is sorted and padded, with distinct candidates within its limits."""
        for row, cap, weights in zip(patterns, self.caps, self._weights, strict=True):
            active = row[: np.count_nonzero(row >= 0)]
            if (row[len(active) :] != -1).any() or (np.diff(active) <= 0).any():
                return False
            if not self.min_active <= len(active) <= cap or (active >= len(self.catalog)).any():
                return False
            candidates = self.catalog.layout.candidate[active]
            if len(set(candidates)) < len(active) or (weights.log_pattern[active] == NEVER).any():
                return False
        sizes = (patterns >= 0).sum(axis=1)
        return not self.pooled or self.max_active is None or int(sizes.sum()) <= self.max_active

    def _is_in_support(self, patterns: np.ndarray, params: dict[str, Any]) -> bool:
        valid = all(np.all((value >= 0) & (value < np.inf)) for value in params.values())
        return valid and self.remembered("legal", [patterns], lambda: self.is_legal(patterns))

    def log_density(self, patterns: np.ndarray, **params: Any) -> float:
        if not self._is_in_support(patterns, params):
            return -np.inf
        weights, priors = self.resolve(params)
        total = sum(
            w.log_pattern[row[row >= 0]].sum() for w, row in zip(weights, patterns, strict=True)
        )
        for i, (pool, prior) in enumerate(zip(self.pools, priors, strict=True)):
            log_size, k = self.log_size(params, i, prior), int((patterns[pool] >= 0).sum())
            total += log_size[k] - prior.log_sums[k] - prior.log_normaliser(log_size)
        return float(total)

    def log_density_gradient(
        self, seed: Any, patterns: np.ndarray, **params: Any
    ) -> dict[str, Any]:
        """With respect to each parameter: that of its logarithm, divided by the parameter."""
        n_pools, n_traits = len(self.pools), len(self.traits)
        candidate = self.catalog.layout.candidate
        shapes = {
            "rate": (n_pools,),
            "size_prior": (n_pools, np.shape(params.get("size_prior", [0]))[-1]),
            "transcript_weights": (n_traits, self.catalog.n_candidates),
            "pattern_weights": (n_traits, len(self.catalog)),
        }
        by_log = {name: np.zeros(shapes[name]) for name in params}
        if not self._is_in_support(patterns, params):
            return by_log
        weights, priors = self.resolve(params)
        for i, (pool, prior) in enumerate(zip(self.pools, priors, strict=True)):
            log_size, k = self.log_size(params, i, prior), int((patterns[pool] >= 0).sum())
            sizes = prior.size_probabilities(log_size)
            if "rate" in params:
                by_log["rate"][i] = k - sizes @ np.arange(len(sizes))
            else:
                by_log["size_prior"][i, : len(sizes)] = np.eye(1, len(sizes), k)[0] - sizes
            if "transcript_weights" in params:
                ends = np.cumsum([len(weights[t].candidates) for t in pool])[:-1]
                for t, part in zip(
                    pool, np.split(prior.weight_gradient(log_size, k), ends), strict=True
                ):
                    by_log["transcript_weights"][t, weights[t].candidates] = part
        for t, row in enumerate(patterns):
            active = row[row >= 0]
            if "transcript_weights" in params:
                by_log["transcript_weights"][t, candidate[active]] += 1
            if "pattern_weights" in params:
                rivals = np.isin(candidate, candidate[active])
                by_log["pattern_weights"][t, rivals] = -np.exp(weights[t].log_within[rivals])
                by_log["pattern_weights"][t, active] += 1
        return {name: seed * by_log[name] / np.maximum(params[name], 1e-300) for name in params}

    def prior_summary(self, params: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        """Prior probabilities of each trait's size (n_traits, slots + 1) and of each of its
        candidates (n_traits, n_candidates)."""
        weights, priors = self.resolve(params)
        sizes = np.zeros((len(self.traits), self.n_slots + 1))
        inclusion = np.zeros((len(self.traits), self.catalog.n_candidates))
        for i, (pool, prior) in enumerate(zip(self.pools, priors, strict=True)):
            chances = prior.size_probabilities(self.log_size(params, i, prior))
            for place, (t, own) in enumerate(zip(pool, prior.inclusion(chances), strict=True)):
                inclusion[t, weights[t].candidates] = own
                marginal = prior.trait_sizes(chances, place)
                sizes[t, : len(marginal)] = marginal
        return sizes, inclusion


def _log_row(values: np.ndarray, row: int) -> np.ndarray:
    """The log of one row of values that may be shared by all rows. A zero becomes negligible."""
    own = values if values.ndim == 1 else values[row if len(values) > 1 else 0]
    return np.log(np.maximum(own, 1e-300))
