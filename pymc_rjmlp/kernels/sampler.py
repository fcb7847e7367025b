"""One chain of one pool: its start, its tuning and its draws, without PyMC."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pymc_rjmlp.kernels.draws import Draws, advance, new_draws
from pymc_rjmlp.kernels.jit import NEVER
from pymc_rjmlp.kernels.metropolis import Others, list_choices, transfer, uniform_moves
from pymc_rjmlp.kernels.state import Chain
from pymc_rjmlp.kernels.tally import batch_means
from pymc_rjmlp.kernels.tuning import (
    HOT,
    active_patterns,
    as_probability,
    log_promise,
    make_plan,
    set_patterns,
)

TUNING_BATCH = 25
# With 2,000 draws, this variance of one draw's inclusion gives a Monte Carlo error of 0.007. The
# largest of many noisy estimates overstates it, so the error that results is nearer 0.005.
_VARIANCE_PER_DRAW = 0.1
# Work is counted, never timed, so that results repeat. A unit is a nanosecond or two. Less than
# the first bound would not show beside a draw's overhead; tuning never exceeds the second.
_WORK_PER_DRAW = 3e4, 3e6


class Sampler:
    """Runs the chains of a pool's traits, which share `log_size` (see `PoolPrior.table`).

    proposals: "informed", "uniform", or None to keep the structures fixed.
    min_sweeps: the fewest sweeps per draw, whatever tuning finds. Tuning itself takes half as many.
    """

    def __init__(
        self,
        chains: Sequence[Chain],
        log_size: np.ndarray,
        rng: np.random.Generator,
        *,
        min_active: int = 0,
        proposals: str | None = "informed",
        min_sweeps: int = 1,
    ) -> None:
        self.chains, self.log_size, self.rng = chains, log_size, rng
        self.min_active, self.proposals, self.min_sweeps = min_active, proposals, min_sweeps
        self.n_sweeps = max(2 if proposals == "informed" else 20, min_sweeps // 2)
        self.promise = [np.zeros(len(chain.plan.place)) for chain in chains]
        self.inclusion = [np.zeros(len(chain.plan.place)) for chain in chains]
        self.work_per_draw = 0.0
        self._choices = [list_choices(chain) for chain in chains if proposals == "uniform"]
        self._window: list[list[Draws]] = []
        self._n_tuned = self._n_plans = 0

    def draw(self, n_draws: int, n_sweeps: int | None = None) -> list[Draws]:
        """The next draws of each trait."""
        n_sweeps = self.n_sweeps if n_sweeps is None else n_sweeps
        out = [new_draws(chain, n_draws) for chain in self.chains]
        informed, n_traits = self.proposals == "informed", len(self.chains)
        if n_traits == 1 and not self._choices:
            advance(self._turn_of(0), self.rng, informed, n_sweeps, out[0])
            return out
        for i in range(n_draws):
            for _ in range(n_traits if n_traits > 1 and self.proposals else 0):
                giver, taker = self.rng.choice(n_traits, 2, replace=False)
                transfer(self.chains[giver], self.chains[taker], self.rng, self.min_active)
            for t in range(n_traits):
                chain = self._turn_of(t)
                if self._choices:
                    self._move_uniformly(t, n_sweeps)
                one = Draws(*(array[i : i + 1] for array in out[t]))
                advance(chain, self.rng, informed, n_sweeps if informed else 1, one)
        return out

    def _other_sizes(self, t: int) -> list[int]:
        return [int(c.structure.n["active"]) for u, c in enumerate(self.chains) if u != t]

    def _turn_of(self, t: int) -> Chain:
        """A trait's chain, with its size prior given the other traits as they stand."""
        chain = self.chains[t]
        table = self.log_size[sum(self._other_sizes(t)) :][: len(chain.log_size) - 2]
        chain.log_size[:] = NEVER
        chain.log_size[self.min_active : len(table)] = table[self.min_active :]
        return chain

    def _move_uniformly(self, t: int, n_sweeps: int) -> None:
        sizes = self._other_sizes(t)
        others = Others(
            q=sum(len(c.start) - 1 for u, c in enumerate(self._choices) if u != t),
            k=sum(sizes),
            q_d=sum(size for size in sizes if size > self.min_active),
        )
        limits = self.log_size, others, self.min_active
        uniform_moves(self.chains[t], self.rng, self._choices[t], *limits, n_sweeps)

    def start(
        self,
        promise: Sequence[np.ndarray],
        given: np.ndarray | None = None,
        inclusion: Sequence[np.ndarray] | None = None,
    ) -> None:
        """Start from `given` (n_traits, slots), or else from a few random promising patterns, so
        that chains set out for different modes. `inclusion` is what an earlier run has seen."""
        self.promise = list(promise)
        if inclusion is not None:
            self.inclusion, self._n_plans = list(inclusion), 2
        allowed = np.flatnonzero(self.log_size > NEVER)
        spare = allowed[-1] - self.min_active * len(self.chains)
        needed = allowed[0] - self.min_active * len(self.chains)
        for t, chain in enumerate(self.chains):
            if given is not None:
                patterns = given[t][given[t] >= 0]
            else:
                room = min(spare, len(chain.log_size) - 3 - self.min_active)
                extra = min(room, max(needed, int(self.rng.integers(4))))
                spare, needed = spare - extra, needed - extra
                patterns = _random_patterns(chain, promise[t], self.min_active + extra, self.rng)
            set_patterns(chain, patterns)
            if self.proposals == "informed":
                make_plan(chain, promise[t], None if inclusion is None else inclusion[t])
            else:
                make_plan(chain, np.zeros(len(promise[t])))

    def climb(self, search_pairs: bool = False) -> None:
        """Alternate surveys and sweeps until no pattern outside the plan would be a clear gain."""
        for turn in range(40):
            surprised = False
            for t, chain in enumerate(self.chains):
                ratios = log_promise(self._turn_of(t), self.rng)
                cold = chain.plan.place < 0
                if search_pairs and not (ratios[cold] > 2).any():
                    anchors = np.argsort(-ratios)[:2048]
                    anchors = anchors[ratios[anchors] > NEVER / 2]
                    ratios = log_promise(chain, self.rng, anchors)
                surprised |= bool((ratios[cold] > 2).any())
                self.promise[t] = as_probability(ratios)
                make_plan(chain, self.promise[t])
            if turn > 0 and not surprised:
                return
            for _ in range(3):
                self.draw(1, 3)
                for chain, promise in zip(self.chains, self.promise, strict=True):
                    make_plan(chain, promise)

    def tune(self, n_draws: int) -> list[Draws]:
        """Draws during tuning. The plan is made anew after 25, 50, 100, 200 … of them."""
        batches, rest = divmod(self._n_tuned, TUNING_BATCH)
        if batches and not rest and batches.bit_count() == 1 and self.proposals == "informed":
            self._replan()
        self._window.append(self.draw(n_draws))
        self._n_tuned += n_draws
        return self._window[-1]

    def _window_means(self, trait: int, length: int | None) -> tuple[np.ndarray, np.ndarray]:
        visited = np.concatenate([draws[trait].visited for draws in self._window])
        mass = np.concatenate([draws[trait].mass for draws in self._window])
        n_batches = 1 if length is None else len(mass) // length
        return batch_means(visited, mass, np.arange(len(mass)) * n_batches // len(mass))

    def _replan(self) -> None:
        self._n_plans += 1
        for t, chain in enumerate(self.chains):
            seen, means = self._window_means(t, None)
            # A mode that was once seen stays in the plan.
            self.inclusion[t] = self.inclusion[t] * (1 - 1 / self._n_plans)
            self.inclusion[t][seen] += means[0] / self._n_plans
            latest = as_probability(log_promise(self._turn_of(t), self.rng))
            self.promise[t] = np.maximum(0.8 * self.promise[t], latest)
            make_plan(chain, self.promise[t], self.inclusion[t])
            chain.block.n["effort"] = 0.0
        self._window.clear()

    def explore(self) -> None:
        """Survey from several structures of a short run, to find the modes next to this one."""
        for _ in range(4):
            self._window.append(self.draw(4, 10))
            self._replan()

    def stop_tuning(self) -> None:
        """Choose the sweeps per draw that make the noisiest inclusion precise, within a budget."""
        n_draws = sum(len(draws[0].mass) for draws in self._window)
        if n_draws >= TUNING_BATCH and self.proposals is not None:
            length = max(5, n_draws // 12)
            variance = max(
                self._window_means(t, length)[1].var(axis=0, ddof=1).max(initial=0.0) * length
                for t in range(len(self.chains))
            )
            work = np.mean([chain.block.n["effort"] for chain in self.chains]) / n_draws + 500.0
            growth = np.clip(variance / _VARIANCE_PER_DRAW, *np.divide(_WORK_PER_DRAW, work))
            before = self.n_sweeps
            self.n_sweeps = max(self.min_sweeps, round(before * growth))
            self.work_per_draw = float(work * self.n_sweeps / before)
        self.n_sweeps = max(self.n_sweeps, self.min_sweeps)
        self._window.clear()
        for chain in self.chains:
            chain.tally.moves[:] = 0

    @property
    def patterns(self) -> list[np.ndarray]:
        return [active_patterns(chain) for chain in self.chains]


def _random_patterns(
    chain: Chain, promise: np.ndarray, n: int, rng: np.random.Generator
) -> np.ndarray:
    """Up to n patterns of different candidates, mostly promising ones."""
    weight = (np.minimum(promise, HOT) ** 2 + 1e-12) * (chain.menu.log_weight > NEVER / 2)
    chosen: list[Any] = []
    while len(chosen) < n and weight.any():
        cumulative = weight.cumsum()
        chosen.append(np.searchsorted(cumulative, rng.random() * cumulative[-1], side="right"))
        weight[chain.menu.candidate == chain.menu.candidate[chosen[-1]]] = 0.0
    return np.array(chosen, np.int64)
