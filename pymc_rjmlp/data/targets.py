"""Traits made ready for the kernels: each with its design, its weights and its pilot search."""

from functools import cached_property

import numpy as np

from pymc_rjmlp.data.catalog import Catalog
from pymc_rjmlp.data.memory import require_memory
from pymc_rjmlp.kernels.background import Background
from pymc_rjmlp.kernels.design import Design, cache_size
from pymc_rjmlp.kernels.pilot import Pilot, Weights, combine_weights, run_pilot
from pymc_rjmlp.kernels.priors import default_g_prior
from pymc_rjmlp.kernels.state import Response


class Cohort:
    """The individuals in whom a trait was observed. Traits with the same ones share it.

    kept: the independent covariates, as places among the intercept and the study's columns.
    plain: the design without kinship, which also says which patterns vary here.
    """

    def __init__(self, catalog: Catalog, observed: np.ndarray) -> None:
        study, layout = catalog.study, catalog.layout
        self.catalog, self.observed = catalog, observed
        self.kept = np.concatenate([[0], 1 + study.independent_covariates(observed)]).astype(int)
        everything = np.column_stack([np.ones(len(observed)), study.covariates.to_numpy()])
        self.covariates = everything[:, self.kept]
        n_columns = len(layout.sources.factors)
        is_alike = (study.phenotypes.notna().to_numpy() == observed[:, None]).all(axis=0)
        n_traits = 1 if study.has_kinship or study.is_timecourse else int(is_alike.sum())
        size = 8 * n_columns * (len(self.kept) + 4) + 12 * cache_size(n_columns, n_traits)
        size += 90 * len(catalog)
        remedy = "Use fewer SNPs (region=, --region)"
        if study.has_kinship:
            size += 8 * int(observed.sum()) * (n_columns + 3 * int(observed.sum()))
            remedy += ", or no kinship (kinship='none', --kinship none)"
        require_memory(size, f"A search over {n_columns:,} columns", remedy + ".")
        self.plain = Design(layout, observed, self.covariates, n_traits)
        self.plain.varies &= ~catalog.only_gaps_vary(observed)

    @cached_property
    def background(self) -> Background | None:
        kinship = self.catalog.study.kinship
        return None if kinship is None else Background(kinship, self.observed, self.catalog.layout)


class Cohorts:
    """Finds the cohort of a set of individuals, and the target of a trait, building each once."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self._known: dict[bytes, Cohort] = {}
        self._targets: dict[tuple[str, bytes, float | None], Target] = {}

    def __getitem__(self, observed: np.ndarray) -> Cohort:
        key = observed.tobytes()
        if key not in self._known:
            self._known[key] = Cohort(self.catalog, observed)
        return self._known[key]

    def target(self, name: str, values: np.ndarray, heritability: float | None) -> "Target":
        key = name, values.tobytes(), heritability
        if key not in self._targets:
            self._targets[key] = Target(self, name, values, heritability)
        return self._targets[key]


class Target:
    """One trait: its design (whitened, under kinship), catalog weights and pilot.

    heritability: the background's share h of the noise, estimated given the pilot's loci and then
    fixed for all chains; None without kinship.
    """

    def __init__(
        self, cohorts: Cohorts, name: str, values: np.ndarray, heritability: float | None = None
    ) -> None:
        self.name, self.observed = name, ~np.isnan(values)
        self.cohort = cohort = cohorts[self.observed]
        self.design, self.heritability = (
            cohort.plain,
            None if cohort.background is None else heritability,
        )
        self.values = np.where(self.observed, values, 0.0)
        spread = np.var(values[self.observed]) * self.observed.sum()
        if self.design.df < 2 or self._respond().now["total"] <= 1e-12 * spread:
            raise ValueError(
                f"The covariates leave nothing of the trait {name!r} to explain, in its "
                f"{self.observed.sum()} individuals. Remove the covariates that determine it."
            )
        self.weights = offered_weights(cohorts.catalog, name, cohort.plain.varies)
        self.pilot = self._search()

    def coordinates(self, values: np.ndarray) -> np.ndarray:
        """Values (…, n_individuals) as the design sees them."""
        if self.design is self.cohort.plain or self.cohort.background is None:
            return np.where(self.observed, values, 0.0)
        return self.cohort.background.rotate(values)

    def _respond(self) -> Response:
        response = self.design.new_response()
        self.design.respond(response, self.coordinates(self.values)[None])
        return response

    def _search(self) -> Pilot:
        """Alternate between loci and h, since h alone would absorb the large loci."""
        background = self.cohort.background
        if background is None:
            return run_pilot(self.design, self._respond(), self.weights)
        y, covariates = (
            background.rotate(self.values),
            background.rotate(self.cohort.covariates.T).T,
        )
        g, is_fixed = 2 * default_g_prior(len(y))[1], self.heritability is not None
        layout, loci = background.layout, np.zeros(0, np.int64)
        for turn in range(4):
            before = self.heritability
            if not is_fixed:
                columns = layout.columns_of(loci, layout.width)
                chosen = layout.sources.dense[columns[columns >= 0]]
                self.heritability = background.estimate(y, covariates, chosen, g)
            assert self.heritability is not None
            self.design = background.design(self.heritability, covariates)
            if turn > 0 and before is not None and abs(self.heritability - before) < 0.02:
                break
            pilot = run_pilot(self.design, self._respond(), self.weights, loci)
            loci = pilot.patterns
        return pilot

    @cached_property
    def whitening(self) -> tuple[np.ndarray, float] | None:
        """V^(−1/2) among the observed and ½ log|V|, or None without kinship."""
        background = self.cohort.background
        if background is None or self.heritability is None:
            return None
        variances = background.variances(self.heritability)
        half = background.vectors * variances**-0.25
        return half @ half.T, 0.5 * float(np.log(variances).sum())


def offered_weights(catalog: Catalog, trait: str, varies: np.ndarray | bool = True) -> Weights:
    """A trait's weights in the catalog. A pattern that does not vary is not on offer."""
    log_candidate, log_pattern = catalog.log_weights(trait)
    log_pattern = np.where(varies, log_pattern, -np.inf)
    return combine_weights(catalog.layout.candidate, log_candidate, log_pattern)
