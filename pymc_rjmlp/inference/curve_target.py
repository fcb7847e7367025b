"""A time course made ready for the kernels: its basis, priors, design and pilot search."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize

from pymc_rjmlp.data.catalog import Catalog
from pymc_rjmlp.data.memory import require_memory
from pymc_rjmlp.data.targets import Cohort, offered_weights
from pymc_rjmlp.io.files import examples
from pymc_rjmlp.kernels.background import MAX_HERITABILITY
from pymc_rjmlp.kernels.pilot import Pilot
from pymc_rjmlp.kernels.priors import PoolPrior
from pymc_rjmlp.timecourse.basis import MAX_TIMES, supported_rank
from pymc_rjmlp.timecourse.covariance import KERNELS
from pymc_rjmlp.timecourse.grid import LENGTH_SCALES, MAGNITUDES, new_grid
from pymc_rjmlp.timecourse.noise import new_noise
from pymc_rjmlp.timecourse.outliers import Excess, excess_variances
from pymc_rjmlp.timecourse.residuals import RESIDUALS
from pymc_rjmlp.timecourse.sampler import CurveSampler, Problem
from pymc_rjmlp.timecourse.visits import Observations

_MIN_DF = 4
_TYPICAL_SLOTS = 32


@dataclass
class CurveOptions:
    """The options of `CurveRegression`, checked."""

    kernel: str = "matern"
    residuals: Any = "unstructured"
    length_scale: Any = None
    magnitude: Any = None
    heritability: float | None = None
    robust: bool = True

    def __post_init__(self) -> None:
        self.kernel = "matern52" if self.kernel == "matern" else self.kernel
        if self.kernel not in KERNELS:
            raise ValueError(f"kernel is {self.kernel!r}. Choose matern, {', '.join(KERNELS)}.")
        if not isinstance(self.residuals, str):
            self.residuals = np.asarray(self.residuals, float)
        elif self.residuals not in RESIDUALS:
            raise ValueError(f"residuals is {self.residuals!r}. Choose {', '.join(RESIDUALS)}.")
        for name, default in (("length_scale", LENGTH_SCALES), ("magnitude", MAGNITUDES)):
            given = getattr(self, name)
            values = np.ravel(default if given is None else given)
            is_numeric = len(values) and values.dtype.kind in "iuf"
            if not (is_numeric and ((values > 0) & (values < np.inf)).all()):
                raise ValueError(f"{name} is {given!r}. Give a positive number, or a list of them.")
            setattr(self, name, np.unique(values.astype(float)))

    @property
    def noise_kind(self) -> str:
        return self.residuals if isinstance(self.residuals, str) else "known"


class CurveTarget:
    """One time course, as individuals × the study's columns with NaN for gaps.

    columns: those of the study's columns that hold a value, in the order of time.
    heritability: the background's share h of the noise; None without kinship.
    n_draws: how many will be kept, if that is known, for the estimate of memory.
    """

    def __init__(
        self, catalog: Catalog, values: np.ndarray, options: CurveOptions, n_draws: int = 0
    ) -> None:
        study = catalog.study
        self.name, self.options = study.curve_name, options
        times = _check_curves(study, values, options.heritability)
        self.columns = np.argsort(times)[~np.isnan(values).all(axis=0)[np.argsort(times)]]
        values, times = values[:, self.columns], times[self.columns]
        self.observed = ~np.isnan(values).all(axis=1)
        self.cohort = cohort = Cohort(catalog, self.observed)
        design, residuals = cohort.plain, options.residuals
        if design.df < _MIN_DF:
            raise ValueError(
                f"Only {self.observed.sum()} individuals have a value. With these covariates at "
                f"least {len(cohort.kept) + _MIN_DF} are needed."
            )
        kind = options.noise_kind
        rank = len(times) if kind == "known" else MAX_TIMES
        if kind == "known":
            residuals = _known_covariance(residuals, len(study.traits), self.columns)
        elif kind == "unstructured":
            rank = min(supported_rank(~np.isnan(values)), design.df // _MIN_DF)
        _require_room(catalog, values, min(rank, len(times)), n_draws)
        self.data = data = Observations(values, times, rank, stretch=kind != "ar1")

        start = data.start(np.random.default_rng(0))
        left = start[0] - design.basis.T @ (design.basis * design.weight @ start[0])
        left = left[self.observed]
        excess = np.zeros(len(left))
        if options.robust and kind == "unstructured":
            excess = excess_variances(left, design.df)
        self.total = total = left.T / (1 + excess) @ left / design.df
        self.variance = float(data.variances(total, np.array(start[1])).mean())
        data.excess[self.observed] = excess
        if self.variance <= 1e-7 * data.variance:
            raise ValueError(
                f"The covariates leave nothing of {self.name!r} to explain. Remove the covariates "
                "that determine it."
            )
        scales = options.kernel, options.length_scale, options.magnitude, self.variance
        grid = new_grid(data, *scales, total if kind == "unstructured" else None)
        noise = new_noise(residuals, data, total), Excess(data.excess)
        self.problem = Problem(
            data, grid, *noise, catalog.layout, cohort.covariates, design, None, None, start
        )
        self.weights = offered_weights(catalog, self.name, design.varies)
        self.heritability: float | None = None
        self.pilot = Pilot.none(len(catalog))

    def search(self) -> None:
        """Find the pilot's loci. Under kinship, alternate between them and h, which alone would
        absorb the large loci. The seed is fixed, since all chains must share the result."""
        rng, fixed = np.random.default_rng(0), self.options.heritability
        if self.cohort.background is None or not len(self.weights.candidates):
            self._climb(rng)
            return
        for turn in range(5):
            before = self.heritability
            self._relate(self._estimate_heritability() if fixed is None else fixed)
            if turn and np.isclose(self.heritability or 0.0, before or 0.0, atol=0.01):
                break
            self._climb(rng)

    def _climb(self, rng: np.random.Generator) -> None:
        limit, cap = min(len(self.weights.candidates), self.problem.design.df // 2), 0
        while cap < limit and len(self.pilot.patterns) >= cap - 4:
            cap = min(limit, max(2 * cap, 2 * len(self.pilot.patterns), 32))
            prior = PoolPrior([self.weights.log_candidate], 0, [cap], cap)
            chain = self.problem.new_chain(self.weights.log_pattern, cap)
            log_size = prior.table(prior.exponential_rate.log_size)
            sampler = CurveSampler(self.problem, [chain], log_size, rng)
            sampler.start([self.pilot.leads], self.pilot.patterns[None])
            sampler.climb()
            sampler.draw(20)  # S sheds the loci's variance, which uncovers weaker ones
            sampler.climb(search_pairs=True)
            sampler.explore()
            self.pilot = Pilot(sampler.patterns[0], sampler.leads[0])
            self.problem = self.problem._replace(start=(sampler.coefficients, sampler.nugget))

    def _relate(self, heritability: float) -> None:
        background, data = self.cohort.background, self.data
        assert background is not None

        def coupling(rows: np.ndarray) -> np.ndarray:
            """Rows of V⁻¹."""
            out = np.zeros((len(rows), len(self.observed)))
            own = background.vectors[np.cumsum(self.observed)[rows] - 1]
            out[:, self.observed] = own / background.variances(heritability) @ background.vectors.T
            return out

        self.heritability = heritability
        self.problem = self.problem._replace(
            design=background.design(heritability, background.rotate(self.cohort.covariates.T).T),
            background=background,
            coupling=coupling(data.incomplete),
            excess=Excess(data.excess, coupling(np.flatnonzero(data.excess))),
        )

    @property
    def notes(self) -> list[str]:
        data, ids = self.data, self.cohort.catalog.study.individuals
        notes = []
        if data.is_projected:
            notes.append(f"The {len(data.times):,} times were fitted on {data.rank} smooth curves.")
        if n := np.count_nonzero(data.excess):
            notes.append(
                f"{n:,} of the curves are far from the rest, and so count for less. The farthest "
                f"first: {examples(ids[np.argsort(-data.excess)[:n]], 5)}."
            )
        return notes

    def _estimate_heritability(self) -> float:
        """Restricted maximum likelihood under V ⊗ S, given the covariates and the pilot's loci."""
        background = self.cohort.background
        assert background is not None
        layout = background.layout
        columns = layout.columns_of(self.pilot.patterns, layout.width)
        loci = layout.sources.dense[columns[columns >= 0]]
        fixed = np.vstack([background.rotate(self.cohort.covariates.T), loci])
        _, sizes, fixed = np.linalg.svd(fixed / np.linalg.norm(fixed, axis=1)[:, None], False)
        variances, directions = np.linalg.eigh(self.total)
        varying = directions[:, variances > 1e-7 * variances[-1]]
        curves = background.rotate(
            (self.problem.start[0] @ varying).T / np.sqrt(1 + self.data.excess)
        )
        fixed = fixed[sizes > 1e-6][: max(len(background.values) - 2 * len(curves), 1)]
        both, k = np.vstack([fixed, curves]).T, len(fixed)

        def loss(heritability: float) -> float:
            scale = background.variances(heritability) ** -0.5
            logs = np.log(np.abs(np.diagonal(np.linalg.qr(both * scale[:, None], mode="r"))))
            volume = logs[:k].sum() - np.log(scale).sum()
            return len(curves) * volume + (len(both) - k) * logs[k:].sum()

        bounds = (0.0, MAX_HERITABILITY)
        return float(optimize.minimize_scalar(loss, bounds=bounds, options={"xatol": 1e-3}).x)


