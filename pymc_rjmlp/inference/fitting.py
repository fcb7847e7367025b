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
from pymc_rjmlp.inference.step import ReversibleJump
from pymc_rjmlp.summaries.combine import combine
from pymc_rjmlp.summaries.store import Fit

_MAX_ROUNDS = 6
# Work per draw that takes a second or two in all. `max_effort` multiplies no more than this.
_ORDINARY_WORK = 4e5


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
    tune: int = 50
    precision: float = 0.0075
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
) -> Any:
    """Fit all of a catalog's traits in one model, and again, with more effort, those that need it.

    A later round replaces a trait's draws, so every trait has as many, and each one's result
    depends on its own data alone. `build(catalog, settings, slots)` makes the model.
    """
    fits: list[Any] = []
    traits: list[str] = []
    slots: dict[str, int] = {}
    budget: dict[str, float] = {}
    step: dict[str, Any] = {"proposals": settings.proposals, "min_sweeps": {}, "earlier": {}}
    build = build or partial(_default_model, Cohorts(catalog))
    model = build(catalog, settings, slots)
    for turn in range(_MAX_ROUNDS):
        with model:
            idata = _sample(model, settings, turn, step, cores, progressbar)
            if fits and _is_cut_short(idata, settings):
                break
            fits.append(annotate(idata, settings=_plain(asdict(settings))))
        fit = Fit(idata)
        table, traits = fit.table("traits").set_index("trait"), traits or fit.traits
        if settings.pooled:
            table = table.assign(mcse=table["mcse"].max(), filled=table["filled"].any())
        again = []
        for trait, row in table.to_dict("index").items():
            cheapness = min(1.0, _ORDINARY_WORK / max(row["work"], 1.0))
            most = budget.setdefault(trait, settings.max_effort * cheapness * row["sweeps"])
            if row["filled"]:
                slots[trait] = 3 * row["slots"]
            elif sweeps := _next_sweeps(
                row["sweeps"], row["mcse"] / settings.precision, most, turn
            ):
                step["min_sweeps"][trait] = sweeps
            else:
                continue
            again.append(trait)
            patterns = fit.table("patterns")
            step["earlier"].setdefault(trait, []).append(patterns[patterns["trait"] == trait])
        if not again or _is_cut_short(idata, settings):
            break
        if len(again) < len(table):
            catalog = catalog.select(again)
        if len(again) < len(table) or table["filled"].any():
            model = build(catalog, settings, slots)
    return combine(fits, traits)


def _next_sweeps(sweeps: int, shortfall: float, most: float, turn: int) -> int:
    """Sweeps per draw for another round, or 0 if it is not needed or cannot succeed.

    They grow in steps, because knowing every chain's modes often does more than moves do. For the
    same reason a trait that seems far beyond the budget still gets a round or two.
    """
    needed = sweeps * shortfall**2
    if shortfall <= 1 or sweeps >= most or (turn > 0 and needed > (8 if turn == 1 else 2) * most):
        return 0
    step = 1.3 if turn == 0 or needed > 8 * most else 3
    return int(np.ceil(min(1.5 * needed, step * sweeps, most)))


def _is_cut_short(idata: Any, settings: Settings) -> bool:
    sizes = idata.posterior.sizes
    return bool(sizes["draw"] < settings.draws or sizes["chain"] < settings.chains)


def _sample(
    model: Any, settings: Settings, turn: int, options: Any, cores: int | None, progressbar: bool
) -> Any:
    step = ReversibleJump(**options, check_room=False)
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
