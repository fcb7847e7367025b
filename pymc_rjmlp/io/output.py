"""Writing files whole or not at all, and tables whose text a spreadsheet will not run."""

import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd

# What a spreadsheet takes for a formula: all that starts like one but a bare sign or a number.
_FORMULA = re.compile(r"(?![+-]+\Z|[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\Z)\s*[=+\-@]")


@contextmanager
def writing(name: Any) -> Iterator[None]:
    """Report a full disk or a missing permission as one ValueError that names the place."""
    try:
        yield
    except OSError as error:
        raise ValueError(
            f"{name}: it could not be written ({error.strerror or error}), and is as it was. "
            "Check the free space and your permissions, or write somewhere else."
        ) from error


def sibling(path: Path, role: str) -> Path:
    """An unused name on the same disk as `path`, so that renaming it is atomic."""
    return path.with_name(f".{role}-{secrets.token_hex(4)}-{path.name[-50:]}")


def check_file(path: Any, overwrite: bool = False) -> Path:
    """Refuse a file name that cannot be written to without loss. Call it before long work."""
    target = Path(path).expanduser()
    if target.is_dir():
        raise ValueError(f"{path}: this is a folder. Give the name of a file.")
    if target.exists() and not target.is_file():
        raise ValueError(f"{path}: this is a device or a pipe. Give the name of a file.")
    if target.exists() and not overwrite:
        raise ValueError(
            f"{path}: this file exists. Choose another name, or replace it with --overwrite "
            "(overwrite=True in Python)."
        )
    return target.resolve()


@contextmanager
def whole_file(path: Any, *, overwrite: bool = False) -> Iterator[Path]:
    """A temporary path to write to, which becomes `path` if the block ends without an error."""
    with writing(path):
        target = check_file(path, overwrite)
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = sibling(target, "unfinished")
        try:
            yield draft
            draft.replace(target)
        finally:
            with suppress(OSError):
                draft.unlink()


def as_text(cell: Any) -> Any:
    """A cell that a spreadsheet would evaluate gets a leading apostrophe."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def write_table(
    frame: pd.DataFrame, path: Any, *, overwrite: bool = False, digits: int | None = None
) -> None:
    """Write a table without its index: tab separated, or with commas if it is named `.csv`.

    Numbers keep every digit, or `digits` significant ones.
    """
    safe = frame.copy(deep=False)
    for place, (_, column) in enumerate(frame.items()):
        if column.dtype.kind == "O" and any(as_text(c) is not c for c in column.unique().tolist()):
            safe.isetitem(place, column.astype(object).map(as_text))
    with whole_file(path, overwrite=overwrite) as draft:
        safe.to_csv(
            draft,
            sep="," if ".csv" in Path(str(path).lower()).suffixes[-2:] else "\t",
            header=[as_text(name) for name in frame.columns],
            index=False,
            lineterminator="\n",
            float_format=None if digits is None else f"%.{digits}g",
        )
