"""Explaining the wait while the sampler is compiled, on the runs that compile it."""

from contextlib import AbstractContextManager

from numba.core import event

from pymc_rjmlp.cli.terminal import Terminal


class _Announcer(event.Listener):
    def __init__(self, terminal: Terminal) -> None:
        self.terminal = terminal

    def on_start(self, started: event.Event) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("pymc_rjmlp."):
            self.terminal.note(
                "Compiling the sampler. Later runs skip this wait of up to a minute."
            )

    def on_end(self, _: event.Event) -> None:
        pass


def announce_compiling(terminal: Terminal) -> AbstractContextManager[None]:
    """Numba sends this event only for a function that it did not find in its cache."""
    return event.install_listener("numba:compile", _Announcer(terminal))
