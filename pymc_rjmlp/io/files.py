"""Opening users' files, so that whatever goes wrong is one ValueError that names the file."""

import importlib
import io
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from types import ModuleType
from typing import Any, TextIO

import pyarrow as pa

COMPRESSION = {".gz": "gzip", ".bgz": "gzip", ".bz2": "bz2", ".zst": "zstd"}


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


def note_dropped(names: Collection[Any], noun: str, reason: str) -> list[str]:
    """A note that counts what was left out and names some of it, or none if nothing was."""
    if not len(names):
        return []
    return [f"Dropped {len(names):,} {noun}{'s' * (len(names) > 1)} {reason}: {examples(names)}."]


def existing(source: Any, hint: str = "") -> Path:
    path = Path(source).expanduser()
    if not path.is_file():
        raise InputError(f"{source}: there is no such file. Check the name and the folder.{hint}")
    return path


def extension(source: Any) -> str:
    """The lower-case extension, looking through that of compression."""
    path = Path(str(source).lower())
    return (path.with_suffix("") if path.suffix in COMPRESSION else path).suffix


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
    with reading(source, "text"):
        data = pa.input_stream(path, compression=COMPRESSION.get(path.suffix.lower()))
        with io.TextIOWrapper(io.BufferedReader(data), encoding="utf-8-sig") as stream:
            yield stream


def optional_library(package: str, source: Any) -> ModuleType:
    """Import a format's library that has no wheel for Windows, and so may be absent."""
    try:
        return importlib.import_module(package)
    except ImportError as error:
        raise InputError(
            f"{source}: reading it needs the package {package}. Run `pip install {package}` or, "
            "on Windows, convert the file with `plink2 --make-bed`."
        ) from error
