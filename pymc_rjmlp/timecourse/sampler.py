"""The scalar traits' moves, alternating with Gibbs draws of all that is particular to curves.

With residual covariance S, prior root R and I + R'S⁻¹R = LL', a structure of rank d has

    log Bayes factor = −d log|L| + ½ ‖P U S⁻¹ R L⁻ᵀ‖²,

where U holds the individuals' basis coefficients. That is the kernels' evidence for known noise.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pymc_rjmlp.kernels.background import Background
from pymc_rjmlp.kernels.columns import column_values
from pymc_rjmlp.kernels.design import Design, Layout
from pymc_rjmlp.kernels.draws import DEFICIT, Draws
from pymc_rjmlp.kernels.sampler import Sampler
from pymc_rjmlp.kernels.state import Chain, new_chain
from pymc_rjmlp.timecourse.grid import Grid
from pymc_rjmlp.timecourse.noise import Noise, inverse_factor
from pymc_rjmlp.timecourse.outliers import Excess
from pymc_rjmlp.timecourse.products import HotProducts
from pymc_rjmlp.timecourse.visits import Observations

_SWEEPS_PER_CYCLE = 3
# The share of cycles that draw from the whole grid. Steps to neighbours would not do, since a
# longer length-scale fits as well only at a much larger magnitude.
_GRID_RATE = 0.5


class Problem(NamedTuple):
    """What all chains share.

    layout, covariates: in the individuals' own coordinates. design: rotated, under kinship.
    coupling: the rows of V⁻¹ for `data.incomplete`. start: coefficients and σ² to begin with.
    """

    data: Observations
    grid: Grid
    noise: Noise
    excess: Excess
    layout: Layout
    covariates: np.ndarray
    design: Design
    background: Background | None
    coupling: np.ndarray | None
    start: tuple[np.ndarray, float]

    def new_chain(self, log_weight: np.ndarray, cap: int) -> Chain:
        design = self.design
        response = design.new_response(self.data.rank)
        chain = new_chain(design.gram, design.menu(log_weight), response, cap, design.width)
        chain.prior["scale"] = 0.5
        return chain


class Shrinkage(NamedTuple):
    """One point of the grid under one S: G = W'RL⁻ᵀ, with WW' = S⁻¹, and L⁻¹ and log|L|."""

    place: tuple[int, int]
    transform: np.ndarray
    inverse: np.ndarray
    penalty: float


class CurveSampler(Sampler):
    """One chain. After `draw` or `tune`, `parts` holds the curves' variables for those draws."""

    def __init__(
        self, problem: Problem, chains: Sequence[Chain], *args: Any, **kwargs: Any
    ) -> None:
        super().__init__(chains, *args, **kwargs)
        self.problem, (self.chain,) = problem, chains
        self.coefficients, self.nugget = problem.start[0].copy(), problem.start[1]
        data, n, unusual = problem.data, len(problem.design.weight), problem.excess.rows
        # The moves see `_clean`, the coefficients less δ, of which only `_rows` ever change.
        self._rows = rows = np.union1d(data.incomplete, unusual)
        self._clean = self.coefficients.copy()
        self._clean[unusual] /= np.sqrt(1 + data.excess[unusual, None])
        self._fixed, self._turn = self.coefficients.T.copy(), None
        self._fixed[:, rows] = 0.0
        if (background := problem.background) is not None:
            self._fixed = background.rotate(self._fixed)
            self._turn = background.vectors[np.cumsum(data.observed)[rows] - 1]
        self._products = HotProducts(problem.design, self._fixed, rows, self._turn)
        self._project()
        place = tuple(int(self.rng.integers(k)) for k in problem.grid.roots.shape[:2])
        self._white = problem.noise.draw(self._scatter, problem.design.df, self.rng)
        self._respond(self._shrinkage(place))
        # In the kernels' units of work, so that tuning's budget covers the Gibbs draws too.
        per_gap = data.rank * (8 * data.rank + (n if background else 0))
        self._work = 3e5 + n * data.rank * (20 + data.rank / 8) + len(data.incomplete) * per_gap
        self.parts: dict[str, np.ndarray] = {}

    def draw(self, n_draws: int, n_sweeps: int | None = None) -> list[Draws]:
        n_sweeps = self.n_sweeps if n_sweeps is None else n_sweeps
        per_cycle = _SWEEPS_PER_CYCLE * (10 if self.proposals == "uniform" else 1)
        n_cycles = -(-n_sweeps // per_cycle)
        draws, parts = [], []
        self._products.follow(self.chain)
        for _ in range(n_draws):
            cycles = []
            for cycle in range(n_cycles):
                cycles += super().draw(1, -(-n_sweeps // n_cycles))
                self._draw_effects(with_covariates=cycle == n_cycles - 1)
                if cycle == n_cycles - 1:
                    parts.append(self._record(cycles[-1]))
                self._draw_noise_and_prior()
            draws.append(_merge(cycles, self.rng))
        super().draw(0)  # refits the structure to the last response, as a survey expects
        work = self._work + self._products.size * self.problem.data.rank / 10
        self.chain.block.n["effort"] += n_draws * n_cycles * work
        self.parts = {key: np.array([own[key] for own in parts]) for key in parts[0]}
        return [Draws(*map(np.concatenate, zip(*draws, strict=True)))]

    def _project(self) -> None:
        """Take the covariates out of the coefficients, as the design sees them."""
        design, values = self.problem.design, self._clean.T
        if self._turn is not None:
            values = self._fixed + values[:, self._rows] @ self._turn
        self._loading = (values * design.weight) @ design.basis.T
        projected = values - self._loading @ design.basis
        self._weighted = projected * design.weight
        self._scatter = self._weighted @ projected.T

    def _shrinkage(self, place: Any) -> Shrinkage:
        half = self._white.T @ self.problem.grid.roots[place]
        inner = half.T @ half
        inner.flat[:: len(inner) + 1] += 1.0
        inverse = inverse_factor(inner)
        return Shrinkage(place, half @ inverse.T, inverse, -np.log(inverse.diagonal()).sum())

    def _respond(self, shrinkage: Shrinkage) -> None:
        response, self._current = self.chain.response, shrinkage
        transform = self._white @ shrinkage.transform
        np.matmul(transform.T, self._weighted, out=response.weighted)
        response.now["version"] += 1
        self._products.fill(self.chain, self._clean, transform)
        self.chain.prior["penalty"] = shrinkage.penalty

    def _draw_effects(self, with_covariates: bool) -> None:
        """Move R: the curves of the structure's independent columns, then the covariates'."""
        problem, state, rng = self.problem, self.chain.structure, self.rng
        rank, shrinkage = int(state.n["rank"]), self._current
        self._columns = state.basis[:rank]
        self._values = column_values(problem.design.layout.sources, self._columns)
        self._to_unit = np.linalg.inv(np.tril(state.cholesky[:rank, :rank]))
        noisy = state.fitted[:rank] + rng.standard_normal((rank, problem.data.rank))
        self._unit_effects = noisy @ shrinkage.inverse @ problem.grid.roots[shrinkage.place].T
        self._effects = self._to_unit.T @ self._unit_effects
        if with_covariates or len(self._rows):
            self._colour = np.linalg.inv(self._white).T
            loading = self._loading + self._colour @ rng.standard_normal(self._loading.shape)
            self._slopes = problem.design.covariate_effects(loading, self._columns, self._effects.T)

    def _draw_gaps(self) -> np.ndarray:
        """What was not observed, then the unusual individuals' δ, whose scatter is returned."""
        problem, values, unusual = self.problem, self._values, self.problem.excess.rows
        if problem.background is not None:
            values = column_values(problem.layout.sources, self._columns)
        mean = problem.covariates @ self._slopes.T + values.T @ self._effects
        if len(problem.data.incomplete):
            known = self._white @ self._white.T, self.nugget, self.rng, problem.coupling
            self.nugget = problem.data.impute(self.coefficients, self._clean - mean, *known)
        deviations = problem.excess.draw(self.coefficients - mean, self._colour, self.rng)
        self._clean[:] = self.coefficients
        self._clean[unusual] -= deviations
        self._project()
        return problem.excess.scatter(deviations)

    def _draw_noise_and_prior(self) -> None:
        """The gaps, then S with the covariates integrated out, then the prior's place on its grid
        with the effects integrated out too."""
        problem, rng = self.problem, self.rng
        scatter = self._draw_gaps() if len(self._rows) else 0.0
        if not len(problem.data.incomplete):
            self.nugget = problem.data.draw_nugget(0.0, rng)
        fitted = self._to_unit @ (self._values @ self._weighted.T)
        error = fitted - self._unit_effects
        scatter += self._scatter - fitted.T @ fitted + error.T @ error
        self._white = problem.noise.draw(scatter, problem.design.df + len(problem.excess.rows), rng)

        place = self._current.place
        if rng.random() < _GRID_RATE:
            log_weights = problem.grid.log_evidence(self._white, fitted @ self._white)
            noisy = log_weights + rng.gumbel(size=log_weights.shape)
            place = divmod(int(noisy.argmax()), noisy.shape[1])
        self._respond(self._shrinkage(place))

    def _record(self, draw: Draws) -> dict[str, Any]:
        problem, state, (row, column) = self.problem, self.chain.structure, self._current.place
        patterns, width = draw.patterns[0, : state.n["active"]], problem.design.width
        effects = np.zeros((draw.patterns.shape[1], width, problem.data.rank))
        slots = np.searchsorted(patterns, state.owner[: len(self._columns)])
        if width == 1 and not draw.scalars[0, DEFICIT]:
            effects[slots, 0] = self._effects
        else:
            columns = problem.layout.columns_of(patterns, width)
            effects[slots, (columns[slots] == self._columns[:, None]).argmax(axis=1)] = (
                self._effects
            )
            if draw.scalars[0, DEFICIT]:
                used = np.nonzero(columns >= 0)
                effects[used] = problem.design.span(columns[used]).share(effects[used].T).T
        return {
            "effects": effects,
            "coefficients": self._slopes.T,
            "covariance": self._colour @ self._colour.T,
            "nugget": self.nugget,
            "length_scale": problem.grid.length_scales[row],
            "magnitude": problem.grid.magnitudes[column],
        }


def _merge(cycles: list[Draws], rng: np.random.Generator) -> Draws:
    """The last of some single draws, with the mean of their tallies in a row of the same width.

    Small entries are thinned by systematic sampling, which keeps the mean unbiased.
    """
    last = cycles[-1]
    if len(cycles) == 1:
        return last
    visited = np.concatenate([cycle.visited[0] for cycle in cycles])
    mass = np.concatenate([cycle.mass[0] for cycle in cycles])[visited >= 0]
    seen, places = np.unique(visited[visited >= 0], return_inverse=True)
    mass, width = np.bincount(places, mass) / len(cycles), last.mass.shape[1]
    if len(seen) > width:
        small = mass < mass.sum() / (width - 1)
        unit = mass[small].sum() / (width - 1 - np.count_nonzero(~small))
        marks = np.floor(np.r_[0.0, mass[small].cumsum()] / unit + rng.random())
        mass[small] = unit * np.diff(marks)
        seen, mass = seen[mass > 0], mass[mass > 0]
    last.visited[:], last.mass[:] = -1, 0.0
    last.visited[0, : len(seen)], last.mass[0, : len(seen)] = seen, mass
    return last
