"""The progress bar of a job in chunks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn


@contextmanager
def progress(label: str, done: int, total: int, show: bool) -> Iterator[Callable[[int], None]]:
    """Gives a function that advances the bar. It has no thread, which forking could not copy."""
    columns = *Progress.get_default_columns()[:2], MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(
        *columns,
        console=Console(stderr=True),
        auto_refresh=False,
        redirect_stdout=False,
        redirect_stderr=False,
        disable=not show,
    ) as bar:
        task = bar.add_task(label, completed=done, total=total)
        yield lambda n: bar.update(task, advance=n, refresh=True)
