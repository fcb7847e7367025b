"""The step's work on a `Regression`: collapsed moves, and then move R."""

from typing import Any

import numpy as np

from pymc_rjmlp.inference.graph import Variable, params_of
from pymc_rjmlp.inference.likelihood import Likelihood
from pymc_rjmlp.inference.runner import Point, Runner, stack
from pymc_rjmlp.kernels.draws import DEFICIT, SIGMA2, Draws, G
from pymc_rjmlp.kernels.pilot import Pilot, default_chain, restart
from pymc_rjmlp.kernels.state import Chain


class ScalarRunner(Runner):
    def __init__(self, model: Any, outcome: Variable, options: dict[str, Any]) -> None:
        self.law: Likelihood = outcome.owner.op.law
        params = params_of(outcome)
        variables = {part: params.pop(part) for part in ("effects", "sigma2", "coefficients")}
        for part, variable in variables.items():
            if variable not in model.free_RVs:
                raise ValueError(
                    f"'{outcome.name}_{part}' is fixed or observed, but the sampler integrates it "
                    "out. Fix it for predictive sampling only; a known term belongs in offset=."
                )
        patterns = params.pop("patterns")
        params |= params_of(variables["sigma2"])
        params |= {"g": params_of(variables["effects"])["g"], "y": model.rvs_to_values[outcome]}
        super().__init__(model, patterns, self.law.prior, options, variables, params)

    def owns(self, law: Any) -> bool:
        return law is self.prior or law is self.law

    def new_chains(self, params: Point) -> list[Chain]:
        """Those that run one after another in a process share memory, and cross-products."""
        for chain in self.chains:
            restart(chain)
        if self.chains:
            return self.chains
        weights, _ = self.prior.resolve(params)
        self._values = np.full(self.law.observed.shape, np.nan)
        self._loadings = [np.zeros(0)] * len(weights)
        parts = zip(self.law.targets, weights, self.prior.caps, strict=True)
        return [default_chain(t.design, t.design.new_response(), own, cap) for t, own, cap in parts]

    def pilot(self, t: int) -> Pilot:
        return self.law.targets[t].pilot

    def needs_climb(self, pool: list[int]) -> bool:
        targets = self.law.targets
        return any((self._values[:, t] != targets[t].values).any() for t in pool)

    def apply(self, params: Point) -> None:
        super().apply(params)
        values = (self.law.as_matrix(params["y"]) - params.get("offset", 0.0)) * self.law.observed
        for t in np.flatnonzero((values != self._values).any(axis=0)):
            target = self.law.targets[t]
            rotated = target.coordinates(values[:, t])[None]
            self._loadings[t] = target.design.respond(self.chains[t].response, rotated)[0]
        self._values = values
        for name in {"g", "nu", "gamma"} & set(params):
            for chain, value in zip(
                self.chains, np.broadcast_to(params[name], len(self.chains)), strict=True
            ):
                chain.prior[name] = value
                if name == "g":
                    chain.prior["g_shape"] = 0.0

    def complete(self, draws: list[Draws]) -> Point:
        """Finish move R: share effects among copies, then draw the intercept and covariates."""
        n, layout = len(draws[0].scalars), self.prior.catalog.layout
        coefficients = np.zeros((n, len(draws), 1 + self.prior.catalog.study.covariates.shape[1]))
        for t, (target, own) in enumerate(zip(self.law.targets, draws, strict=True)):
            design = target.design
            columns = layout.columns_of(own.patterns, design.width).reshape(n, -1)
            effects = own.effects.reshape(n, -1)
            spans: dict[bytes, Any] = {}
            for i in np.flatnonzero(own.scalars[:, DEFICIT]):
                present, key = columns[i] >= 0, columns[i].tobytes()
                if key not in spans:
                    spans[key] = design.span(columns[i, present])
                effects[i, present] = spans[key].share(effects[i, present])
            noise = self.streams[t].normal(size=(n, len(design.basis)))
            loading = self._loadings[t] + np.sqrt(own.scalars[:, SIGMA2, None]) * noise
            coefficients[:, t, target.cohort.kept] = design.covariate_effects(
                loading, columns, effects
            )
        return {
            "effects": stack([own.effects for own in draws], self.n_slots, 0),
            "sigma2": np.column_stack([own.scalars[:, SIGMA2] for own in draws]),
            "g": np.column_stack([own.scalars[:, G] for own in draws]),
            "coefficients": coefficients,
        }
