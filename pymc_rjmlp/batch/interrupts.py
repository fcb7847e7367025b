"""Making Ctrl-C stop a whole job."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class _Interrupt(BaseException):
    pass


def _interrupt(*_: Any) -> None:
    raise _Interrupt


@contextmanager
def unswallowed_interrupts() -> Iterator[None]:
    """Carry an interrupt past `pm.sample`, which would return the draws so far as a result."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, _interrupt)
    try:
        yield
    except _Interrupt:
        raise KeyboardInterrupt from None
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
