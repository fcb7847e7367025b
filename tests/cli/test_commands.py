import errno
import inspect
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pandas as pd
import pytest

import pymc_rjmlp as rj
from pymc_rjmlp.cli import options
from pymc_rjmlp.cli.compiling import announce_compiling
from pymc_rjmlp.cli.main import main
from pymc_rjmlp.cli.parser import build_parser
from pymc_rjmlp.cli.terminal import Terminal
from pymc_rjmlp.inference import curve_fitting
from pymc_rjmlp.simulate import simulate_curves, simulate_study
from pymc_rjmlp.summaries.store import Fit

INPUTS = "--genotypes data/genotypes.bed --phenotypes data/phenotypes.tsv"
FIT = f"fit {INPUTS} --covariates data/covariates.tsv --seed 1"
EXPRESSION = "--expression data/expression.tsv --genes data/genes.tsv"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return simulate_study(200, 100, 5, 2, 2, seed=4).write(tmp_path_factory.mktemp("data"))


@pytest.fixture
def rjmlp(data, tmp_path, monkeypatch, capfd):
    """Runs a command line in a new folder, and gives its status, output and messages."""
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    for path in data.iterdir():
        Path("data", path.name).write_bytes(path.read_bytes())

    def run(line):
        try:
            status = main(shlex.split(line))
        except SystemExit as stop:
            status = stop.code
        return status, *capfd.readouterr()

    return run


@pytest.fixture
def no_figures(monkeypatch):
    """The page has its own tests, and takes longer than these fits."""
    monkeypatch.setattr("pymc_rjmlp.report.page.render_page", lambda *_: "")


