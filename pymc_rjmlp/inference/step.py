"""`ReversibleJump`: the step method that PyMC assigns to every variable of ours."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
from pymc.step_methods.compound import BlockedStep, Competence, StepMethodState
from pymc.step_methods.state import dataclass_state
from pytensor.graph.traversal import ancestors

from pymc_rjmlp.inference import compat
from pymc_rjmlp.inference.curve_likelihood import CurveLikelihood
from pymc_rjmlp.inference.curve_runner import CurveRunner
from pymc_rjmlp.inference.graph import Variable, params_of, part_of
from pymc_rjmlp.inference.likelihood import Likelihood
from pymc_rjmlp.inference.rounds import Round
from pymc_rjmlp.inference.runner import Point, Runner
from pymc_rjmlp.inference.scalar_runner import ScalarRunner

RUNNERS: dict[type, Any] = {Likelihood: ScalarRunner, CurveLikelihood: CurveRunner}


@dataclass_state
class ReversibleJumpState(StepMethodState):
    tune: bool


class ReversibleJump(BlockedStep):
    """Moves A, D, C and M under the collapsed likelihood, then conjugate Gibbs draws (move R).

    `pm.sample()` assigns it by itself, and passes it options as `pm.sample(rjmlp={...})`.

    Parameters
    ----------
    proposals
        "informed", or "uniform" for the source report's moves. Both sample the same posterior.
    min_sweeps
        The fewest sweeps per draw. Tuning chooses as many as give a Monte Carlo error of about
        0.006 in 1,000 draws, but can overlook a slow mode.
    rounds
        By trait, `rj.fit`'s budget and what its earlier rounds saw. The posterior stays the same.
    check_room
        Stop with an error if a trait fills all of its slots.
    """

    name = "rjmlp"
    default_tune_steps = 200
    _state_class = ReversibleJumpState

    def __init__(
        self,
        vars: Any = None,
        *,
        proposals: str = "informed",
        min_sweeps: int = 1,
        rounds: Mapping[str, Round] | None = None,
        check_room: bool = True,
        model: Any = None,
        rng: Any = None,
        initial_point: Any = None,
        compile_kwargs: Any = None,
        blocked: bool = True,
    ) -> None:
        model = pm.modelcontext(model)
        if proposals not in ("informed", "uniform"):
            raise ValueError(f"proposals is {proposals!r}, but must be 'informed' or 'uniform'.")
        options = {
            "proposals": proposals,
            "min_sweeps": min_sweeps,
            "rounds": rounds or {},
            "check_room": check_room,
        }
        self.runners = _runners(model, options)
        own = [variable for runner in self.runners for variable in runner.variables.values()]
        _refuse_other_uses(model, self.runners, own)
        self.vars = [model.rvs_to_values[variable] for variable in own]
        names = [name for runner in self.runners for name in runner.stat_names.values()]
        self.stats_dtypes_shapes = dict.fromkeys(names, (object, None))
        self.stats_dtypes = [dict.fromkeys(names, object)]
        self.tune = True
        self.rng = np.random.default_rng(rng)
        self._chain_rng: np.random.Generator | None = None
        compat.ignore_constant_slots()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_chain_rng": None}

    def step(self, point: Point) -> tuple[Point, list[Point]]:
        if self.rng is not self._chain_rng:  # PyMC hands each chain a generator of its own
            self._chain_rng = self.rng
            for runner in self.runners:
                runner.begin(int(self.rng.integers(2**62)), point)
        point, stats = dict(point), {}
        for runner in self.runners:
            values, own_stats = runner.step(point, self.tune)
            point.update(values)
            stats.update(own_stats)
        return point, [stats]

    @staticmethod
    def competence(var: Variable, has_grad: bool = False) -> Competence:
        return Competence.IDEAL if part_of(var) else Competence.INCOMPATIBLE

    @staticmethod
    def _make_progressbar_update_functions() -> tuple[Any]:
        return (lambda stats: {},)


def outcomes(model: Any) -> list[Variable]:
    """The model's regressions."""
    found = dict.fromkeys(model.observed_RVs)
    return [rv for rv in found if (op := part_of(rv)) and op.part == "outcome"]


def _runners(model: Any, options: dict[str, Any]) -> list[Runner]:
    runners = [RUNNERS[type(rv.owner.op.law)](model, rv, options) for rv in outcomes(model)]
    claimed = {params_of(rv)["patterns"] for rv in outcomes(model)}
    for rv in model.free_RVs:
        if (op := part_of(rv)) and op.part == "patterns" and rv not in claimed:
            runners.append(Runner(model, rv, op.law, options))
    owned = {variable for runner in runners for variable in runner.variables.values()}
    for rv in model.free_RVs:
        if (op := part_of(rv)) and rv not in owned:
            # What an intervention has cut loose is drawn from its prior, like any such variable.
            owner = next((runner for runner in runners if runner.owns(op.law)), None)
            if owner is None or op.part != "rate" or "rate" in owner.expressions:
                raise ValueError(
                    f"{rv.name!r} has lost the regression that it belongs to, so it cannot be "
                    "sampled. Use prior or posterior predictive sampling with this model."
                )
            owner.loose_rate(rv)
    if not runners:
        raise ValueError("rj.ReversibleJump needs a model with an rj.Patterns variable.")
    return runners


def _refuse_other_uses(model: Any, runners: list[Runner], own: list[Variable]) -> None:
    """Collapsed moves would silently ignore any other term that depends on our variables."""
    names = {x: rv.name for rv in own for x in (rv, model.rvs_to_values[rv])}
    terms = [(f"The Potential {x.name!r}", [x]) for x in model.potentials]
    terms += [(repr(rv.name), rv.owner.inputs) for rv in model.basic_RVs if not part_of(rv)]
    terms += [
        (f"The {key} given with {runner.name!r}", [expression])
        for runner in runners
        for key, expression in runner.expressions.items()
    ]
    for label, graph in terms:
        for ancestor in ancestors(graph, blockers=model.basic_RVs):
            if ancestor in names:
                raise ValueError(
                    f"{label} depends on {names[ancestor]!r}, and rj.ReversibleJump cannot honour "
                    "that. Put prior knowledge in rate=, size_prior=, transcript_weights=, "
                    "pattern_weights=, g= or noise_prior=, and other terms of the mean in offset=."
                )


def _refuse_other_samplers(model: Any, steps: list[Any] | None) -> None:
    own = {model.rvs_to_values[rv] for rv in model.free_RVs if part_of(rv)}
    if own and steps is None:
        raise ValueError("SMC cannot sample rj.Patterns. Use pm.sample().")
    for step in steps or ():
        taken = sorted(value.name for value in own & set(step.vars))
        if taken and not isinstance(step, ReversibleJump):
            raise ValueError(
                f"{type(step).__name__} was given {', '.join(map(repr, taken))}, which only "
                "rj.ReversibleJump can sample. Leave step= out, or name only your own variables."
            )


compat.register_step(ReversibleJump)
compat.check_samplers(_refuse_other_samplers)
