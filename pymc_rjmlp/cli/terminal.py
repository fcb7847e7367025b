"""What a command prints: results on standard output, and the rest on standard error."""

import logging
import re
import shutil
import sys
import textwrap
import warnings
from contextlib import ExitStack, redirect_stdout
from typing import Any, Self, TextIO

# Names come from users' files, and these characters would steer the terminal.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_LIBRARIES = ("pymc", "pytensor", "arviz", "matplotlib", "distributed")


def _wrapped(line: str) -> str:
    """Paths and ids stay in one piece, so that they can be copied."""
    width, indent = shutil.get_terminal_size().columns, "    " * line.startswith(" ")
    if line.lstrip().startswith("rjmlp ") and indent:  # a command to paste
        return line
    return textwrap.fill(
        line, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


def _write(text: str, stream: TextIO) -> None:
    text = _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)
    if stream.isatty():
        text = "\n".join(map(_wrapped, text.split("\n")))
    encoding = stream.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


class Terminal(logging.Handler):
    """While it is entered, the package's notes are shown and other libraries are silent."""

    def __init__(self, quiet: bool) -> None:
        super().__init__()
        self.quiet = quiet
        self.shows_progress = not quiet and sys.stderr.isatty()  # a bar only clutters a log
        self._results = sys.stdout
        self._noted: set[str] = set()

    def say(self, text: str) -> None:
        if not self.quiet:
            _write(text, self._results)

    def note(self, text: str) -> None:
        """Say how the work is going, unless that has been said."""
        if not self.quiet and text not in self._noted:
            self.warn(text)
        self._noted.add(text)

    def warn(self, text: str) -> None:
        _write(text, sys.stderr)

    def emit(self, record: logging.LogRecord) -> None:
        (self.warn if record.levelno >= logging.WARNING else self.note)(record.getMessage())

    def __enter__(self) -> Self:
        self._undo = undo = ExitStack()
        undo.enter_context(redirect_stdout(sys.stderr))  # where PyMC draws its progress bar
        undo.enter_context(warnings.catch_warnings())
        if not sys.warnoptions:
            warnings.simplefilter("ignore")
        for name in _LIBRARIES:
            # A logger that has a handler is neither set up by its library nor printed by default.
            self._attach(logging.getLogger(name), logging.NullHandler(), logging.CRITICAL)
        self._attach(logging.getLogger("pymc_rjmlp"), self, logging.INFO)
        return self

    def _attach(self, logger: logging.Logger, handler: logging.Handler, level: int) -> None:
        self._undo.callback(logger.setLevel, logger.level)
        self._undo.callback(logger.removeHandler, handler)
        logger.setLevel(level)
        logger.addHandler(handler)

    def __exit__(self, *_: Any) -> None:
        self._undo.close()
