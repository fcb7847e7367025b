"""The few lines that end a fit, and its exit status."""

from pathlib import Path
from typing import Any

from pymc_rjmlp.cli.terminal import Terminal
from pymc_rjmlp.report.folder import PAGE
from pymc_rjmlp.report.results import Results

NOT_CONVERGED = 3
_MAX_TRAITS, _MAX_SENTENCES = 10, 8


def summarise(results: Results, out: Any, terminal: Terminal, more: str = "") -> int:
    fit, problems = results.fit, results.problems
    for note in fit.about["notes"]:
        terminal.note(note)
    if problems:
        (terminal.warn if terminal.quiet else terminal.say)(
            f"\nNOT CONVERGED: {len(problems):,} of {len(fit.traits):,} traits. Their results are "
            "written, but do not rely on them. Try more --draws or a higher --max-effort."
            + _indented([f"{trait}: {why}" for trait, why in problems.items()], _MAX_TRAITS)
        )
    for trait, sentences in results.findings(_MAX_TRAITS).items():
        terminal.say(f"\n{trait}{_indented(sentences, _MAX_SENTENCES)}")
    if len(fit.traits) > _MAX_TRAITS:
        terminal.say(f"\nOf {len(fit.traits):,} traits, these have the strongest signals.")
    if more:
        terminal.say(f"\n{more}")
    seed = fit.facts["settings"].get("random_seed")
    terminal.say(
        f"\nThe results are in {out}{'' if seed is None else f' (seed {seed})'}. "
        f"Open {Path(out, PAGE)} first."
    )
    return NOT_CONVERGED if problems else 0


def _indented(lines: list[str], most: int) -> str:
    rest = [f"... and {len(lines) - most:,} more in the report."] if len(lines) > most else []
    return "".join(f"\n  {line}" for line in lines[:most] + rest)
