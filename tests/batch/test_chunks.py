import asyncio
import inspect
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, replace

import dask
import numpy as np
import pandas as pd
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pymc_rjmlp as rj
from pymc_rjmlp.batch import cluster, local
from pymc_rjmlp.batch.checkpoint import Checkpoint, discard
from pymc_rjmlp.batch.planning import Plan
from pymc_rjmlp.data import memory
from pymc_rjmlp.inference.fitting import Settings
from pymc_rjmlp.simulate import simulate_study
from pymc_rjmlp.summaries.store import Fit, group_of

QUICK = {"chains": 2, "draws": 40, "tune": 20, "max_effort": 3, "progressbar": False}
posix = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    simulation = simulate_study(120, 80, 6, 6, design="sibships", family_share=0.2, seed=2)
    simulation.phenotypes.iloc[:10, [1, 4]] = np.nan
    simulation = replace(simulation, phenotypes=simulation.phenotypes.iloc[:-1])
    return simulation.write(tmp_path_factory.mktemp("study"))


@pytest.fixture(scope="module")
def catalog(folder):
    files = (folder / name for name in ("genotypes.bed", "phenotypes.tsv", "covariates.tsv"))
    return rj.Catalog.read(rj.Study(*files, kinship="genotypes"), folder / "catalog.tsv")


@pytest.fixture(scope="module")
def whole(catalog):
    return rj.fit(catalog, random_seed=1, cores=1, **QUICK)


def assert_same(one, other):
    for name in Fit(one).about["tables"]:
        pd.testing.assert_frame_equal(
            Fit(one).table(name), Fit(other).table(name), check_exact=True, obj=name
        )
    for name in ("posterior", "sample_stats"):
        assert group_of(one, name).equals(group_of(other, name))


@pytest.mark.parametrize(("cores", "chunk_size"), [(1, 1), (2, None), (2, 4), (2, 6)])
def test_results_do_not_depend_on_chunks_or_cores(catalog, whole, cores, chunk_size):
    assert_same(whole, rj.fit(catalog, random_seed=1, cores=cores, chunk_size=chunk_size, **QUICK))


def test_the_comparison_can_fail(catalog, whole):
    with pytest.raises(AssertionError):
        assert_same(whole, rj.fit(catalog, random_seed=2, cores=1, **QUICK))


@given(st.integers(1, 9), st.none() | st.integers(1, 7), st.booleans())
def test_chunks_hold_each_trait_once(catalog, cores, chunk_size, pooled):
    traits = catalog.study.traits
    chunks = Plan(catalog, Settings(1, pooled=pooled), cores, chunk_size, None).chunks(traits)
    assert sorted(trait for chunk in chunks for trait in chunk) == traits
    assert len(chunks) == 1 if pooled else max(map(len, chunks)) <= (chunk_size or 6)


def test_every_setting_is_a_documented_argument():
    for field in fields(Settings):
        assert field.name in inspect.signature(rj.fit).parameters
        assert field.name in rj.fit.__doc__


def test_refusals(catalog, monkeypatch):
    for options, message in [
        ({"seed": 1}, "Did you mean 'random_seed'"),
        ({"target_accept": 0.9}, "no option 'target_accept'"),
        ({"cores": 0}, "cores is 0"),
        ({"client": "somewhere"}, "must be a dask"),
        ({"client": ThreadPoolExecutor()}, "must be a dask"),
        ({"min_active": 500, "cores": 2}, "needs 500"),
    ]:
        with pytest.raises(ValueError, match=message):
            rj.fit(catalog, **QUICK | options)
    with pytest.raises(ValueError, match="from_snps"):
        rj.fit(catalog.study)
    monkeypatch.setattr(memory, "available_memory", lambda: 2e9)
    with pytest.raises(ValueError, match=r"GB of memory.*fewer traits"):
        rj.fit(catalog, draws=10**6)


