"""The limit on BLAS threads."""

from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  Its own BLAS must be loaded before the libraries are listed.
from threadpoolctl import ThreadpoolController

_libraries = cache(ThreadpoolController)


def one_thread() -> Any:
    """BLAS rounds differently on more threads, which would make results depend on the cores."""
    return _libraries().limit(limits=1)
