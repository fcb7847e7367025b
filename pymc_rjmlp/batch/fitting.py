"""`fit`: the default model for any number of traits."""

import difflib
import inspect
import logging
from contextlib import closing
from dataclasses import fields, replace
from typing import Any

from pymc_rjmlp.batch import cluster, local
from pymc_rjmlp.batch.checkpoint import Checkpoint, has_chunks
from pymc_rjmlp.batch.interrupts import unswallowed_interrupts
from pymc_rjmlp.batch.planning import Plan
from pymc_rjmlp.batch.progress import progress
from pymc_rjmlp.data.catalog import Catalog
from pymc_rjmlp.data.seeds import whole_seed
from pymc_rjmlp.inference.fitting import Settings
from pymc_rjmlp.summaries.combine import combine
from pymc_rjmlp.summaries.store import Fit

_log = logging.getLogger("pymc_rjmlp")
# So few patterns are cheap to sample, and their pips should match an enumeration to the second
# decimal. They are also often active together, and only draws count a SNP that they share.
_FEW_PATTERNS, _DRAWS_OF_FEW = 32, 1000


def fit(
    catalog: Catalog,
    *,
    rate: float | None = Settings.rate,
    g: float | None = Settings.g,
    min_active: int = Settings.min_active,
    max_active: int | None = Settings.max_active,
    pooled: bool = Settings.pooled,
    proposals: str = Settings.proposals,
    chains: int = Settings.chains,
    draws: int | None = None,
    tune: int = Settings.tune,
    precision: float = Settings.precision,
    max_effort: float = Settings.max_effort,
    random_seed: int | None = None,
    cores: int | None = None,
    progressbar: bool = True,
    client: Any = None,
    scheduler: str | None = None,
    checkpoint: Any = None,
    chunk_size: int | None = None,
    **unknown: Any,
) -> Any:
    """Build the default model, sample it with `pm.sample`, and annotate the result.

    Many traits run in chunks. The result depends on the data, the model, the sampling options and
    the seed, and not on the cores, the workers or the chunks.

    Parameters
    ----------
    rate
        Fixes the Poisson rate of the number of active candidates, which is otherwise learned.
    g
        Fixes the scale of Zellner's prior on the effects, which is otherwise learned.
    min_active, max_active
        The fewest and the most active candidates. By default no limit binds.
    pooled
        Let all traits share one size prior. They then run as one chunk.
    proposals
        "informed", or "uniform" for the source report's moves. Both sample the same posterior.
    chains, draws, tune
        As for `pm.sample`. A draw follows many moves, whose number is chosen in tuning.
        By default there are 250 draws, or 1,000 for a catalog of up to 32 patterns.
    precision
        A trait is sampled again, with more moves per draw, while the Monte Carlo error of any of
        its inclusion probabilities is above this.
    max_effort
        The budget of all rounds, in ordinary fits of data of this size. The default allows from a
        second for 100 individuals to half a minute for a genome, and 1 allows no further round.
    random_seed
        A whole number or a NumPy generator. Without one, a seed is drawn and stored in the result.
    cores
        The most processes to use. By default all cores, once the job is big enough to gain.
    progressbar
        Whether to show one.
    client, scheduler
        A `dask.distributed.Client`, or a scheduler's address, to run the chunks on.
    checkpoint
        A folder that keeps finished chunks, so that the same call resumes after it was stopped.
    chunk_size
        The most traits in a chunk. By default it follows from the cores and the memory.
    """
    given = locals()
    _refuse_unknown(unknown)
    if not isinstance(catalog, Catalog):
        raise ValueError(
            f"rj.fit needs an rj.Catalog, not a {type(catalog).__name__}. To make every SNP a "
            "candidate, pass rj.Catalog.from_snps(study)."
        )
    if client is not None and scheduler is not None:
        raise ValueError("Give either client or scheduler, not both.")
    options = {field.name: given[field.name] for field in fields(Settings)}
    if draws is None:
        options["draws"] = _DRAWS_OF_FEW if len(catalog) <= _FEW_PATTERNS else Settings.draws
    seed = whole_seed(random_seed)
    settings = Settings(seed, **{k: v for k, v in options.items() if k != "random_seed"})
    with cluster.connected(client, scheduler) as client:
        n_workers = None if client is None else cluster.count_workers(client)
        plan = Plan(catalog, settings, cores, chunk_size, n_workers)
        traits = catalog.study.traits
        may_resume = checkpoint is not None and has_chunks(checkpoint)
        if client is None and len(plan.chunks(traits)) == 1 and not may_resume:
            return local.fit_here(catalog, settings, plan.chain_cores, progressbar)

        kept, fits = None, []
        if checkpoint is not None:
            kept = Checkpoint(checkpoint, catalog, options, seed)
            settings, fits = replace(settings, random_seed=kept.seed), kept.load()
        done = {trait for idata in fits for trait in Fit(idata).traits}
        if done:
            _log.info(f"Resuming: {len(done):,} of {len(traits):,} traits are in {checkpoint}.")
        chunks = plan.chunks([trait for trait in traits if trait not in done])
        if client is None:
            results = local.run(catalog, settings, chunks, plan.n_processes)
        else:
            results = cluster.run(catalog, settings, chunks, client)
        with (
            unswallowed_interrupts(),
            closing(results),
            progress("Fitting traits", len(done), len(traits), progressbar) as advance,
        ):
            for idata in results:
                if kept is not None:
                    kept.save(idata)
                fits.append(idata)
                advance(len(Fit(idata).traits))
    place = {trait: i for i, trait in enumerate(traits)}
    return combine(sorted(fits, key=lambda idata: place[Fit(idata).traits[0]]), traits)


def _refuse_unknown(options: dict[str, Any]) -> None:
    for name in options:
        known = list(inspect.signature(fit).parameters)[1:-1]
        close = difflib.get_close_matches(name, known, 1, 0.7) or [k for k in known if name in k]
        raise ValueError(
            f"rj.fit has no option {name!r}. "
            + (f"Did you mean {close[0]!r}? " if close else "")
            + f"It takes {', '.join(known)}. For anything else of pm.sample, write the model with "
            "rj.Patterns and rj.Regression and call pm.sample yourself."
        )
