"""The default model, sampled until its inclusion probabilities are precise."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np
import pymc as pm

from pymc_rjmlp.data.catalog import Catalog
from pymc_rjmlp.data.targets import Cohorts
from pymc_rjmlp.inference.annotation import annotate
from pymc_rjmlp.inference.distributions import Patterns, add_regression
from pymc_rjmlp.inference.rounds import Round, Tally, carry_over, shortfalls
from pymc_rjmlp.inference.step import ReversibleJump
from pymc_rjmlp.summaries.combine import combine
from pymc_rjmlp.summaries.store import Fit

_MAX_ROUNDS = 6


@dataclass(frozen=True)
class Settings:
    """What decides a fit's numbers, besides the data. `rj.fit` documents each."""

    random_seed: int
    rate: float | None = None
    g: float | None = None
    min_active: int = 0
    max_active: int | None = None
    pooled: bool = False
    proposals: str = "informed"
    chains: int = 4
    draws: int = 250
    tune: int = 25
    precision: float = 0.008
    max_effort: float = 32.0

    def __post_init__(self) -> None:
        for name, least in (("random_seed", 0), ("chains", 1), ("draws", 1), ("tune", 0)):
            value = getattr(self, name)
            if not isinstance(value, int | np.integer) or value < least:
                raise ValueError(
                    f"{name} is {value!r}, but must be a whole number, {least} or more."
                )
        if not (self.precision > 0 and self.max_effort >= 1):
            raise ValueError("precision must be above 0, and max_effort at least 1.")


def _default_model(cohorts: Cohorts, catalog: Catalog, settings: Settings, slots: Any) -> Any:
    limits = {name: getattr(settings, name) for name in ("min_active", "max_active", "pooled")}
    with pm.Model() as model:
        patterns = Patterns("patterns", catalog, rate=settings.rate, slots=slots, **limits)
        add_regression("y", patterns, cohorts, settings.g)
    return model


def fit_traits(
    catalog: Catalog,
    settings: Settings,
    *,
    cores: int | None = None,
    progressbar: bool = False,
    build: Callable[..., Any] | None = None,
    counts: dict[str, int] | None = None,
) -> Any:
    """Fit all of a catalog's traits in one model, and again, with more effort, those that need it.

    A later round replaces a trait's draws, so every trait has as many, while its pips draw on all
    rounds. Each trait's result depends on its own data alone. `build(catalog, settings, slots)`
    makes the model, and `counts` has the number of values of each of its traits.
    """
    fits: list[Any] = []
    slots: dict[str, int] = {}
    counts = counts or catalog.study.phenotypes.count().to_dict()
    rounds = {
        trait: Round.first(n, len(catalog), settings.max_effort) for trait, n in counts.items()
    }
    build = build or partial(_default_model, Cohorts(catalog))
    model = build(catalog, settings, slots)
    for turn in range(_MAX_ROUNDS):
        with model:
            idata = _sample(model, settings, turn, rounds, cores, progressbar)
            if fits and _is_cut_short(idata, settings):
                break
            tallies = carry_over(idata, rounds)
            fits.append(annotate(idata, settings=_plain(asdict(settings))))
        fit, again = Fit(idata), []
        table, patterns = fit.table("traits"), fit.table("patterns")
        table = table.assign(**shortfalls(fit, settings.precision))
        if settings.pooled:  # its traits move together, so the worst decides
            table = table.assign(**table[["of_pips", "of_draws", "filled"]].max())
        for t, row in enumerate(table.to_dict("records")):
            trait, tally = row["trait"], Tally(*(array[:, :, t] for array in tallies))
            if row["filled"]:
                slots[trait] = 3 * row["slots"]
            elif following := rounds[trait].after(row, patterns[patterns["trait"] == trait], tally):
                rounds[trait] = following
            else:
                continue
            again.append(trait)
        if settings.pooled and again:
            again = fit.traits
        if not again or _is_cut_short(idata, settings):
            break
        if len(again) < len(table):
            catalog = catalog.select(again)
        if len(again) < len(table) or table["filled"].any():
            model = build(catalog, settings, slots)
    return combine(fits, Fit(fits[0]).traits)


def _is_cut_short(idata: Any, settings: Settings) -> bool:
    sizes = idata.posterior.sizes
    return bool(sizes["draw"] < settings.draws or sizes["chain"] < settings.chains)


def _sample(
    model: Any, settings: Settings, turn: int, rounds: Any, cores: int | None, progressbar: bool
) -> Any:
    step = ReversibleJump(proposals=settings.proposals, rounds=rounds, check_room=False)
    # Every variable is stored as it is sampled, so recording a draw needs no compiled function.
    start = {
        rv.name: getattr(rv.owner.op.law, f"start_{rv.owner.op.part}")() for rv in model.free_RVs
    }
    trace = _Recorder(
        model=model,
        vars=model.value_vars,
        fn=lambda *values: values,
        var_shapes={name: np.shape(value) for name, value in start.items()},
        var_dtypes={rv.name: np.dtype(rv.dtype) for rv in model.free_RVs},
    )
    return pm.sample(
        settings.draws,
        tune=settings.tune,
        chains=settings.chains,
        cores=cores or 1,
        random_seed=np.random.default_rng([settings.random_seed, turn]),
        step=step,
        trace=trace,
        progressbar=progressbar,
        quiet=not progressbar,
        compute_convergence_checks=False,
    )


class _Recorder(pm.backends.NDArray):
    """PyMC copies a given trace shallowly for each chain, which would make them share storage."""

    def setup(self, *args: Any, **kwargs: Any) -> None:
        self.samples: dict[str, np.ndarray] = {}
        super().setup(*args, **kwargs)


def _plain(values: dict[str, Any]) -> dict[str, Any]:
    return {name: np.asarray(value).tolist() for name, value in values.items()}
