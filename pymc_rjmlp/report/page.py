"""`report.html`: one page that needs no other file and no network."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from pymc_rjmlp.report import cells, figures
from pymc_rjmlp.report.methods import methods
from pymc_rjmlp.report.results import Results
from pymc_rjmlp.summaries.matching import SURE

MAX_DESCRIBED, MAX_OPEN, MAX_NAMES, MAX_NOTES = 30, 5, 40, 100


def render_page(results: Results) -> str:
    fit, tables = results.fit, results.tables
    signals, diagnostics = tables["signals"], tables["diagnostics"]
    found, outliers = signals[signals["outlier"] == ""], signals[signals["outlier"] != ""]
    sure = found[found["probability"] >= SURE]
    few, with_signals = len(fit.traits) <= MAX_DESCRIBED, set(signals["trait"])
    findings = results.findings(MAX_DESCRIBED)
    findings = {trait: text for trait, text in findings.items() if few or trait in with_signals}
    others = [trait for trait in fit.traits if trait not in findings]
    doubtful = diagnostics.sort_values(["converged", "max_mcse"], ascending=[True, False])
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
        is_sampled=fit.is_sampled,
        problems=results.problems,
        findings=findings,
        untold=[trait for trait in others if trait in with_signals],
        empty=[trait for trait in others if trait not in with_signals],
        tables=shown,
        outliers=cells.shown("signals", outliers[columns]),
        overview=figures.overview(fit),
        plots=figures.findings(fit, results.leading(figures.MAX_TRAITS), tables),
        traces=figures.traces(fit, doubtful["trait"].tolist() if fit.is_sampled else []),
        settings=fit.facts["settings"],
        versions=fit.facts["versions"],
        methods=methods(fit),
        max_open=MAX_OPEN,
        max_names=MAX_NAMES,
        max_notes=MAX_NOTES,
        max_traces=figures.MAX_TRACES,
    )


def _template() -> Template:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["count_of"] = lambda n, noun: f"{n:,} {noun}{'s' * (n != 1)}"
    return environment.get_template("page.html.jinja")
