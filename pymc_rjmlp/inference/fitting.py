"""The default model, sampled until its inclusion probabilities are precise."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pymc as pm

from pymc_rjmlp.data.catalog import Catalog
from pymc_rjmlp.inference.annotation import annotate
from pymc_rjmlp.inference.distributions import Patterns, Regression
from pymc_rjmlp.inference.step import ReversibleJump
from pymc_rjmlp.summaries.combine import combine
from pymc_rjmlp.summaries.store import Fit

_MAX_ROUNDS = 4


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
    draws: int = 500
    tune: int = 100
    precision: float = 0.0075
    max_effort: float = 16.0

    def __post_init__(self) -> None:
        for name, least in (("random_seed", 0), ("chains", 1), ("draws", 1), ("tune", 0)):
            value = getattr(self, name)
            if not isinstance(value, int | np.integer) or value < least:
                raise ValueError(
                    f"{name} is {value!r}, but must be a whole number, {least} or more."
                )
        if not (self.precision > 0 and self.max_effort >= 1):
            raise ValueError("precision must be above 0, and max_effort at least 1.")


def default_model(catalog: Catalog, settings: Settings, slots: Any = 0) -> Any:
    limits = {name: getattr(settings, name) for name in ("min_active", "max_active", "pooled")}
    with pm.Model() as model:
        patterns = Patterns("patterns", catalog, rate=settings.rate, slots=slots, **limits)
        Regression("y", patterns, g=settings.g)
    return model


def fit_traits(
    catalog: Catalog,
    settings: Settings,
    *,
    cores: int | None = None,
    progressbar: bool = False,
    build: Callable[..., Any] = default_model,
) -> Any:
    """Fit all of a catalog's traits in one model, and again, with more effort, those that need it.

    A later round replaces a trait's draws, so every trait has as many, and each one's result
    depends on its own data alone. `build(catalog, settings, slots)` makes the model.
    """
    traits, fits = None, []
    effort: dict[str, float] = {}
    slots: dict[str, int] = {}
    for turn in range(_MAX_ROUNDS):
        with build(catalog, settings, slots) as model:
            idata = _sample(model, settings, turn, effort, cores, progressbar)
            fits.append(annotate(idata, settings=_plain(asdict(settings))))
        table = Fit(idata).table("traits").set_index("trait")
        traits = traits or table.index.tolist()
        if settings.pooled:
            table = table.assign(mcse=table["mcse"].max(), filled=table["filled"].any())
        again = []
        for trait, row in table.to_dict("index").items():
            spent = effort.get(trait, 1.0)
            if row["filled"]:
                slots[trait] = 3 * row["slots"]
            elif row["mcse"] > settings.precision and spent < settings.max_effort:
                wanted = spent * max(3.0, 2 * (row["mcse"] / settings.precision) ** 2)
                effort[trait] = min(wanted, settings.max_effort)
            else:
                continue
            again.append(trait)
        if not again or idata.posterior.sizes["draw"] < settings.draws:  # done, or interrupted
            break
        if len(again) < len(table):
            catalog = catalog.select(again)
    if _is_cut_short(fits[-1], settings) and len(fits) > 1:
        fits.pop()
    return combine(fits, traits or [])


def _is_cut_short(idata: Any, settings: Settings) -> bool:
    sizes = idata.posterior.sizes
    return bool(sizes["draw"] < settings.draws or sizes["chain"] < settings.chains)


def _sample(
    model: Any, settings: Settings, turn: int, effort: Any, cores: int | None, progressbar: bool
) -> Any:
    step = ReversibleJump(proposals=settings.proposals, effort=effort, check_room=False)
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
