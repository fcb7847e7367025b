"""The few lines that end a fit, and its exit status."""

from pathlib import Path
from typing import Any

from pymc_rjmlp.cli.terminal import Terminal
from pymc_rjmlp.report.folder import PAGE
from pymc_rjmlp.summaries.diagnostics import diagnose
from pymc_rjmlp.summaries.findings import describe
from pymc_rjmlp.summaries.store import Fit

NOT_CONVERGED = 3
_MAX_TRAITS, _MAX_SENTENCES = 10, 8


def summarise(idata: Any, out: Any, terminal: Terminal, more: str = "") -> int:
    fit = Fit(idata)
    for note in fit.about["notes"]:
        terminal.note(note)
    checks = diagnose(idata)
    failed = checks[~checks["converged"]]
    if len(failed):
        problems = [f"{row.trait}: {row.problem}" for row in failed.itertuples()]
        (terminal.warn if terminal.quiet else terminal.say)(
            f"\nNOT CONVERGED: {len(failed):,} of {len(checks):,} traits. Their results are "
            "written, but do not rely on them. Try more --draws or a higher --max-effort."
            + _indented(problems, _MAX_TRAITS)
        )
    if not terminal.quiet:
        for trait, sentences in list(describe(idata).items())[:_MAX_TRAITS]:
            terminal.say(f"\n{trait}{_indented(sentences, _MAX_SENTENCES)}")
    if len(fit.traits) > _MAX_TRAITS:
        terminal.say(f"\n... and {len(fit.traits) - _MAX_TRAITS:,} more traits.")
    if more:
        terminal.say(f"\n{more}")
    seed = fit.facts["settings"].get("random_seed")
    terminal.say(
        f"\nThe results are in {out}{'' if seed is None else f' (seed {seed})'}. "
        f"Open {Path(out, PAGE)} first."
    )
    return NOT_CONVERGED if len(failed) else 0


def _indented(lines: list[str], most: int) -> str:
    rest = [f"... and {len(lines) - most:,} more in the report."] if len(lines) > most else []
    return "".join(f"\n  {line}" for line in lines[:most] + rest)
