"""The law of `CurveRegression`: one time course, given the active patterns."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from scipy import linalg

from pymc_rjmlp.inference.curve_target import CurveTarget
from pymc_rjmlp.inference.graph import ImproperPriorError, Law, Variable
from pymc_rjmlp.inference.structure_prior import StructurePrior
from pymc_rjmlp.kernels.columns import column_values
from pymc_rjmlp.summaries.curves_tables import CurveResult, build_curve_tables
from pymc_rjmlp.timecourse.residuals import Visits

PARTS = ("length_scale", "magnitude", "covariance", "nugget", "effects", "coefficients")
_ROOT_2PI = np.sqrt(2 * np.pi)


class CurveLikelihood(Law):
    """Parts, each with a leading axis of one trait: the prior's `length_scale` and `magnitude`, the
    residual `covariance` and `nugget`, `effects` (1, slots, width, rank) and `coefficients`
    (1, covariates, rank) on the basis, and the `outcome`, which is the observed cells.
    """

    def __init__(self, prior: StructurePrior, target: CurveTarget) -> None:
        super().__init__()
        self.prior, self.catalog, self.targets = prior, prior.catalog, [target]
        self.target, self.data, self.grid = target, target.data, target.problem.grid
        self.effects_shape = 1, prior.n_slots, self.catalog.layout.width, self.data.rank

    def start_length_scale(self) -> np.ndarray:
        return self.grid.length_scales[[len(self.grid.length_scales) // 2]]

    def draw_length_scale(self, rng: np.random.Generator) -> np.ndarray:
        return rng.choice(self.grid.length_scales, 1)

    def logp_length_scale(self, value: Variable) -> Variable:
        return _log_uniform(value, self.grid.length_scales)

    def start_magnitude(self) -> np.ndarray:
        return self.grid.magnitudes[[len(self.grid.magnitudes) // 2]]

    def draw_magnitude(self, rng: np.random.Generator) -> np.ndarray:
        return rng.choice(self.grid.magnitudes, 1)

    def logp_magnitude(self, value: Variable) -> Variable:
        return _log_uniform(value, self.grid.magnitudes)

    def start_covariance(self) -> np.ndarray:
        return self.target.variance * np.eye(self.data.rank)[None]

    def draw_covariance(self, rng: np.random.Generator) -> np.ndarray:
        raise ImproperPriorError(
            "The prior of the curves' residual covariance is improper, so nothing can be drawn "
            "from it. Use posterior predictive sampling."
        )

    def logp_covariance(self, value: Variable) -> Variable:
        return self.call("log_noise_prior", 0, covariance=value)

    def log_noise_prior(self, covariance: np.ndarray) -> float:
        return self.target.problem.noise.log_prior(covariance[0])

    def start_nugget(self) -> np.ndarray:
        return np.array([self.target.problem.start[1]])

    draw_nugget = draw_covariance

    def logp_nugget(self, value: Variable) -> Variable:
        return -pt.log(value).sum() if self.data.is_projected else 0.0 * value.sum()

    def start_coefficients(self) -> np.ndarray:
        return np.zeros((1, 1 + self.catalog.study.covariates.shape[1], self.data.rank))

    def draw_coefficients(self, rng: np.random.Generator) -> np.ndarray:
        """A flat prior has no draws; zeros leave the trait's mean curve."""
        return self.start_coefficients()

    def logp_coefficients(self, value: Variable) -> Variable:
        return 0.0 * value.sum()

    def _effect_prior(
        self, patterns: np.ndarray, length_scale: np.ndarray, magnitude: np.ndarray
    ) -> tuple[np.ndarray, Any, np.ndarray]:
        """Which effects are in use, what their columns span, and the root of each curve's prior."""
        columns = self.catalog.layout.columns_of(patterns[0], self.effects_shape[2])
        span = self.target.problem.design.span(columns[columns >= 0])
        return columns >= 0, span, self.grid.roots[self.grid.place(length_scale[0], magnitude[0])]

    def start_effects(self) -> np.ndarray:
        return np.zeros(self.effects_shape)

    def draw_effects(self, rng: np.random.Generator, **params: np.ndarray) -> np.ndarray:
        used, span, root = self._effect_prior(**params)
        effects = np.zeros((*used.shape, len(root)))
        unit = rng.normal(size=(len(span.values), len(root))) @ root.T
        effects[used] = span.vectors / np.sqrt(span.values) / span.scale[:, None] @ unit
        return effects[None]

    def logp_effects(self, value: Variable, **params: Variable) -> Variable:
        return self.call("log_effect_prior", 0, effects=value, **params)

    def log_effect_prior(self, effects: np.ndarray, **params: np.ndarray) -> float:
        """The density of B ~ MatrixNormal(0, (D'D)⁺, RR') on its support."""
        if params["patterns"].max(initial=-1) >= len(self.catalog):
            return -np.inf
        used, span, root = self._effect_prior(**params)
        sizes = np.linalg.norm(root, axis=0)  # its columns are orthogonal
        kept = sizes > 1e-6 * sizes.max()
        unit = (span.vectors * np.sqrt(span.values)).T * span.scale @ effects[0][used]
        scores = unit @ root[:, kept] / sizes[kept]
        log_volume = 0.5 * np.log(span.values).sum() + np.log(span.scale).sum()
        log_densities = -0.5 * (scores / sizes[kept]) ** 2 - np.log(_ROOT_2PI * sizes[kept])
        return float(log_densities.sum() + kept.sum() * log_volume)

    def mean(
        self, patterns: np.ndarray, effects: np.ndarray, coefficients: np.ndarray
    ) -> np.ndarray:
        """Individuals × times."""
        layout, covariates = self.catalog.layout, self.catalog.study.covariates.to_numpy()
        columns = layout.columns_of(patterns[0], effects.shape[2])
        loci = column_values(layout.sources, columns[columns >= 0]).T @ effects[0][columns >= 0]
        fitted = coefficients[0, 0] + covariates @ coefficients[0, 1:] + loci
        return self.data.offset + fitted @ self.data.basis.T

    def draw_outcome(
        self, rng: np.random.Generator, covariance: np.ndarray, nugget: np.ndarray, **linear: Any
    ) -> np.ndarray:
        data, background = self.data, self.target.cohort.background
        colour = np.linalg.cholesky(covariance[0])
        latent = rng.normal(size=(len(data.seen), data.rank)) @ colour.T
        if background is not None and self.target.heritability:
            root = background.vectors * np.sqrt(background.variances(self.target.heritability))
            latent[data.observed] = root @ latent[data.observed]
        latent += np.sqrt(data.excess[:, None]) * rng.normal(size=latent.shape) @ colour.T
        curves = self.mean(**linear) + latent @ data.basis.T
        for cells, phi, _ in self._visits() if data.is_projected else ():
            # (I − ΦΦ')^½ z, by the singular vectors of Φ
            left, sizes, _ = np.linalg.svd(phi, full_matrices=False)
            white = np.sqrt(nugget[0]) * rng.normal(size=curves[cells].shape)
            curves[cells] += white - white @ left * (1 - np.sqrt((1 - sizes**2).clip(0))) @ left.T
        return curves[data.seen]

    def _visits(self) -> Iterator[tuple[Any, np.ndarray, float]]:
        """Each block of individuals who share times and excess, with that basis and excess."""
        visits = Visits.of(self.data.values)
        for number, seen in enumerate(visits.sets):
            members, excesses = visits.owners == number, self.data.excess
            for excess in np.unique(excesses[members]) if seen.any() else ():
                yield np.ix_(members & (excesses == excess), seen), self.data.basis[seen], excess

    def logp_outcome(self, value: Variable, **params: Variable) -> Variable:
        return self.call("log_likelihood", 1, y=value, **params)

    def log_likelihood(
        self, y: np.ndarray, covariance: np.ndarray, nugget: np.ndarray, **linear: np.ndarray
    ) -> np.ndarray:
        """One term per cell, given the individual's earlier cells but not those of relatives."""
        if linear["patterns"].max(initial=-1) >= len(self.catalog):
            return np.full(y.shape, -np.inf)

        def compute() -> np.ndarray:
            terms = -self.mean(**linear)
            terms[self.data.seen] += y
            for cells, phi, excess in self._visits():
                inner = (1 + excess) * covariance[0] - nugget[0] * np.eye(self.data.rank)
                factor = np.linalg.cholesky(phi @ inner @ phi.T + nugget[0] * np.eye(len(phi)))
                scores = linalg.solve_triangular(factor, terms[cells].T, lower=True).T
                terms[cells] = -0.5 * scores**2 - np.log(_ROOT_2PI * factor.diagonal())
            return terms[self.data.seen]

        return self.remembered("terms", [y, covariance, nugget, *linear.values()], compute)

    def _result(self, draws: dict[str, np.ndarray]) -> CurveResult:
        flat = {part: array.reshape(-1, *array.shape[2:]) for part, array in draws.items()}
        own = self.target
        return CurveResult(own.name, own.cohort, own.data, own.heritability, flat)

    def summarise(
        self, t: int, draws: dict[str, np.ndarray]
    ) -> tuple[Any, Any, dict[str, np.ndarray]]:
        """No scalar values or effects, and the shares of the variance summed over time."""
        shape, result = draws["nugget"].shape, self._result(draws)
        loci, noise = (part.sum(axis=1).reshape(shape) for part in result.variances())
        shares = {"explained": loci / (loci + noise)}
        if self.target.heritability is not None:
            shares["background"] = self.target.heritability * noise / (loci + noise)
        return None, None, shares

    def tables(self, draws: dict[str, np.ndarray], usual: Any) -> dict[str, pd.DataFrame]:
        own = {part: array[:, :, 0] for part, array in draws.items() if part != "rate"}
        return build_curve_tables(self._result(own), usual)


def _log_uniform(value: Variable, grid: np.ndarray) -> Variable:
    return pt.switch(pt.eq(value.sum(), grid).any(), -np.log(len(grid)), -np.inf)