def table(path):
    return pd.read_csv(path, sep="\t")


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def full(*_, **__):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_help_loads_nothing_heavy():
    script = (
        "import sys; from pymc_rjmlp.cli import main; main.build_parser().format_help();"
        "assert not {'numpy', 'pandas', 'pymc', 'rich'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    shown = subprocess.check_output([sys.executable, "-m", "pymc_rjmlp", "--version"], text=True)
    assert shown == f"rjmlp {rj.__version__}\n"


def test_options_have_the_names_and_defaults_of_python():
    homes = [
        (rj.fit, (*options.MODEL, *options.SAMPLING, *options.BATCH)),
        (rj.Study, options.STUDY),
        (rj.fit_curves, options.CURVES),
        (rj.predict, ("interval", "noise")),
        (simulate_study, options.SIMULATED_STUDY),
        (simulate_curves, (*options.SIMULATED_SIZE, *options.SIMULATED_CURVES)),
    ]
    for function, names in homes:
        for name in names:
            default = inspect.signature(function).parameters[name].default
            if stated := re.search(r"\(default: (.*)\)", options.OPTIONS[name]["help"]):
                assert type(default)(stated[1]) == default, name
    stated = re.findall(r"\d[\d.]*", options.CURVE_DEFAULTS.replace(",", ""))
    names = "PRECISION", "LARGE_MAX_EFFORT", "LARGE_CATALOG"
    assert list(map(float, stated)) == [getattr(curve_fitting, name) for name in names]
    commands = build_parser()._subparsers._group_actions[0].choices.values()
    text = "".join(command.format_help() for command in commands)
    assert all(options.flag(name) in text for name in options.OPTIONS)


def test_the_demo_finds_a_transcript_and_keeps_an_earlier_demo(rjmlp):
    Path("rjmlp-demo").mkdir()
    status, out, err = rjmlp("demo")
    assert status == 0
    assert not list(Path("rjmlp-demo").iterdir())
    assert re.search(r"transcript +gene\d+ +\d+% of variance +1\.00 +yes", out)
    assert "no effect" not in out
    assert "Matched 500 individuals" in err
    assert not re.search("Warning|Sequential|ReversibleJump|draws/s|cohort", out + err)
    assert {"report.html", "posterior.nc", "catalog.tsv"} <= set(contents("rjmlp-demo-2"))
    Path("rjmlp-demo-2/report.html").unlink()
    status, again, _ = rjmlp("report rjmlp-demo-2")
    assert status == 0
    assert again.splitlines()[2] in out
    assert "gene" in Path("rjmlp-demo-2/report.html").read_text("utf-8")


@pytest.mark.usefixtures("no_figures")
def test_the_command_gives_what_python_gives_and_predicts(rjmlp):
    assert rjmlp(f"{FIT} --catalog data/catalog.tsv --cores 2 --quiet --out out") == (0, "", "")
    assert not Path("out.checkpoint").exists()
    study = rj.Study("data/genotypes.bed", "data/phenotypes.tsv", "data/covariates.tsv")
    idata = rj.fit(rj.Catalog.read(study, "data/catalog.tsv"), random_seed=1, progressbar=False)
    np.testing.assert_allclose(
        table("out/transcripts.tsv")["pip"], rj.inclusion(idata)["pip"], 1e-6
    )

    predict = "predict out --genotypes data/genotypes.bed --covariates data/covariates.tsv --out"
    assert rjmlp(f"{predict} new.tsv")[0] == 0
    expected = rj.predict(idata, "data/genotypes.bed", "data/covariates.tsv").reset_index()
    pd.testing.assert_frame_equal(table("new.tsv"), expected, check_dtype=False)
    assert rjmlp(f"{predict} new.tsv --interval 0.9")[0] == 2
    assert rjmlp(f"{predict} new.tsv --interval 0.9 --overwrite")[0] == 0
    assert "trait2_upper" in table("new.tsv")
    assert "both --covariates and --out" in rjmlp(f"{predict} data/covariates.tsv --overwrite")[2]
    assert "part of the fit" in rjmlp(f"{predict} out/posterior.nc --overwrite")[2]


@pytest.mark.usefixtures("no_figures")
def test_expression_counts_in_those_without_a_trait(rjmlp):
    table("data/phenotypes.tsv")[:120].to_csv("data/phenotypes.tsv", sep="\t", index=False)
    _, _, err = rjmlp(f"{FIT} {EXPRESSION} --trait trait1 --min-maf 0.1 --out out")
    assert "Dropped 80 individuals" in err
    assert "Matched 200 individuals by id with data/expression.tsv" in err
    rjmlp(f"{FIT} {EXPRESSION} --trait trait1 --out out --overwrite")
    assert rjmlp(f"catalog --genotypes data/genotypes.bed {EXPRESSION} --out built.tsv")[0] == 0
    pd.testing.assert_frame_equal(table("built.tsv"), table("out/catalog.tsv"))


@pytest.mark.usefixtures("no_figures")
def test_the_catalog_is_part_of_the_result_and_outlives_a_fit_made_from_it(rjmlp):
    fit = f"{FIT} --trait trait1 --draws 20 --max-effort 1 --out out --overwrite"
    rjmlp(f"{fit} {EXPRESSION}")
    built = Path("out/catalog.tsv").read_bytes()
    rjmlp(f"{fit} --catalog out/catalog.tsv")
    rj.save(rj.load("out"), "out", overwrite=True)
    assert Path("out/catalog.tsv").read_bytes() == built
    assert {".rjmlp-files", *Path("out/.rjmlp-files").read_text().split()} == set(contents("out"))
    rjmlp(fit)
    assert not Path("out/catalog.tsv").exists()

    Path("out/catalog.tsv").write_text("mine")
    assert "not part of the earlier result" in rjmlp(f"{fit} {EXPRESSION}")[2]
    assert rjmlp(fit)[0] != 2
    assert Path("out/catalog.tsv").read_text() == "mine"


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")
def test_compiling_is_announced_only_when_a_kernel_is_compiled(capsys):
    def kernel():
        return 1

    with announce_compiling(Terminal(quiet=False)):
        numba.njit(kernel)()
        assert capsys.readouterr().err == ""
        kernel.__module__ = "pymc_rjmlp.kernels"
        for _ in range(2):
            numba.njit(kernel)()
    assert capsys.readouterr().err.count("Compiling") == 1


def test_a_cross_is_reported_on_its_genetic_map(rjmlp):
    rng = np.random.default_rng(0)
    calls = rng.binomial(2, 0.5, (100, 4))
    rows = [f"{x[3] + rng.normal(0, 0.5)},{','.join('AHB'[k] for k in x)}" for x in calls]
    Path("cross.csv").write_text("\n".join(["y,a,b,c,d", ",1,1,2,2", ",0,50,0,42.5", *rows]))
    assert "d (chromosome 2, 42.5 cM)" in rjmlp("fit --cross cross.csv --seed 1 --out out")[1]
    assert table("out/signals.tsv")["cm"][0] == table("out/snps.tsv")["cm"][0] == 42.5
    assert rj.plot_locus(rj.load("out")).get_xlabel() == "Chromosome 2 (cM)"


@pytest.mark.usefixtures("no_figures")
def test_a_short_run_is_written_and_called_not_converged(rjmlp):
    status, out, _ = rjmlp(f"{FIT} --proposals uniform --draws 4 --tune 0 --max-effort 1 --out out")
    assert status == 3
    assert out.strip().startswith("NOT CONVERGED")
    assert Fit(rj.load("out")).facts["settings"]["draws"] == 4


@pytest.mark.usefixtures("no_figures")
def test_names_stay_text(rjmlp):
    traits = table("data/phenotypes.tsv").set_axis(["id", "[bold]x[/red]", "\x1b[2Jy"], axis=1)
    traits.to_csv("data/phenotypes.tsv", sep="\t", index=False)
    _, out, err = rjmlp(f"{FIT} --out out")
    assert "[bold]x[/red]" in out
    assert "\x1b" not in out + err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit --out out", "--genotypes --cross is required"),
        (f"{FIT} --out out --draws many", "invalid int value: 'many'"),
        (f"{FIT} --out out --draws 0", "draws is 0"),
        (f"{FIT} --out out --catalog absent.tsv", "absent.tsv: there is no such file"),
        (f"{FIT} --out out --genes data/genes.tsv", "--genes describes expression"),
        (f"{FIT} --out out --trait weight", "no trait 'weight'"),
        (f"{FIT} --out out --terms cubic", "cubic"),
        (f"{FIT} --out out --rate -1", "rate must be positive"),
        ("fit --genotypes absent.bed --out data --overwrite", "not an earlier result"),
        (f"timecourse {INPUTS} --out data/genes.tsv", "is a file"),
        ("predict data --genotypes data/genotypes.bed --out out", "holds no posterior.nc"),
        ("report data/genes.tsv", "Give the output folder"),
        ("simulate --out data", "already holds data"),
        ("simulate --seed -1 --out out", "--seed is -1"),
        ("simulate --n-times 5 --out out", "--n-times needs --timecourse"),
    ],
)
def test_a_mistake_gets_one_message_and_changes_nothing(rjmlp, line, message):
    before = contents("data")
    status, out, err = rjmlp(line + " --quiet")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert contents("data") == before
    assert [path.name for path in Path().iterdir()] == ["data"]


