import errno
import gc
import json
import os
from itertools import count
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import pymc_rjmlp as rj
from pymc_rjmlp.report import folder, page
from pymc_rjmlp.report.posterior import write_posterior
from pymc_rjmlp.summaries.store import as_dataset, as_table, group_of, groups_of, set_group
from tests.reference.hostile import FORMULA, MARKUP, SNP, hostile_fit

COLUMNS = {
    "transcripts": "transcript pip mcse prior best_pattern",
    "patterns": "transcript snps terms pip mcse",
    "snps": "snp chrom pos effect_allele other_allele pip mcse effect effect_sd",
    "credible_sets": "set level member pip coverage purity",
    "best": "transcript snps probability",
    "signals": "set lead_snp",
    "diagnostics": "converged problem",
}


@pytest.fixture(autouse=True)
def numbered_pages(monkeypatch):
    """The page has tests of its own. Here it is quick, and tells one run from the next."""
    runs = count()
    monkeypatch.setattr(page, "render_page", lambda *_: f"run {next(runs)}")


@pytest.fixture
def saved(tmp_path):
    return rj.save(hostile_fit(), tmp_path / "out")


def contents(root):
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}


def test_tables_have_their_columns_and_hold_no_formula(saved):
    tables = {p.stem: pd.read_csv(p, sep="\t", dtype=str) for p in saved.glob("*.tsv")}
    assert set(tables) == set(COLUMNS)
    for name, table in tables.items():
        wanted = ["trait", *COLUMNS[name].split()]
        assert list(table)[: len(wanted)] == wanted
        assert not any(str(cell).startswith(("=", "@")) for cell in table.to_numpy().ravel())
    top = tables["snps"].iloc[0]
    assert (top["trait"], top["snp"], top["effect_allele"]) == (f"'{FORMULA}", f"'{SNP}", "-")
    assert float(top["effect"]) == pytest.approx(-1.5, abs=0.3)
    assert MARKUP in set(tables["signals"]["trait"])


@pytest.mark.parametrize("read", [rj.load, az.from_netcdf])
def test_the_posterior_comes_back_exactly(saved, read):
    back = read(saved / "posterior.nc")
    assert type(back) is type(hostile_fit())
    for name, dataset in groups_of(hostile_fit()).items():
        xr.testing.assert_equal(group_of(back, name), dataset)
    for summary in (rj.credible_sets, rj.signals, rj.diagnose):
        pd.testing.assert_frame_equal(summary(back), summary(hostile_fit()))


def test_long_columns_of_text_survive_being_saved_twice(saved):
    idata = rj.load(saved)
    names = pd.DataFrame({"name": ["", "NA", "体重 é", "007 "] * 1000, "blank": ""})
    set_group(idata, "names", as_dataset(names))
    for _ in range(2):
        write_posterior(idata, saved / "posterior.nc")
        idata = rj.load(saved)
    for back in (idata, az.from_netcdf(saved / "posterior.nc")):
        assert as_table(group_of(back, "names")).to_dict("list") == names.to_dict("list")


def test_a_result_is_replaced_only_on_request_and_other_files_stay(saved):
    (saved / "notes").mkdir()
    (saved / "notes" / "mine.txt").write_text("mine")
    before = contents(saved)
    with pytest.raises(ValueError, match="--overwrite"):
        rj.save(hostile_fit(), saved)
    assert contents(saved) == before
    rj.save(rj.load(saved), saved, overwrite=True)
    assert set(contents(saved)) == set(before)
    assert (saved / "notes" / "mine.txt").read_text() == "mine"
    assert (saved / "report.html").read_text() == "run 1"


def test_a_table_of_the_earlier_result_does_not_linger(saved):
    (saved / "curves.tsv").write_text("mine")
    with pytest.raises(ValueError, match=r"curves\.tsv.* not part of the earlier"):
        rj.save(hostile_fit(), saved, overwrite=True)
    with (saved / folder.MANIFEST).open("a") as manifest:
        manifest.write("curves.tsv\n")
    rj.save(hostile_fit(), saved, overwrite=True)
    assert not (saved / "curves.tsv").exists()


def test_other_folders_and_files_are_refused_even_with_overwrite(tmp_path):
    (tmp_path / "snps.tsv").write_text("mine")
    with pytest.raises(ValueError, match="not an earlier result"):
        rj.save(hostile_fit(), tmp_path, overwrite=True)
    for out in ("snps.tsv", "snps.tsv/below"):
        with pytest.raises(ValueError, match="is a file"):
            folder.check_destination(tmp_path / out, True)
    assert contents(tmp_path) == {tmp_path / "snps.tsv": b"mine"}


def test_the_working_directory_can_be_the_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rj.save(hostile_fit(), ".")
    assert Path("posterior.nc").is_file()


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("limit", [100, 50_000])
@pytest.mark.parametrize("name", ["out", "new"])
def test_a_failed_write_changes_nothing(saved, name, limit):
    """The system's limit on file size stands in for a full disk, early or late in a file."""
    resource = pytest.importorskip("resource")
    before, usual = contents(saved.parent), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, usual[1]))
    try:
        with pytest.raises(ValueError, match=rf"{name}: it could not be written"):
            rj.save(hostile_fit(), saved.with_name(name), overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    gc.collect()  # what the failure left must not raise a second error
    assert contents(saved.parent) == before


def test_a_table_that_cannot_be_written_names_the_folder(saved, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = contents(saved)
    monkeypatch.setattr(pd.DataFrame, "to_csv", full)
    with pytest.raises(ValueError, match=r"out: it could not be written .No space"):
        rj.save(hostile_fit(), saved, overwrite=True)
    assert contents(saved) == before


@pytest.mark.parametrize("after", [1, 10, 11, 20])
def test_an_interrupt_while_files_change_places_restores_them(saved, monkeypatch, after):
    before, calls = contents(saved), count(1)

    def rename(source, target):
        os.rename(source, target)  # noqa: PTH104
        if next(calls) == after:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "rename", rename)
    with pytest.raises(KeyboardInterrupt):
        rj.save(hostile_fit(), saved, overwrite=True)
    assert contents(saved) == before


def test_load_names_what_is_wrong(saved):
    path, idata = saved / "posterior.nc", rj.load(saved)
    whole = path.read_bytes()
    for damaged in (whole[: len(whole) // 2], b"", b"trait\tpip\n"):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"posterior\.nc: it cannot be read as a saved fit"):
            rj.load(saved)
    xr.Dataset({"x": ("a", np.arange(3))}).to_netcdf(path, group="posterior", engine="h5netcdf")
    with pytest.raises(ValueError, match="not a fit of pymc-rjmlp"):
        rj.load(saved)
    facts = json.loads(idata.posterior.attrs["rjmlp"])
    idata.posterior.attrs["rjmlp"] = json.dumps(facts | {"format_version": 99})
    write_posterior(idata, path)
    with pytest.raises(ValueError, match=r"posterior\.nc: .* Upgrade"):
        rj.load(saved)
    with pytest.raises(ValueError, match=r"holds no posterior\.nc"):
        rj.load(saved.parent)
