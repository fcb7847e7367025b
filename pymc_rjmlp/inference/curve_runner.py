"""The step's work on a `CurveRegression`."""

from typing import Any

import numpy as np

from pymc_rjmlp.inference.curve_likelihood import PARTS, CurveLikelihood
from pymc_rjmlp.inference.graph import Variable, params_of
from pymc_rjmlp.inference.runner import Point, Runner
from pymc_rjmlp.kernels.draws import Draws
from pymc_rjmlp.kernels.pilot import Pilot
from pymc_rjmlp.kernels.sampler import TUNING_BATCH
from pymc_rjmlp.kernels.state import Chain
from pymc_rjmlp.timecourse.sampler import CurveSampler


class CurveRunner(Runner):
    def __init__(self, model: Any, outcome: Variable, options: dict[str, Any]) -> None:
        self.law: CurveLikelihood = outcome.owner.op.law
        params = params_of(outcome)
        if params["effects"] in model.free_RVs:
            params |= params_of(params["effects"])
        for part in PARTS:
            if params.get(part) not in model.free_RVs:
                raise ValueError(
                    f"A variable of {outcome.name!r} is fixed or observed, but the sampler draws "
                    "them together. Use the options length_scale=, magnitude= and residuals=."
                )
        variables = {part: params[part] for part in PARTS}
        super().__init__(model, params["patterns"], self.law.prior, options, variables)

    def new_chains(self, params: Point) -> list[Chain]:
        (weights,), _ = self.prior.resolve(params)
        return [self.law.target.problem.new_chain(weights.log_pattern, self.prior.caps[0])]

    def new_sampler(self, *args: Any, **kwargs: Any) -> CurveSampler:
        self._sampler = CurveSampler(self.law.target.problem, *args, **kwargs)
        return self._sampler

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_sampler": None}

    def pilot(self, t: int) -> Pilot:
        return self.law.target.pilot

    def needs_climb(self, pool: list[int]) -> bool:
        return False

    def batch_size(self) -> int:
        return 1 if self.reader.inputs else TUNING_BATCH

    def complete(self, draws: list[Draws]) -> Point:
        parts, (_, *shape) = dict(self._sampler.parts), self.law.start_coefficients().shape
        coefficients = np.zeros((len(parts["coefficients"]), *shape))
        coefficients[:, self.law.target.cohort.kept] = parts["coefficients"]
        parts["coefficients"] = coefficients
        return {part: values[:, None] for part, values in parts.items()}
