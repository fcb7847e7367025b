"""Chunks on this machine's cores."""

import gc
import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Generator
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from functools import cache
from multiprocessing.connection import wait
from typing import Any

import numpy as np

from pymc_rjmlp.batch.threads import one_thread
from pymc_rjmlp.data.catalog import Catalog
from pymc_rjmlp.data.study import Study
from pymc_rjmlp.inference.fitting import Settings, fit_traits

_job: tuple[Catalog, Settings]  # set in a worker process


def fit_here(
    catalog: Catalog, settings: Settings, cores: int = 1, progressbar: bool = False
) -> Any:
    if cores > 1:
        compile_kernels(settings.proposals)
    with one_thread():
        return fit_traits(catalog, settings, cores=cores, progressbar=progressbar)


def fit_chunk(catalog: Catalog, traits: list[str], settings: Settings) -> Any:
    idata = fit_here(catalog.select(traits), settings)
    # A model is a cycle of few objects with large arrays, which the collector is slow to notice.
    gc.collect()
    return idata


@cache
def compile_kernels(proposals: str) -> None:
    """Run a tiny fit, so that workers inherit the kernels instead of each compiling them."""
    rng = np.random.default_rng(0)
    calls = rng.integers(3, size=(40, 3))
    log = logging.getLogger("pymc_rjmlp")
    was_disabled, log.disabled = log.disabled, True  # its notes are not about the user's data
    try:
        study = Study(calls, calls[:, 0] + rng.normal(size=40), kinship="none")
    finally:
        log.disabled = was_disabled
    settings = Settings(0, proposals=proposals, chains=1, draws=2, tune=1, max_effort=1)
    fit_traits(Catalog.from_snps(study), settings)


def run(
    catalog: Catalog, settings: Settings, chunks: list[list[str]], n_processes: int
) -> Generator[Any, None, None]:
    """Each chunk's fit, as it finishes."""
    n_processes = min(n_processes, len(chunks))
    if n_processes <= 1:
        yield from (fit_chunk(catalog, chunk, settings) for chunk in chunks)
        return
    compile_kernels(settings.proposals)
    with one_thread():
        _ = catalog.study.kinship  # built here, so that the workers share it
    # A forked worker inherits the data, and does not run the caller's script again.
    can_fork = "fork" in multiprocessing.get_all_start_methods()
    context = multiprocessing.get_context("fork" if can_fork else "spawn")
    stopped, stop = context.Pipe(duplex=False)
    arguments = catalog, settings, stopped
    with stopped, stop, ProcessPoolExecutor(n_processes, context, _start, arguments) as pool:
        try:
            for future in as_completed([pool.submit(_fit, chunk) for chunk in chunks]):
                yield future.result()
        except BrokenProcessPool as error:
            raise ValueError(
                "A worker process was killed, which usually means that memory ran out. Try fewer "
                "processes (cores=, --cores)."
            ) from error
        except BaseException:
            stop.send(None)
            raise


def _start(catalog: Catalog, settings: Settings, stopped: Any) -> None:
    global _job
    _job = catalog, settings
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_leave_with_parent, args=[stopped], daemon=True).start()


def _leave_with_parent(stopped: Any) -> None:
    """A pool neither stops a running task nor notices that its owner was killed."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    wait([parent.sentinel, stopped])
    os._exit(1)


def _fit(traits: list[str]) -> Any:
    catalog, settings = _job
    return fit_chunk(catalog, traits, settings)