def test_a_checkpoint_serves_only_the_same_data_and_settings(catalog, whole, tmp_path):
    Checkpoint(tmp_path, catalog, {"draws": 40}, 1).save(whole)
    again = Checkpoint(tmp_path, catalog, {"draws": 40}, 2)
    assert again.seed == 1
    assert_same(whole, *again.load())
    assert not Checkpoint(tmp_path, catalog, {"draws": 41}, 1).load()
    changed = catalog.select(catalog.study.traits)
    changed.study.phenotypes = changed.study.phenotypes + 1e-9
    assert not Checkpoint(tmp_path, changed, {"draws": 40}, 1).load()
    (tmp_path / "run-notes").mkdir()
    discard(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["run-notes"]


def test_a_checkpoint_tells_generators_apart(catalog, whole, tmp_path):
    Checkpoint(tmp_path, catalog, {"random_seed": np.random.default_rng(1)}, 11).save(whole)
    assert Checkpoint(tmp_path, catalog, {"random_seed": np.random.default_rng(1)}, 11).load()
    other = Checkpoint(tmp_path, catalog, {"random_seed": np.random.default_rng(2)}, 22)
    assert (other.seed, other.load()) == (22, [])


@posix
def test_an_interrupted_chunk_is_not_kept(catalog, tmp_path, monkeypatch):
    step = rj.ReversibleJump.step

    def interrupted(self, point):
        if not self.tune:
            signal.raise_signal(signal.SIGINT)
        return step(self, point)

    monkeypatch.setattr(rj.ReversibleJump, "step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        rj.fit(catalog, cores=1, chunk_size=2, checkpoint=tmp_path, **QUICK)
    assert not list(tmp_path.glob("*/*.npz"))


SCRIPT = """
import os, signal, sys, psutil
import pymc_rjmlp as rj
from pymc_rjmlp.batch.checkpoint import Checkpoint

def save_and_die(self, idata, save=Checkpoint.save):
    save(self, idata)
    print(*(child.pid for child in psutil.Process().children()), flush=True)
    os.kill(os.getpid(), signal.SIGKILL)

Checkpoint.save = save_and_die
study = rj.Study("genotypes.bed", "phenotypes.tsv", "covariates.tsv", kinship="genotypes")
rj.fit(rj.Catalog.read(study, "catalog.tsv"), checkpoint=sys.argv[1], **{options})
"""


def killed_run(folder, checkpoint, **options):
    """Run a script without a main guard, which is killed once a chunk is kept."""
    script = checkpoint / "script.py"
    script.write_text(SCRIPT.format(options=QUICK | options))
    command = [sys.executable, script, checkpoint]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    assert run.returncode == -signal.SIGKILL, run.stderr
    return [int(pid) for pid in run.stdout.split()]


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@posix
def test_a_killed_run_without_a_seed_resumes(folder, catalog, tmp_path, monkeypatch):
    workers = killed_run(folder, tmp_path, cores=2, chunk_size=2)
    fitted, fit_here = [], local.fit_here
    monkeypatch.setattr(
        local, "fit_here", lambda c, *rest: fitted.extend(c.study.traits) or fit_here(c, *rest)
    )
    resumed = rj.fit(catalog, cores=1, checkpoint=tmp_path, **QUICK)
    assert len(fitted) == 4
    seed = Fit(resumed).facts["settings"]["random_seed"]
    assert_same(resumed, rj.fit(catalog, cores=1, random_seed=seed, **QUICK))
    assert len(workers) == 2
    assert not any(map(is_running, workers))


def test_workers_read_the_genotypes_and_check_them(catalog, tmp_path):
    calls = catalog.study.genotypes.calls
    study = rj.Study(*catalog.study.genotypes.origin[0], kinship="none")
    parcel = cluster._pack(rj.Catalog.from_snps(study))
    assert study.genotypes.calls.tobytes() not in parcel
    np.testing.assert_array_equal(
        cluster._unpack(cluster._pack(catalog)).study.genotypes.calls, calls
    )
    other = simulate_study(120, 80, 0, seed=5).write(tmp_path) / "genotypes.bed"
    study.genotypes.origin = [str(other)], None
    with pytest.raises(ValueError, match="other genotypes"):
        cluster._unpack(cluster._pack(rj.Catalog.from_snps(study)))
    other.unlink()
    with pytest.raises(ValueError, match=r"On a worker.*same path"):
        cluster._unpack(cluster._pack(rj.Catalog.from_snps(study)))


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=tmp_path_factory.mktemp("dask"),
        ) as workers,
        distributed.Client(workers, set_as_default=False) as client,
    ):
        yield client


def test_a_cluster_gives_the_same_results(catalog, whole, client):
    assert_same(whole, rj.fit(catalog, random_seed=1, client=client, **QUICK))


@posix
def test_a_run_on_a_cluster_is_killed_and_resumed(folder, catalog, whole, client, tmp_path):
    options = {"random_seed": 1, "scheduler": client.scheduler.address, "chunk_size": 2}
    killed_run(folder, tmp_path, **options)
    assert len(list(tmp_path.glob("*/*.npz"))) == 1
    assert_same(whole, rj.fit(catalog, checkpoint=tmp_path, **options, **QUICK))
    assert len(list(tmp_path.glob("*/*.npz"))) == 3


@posix
def test_a_killed_worker_changes_nothing(catalog, whole, client, tmp_path, monkeypatch):
    victims, save = list(client.run(os.getpid).values())[:1], Checkpoint.save
    pid = victims[0]

    def kill_and_save(self, idata):
        while victims:
            os.kill(victims.pop(), signal.SIGKILL)
        save(self, idata)

    monkeypatch.setattr(Checkpoint, "save", kill_and_save)
    options = {"client": client, "chunk_size": 1, "checkpoint": tmp_path}
    assert_same(whole, rj.fit(catalog, random_seed=1, **options, **QUICK))
    assert not is_running(pid)


def test_a_lost_scheduler_is_named(catalog, tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"processes": False, "dashboard_address": None, "local_directory": tmp_path}
    with (
        # Closing the cluster waits this long for the scheduler that is gone.
        dask.config.set({"distributed.comm.timeouts.connect": "1s"}),
        distributed.LocalCluster(n_workers=0, **options) as empty,
        distributed.Client(empty, set_as_default=False) as client,
    ):

        async def close_once_busy():
            while len(empty.scheduler.tasks) < 7:
                await asyncio.sleep(0.01)
            await empty.scheduler.close()

        empty.loop.add_callback(close_once_busy)
        with pytest.raises(ValueError, match="scheduler was lost"):
            rj.fit(catalog, client=client, chunk_size=1, **QUICK)
