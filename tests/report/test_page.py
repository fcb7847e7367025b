import shutil

import numpy as np
import pandas as pd
import pytest

import pymc_rjmlp as rj
from pymc_rjmlp.report import cells, figures, page
from pymc_rjmlp.simulate import simulate_curves
from tests.reference.hostile import FORMULA, MARKUP, NULL, SCRIPT, hostile_fit

# Playwright adds --no-sandbox itself.
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if path is None:
        pytest.skip("there is no chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=FLAGS)
        yield chromium
        chromium.close()


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return rj.save(hostile_fit(), tmp_path_factory.mktemp("report")) / "report.html"


def visit(browser, path):
    """The open page, and a list of everything that it should not do."""
    tab, faults = browser.new_page(), []
    for event in ("console", "pageerror"):
        tab.on(event, lambda fault: faults.append(str(fault)))
    tab.on("dialog", lambda dialog: (faults.append("dialog"), dialog.dismiss()))
    own = (path.as_uri(), "data:")
    tab.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
    tab.goto(path.as_uri())
    return tab, faults


def written(idata, folder):
    return (rj.save(idata, folder) / "report.html").read_text("utf-8")


def test_the_page_is_quiet_offline_and_keeps_names_as_text(browser, report):
    tab, faults = visit(browser, report)
    assert tab.locator(".finding h3").all_inner_texts() == [FORMULA, MARKUP, NULL]
    assert SCRIPT in tab.locator(".finding").first.inner_text()
    assert "Nothing found" in tab.locator(".finding").last.inner_text()
    assert tab.locator("script").count() == 1
    assert tab.locator("b, [role=alert]").count() == 0
    widths = tab.evaluate("Array.from(document.images, image => image.naturalWidth)")
    assert len(widths) >= 10 and min(widths) > 0
    assert tab.locator("h2").first.inner_text() == "Findings"
    assert faults == []


def test_a_faulty_page_would_be_noticed(browser, tmp_path):
    path = tmp_path / "faulty.html"
    path.write_text("<img src='absent.png'><script>absent()</script>")
    faults = " ".join(visit(browser, path)[1])
    assert "absent.png" in faults and "absent is not defined" in faults


def test_columns_sort_by_value(browser, report):
    tab, faults = visit(browser, report)
    tab.locator("summary", has_text="SNPs").click()
    table = tab.locator("table.snps")
    heads = table.locator("th").all_inner_texts()

    def sort(column):
        table.locator("th button").nth(heads.index(column)).click()
        return table.locator(f"td:nth-child({heads.index(column) + 1})").all_inner_texts()

    down, up = ([float(text) for text in sort("effect")] for _ in range(2))
    assert down == sorted(down, reverse=True) and up == sorted(up) and up[0] < -1 < 1 < up[-1]
    positions = sort("pos")
    assert positions[0] == "2,000,000" and positions[-1] == sort("pos")[-1] == ""
    numbers = [int(name[2:]) for name in sort("snp") if name.startswith("rs")]
    assert numbers == sorted(numbers)
    assert faults == []


def study_of(x, y):
    ids = [f"i{k}" for k in range(len(y))]
    genotypes = pd.DataFrame(x, index=ids).add_prefix("rs")
    return rj.Catalog.from_snps(rj.Study(genotypes, pd.DataFrame({"y": y}, index=ids)))


def test_a_fit_that_has_not_converged_says_so_before_all_else(tmp_path):
    rng = np.random.default_rng(0)
    catalog = study_of(rng.binomial(2, 0.4, (50, 10)), rng.normal(size=50))
    idata = rj.fit(catalog, random_seed=1, draws=4, max_effort=1, cores=1, progressbar=False)
    body = written(idata, tmp_path).split("<body>")[1]
    assert body.index("Not converged") < body.index("too few") < body.index("<h1>")


def test_a_signal_that_rests_on_one_individual_is_shown_apart(tmp_path):
    rng = np.random.default_rng(0)
    x, y = rng.binomial(2, 0.4, (200, 10)), rng.normal(size=200)
    x[:, 3], x[17, 3], y[17] = 0, 1, 15
    text = written(rj.fit(study_of(x, y), random_seed=1, cores=1, progressbar=False), tmp_path)
    assert "<td>i17</td>" in text.split("Not findings")[1].split("</table>")[0]
    assert "<summary>Signals" not in text


def test_what_is_left_off_the_page_is_named(tmp_path, monkeypatch):
    for module, limit in ((cells, "MAX_ROWS"), (figures, "MAX_TRAITS"), (page, "MAX_DESCRIBED")):
        monkeypatch.setattr(module, limit, 1)
    text = written(hostile_fit(), tmp_path)
    assert text.count('class="finding"') == text.count('along the genome" title') == 1
    assert "shows 1 of 3 rows. All are in <code>signals.tsv" in text
    assert "Left off this page" in text and "Nothing was found for 1 trait" in text


def test_a_time_course_has_its_curves(tmp_path):
    data = simulate_curves(n_individuals=100, n_times=8, effect_scale=10, seed=1)
    study = rj.Study(data.genotypes[data.truth["snps"]], data.phenotypes, kinship="none")
    idata = rj.fit_curves(
        rj.Catalog.from_snps(study), method="stepwise", random_seed=1, progressbar=False
    )
    out = rj.save(idata, tmp_path)
    assert 'alt="Effect curves' in (out / "report.html").read_text("utf-8")
    table = pd.read_csv(out / "curves.tsv", sep="\t")
    assert list(table) == ["trait", "snp", "time", "effect", "lower", "upper"]
    np.testing.assert_allclose(table["effect"], rj.curves(idata)["effect"], rtol=1e-6)
