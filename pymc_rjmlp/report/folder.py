"""The output folder, written whole or not at all."""

import shutil
from pathlib import Path
from typing import Any

from pymc_rjmlp.data.catalog import Catalog
from pymc_rjmlp.io.files import examples
from pymc_rjmlp.io.output import sibling, write_table, writing
from pymc_rjmlp.report.posterior import read_posterior, write_posterior
from pymc_rjmlp.report.results import TABLES, Results

POSTERIOR, PAGE, CATALOG = "posterior.nc", "report.html", "catalog.tsv"
# Lists the files that were written, which are the only ones that may ever be replaced.
MANIFEST = ".rjmlp-files"
_OUTPUTS = {POSTERIOR, PAGE, MANIFEST, *(f"{name}.tsv" for name in TABLES)}
_DRAFT = "unfinished"


def check_destination(out: Any, overwrite: bool, *, with_catalog: bool = False) -> Path:
    """Refuse a folder that a result cannot go to. Call it before sampling, to fail early."""
    with writing(out):
        folder = Path(out).expanduser().resolve()
        nearest = next(path for path in (folder, *folder.parents) if path.exists())
        if not nearest.is_dir():
            raise ValueError(f"{out}: {nearest} is a file. Name a folder for the results.")
        if nearest == folder:
            _check_contents(out, folder, overwrite, with_catalog)
        probe = sibling(nearest / "probe", _DRAFT)
        probe.mkdir()
        probe.rmdir()
    return folder


def _check_contents(out: Any, folder: Path, overwrite: bool, with_catalog: bool) -> None:
    # The draft of a run that was killed is no reason to refuse the next.
    present = {path.name for path in folder.iterdir() if not path.name.startswith(f".{_DRAFT}-")}
    if not present:
        return
    if MANIFEST not in present:
        raise ValueError(
            f"{out}: this folder holds files ({examples(sorted(present))}) and is not an earlier "
            "result, so not even --overwrite writes to it. Name a new or empty folder."
        )
    if not overwrite:
        raise ValueError(
            f"{out}: this folder holds an earlier result. Name another, or replace it with "
            "--overwrite (overwrite=True in Python)."
        )
    outputs = _OUTPUTS | {CATALOG} if with_catalog else _OUTPUTS
    if foreign := sorted(present & outputs - _written(folder)):
        raise ValueError(
            f"{out}: {examples(foreign)} is not part of the earlier result, and has the name of "
            "an output. Rename it, or name another folder."
        )


def _written(folder: Path) -> set[str]:
    """The files of the result that `folder` holds, if any."""
    if not (folder / MANIFEST).is_file():
        return set()
    listed = {MANIFEST, *(folder / MANIFEST).read_text("utf-8", "replace").split()}
    return {name for name in listed & {*_OUTPUTS, CATALOG} if (folder / name).is_file()}


def save(idata: Any, out: Any, *, overwrite: bool = False, name: str | None = None) -> Path:
    """Write a fit's tables, `posterior.nc` and `report.html` to the folder `out`.

    A folder that is not empty is refused. With `overwrite`, an earlier result is replaced, and
    any other files beside it stay, as does its `catalog.tsv`. After an error or an interrupt,
    `out` is as it was.
    """
    write_folder(Results(idata, name), out, overwrite, keep_catalog=True)
    return Path(out).expanduser()


def write_folder(
    results: Results,
    out: Any,
    overwrite: bool,
    *,
    catalog: Catalog | None = None,
    keep_catalog: bool = False,
) -> None:
    """catalog: one to write with the results.
    keep_catalog: spare the earlier result's, from which this fit may have been made.
    """
    from pymc_rjmlp.report.page import render_page  # `load` need not wait for matplotlib

    folder = check_destination(out, overwrite, with_catalog=catalog is not None)
    # An existing folder is kept: it may be a mount point, or somebody's working directory.
    draft = sibling(folder / "result" if folder.exists() else folder, _DRAFT)
    try:
        with writing(out):
            draft.mkdir(parents=True)
            # First, so that its image has left memory before the tables enter it.
            write_posterior(results.fit.idata, draft / POSTERIOR)
            tables = results.tables
            try:
                for stem, table in tables.items():
                    write_table(table, draft / f"{stem}.tsv", digits=8)
                if catalog is not None:
                    catalog.write(draft / CATALOG)
            except ValueError as error:  # name the folder, not its draft
                raise error.__cause__ or error from None
            (draft / PAGE).write_text(render_page(results), "utf-8")
            kept = _written(folder) & {CATALOG} if keep_catalog else set()
            names = sorted({path.name for path in draft.iterdir()} | kept)
            (draft / MANIFEST).write_text("".join(f"{name}\n" for name in names), "utf-8")
            if folder.exists():
                # Another run may have finished since the first check.
                _check_contents(out, folder, overwrite, catalog is not None)
                _exchange(draft, folder, _written(folder) - kept)
            else:
                draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _exchange(draft: Path, folder: Path, replaced: set[str]) -> None:
    """Move the earlier files out, then the new ones in, so that the two are never mixed."""
    earlier = sibling(folder / "result", "replaced")
    moves = [(folder / name, earlier / name) for name in sorted(replaced, reverse=True)]
    moves += [(path, folder / path.name) for path in sorted(draft.iterdir())]
    earlier.mkdir()
    try:
        for source, target in moves:
            source.rename(target)
    except BaseException:
        for source, target in reversed(moves):
            if target.exists() and not source.exists():
                target.rename(source)
        earlier.rmdir()
        raise
    shutil.rmtree(earlier, ignore_errors=True)


def load(source: Any) -> Any:
    """The fit in an output folder, or in its `posterior.nc`."""
    path = Path(source).expanduser()
    if path.is_dir() and not (path / POSTERIOR).exists():
        raise ValueError(f"{source}: it holds no {POSTERIOR}. Give the output folder of a fit.")
    return read_posterior(path / POSTERIOR if path.is_dir() else source)
