"""The law of `Regression`: scalar traits, given the active patterns."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special

from pymc_rjmlp.data.targets import Target
from pymc_rjmlp.inference.background_weights import background_tables
from pymc_rjmlp.inference.graph import ImproperPriorError, Law, Variable
from pymc_rjmlp.inference.structure_prior import StructurePrior
from pymc_rjmlp.kernels.columns import column_values
from pymc_rjmlp.kernels.design import Span
from pymc_rjmlp.kernels.priors import default_g_prior

_LOG_2PI = np.log(2 * np.pi)


class Likelihood(Law):
    """Parts: the default `g`, `sigma2`, `effects` (n_traits, slots, width), `coefficients` of the
    intercept and covariates, and the `outcome`.

    The outcome is individuals × traits, or its observed cells if some are missing, so that ArviZ
    sees neither NaN nor imputed values.
    """

    def __init__(self, prior: StructurePrior, targets: list[Target]) -> None:
        super().__init__()
        self.prior, self.catalog, self.targets = prior, prior.catalog, targets
        self.effects_shape = len(targets), prior.n_slots, self.catalog.layout.width
        self.observed = np.column_stack([target.observed for target in targets])
        self.is_complete = bool(self.observed.all())
        self.g_shape, self.g_scale = np.array(
            [default_g_prior(n) for n in self.observed.sum(axis=0)]
        ).T

    def as_outcome(self, matrix: Any) -> Any:
        return matrix if self.is_complete else matrix[np.nonzero(self.observed)]

    def as_matrix(self, outcome: np.ndarray) -> np.ndarray:
        if np.size(outcome) != self.observed.sum():
            raise ValueError(
                f"The observed values have the shape {np.shape(outcome)}, but the study has "
                f"{len(self.observed)} individuals. For other individuals use rj.predict."
            )
        matrix = np.zeros(self.observed.shape)
        matrix[self.observed] = np.ravel(outcome)
        return matrix

    def start_g(self) -> np.ndarray:
        return 2 * self.g_scale

    def draw_g(self, rng: np.random.Generator) -> np.ndarray:
        return self.g_scale / rng.gamma(self.g_shape)

    def logp_g(self, value: Variable) -> Variable:
        return pm.logp(pm.InverseGamma.dist(self.g_shape, self.g_scale), value).sum()

    def start_sigma2(self) -> np.ndarray:
        return np.array([np.var(target.values[target.observed]) for target in self.targets])

    def draw_sigma2(self, rng: np.random.Generator, nu: Any = 0.0, gamma: Any = 0.0) -> np.ndarray:
        if not (np.all(nu > 0) and np.all(gamma > 0)):
            raise ImproperPriorError(
                "The default prior of the noise variance is improper, so nothing can be drawn from "
                "it. Give rj.Regression a proper one, such as noise_prior=(4, 4)."
            )
        return gamma / 2 / rng.gamma(nu / 2, size=len(self.targets))

    def logp_sigma2(self, value: Variable, **prior: Variable) -> Variable:
        return self.call("log_noise_prior", 0, ["nu", "gamma"], sigma2=value, **prior)

    def log_noise_prior(self, sigma2: np.ndarray, nu: Any = 0.0, gamma: Any = 0.0) -> float:
        """InverseGamma(ν/2, γ/2), without its constant where it is improper."""
        if np.min(sigma2) <= 0 or np.min(nu) < 0 or np.min(gamma) < 0:
            return -np.inf
        shape, scale = (np.where(nu * gamma > 0, x / 2, 1.0) for x in (nu, gamma))
        constant = shape * np.log(scale) - special.gammaln(shape)
        return np.sum(constant - (nu / 2 + 1) * np.log(sigma2) - gamma / 2 / sigma2)

    def log_noise_prior_gradient(
        self, seed: Any, sigma2: np.ndarray, nu: Any, gamma: Any
    ) -> dict[str, Any]:
        proper = nu * gamma > 0
        shape, scale = (np.where(proper, x / 2, 1.0) for x in (nu, gamma))
        return {
            "nu": seed / 2 * (proper * (np.log(scale) - special.digamma(shape)) - np.log(sigma2)),
            "gamma": seed / 2 * (proper * shape / scale - 1 / sigma2),
        }

    def start_coefficients(self) -> np.ndarray:
        start = np.zeros((len(self.targets), 1 + self.catalog.study.covariates.shape[1]))
        start[:, 0] = [target.values[target.observed].mean() for target in self.targets]
        return start

    def draw_coefficients(self, rng: np.random.Generator) -> np.ndarray:
        """A flat prior has no draws. Zeros make a prior prediction one of the trait's deviation
        from its intercept and covariates, which is all that the other variables depend on."""
        return np.zeros_like(self.start_coefficients())

    def logp_coefficients(self, value: Variable) -> Variable:
        return 0.0 * value.sum()

    def _spans(self, patterns: np.ndarray, width: int) -> list[tuple[np.ndarray, Span]]:
        """For each trait, which of its effects are in use, and what their columns span."""

        def compute() -> list[tuple[np.ndarray, Span]]:
            columns = self.catalog.layout.columns_of(patterns, width)
            pairs = zip(self.targets, columns, strict=True)
            return [(own >= 0, target.design.span(own[own >= 0])) for target, own in pairs]

        return self.remembered("spans", [patterns, width], compute)

    def _is_known(self, patterns: np.ndarray) -> bool:
        return bool(patterns.max(initial=-1) < len(self.catalog))

    def start_effects(self) -> np.ndarray:
        return np.zeros(self.effects_shape)

    def draw_effects(
        self, rng: np.random.Generator, patterns: np.ndarray, g: Any, sigma2: np.ndarray
    ) -> np.ndarray:
        effects = np.zeros((*patterns.shape, self.effects_shape[2]))
        spans = self._spans(patterns, effects.shape[2])
        for own, (used, span), variance in zip(effects, spans, g * sigma2, strict=True):
            own[used] = span.vectors @ rng.normal(0, np.sqrt(variance / span.values)) / span.scale
        return effects

    def logp_effects(
        self, value: Variable, patterns: Variable, g: Variable, sigma2: Variable
    ) -> Variable:
        terms = self.call("effect_terms", 2, effects=value, patterns=patterns)
        rank, length, rest = terms[:, 0], terms[:, 1], terms[:, 2]
        density = rest - 0.5 * (rank * pt.log(g * sigma2) + length / (g * sigma2))
        return pt.switch(g > 0, density, -np.inf).sum()

    def effect_terms(self, effects: np.ndarray, patterns: np.ndarray) -> np.ndarray:
        """Per trait: the rank d, ‖Da‖², and the part of the log density that is free of g·σ².

        On the span a ~ N(0, gσ²(D'D)⁺). Padding and null directions have a standard normal
        pseudo-prior; nothing depends on them, so the step leaves them at zero.
        """
        terms = np.tile([0.0, 0.0, -np.inf], (len(patterns), 1))
        if not self._is_known(patterns):
            return terms
        for t, (used, span) in enumerate(self._spans(patterns, effects.shape[2])):
            unit = effects[t][used] * span.scale
            along = unit @ span.vectors
            unused = np.sum(effects[t][~used] ** 2) + unit @ unit - along @ along
            log_volume = 0.5 * np.log(span.values).sum() + np.log(span.scale).sum()
            rest = log_volume - 0.5 * (unused + used.size * _LOG_2PI)
            terms[t] = len(span.values), span.values @ along**2, rest
        return terms

    def mean(
        self, patterns: np.ndarray, effects: np.ndarray, coefficients: np.ndarray
    ) -> np.ndarray:
        """Individuals × traits, without the offset."""

        def compute() -> np.ndarray:
            layout, covariates = self.catalog.layout, self.catalog.study.covariates.to_numpy()
            mean = coefficients[:, 0] + covariates @ coefficients[:, 1:].T
            for t, columns in enumerate(layout.columns_of(patterns, effects.shape[2])):
                used = columns >= 0
                mean[:, t] += effects[t][used] @ column_values(layout.sources, columns[used])
            return mean

        return self.remembered("mean", [patterns, effects, coefficients], compute)

    def draw_outcome(
        self, rng: np.random.Generator, sigma2: np.ndarray, offset: Any = 0.0, **linear: np.ndarray
    ) -> np.ndarray:
        noise = rng.normal(size=self.observed.shape)
        for t, target in enumerate(self.targets):
            if (background := target.cohort.background) is not None and target.heritability:
                scaled = noise[target.observed, t] * np.sqrt(
                    background.variances(target.heritability)
                )
                noise[target.observed, t] = background.vectors @ scaled
        return self.as_outcome(self.mean(**linear) + offset + np.sqrt(sigma2) * noise)

    def logp_outcome(self, value: Variable, **params: Variable) -> Variable:
        return self.call(
            "log_likelihood", 2 if self.is_complete else 1, ["offset"], y=value, **params
        )

    def _whiten(self, matrix: np.ndarray) -> np.ndarray:
        matrix = np.where(self.observed, matrix, 0.0)
        for t, target in enumerate(self.targets):
            if target.whitening is not None:
                matrix[target.observed, t] = target.whitening[0] @ matrix[target.observed, t]
        return matrix

    def _residual(self, y: np.ndarray, offset: Any = 0.0, **linear: np.ndarray) -> np.ndarray:
        def compute() -> np.ndarray:
            return self._whiten(self.as_matrix(y) - self.mean(**linear) - offset)

        return self.remembered("residual", [y, offset, *linear.values()], compute)

    def log_likelihood(self, sigma2: np.ndarray, **params: Any) -> np.ndarray:
        """One term per observation. Under kinship they are those of V^(−1/2) times the residual."""
        if not self._is_known(params["patterns"]):
            return np.full(np.shape(params["y"]), -np.inf)

        def compute() -> np.ndarray:
            log_scale = [
                t.whitening[1] / t.observed.sum() if t.whitening else 0.0 for t in self.targets
            ]
            squares = self._residual(**params) ** 2 / sigma2
            return self.as_outcome(-0.5 * (squares + np.log(sigma2) + _LOG_2PI) - log_scale)

        return self.remembered("terms", [sigma2, *params.values()], compute)

    def log_likelihood_gradient(
        self, seed: Any, sigma2: np.ndarray, **params: Any
    ) -> dict[str, Any]:
        return {"offset": self._whiten(self.as_matrix(seed) * self._residual(**params)) / sigma2}

    def tables(self, draws: dict[str, np.ndarray], usual: dict[str, Any]) -> dict[str, Any]:
        genotypes = self.catalog.study.kinship_genotypes
        return {} if genotypes is None else background_tables(genotypes, self.targets, draws)

    def summarise(
        self, t: int, draws: dict[str, np.ndarray]
    ) -> tuple[Any, Any, dict[str, np.ndarray]]:
        """A trait's values, its effects, and the shares of its variance (after the covariates) that
        the loci and the background explain in each draw."""
        target, effects = self.targets[t], draws["effects"]
        columns = self.catalog.layout.columns_of(draws["patterns"], effects.shape[-1])
        flat = (*effects.shape[:2], -1)
        loci = target.cohort.plain.mean_squares(columns.reshape(flat), effects.reshape(flat))
        total = loci + draws["sigma2"]
        shares = {"explained": loci / total}
        if target.heritability is not None:
            shares["background"] = target.heritability * draws["sigma2"] / total
        return target.values, effects, shares
