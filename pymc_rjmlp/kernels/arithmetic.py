"""Counting bits, `exp` and `log` for floats and lanes alike, and random choices."""

from typing import Any

import numpy as np
from numba.extending import intrinsic, overload

from pymc_rjmlp.kernels.jit import inlined
from pymc_rjmlp.kernels.lanes import Lanes, larger, nearest_power, truncate, two_to, where

_LOG_2 = float(np.log(2.0))


def popcount(word: np.uint64) -> int:
    """The number of set bits."""
    return int(word).bit_count()


@intrinsic
def _ctpop(typing_context: Any, word: Any) -> Any:
    from numba import int64, uint64

    return int64(uint64), lambda context, builder, signature, args: builder.ctpop(args[0])


@overload(popcount, jit_options={"forceinline": True})
def _compiled_popcount(word):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
    return lambda word: _ctpop(word)


@inlined
def exp_negative(x: Lanes) -> Lanes:
    """exp(x) for x ≤ 0, to a relative 1e-13, and exactly zero below −600."""
    clipped = larger(x, -601.0)
    power = truncate(clipped * (1 / _LOG_2) - 0.5)
    r = clipped - power * _LOG_2
    high = 1 / 40320 + r * (1 / 362880 + r * (1 / 3628800 + r * (1 / 39916800)))
    middle = 1 / 24 + r * (1 / 120 + r * (1 / 720 + r * (1 / 5040 + r * high)))
    series = 1.0 + r * (1.0 + r * (1 / 2 + r * (1 / 6 + r * middle)))
    return where(x > -600.0, series * two_to(power), 0.0)


@inlined
def log_positive(x: Lanes) -> Lanes:
    """log(x) for a normal x > 0, to 1e-15: x = 2^e·m, and log m = 2·atanh((m−1)/(m+1))."""
    power = nearest_power(x)
    z = (x - two_to(power)) / (x + two_to(power))
    q = z * z
    high = 1 / 9 + q * (1 / 11 + q * (1 / 13 + q * (1 / 15 + q * (1 / 17))))
    series = 1.0 + q * (1 / 3 + q * (1 / 5 + q * (1 / 7 + q * high)))
    return power * _LOG_2 + 2.0 * z * series


@inlined
def pick(rng: np.random.Generator, n: int) -> int:
    """A uniform integer below n."""
    return int(rng.random() * n)


@inlined
def pick_weighted(rng: np.random.Generator, cumulative: np.ndarray, low: int, high: int) -> int:
    """An index i in [low, high), with probability ∝ cumulative[i+1] − cumulative[i]."""
    point = cumulative[low] + rng.random() * (cumulative[high] - cumulative[low])
    while high - low > 1:
        middle = (low + high) >> 1
        if cumulative[middle] <= point:
            low = middle
        else:
            high = middle
    return low
