"""Opening users' files, so that whatever goes wrong is one ValueError that names the file."""

import gzip
import importlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from types import ModuleType
from typing import Any, TextIO

COMPRESSED = (".gz", ".bgz")


class InputError(ValueError):
    """A refusal that already names the file and the remedy."""


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def describe(source: Any, otherwise: str = "the table") -> str:
    """What to call a source in a message."""
    return str(source) if is_path(source) else otherwise


def examples(items: Iterable[Any], n: int = 3) -> str:
    """The first few items, quoted, for a message."""
    first = list(islice(items, n + 1))
    return ", ".join(repr(str(item)[:60]) for item in first[:n]) + (", ..." * (len(first) > n))


def existing(source: Any) -> Path:
    path = Path(source).expanduser()
    if not path.is_file():
        raise InputError(f"{source}: there is no such file. Check the name and the folder.")
    return path


def extension(source: Any) -> str:
    """The lower-case extension, looking through that of compression."""
    path = Path(str(source).lower())
    return (path.with_suffix("") if path.suffix in COMPRESSED else path).suffix


@contextmanager
def reading(name: Any, kind: str) -> Iterator[None]:
    """Report a library's failure, of whichever class it chose, as a fault of the file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except UnicodeError as error:
        raise InputError(
            f"{name}: its encoding is not UTF-8. Save it as UTF-8 text (in Excel, 'CSV UTF-8')."
        ) from error
    except Exception as error:
        raise InputError(
            f"{name}: it cannot be read as {kind} ({str(error).strip()[:200]}). "
            "If it is damaged or cut short, copy or export it again."
        ) from error


@contextmanager
def open_text(source: Any) -> Iterator[TextIO]:
    path = existing(source)
    opener: Any = gzip.open if path.suffix.lower() in COMPRESSED else open
    with reading(source, "text"), opener(path, "rt", encoding="utf-8-sig") as stream:
        yield stream


def library(module: str, source: Any) -> ModuleType:
    """Import a format's library only when a file needs it: some have no wheel for Windows."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = {"yaml": "pyyaml"}.get(module, module.replace("_", "-"))
        raise InputError(
            f"{source}: reading it needs the package {package}. Run `pip install {package}`, "
            "or convert the file to another format."
        ) from error
