"""The step's work on one `Patterns` variable and the regression that depends on it."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from pymc_rjmlp.data.targets import Cohorts
from pymc_rjmlp.inference.graph import Reader, Variable, params_of, part_of
from pymc_rjmlp.inference.structure_prior import WEIGHTS, StructurePrior
from pymc_rjmlp.kernels.draws import LOG_EVIDENCE, SPARE_VISITED, Draws
from pymc_rjmlp.kernels.leads import Leads
from pymc_rjmlp.kernels.pilot import Pilot
from pymc_rjmlp.kernels.sampler import TUNING_BATCH, Sampler
from pymc_rjmlp.kernels.state import Chain, new_chain

Point = dict[str, np.ndarray]
STATS = ("visited", "mass", "acceptance", "log_evidence", "sweeps", "work")
_WORK_PER_BATCH = 2e8


class Runner:
    """Samples a structure from its prior. Subclasses add a likelihood.

    When no other step's variable feeds into it, it works ahead in batches, which spares Python's
    overhead. Every pool has random streams of its own, keyed by its traits' names, so that no
    result depends on the batches or on which other traits are in the run.

    variables: what this runner updates, by part.
    """

    def __init__(
        self,
        model: Any,
        patterns: Variable,
        prior: StructurePrior,
        options: dict[str, Any],
        variables: dict[str, Variable] | None = None,
        expressions: dict[str, Variable] | None = None,
    ) -> None:
        self.prior, self.options, self.name = prior, options, patterns.name
        self.variables, expressions = dict(variables or {}), dict(expressions or {})
        if patterns in model.free_RVs:
            self.variables["patterns"] = patterns
            expressions |= params_of(patterns)
        else:
            expressions["patterns"] = model.rvs_to_values.get(patterns, patterns)
            if patterns in model.observed_RVs:
                expressions |= params_of(patterns)
        for name, variable in list(expressions.items()):
            op = part_of(variable)
            if op and op.part == name and variable in model.free_RVs and self.owns(op.law):
                self.variables[name] = expressions.pop(name)
        self.expressions, self._rate_is_loose = expressions, False
        self.reader = Reader(model, expressions)
        self.chains: list[Chain] = []
        self.stat_names = {key: f"{self.name}_{key}" for key in STATS}

    def owns(self, law: Any) -> bool:
        return law is self.prior

    def loose_rate(self, rate: Variable) -> None:
        """Take on the default rate of a structure that an intervention has fixed."""
        self.variables["rate"], self._rate_is_loose = rate, True

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"samplers": [], "chains": [], "_queue": iter(())}

    def begin(self, entropy: int, point: Point) -> None:
        """Start a new Markov chain."""
        prior, params = self.prior, self.reader(point)
        given = point[self.name] if "patterns" in self.variables else params["patterns"]
        given = np.asarray(given, dtype=np.int64).reshape(len(prior.traits), -1)
        if not prior.is_legal(given):
            raise ValueError(
                f"{self.name!r} cannot be {given.tolist()}. Each trait needs sorted numbers of "
                "patterns on offer to it, of different transcripts, padded with -1."
            )
        is_free = "patterns" in self.variables
        disperse = is_free and np.array_equal(given, prior.start_patterns())
        self.n_slots = given.shape[1]
        self.chains = self.new_chains(params)
        self.samplers = []
        self.streams: dict[Any, np.random.Generator] = {}
        for pool in prior.pools:
            names = "\0".join(prior.traits[t] for t in pool).encode()
            key = int.from_bytes(hashlib.sha256(names).digest()[:8])
            moves, *others = np.random.default_rng([entropy, key]).spawn(2 + len(pool))
            self.streams |= dict(zip([("rate", pool[0]), *pool], others, strict=True))
            turn = self.options["rounds"].get(prior.traits[pool[0]])
            sampler = self.new_sampler(
                [self.chains[t] for t in pool],
                np.zeros(0),
                moves,
                min_active=prior.min_active,
                proposals=self.options["proposals"] if is_free else None,
                min_sweeps=turn.sweeps if turn else self.options["min_sweeps"],
                max_work=turn.max_work if turn else np.inf,
            )
            self.samplers.append(sampler)
        self.apply(params)
        for pool, sampler in zip(prior.pools, self.samplers, strict=True):
            sampler.start([self._leads(t) for t in pool], None if disperse else given[pool])
            if sampler.proposals == "informed" and self.needs_climb(pool):
                sampler.climb()
        self._queue: Iterator[tuple[Point, Point]] = iter(())
        self._tuning = True

    def new_chains(self, params: Point) -> list[Chain]:
        """An empty chain per trait. Without a likelihood, its evidence is one."""
        catalog = self.prior.catalog
        design = Cohorts(catalog)[np.ones(len(catalog.study.individuals), bool)].plain
        weights, _ = self.prior.resolve(params)
        return [
            new_chain(
                design.gram, design.menu(own.log_pattern), design.new_response(), cap, design.width
            )
            for own, cap in zip(weights, self.prior.caps, strict=True)
        ]

    def new_sampler(self, *args: Any, **kwargs: Any) -> Sampler:
        return Sampler(*args, **kwargs)

    def pilot(self, t: int) -> Pilot:
        """What is known of a trait's patterns before the chain starts."""
        return Pilot.none(len(self.prior.catalog))

    def _leads(self, t: int) -> Leads:
        """From a trait's pilot, and from earlier runs."""
        leads, turn = self.pilot(t).leads, self.options["rounds"].get(self.prior.traits[t])
        for run in turn.runs if turn else ():
            leads = leads.after_run(*(run[key].to_numpy() for key in ("pattern", "pip", "mcse")))
        return leads

    def needs_climb(self, pool: list[int]) -> bool:
        """Whether the pilot may be a poor guide."""
        return True

    def apply(self, params: Point) -> None:
        """Give the kernels the current values of other steps' variables."""
        weights, self._priors = self.prior.resolve(params)
        for i, (sampler, prior) in enumerate(zip(self.samplers, self._priors, strict=True)):
            sampler.log_size = prior.table(self.prior.log_size(params, i, prior))
        if any(name in params for name in WEIGHTS):
            for chain, own in zip(self.chains, weights, strict=True):
                chain.menu.log_weight[:] = own.log_pattern

    def step(self, point: Point, tuning: bool) -> tuple[Point, Point]:
        """The next values of `variables` by name, and the next statistics."""
        if self._tuning and not tuning:
            self._tuning, self._queue = False, iter(())
            for sampler in self.samplers:
                sampler.stop_tuning()
        if (ready := next(self._queue, None)) is None:
            if self.reader.inputs:
                self.apply(self.reader(point))
            self._queue = self._work(self.batch_size())
            ready = next(self._queue)
        return ready

    def batch_size(self) -> int:
        if self.reader.inputs:
            return 1
        if self._tuning:
            return TUNING_BATCH
        work = sum(sampler.work_per_draw * len(sampler.chains) for sampler in self.samplers)
        work /= np.sqrt(len(self.chains))  # many traits have much overhead to spare
        return next((n for n in (250, 50, 10) if n * work < _WORK_PER_BATCH), 1)

    def _work(self, n: int) -> Iterator[tuple[Point, Point]]:
        draws = [d for s in self.samplers for d in (s.tune(n) if self._tuning else s.draw(n))]
        values = {"patterns": stack([d.patterns for d in draws], self.n_slots, -1)}
        sizes = (values["patterns"] >= 0).sum(axis=2)
        if self.options["check_room"] and not self._tuning:
            self._check_room(sizes.max(axis=0))
        if "rate" in self.variables:
            rates = [
                self.streams["rate", pool[0]].exponential(size=n)
                if self._rate_is_loose
                else prior.exponential_rate.draw(
                    sizes[:, pool].sum(axis=1), self.streams["rate", pool[0]]
                )
                for pool, prior in zip(self.prior.pools, self._priors, strict=True)
            ]
            values["rate"] = rates[0] if self.prior.pooled else np.column_stack(rates)
        values |= self.complete(draws)
        width = self.prior.n_slots + SPARE_VISITED
        of_trait = [sampler for sampler in self.samplers for _ in sampler.chains]
        stats = {
            "visited": stack([d.visited for d in draws], width, -1),
            "mass": stack([d.mass for d in draws], width, 0),
            "acceptance": np.stack([d.acceptance for d in draws], axis=1),
            "log_evidence": np.column_stack([d.scalars[:, LOG_EVIDENCE] for d in draws]),
            "sweeps": np.tile([sampler.n_sweeps for sampler in of_trait], (n, 1)),
            "work": np.tile([sampler.work_per_draw for sampler in of_trait], (n, 1)),
        }
        named = [(variable.name, values[part]) for part, variable in self.variables.items()]
        # PyMC stacks a vector statistic along its first axis, so that axis has length one.
        return (
            (
                {name: value[i, ...] for name, value in named},
                {self.stat_names[key]: value[i : i + 1] for key, value in stats.items()},
            )
            for i in range(n)
        )

    def complete(self, draws: list[Draws]) -> Point:
        """The likelihood's variables for these draws, by part: (n_draws, n_traits, …)."""
        return {}

    def _check_room(self, sizes: np.ndarray) -> None:
        prior = self.prior
        for trait, size, cap, is_room in zip(
            prior.traits, sizes, prior.caps, prior.is_room, strict=True
        ):
            if is_room and size == cap and "patterns" in self.variables:
                raise ValueError(
                    f"The trait {trait!r} filled all {cap} slots of {self.name!r}, which biases "
                    f"its posterior. Give rj.Patterns more, such as slots={3 * cap}."
                )


def stack(arrays: list[np.ndarray], n_slots: int, fill: int) -> np.ndarray:
    """Per-trait arrays (n_draws, own slots, …) as one (n_draws, n_traits, n_slots, …)."""
    first = arrays[0]
    out = np.full((len(first), len(arrays), n_slots, *first.shape[2:]), fill, first.dtype)
    for t, array in enumerate(arrays):
        out[:, t, : array.shape[1]] = array[:, :n_slots]
    return out
