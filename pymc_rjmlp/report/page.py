"""`report.html`: one page that needs no other file and no network."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from pymc_rjmlp.io.output import whole_file
from pymc_rjmlp.report import cells, figures
from pymc_rjmlp.report.methods import methods
from pymc_rjmlp.report.results import result_tables
from pymc_rjmlp.summaries.findings import describe
from pymc_rjmlp.summaries.matching import SURE
from pymc_rjmlp.summaries.store import Fit

MAX_DESCRIBED, MAX_NAMES, MAX_NOTES = 30, 40, 100


def write_page(idata: Any, path: Any, *, name: str | None = None) -> None:
    """Write the page of a fit to `path`, replacing any file there."""
    fit = Fit(idata, name)
    page = render_page(fit, result_tables(fit))
    with whole_file(path, overwrite=True) as draft:
        draft.write_text(page, "utf-8")


def render_page(fit: Fit, tables: Mapping[str, pd.DataFrame]) -> str:
    signals, diagnostics = tables["signals"], tables["diagnostics"]
    found, outliers = signals[signals["outlier"] == ""], signals[signals["outlier"] != ""]
    sure = found[found["probability"] >= SURE]
    failed = diagnostics[~diagnostics["converged"]]
    ranked = _strongest_first(fit.traits, found)
    few = len(fit.traits) <= MAX_DESCRIBED
    with_signals = set(signals["trait"])
    told = fit.traits if few else [trait for trait in ranked if trait in with_signals]
    sentences = describe(fit.idata, name=fit.name)
    drawn = fit.traits if len(fit.traits) <= figures.MAX_TRAITS else ranked
    doubtful = diagnostics.sort_values(["converged", "max_mcse"], ascending=[True, False])
    is_sampled = fit.facts["settings"].get("method") != "stepwise"
    n = fit.table("traits")["n"]

    idle = ["outlier"] + ["through_transcript"] * fit.table("transcripts").empty
    shown = {
        name: cells.shown(name, table, table.get("pip", table.get("probability")))
        for name, table in {**tables, "signals": found.drop(columns=idle)}.items()
    }
    shown["diagnostics"] = cells.shown("diagnostics", diagnostics if few else doubtful)
    columns = ["trait", "lead_snp", "chrom", "pos", "probability", "outlier"]
    return _template().render(
        subject=" and ".join(fit.traits) if len(fit.traits) <= 2 else f"{len(fit.traits):,} traits",
        n_traits=len(fit.traits),
        n_signals=len(sure),
        n_found=sure["trait"].nunique(),
        individuals=f"{n.min():,}" + f" to {n.max():,}" * bool(n.max() > n.min()),
        about=fit.about,
        is_sampled=is_sampled,
        problems=dict(zip(failed["trait"], failed["problem"], strict=True)),
        findings={trait: sentences[trait] for trait in told[:MAX_DESCRIBED]},
        untold=told[MAX_DESCRIBED:],
        empty=[] if few else [trait for trait in fit.traits if trait not in with_signals],
        tables=shown,
        outliers=cells.shown("signals", outliers[columns]),
        overview=figures.overview(fit),
        plots=figures.findings(fit, drawn, tables),
        traces=figures.traces(fit, doubtful["trait"].tolist() if is_sampled else []),
        settings=fit.facts["settings"],
        versions=fit.facts["versions"],
        methods=methods(fit),
        max_names=MAX_NAMES,
        max_notes=MAX_NOTES,
        max_traces=figures.MAX_TRACES,
    )


def _strongest_first(traits: list[str], found: pd.DataFrame) -> list[str]:
    strength = (found["probability"] * found["variance_explained"].fillna(1.0)).groupby(
        found["trait"]
    )
    return strength.sum().reindex(traits).sort_values(ascending=False, kind="stable").index.tolist()


def _template() -> Any:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["count_of"] = lambda n, noun: f"{n:,} {noun}{'s' * (n != 1)}"
    return environment.get_template("page.html.jinja")
