"""MkDocs hook: writes the two reference pages from the source."""

import argparse
from typing import Any

import pymc_rjmlp as rj
from pymc_rjmlp.cli.parser import build_parser


def python_reference() -> str:
    return "\n\n".join(f"::: pymc_rjmlp.{home}.{name}" for name, home in rj._HOMES.items())


def command_reference() -> str:
    parser = build_parser()
    (commands,) = (a for a in parser._actions if isinstance(a, argparse._SubParsersAction))
    sections = []
    for each in (parser, *commands.choices.values()):
        # By default the width would be that of the terminal which builds the site.
        each.formatter_class = lambda prog: argparse.HelpFormatter(prog, width=80)
        sections.append(f"## {each.prog}\n\n```text\n{each.format_help()}```")
    return "\n\n".join(sections)


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    generate = {"api.md": python_reference, "commands.md": command_reference}.get(page.file.src_uri)
    return f"{markdown}\n\n{generate()}" if generate else markdown