@pytest.mark.usefixtures("no_figures")
def test_an_earlier_result_survives_a_full_disk_and_an_interrupt(rjmlp, monkeypatch):
    rjmlp(f"{FIT} --draws 20 --out out")
    before = contents("out")
    assert "--overwrite" in rjmlp(f"{FIT} --out out")[2]

    monkeypatch.setattr("pymc_rjmlp.report.folder.write_posterior", full)
    status, _, err = rjmlp(f"{FIT} --draws 30 --cores 2 --out out --overwrite")
    assert status == 2
    assert "No space left" in err
    assert "Resuming: 2 of 2" in rjmlp(f"{FIT} --draws 30 --out out --overwrite")[2]

    monkeypatch.setattr(rj.ReversibleJump, "step", lambda *_: signal.raise_signal(signal.SIGINT))
    status, _, err = rjmlp(f"{FIT} --cores 1 --out out --overwrite")
    assert status == 130
    assert "interrupted" in err
    assert contents("out") == before


@pytest.mark.parametrize("line", ["demo", "simulate --out new"])
def test_simulating_onto_a_full_disk_gets_one_message(rjmlp, monkeypatch, line):
    monkeypatch.setattr(pd.DataFrame, "to_csv", full)
    status, _, err = rjmlp(f"{line} --quiet")
    assert (status, err.count("\n")) == (2, 1)
    assert "it could not be written (No space left on device)" in err
    assert not list(Path().glob("new/*"))


@pytest.mark.usefixtures("no_figures")
def test_a_truncated_posterior_gets_one_message_and_changes_nothing(rjmlp):
    rjmlp(f"{FIT} --draws 20 --max-effort 1 --out out")
    path = Path("out/posterior.nc")
    path.write_bytes(path.read_bytes()[:-100])
    before = contents("out")
    for line in ("report out", "predict out --genotypes data/genotypes.bed --out new.tsv"):
        status, out, err = rjmlp(line)
        assert (status, out, err.count("\n")) == (2, "", 1)
        assert "posterior.nc: it cannot be read as a saved fit" in err
    assert contents("out") == before
    assert not Path("new.tsv").exists()


@pytest.mark.usefixtures("no_figures")
def test_a_simulated_time_course_is_fitted_by_the_printed_command(rjmlp):
    _, out, _ = rjmlp("simulate --timecourse --n-individuals 150 --n-times 8 --seed 1 --out grow")
    command = out.splitlines()[-1].strip().removeprefix("rjmlp ")
    assert rjmlp(f"{command} --method stepwise")[0] == 0
    found = set(table("grow/results/curves.tsv")["snp"])
    assert len(found & set(table("grow/truth.tsv")["snps"])) >= 3
    status, _, err = rjmlp("fit --genotypes grow/genotypes.bed --out out")
    assert status == 2
    assert "--phenotypes" in err
