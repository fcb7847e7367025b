"""Chunks on a `dask.distributed` cluster."""

import copy
import pickle
import threading
import uuid
import warnings
from collections.abc import Generator, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import pandas as pd

from pymc_rjmlp.batch.checkpoint import digest
from pymc_rjmlp.batch.local import fit_chunk
from pymc_rjmlp.data.catalog import Catalog
from pymc_rjmlp.data.genotypes import Genotypes
from pymc_rjmlp.inference.fitting import Settings
from pymc_rjmlp.summaries.store import from_groups, groups_of

_CONNECT_SECONDS = 10
# A worker's threads take turns: PyMC and the limit on BLAS threads hold state for the process.
_turn = threading.Lock()
_unpacked: dict[str, Catalog] = {}


@contextmanager
def connected(client: Any, scheduler: str | None) -> Iterator[Any]:
    """The caller's client, one of our own for an address, or None."""
    if scheduler is None:
        if client is not None and getattr(client, "asynchronous", True):
            raise ValueError(
                "client must be a dask.distributed.Client that is not asynchronous. For an "
                "address, scheduler=."
            )
        yield client
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise ValueError("A scheduler needs Dask: pip install 'pymc-rjmlp[cluster]'.") from error
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(
            f"No Dask scheduler answers at {scheduler} ({error}). Start one with `dask scheduler` "
            "and give the address that it prints, such as tcp://HOST:8786."
        ) from error
    with client:
        yield client


def count_workers(client: Any) -> int:
    return len(client.nthreads())


def run(
    catalog: Catalog, settings: Settings, chunks: list[list[str]], client: Any
) -> Generator[Any, None, None]:
    """Each chunk's fit, as it finishes."""
    from distributed import KilledWorker, as_completed

    # Dask may swap an argument that equals a key for that task's result, so `job` is no key. It
    # learns a duration per key prefix, so the instant parcel must not share that of the chunks.
    job = uuid.uuid4().hex
    with warnings.catch_warnings():
        # Dask advises scattering, but what is scattered is lost with the worker that holds it.
        warnings.filterwarnings("ignore", "Sending large graph")
        parcel = client.submit(bytes, _pack(catalog), key=f"rjmlp_data-{job}")
    futures = [
        client.submit(_fit, job, parcel, settings, chunk, key=f"rjmlp_fit-{job}-{i}")
        for i, chunk in enumerate(chunks)
    ]
    try:
        for future in as_completed(futures, loop=client.loop):
            yield from_groups(future.result())
            future.release()
    except KilledWorker as error:
        raise ValueError(
            "Several workers in turn died on one chunk, which usually means that their memory or "
            "time ran out. Give them more, or use smaller chunks (chunk_size=, --chunk-size)."
        ) from error
    except CancelledError as error:
        raise ValueError(
            "The Dask scheduler was lost or restarted, or it cancelled the chunks. Run the same "
            "fit again; with a checkpoint it resumes."
        ) from error
    finally:
        if client.status == "running":  # otherwise cancelling raises, and hides the cause
            client.cancel([parcel, *futures])


def _pack(catalog: Catalog) -> bytes:
    """The catalog, without the genotypes if the workers can read them."""
    catalog, genotypes = copy.copy(catalog), catalog.study.genotypes
    vars(catalog).pop("layout", None)
    catalog.study, expected = copy.copy(catalog.study), None
    if genotypes.origin is not None:
        expected = digest(genotypes.calls, genotypes.dosages)
        catalog.study.genotypes = replace(genotypes, calls=None, dosages=None)
    return pickle.dumps((version("pymc-rjmlp"), catalog, expected), pickle.HIGHEST_PROTOCOL)


def _unpack(parcel: bytes) -> Catalog:
    theirs, catalog, expected = pickle.loads(parcel)
    if theirs != (ours := version("pymc-rjmlp")):
        raise ValueError(f"A worker has pymc-rjmlp {ours}. Install {theirs} there too.")
    if expected is None:
        return catalog
    wanted = catalog.study.genotypes
    remedy = "Put the genotypes where all workers see them under the same path."
    try:
        found = Genotypes.read(*wanted.origin)
    except ValueError as error:
        raise ValueError(f"On a worker: {error} {remedy}") from error
    found = found.take(
        pd.Index(found.snps["snp"]).get_indexer(wanted.snps["snp"]),
        found.individuals.get_indexer(wanted.individuals),
    )
    if digest(found.calls, found.dosages) != expected:
        raise ValueError(f"{wanted.origin[0][0]}: a worker finds other genotypes in it. {remedy}")
    catalog.study.genotypes = replace(wanted, calls=found.calls, dosages=found.dosages)
    return catalog


def _fit(job: str, parcel: bytes, settings: Settings, traits: list[str]) -> Any:
    with _turn:
        if job not in _unpacked:
            _unpacked.clear()
            _unpacked[job] = _unpack(parcel)
        return groups_of(fit_chunk(_unpacked[job], traits, settings))
