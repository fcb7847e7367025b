"""Every snippet of the README and the manual runs, in order, on small simulated files."""

import gzip
import re
import shlex
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest

import pymc_rjmlp as rj
from pymc_rjmlp.cli.main import main
from pymc_rjmlp.simulate import simulate_study

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^(<!-- not run: .+? -->\n)? *```(\w*)\n((?s:.*?))^ *```$", re.MULTILINE)
WRITTEN = (0, 3)  # an example without a seed may end just short of its precision


def snippets(text):
    for match in FENCE.finditer(text):
        excused, language, code = match.groups()
        assert language in ("python", "sh", "text"), f"Call this python, sh or text:\n{code}"
        if not excused and language != "text":
            # Blank lines make a traceback's line numbers those of the page.
            yield language, "\n" * text.count("\n", 0, match.start(3)) + code


def run(page, names):
    for language, code in snippets(page.read_text("utf-8")):
        if language == "python":
            exec(compile(code, page, "exec"), names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            if words := shlex.split(line, comments=True):
                assert words[0] == "rjmlp", f"Mark this as <!-- not run: why -->: {line}"
                assert main(words[1:]) in WRITTEN, line


def save(table, path):
    table.to_csv(path, sep="\t", index=table.index.name is not None)


def write_plink(simulation, folder, *prefixes):
    for prefix in prefixes:
        simulation.genome.write_bed(folder / f"{prefix}.bed")


def growth(trait):
    """Curves that rise with the trait."""
    times = np.arange(1, 7)
    noise = np.random.default_rng(0).normal(size=(len(trait), len(times)))
    return pd.DataFrame(np.outer(trait, times / 3) + times + noise, trait.index, times)


@pytest.fixture(scope="module")
def people():
    return simulate_study(150, 80, 4, 1, 2, 0.5, n_chromosomes=2, seed=1)


def human_files(people, folder):
    snps = people.snps
    fixed = {"#CHROM": snps["chrom"], "POS": snps["pos"], "ID": snps["snp"]}
    fixed |= {"REF": snps["other_allele"], "ALT": snps["effect_allele"]}
    fixed |= {"QUAL": ".", "FILTER": ".", "INFO": ".", "FORMAT": "GT"}
    calls = people.genotypes.T.map(["0/0", "0/1", "1/1"].__getitem__).reset_index(drop=True)
    header = ["##fileformat=VCFv4.2", '##FORMAT=<ID=GT,Number=1,Type=String,Description="">']
    header += [f"##contig=<ID={chrom}>" for chrom in snps["chrom"].unique()]
    body = pd.DataFrame(fixed).join(calls).to_csv(sep="\t", index=False)
    (folder / "cohort.vcf.gz").write_bytes(gzip.compress("\n".join([*header, body]).encode()))

    genes = people.genes.rename(columns={"chrom": "#chr", "gene": "phenotype_id"})
    bed = genes[["#chr", "start", "end", "phenotype_id"]].join(people.expression.T, "phenotype_id")
    save(bed, folder / "expression.bed.gz")
    save(people.covariates.T.rename_axis("ID"), folder / "expression_covariates.txt")
    sets = {"phenotype_id": genes["phenotype_id"][:2], "variant_id": snps["snp"][:2]}
    save(pd.DataFrame(sets | {"pip": 1.0, "cs_id": 1}), folder / "eqtl_credible_sets.tsv")


def cross_files(people, folder):
    cross = simulate_study(150, 20, 0, 1, 1, n_chromosomes=4, design="f2", seed=1)
    weight, snps = cross.phenotypes["trait1"], cross.snps
    calls = cross.genotypes.map("AHB".__getitem__)
    rows = [["id", "weight", *snps["snp"]], ["", "", *snps["chrom"]]]
    rows += [["", "", *snps["pos"] / 2e6], *pd.concat([weight, calls], axis=1).itertuples()]
    pd.DataFrame(rows).to_csv(folder / "cross.csv", header=False, index=False)
    save(growth(weight), folder / "growth.tsv")


def curve_files(people, folder):
    write_plink(people, folder, "mice")
    save(growth(people.phenotypes["trait1"]), folder / "weights.tsv")


def earlier_fit(people, folder):
    traits = people.phenotypes.set_axis(["weight"], axis=1)
    study = rj.Study(folder / "genotypes.bed", traits, people.covariates)
    return {"idata": rj.fit(rj.Catalog.from_snps(study), random_seed=1, progressbar=False)}


def saved_fit(people, folder):
    rj.save(earlier_fit(people, folder)["idata"], folder / "results")


# What a page takes its reader to have, besides the common files.
PREMISES = {
    "human.md": human_files,
    "crosses.md": cross_files,
    "timecourse.md": curve_files,
    "plots.md": earlier_fit,
    "prediction.md": saved_fit,
}


@pytest.fixture(scope="module")
def common_files(people, tmp_path_factory):
    folder = people.write(tmp_path_factory.mktemp("manual"))
    write_plink(people, folder, "cohort", "eqtl_cohort", "new")
    (folder / "catalog.tsv").unlink()
    save(people.phenotypes, folder / "traits.tsv")
    save(people.phenotypes.set_axis(["sim1"], axis=1), folder / "phenotypes.tsv")
    for name in ("new.tsv", "new_covariates.tsv"):
        save(people.covariates, folder / name)
    return folder


@pytest.fixture
def folder(common_files, tmp_path, monkeypatch):
    """A page's own working folder, in which hand-written models sample briefly and uncompiled."""
    sample = pm.sample

    def briefly(*args, **options):
        if "step" not in options:  # rj.fit names its step, and runs in full
            options |= {"draws": 50, "tune": 25, "chains": 2, "cores": 1}
        return sample(*args, **options)

    monkeypatch.setattr(pm, "sample", briefly)
    monkeypatch.chdir(shutil.copytree(common_files, tmp_path / "page"))
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        yield Path.cwd()
    plt.close("all")


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(snippets(page.read_text("utf-8")))],
    ids=lambda page: page.name,
)
def test_the_page_runs(page, people, folder):
    given = PREMISES[page.name](people, folder) if page.name in PREMISES else None
    run(page, {"rj": rj} | (given or {}))


@pytest.mark.parametrize(
    ("snippet", "error"),
    [
        ("python\nrj.no_such_name", AttributeError),
        ("sh\nrjmlp report no-such-folder", AssertionError),
        ("sh\nrjmlp demo --no-such-option", SystemExit),
        ("sh\npip install .", AssertionError),
        ("py\nprint()", AssertionError),
    ],
)
def test_a_broken_snippet_is_noticed(folder, snippet, error):
    (page := folder / "page.md").write_text(f"```{snippet}\n```\n")
    with pytest.raises(error):
        run(page, {"rj": rj})


def test_the_readme_shows_what_the_demo_prints(folder, capsys):
    def truth(text):
        rows = re.findall(r"^  (trait\d.+ of variance|trait\d.+ no effect) +([\d.]+)", text, re.M)
        return {cause: float(pip) for cause, pip in rows}

    assert main(["demo"]) == 0
    shown = truth((ROOT / "README.md").read_text("utf-8"))
    assert len(shown) == 6
    assert truth(capsys.readouterr().out) == pytest.approx(shown, abs=0.03)
