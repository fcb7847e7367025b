"""One chain of one pool: its start, its tuning and its draws, without PyMC."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pymc_rjmlp.kernels.draws import Draws, advance, new_draws, set_patterns
from pymc_rjmlp.kernels.jit import NEVER
from pymc_rjmlp.kernels.leads import Leads
from pymc_rjmlp.kernels.metropolis import Others, list_choices, transfer, uniform_moves
from pymc_rjmlp.kernels.state import Chain, active_patterns
from pymc_rjmlp.kernels.survey import ALONE, log_ratios
from pymc_rjmlp.kernels.tally import batch_means
from pymc_rjmlp.kernels.tuning import HOT, make_plan

TUNING_BATCH = 25
_LEAST_SWEEPS = 3
_SURPRISE = 2.0  # the log posterior ratio of a clear gain
_N_ANCHORS = 4096  # in the search for pairs that mask each other
_SURVEYED = 20_000  # patterns rated per plan of the pilot, if a survey rates fewer
# With 1,000 draws, this variance of one draw's inclusion gives a Monte Carlo error of 0.006.
_VARIANCE_PER_DRAW = 0.04
# Work is counted, never timed, so that results repeat. A unit is about a nanosecond. Less than the
# first bound would not show beside a draw's overhead; tuning never exceeds the second.
_WORK_PER_DRAW = 1.5e4, 5e6


class Sampler:
    """Runs the chains of a pool's traits, which share `log_size` (see `PoolPrior.table`).

    proposals: "informed", "uniform", or None to keep the structures fixed.
    min_sweeps: the fewest sweeps per draw, whatever tuning finds. Tuning itself takes half as many.
    max_work: the most work per draw, which overrules that.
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
        max_work: float = np.inf,
    ) -> None:
        self.chains, self.log_size, self.rng = chains, log_size, rng
        self.min_active, self.proposals, self.min_sweeps = min_active, proposals, min_sweeps
        self.n_sweeps = max(_LEAST_SWEEPS if proposals == "informed" else 20, min_sweeps // 2)
        self.leads = [Leads.none(len(chain.plan.place)) for chain in chains]
        self.work_per_draw, self.max_work = 0.0, max_work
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

    def start(self, leads: Sequence[Leads], given: np.ndarray | None = None) -> None:
        """Start from `given` (n_traits, slots), or else from a few random promising patterns, so
        that chains set out for different modes."""
        self.leads = list(leads)
        self._n_plans = 2 if any(own.inclusion.any() for own in leads) else 0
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
                patterns = _random_patterns(
                    chain, leads[t].promise, self.min_active + extra, self.rng
                )
            set_patterns(chain, patterns)
            make_plan(
                chain,
                leads[t] if self.proposals == "informed" else Leads.none(len(chain.plan.place)),
            )

    def climb(self, search_pairs: bool = False) -> None:
        """Alternate surveys and sweeps until no pattern outside the plan would be a clear gain."""
        for turn in range(40):
            surprised = False
            for t, chain in enumerate(self.chains):
                ratios, cold = log_ratios(self._turn_of(t), self.rng), chain.plan.place < 0
                if search_pairs and turn > 0 and not (ratios[:, cold] > _SURPRISE).any():
                    anchors = np.argsort(-ratios[ALONE])[:_N_ANCHORS]
                    ratios = log_ratios(
                        chain, self.rng, anchors[ratios[ALONE, anchors] > NEVER / 2]
                    )
                surprised |= bool((ratios[:, cold] > _SURPRISE).any())
                self.leads[t] = Leads.of_survey(ratios)._replace(inclusion=self.leads[t].inclusion)
                self._plan_here(t)
            if turn > 0 and not surprised:
                return
            for _ in range(2):
                self.draw(1, 5)
                for t in range(len(self.chains)):
                    self._plan_here(t)

    def _plan_here(self, t: int) -> None:
        """Plan as if the present structure were certain."""
        leads, chain = self.leads[t], self.chains[t]
        here = np.bincount(active_patterns(chain), minlength=len(leads.promise)).astype(float)
        make_plan(chain, leads._replace(inclusion=here))

    def tune(self, n_draws: int) -> list[Draws]:
        """Draws during tuning. The plan is made anew after 25, 50, 100, 200 … of them."""
        batches, rest = divmod(self._n_tuned, TUNING_BATCH)
        if batches and not rest and batches.bit_count() == 1 and self.proposals == "informed":
            self._replan([self._survey()])
        self._window.append(self.draw(n_draws))
        self._n_tuned += n_draws
        return self._window[-1]

    def _window_means(self, trait: int, length: int | None) -> tuple[np.ndarray, np.ndarray]:
        visited = np.concatenate([draws[trait].visited for draws in self._window])
        mass = np.concatenate([draws[trait].mass for draws in self._window])
        n_batches = 1 if length is None else len(mass) // length
        return batch_means(visited, mass, np.arange(len(mass)) * n_batches // len(mass))

    def _survey(self) -> list[Leads]:
        traits = range(len(self.chains))
        return [Leads.of_survey(log_ratios(self._turn_of(t), self.rng)) for t in traits]

    def _replan(self, surveys: list[list[Leads]]) -> None:
        self._n_plans += 1
        for t, chain in enumerate(self.chains):
            seen, means = self._window_means(t, None)
            # A mode that was once seen stays in the plan.
            inclusion = self.leads[t].inclusion * (1 - 1 / self._n_plans)
            inclusion[seen] += means[0] / self._n_plans
            self.leads[t] = self.leads[t].after_surveys([own[t] for own in surveys], inclusion)
            make_plan(chain, self.leads[t])
            chain.block.n["effort"] = 0.0
        self._window.clear()

    def explore(self) -> None:
        """Survey from many structures of a short run, to find the modes next to this one."""
        n_surveys = int(np.clip(_SURVEYED // len(self.leads[0].promise), 1, 4))
        for _ in range(3):
            surveys = []
            for _ in range(n_surveys):
                self._window.append(self.draw(1, 64 // n_surveys))
                surveys.append(self._survey())
            self._replan(surveys)

    def stop_tuning(self) -> None:
        """Choose the sweeps per draw that make the noisiest inclusion precise, within a budget."""
        n_draws = sum(len(draws[0].mass) for draws in self._window)
        if n_draws >= TUNING_BATCH and self.proposals is not None:
            length, variance = max(5, n_draws // 12), 0.0
            for t in range(len(self.chains)):
                seen, means = self._window_means(t, length)
                # In so short a window, one stay of a rare pattern would pass for slow mixing.
                usual = means[:, self.leads[t].inclusion[seen] > 0.05]
                variance = max(variance, usual.var(axis=0, ddof=1).max(initial=0.0) * length)
            work = np.mean([chain.block.n["effort"] for chain in self.chains]) / n_draws + 500.0
            growth = np.clip(variance / _VARIANCE_PER_DRAW, *np.divide(_WORK_PER_DRAW, work))
            before = self.n_sweeps
            wanted = max(self.min_sweeps, round(before * growth))
            self.n_sweeps = max(int(min(wanted, before * self.max_work / work)), _LEAST_SWEEPS)
            self.work_per_draw = float(work * self.n_sweeps / before)
        else:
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
