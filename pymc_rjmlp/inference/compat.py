"""What differs between PyMC 5 and 6, and the places where we reach into either."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import pymc as pm
import pymc.sampling.mcmc
import pymc.smc.kernels
from pytensor.graph.op import Op

GRADIENT_HOOK = "pullback" if hasattr(Op, "pullback") else "L_op"


def register_step(step_class: type) -> None:
    """Offer a step method for automatic assignment. The lists must change in place."""
    for module in (pm.step_methods, pm):
        methods = vars(module).get("STEP_METHODS")
        if methods is not None and step_class not in methods:
            methods.append(step_class)


def check_samplers(check: Callable[[Any, list[Any] | None], None]) -> None:
    """Call `check(model, steps)` whenever PyMC is about to sample; `steps` is None for SMC.

    PyMC has no hook for a variable to refuse a sampler, so its two entry points are wrapped.
    """
    assign, start_smc = pymc.sampling.mcmc.assign_step_methods, pymc.smc.kernels.SMC_KERNEL.__init__

    @functools.wraps(assign)
    def checked_assign(model: Any, *args: Any, **kwargs: Any) -> Any:
        # PyMC 5's posterior predictive sampling lists observed variables again, which breaks logp.
        for place in reversed(range(len(model.observed_RVs))):
            if model.observed_RVs[place] in model.observed_RVs[:place]:
                del model.observed_RVs[place]
        given, selected = assign(model, *args, **kwargs)
        flatten = pm.step_methods.compound.flatten_steps
        check(model, [method for step in given for method in flatten(step)])
        return given, selected

    @functools.wraps(start_smc)
    def checked_smc(self: Any, *args: Any, **kwargs: Any) -> None:
        if (model := kwargs.get("model") or pm.Model.get_context(error_if_none=False)) is not None:
            check(model, None)
        start_smc(self, *args, **kwargs)

    pymc.sampling.mcmc.assign_step_methods = checked_assign
    pymc.smc.kernels.SMC_KERNEL.__init__ = checked_smc


def ignore_constant_slots() -> None:
    """An unused slot is constant, and ArviZ's R-hat of a constant warns about 0/0."""
    message = "(invalid value|divide by zero) encountered in (scalar )?(true_)?divide"
    warnings.filterwarnings("ignore", message, RuntimeWarning, r"arviz.*\.diagnostics")