def _check_curves(study: Any, values: np.ndarray, heritability: float | None) -> np.ndarray:
    times = study.times
    if times is None:
        raise ValueError(
            f"The columns {examples(study.traits, 5)} are not the distinct times of a time course. "
            "Name them like 4, wk4 or T120, or give a long table of id, time and value."
        )
    if values.shape != study.phenotypes.shape:
        raise ValueError(
            f"observed has the shape {values.shape}, but the study has {len(study.individuals)} "
            f"individuals and {len(times)} times."
        )
    if np.isinf(values).any():
        i, j = np.argwhere(np.isinf(values))[0]
        raise ValueError(
            f"The id {study.individuals[i]!r} has an infinite value at {study.traits[j]!r}. "
            "Correct it or write NA."
        )
    if np.count_nonzero(~np.isnan(values).all(axis=0)) < 2:
        raise ValueError("A time course needs values at two times or more. For one, use rj.fit.")
    if heritability is not None and not (study.has_kinship and 0 <= heritability < 1):
        raise ValueError("heritability must be from 0 to below 1, and needs a study with kinship.")
    return times


def _require_room(catalog: Catalog, values: np.ndarray, rank: int, n_draws: int) -> None:
    """For what curves need beyond the design, which the cohort has checked."""
    (n, n_times), seen, layout = values.shape, ~np.isnan(values), catalog.layout
    n_incomplete = np.count_nonzero(~seen.all(axis=1))
    table = 50 * values.size + 250 * seen.sum()  # each observed cell gets a label
    gaps = 8 * rank**2 * (5 * n_incomplete + n_times * bool(n_incomplete))
    gaps += catalog.study.has_kinship * 24 * n_incomplete * n
    search = len(catalog) * 150 + len(layout.sources.factors) * 16 * rank
    draws = 3 * 8 * n_draws * rank * (rank + _TYPICAL_SLOTS * layout.width)
    require_memory(
        table + gaps + search + draws,
        f"A time course of {n:,} individuals at {n_times:,} times",
        "Merge nearby times, or use fewer draws (draws=, --draws) or SNPs (region=, --region).",
    )


def _known_covariance(matrix: np.ndarray, n_times: int, columns: np.ndarray) -> np.ndarray:
    is_square = matrix.shape == (n_times, n_times) and np.isfinite(matrix).all()
    if not (is_square and np.allclose(matrix, matrix.T) and np.linalg.eigvalsh(matrix)[0] > 0):
        raise ValueError(
            f"residuals must be one of {', '.join(RESIDUALS)}, or a positive definite matrix "
            f"with a row and a column for each of the {n_times} times."
        )
    return matrix[np.ix_(columns, columns)]
