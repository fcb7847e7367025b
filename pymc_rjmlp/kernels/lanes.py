"""Several floats at once, as one value that kernels do arithmetic on.

Scans are short, and a loop that the compiler vectorises by itself spends most of a short run on
checks and leftovers. These are LLVM's portable vectors: a processor with narrower registers uses
several. Floats mix freely with lanes. With the compiler off, lanes are small arrays.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.core.typing.templates import AbstractTemplate, infer, infer_global, signature
from numba.extending import lower_builtin, models, register_model

N_LANES = 8
Lanes = Any
_DOUBLE, _LONG, _INT = ir.DoubleType(), ir.IntType(64), ir.IntType(32)
_SQRT_HALF_BITS = int(np.float64(np.sqrt(0.5)).view(np.int64))


class _Vector(types.Type):
    pass


_FLOATS, _TRUTHS = _Vector("FloatLanes"), _Vector("BooleanLanes")


@register_model(_Vector)
class _Registers(models.PrimitiveModel):
    def __init__(self, manager: Any, own: _Vector) -> None:
        element = _DOUBLE if own == _FLOATS else ir.IntType(1)
        super().__init__(manager, own, ir.VectorType(element, N_LANES))


def _declare(function: Any, result: Any) -> None:
    """Tell numba the type of a call: `result(*argument types)`, where None declines it."""

    @infer
    class Typing(AbstractTemplate):
        key = function

        def generic(self, given: Any, keywords: Any) -> Any:
            return None if result(*given) is None else signature(result(*given), *given)

    infer_global(function, types.Function(Typing))


def _like(value: Any, element: Any) -> Any:
    return ir.VectorType(element, N_LANES) if isinstance(value.type, ir.VectorType) else element


def _shuffle(builder: Any, vector: Any, places: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT, N_LANES)(places))


def _elementwise(function: Any, emit: Any, gives: Any = _FLOATS, scalar: Any = None) -> None:
    """Compile `function` as `emit(builder, *values)`. If one argument has lanes, numbers are spread
    over them. If none has, the result has the type `scalar`, or the call is not ours."""

    def result(*given: Any) -> Any:
        return gives if any(isinstance(own, _Vector) for own in given) else scalar

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = list(args)
        for i, own in enumerate(signature.args):
            if isinstance(own, types.Number):
                values[i] = context.cast(builder, values[i], own, types.float64)
                if signature.return_type == gives:
                    empty = ir.VectorType(_DOUBLE, N_LANES)(None)
                    first = builder.insert_element(empty, values[i], _INT(0))
                    values[i] = _shuffle(builder, first, [0] * N_LANES)
        return emit(builder, *values)

    _declare(function, result)
    number = types.Number
    operands = [(_Vector, _Vector), (_Vector, number), (number, _Vector)]
    for kinds in [(types.VarArg(types.Any),)] if scalar else operands:
        lower_builtin(function, *kinds)(lower)


for _name in ("add", "sub", "mul", "truediv"):
    for _prefix in ("", "i"):
        _instruction = getattr(ir.IRBuilder, "f" + _name.removeprefix("true"))
        _elementwise(getattr(operator, _prefix + _name), _instruction)
_elementwise(operator.gt, lambda builder, a, b: builder.fcmp_ordered(">", a, b), _TRUTHS)
_elementwise(operator.eq, lambda builder, a, b: builder.fcmp_ordered("==", a, b), _TRUTHS)


def _compiled_as(emit: Any) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        _elementwise(function, emit, scalar=types.float64)
        return function

    return register


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@_compiled_as(ir.IRBuilder.select)
def where(condition: Lanes, a: Lanes, b: Lanes) -> Lanes:
    return np.where(condition, a, b)


@_compiled_as(_larger)
def larger(a: Lanes, b: Lanes) -> Lanes:
    return np.maximum(a, b)


@_compiled_as(lambda builder, x: builder.sitofp(builder.fptosi(x, _like(x, _INT)), x.type))
def truncate(x: Lanes) -> Lanes:
    return np.trunc(x)


def _two_to(builder: Any, power: Any) -> Any:
    long = _like(power, _LONG)
    whole = builder.sext(builder.fptosi(power, _like(power, _INT)), long)
    return builder.bitcast(builder.shl(builder.add(whole, long(1023)), long(52)), power.type)


@_compiled_as(_two_to)
def two_to(power: Lanes) -> Lanes:
    """2 to a whole power, within the range of normal floats."""
    return np.exp2(power)


def _nearest_power(builder: Any, x: Any) -> Any:
    long = _like(x, _LONG)
    power = builder.ashr(builder.sub(builder.bitcast(x, long), long(_SQRT_HALF_BITS)), long(52))
    return builder.sitofp(builder.trunc(power, _like(x, _INT)), x.type)


@_compiled_as(_nearest_power)
def nearest_power(x: Lanes) -> Lanes:
    """log₂ x, rounded, for a normal x > 0."""
    return np.round(np.log2(x))


def _lowered(gives: Any, emit: Any) -> Callable[[Any], Any]:
    """Compile a function that is not elementwise as `emit(context, builder, signature, args)`."""

    def register(function: Any) -> Any:
        _declare(function, lambda *given: gives)
        lower_builtin(function, types.VarArg(types.Any))(emit)
        return function

    return register


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array, start = signature.args[:2]
    if (array.dtype, array.ndim, array.layout) != (types.float64, 1, "C"):
        raise TypeError(f"Lanes need contiguous floats, not {array}.")
    data = context.make_array(array)(context, builder, args[0]).data
    first = builder.gep(data, [context.cast(builder, args[1], start, types.intp)])
    return builder.bitcast(first, ir.VectorType(_DOUBLE, N_LANES).as_pointer())


@_lowered(_FLOATS, lambda c, builder, s, args: builder.load(_address(c, builder, s, args), align=8))
def load(array: np.ndarray, start: int) -> Lanes:
    """The array must reach to `start + N_LANES`."""
    return array[start : start + N_LANES].copy()


def _store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    builder.store(args[2], _address(context, builder, signature, args), align=8)
    return context.get_dummy_value()


@_lowered(types.none, _store)
def store(array: np.ndarray, start: int, values: Lanes) -> None:
    array[start : start + N_LANES] = values


@_lowered(_FLOATS, lambda *_: ir.VectorType(_DOUBLE, N_LANES)(list(map(float, range(N_LANES)))))
def lane_numbers() -> Lanes:
    return np.arange(float(N_LANES))


@_lowered(_FLOATS, lambda *_: ir.VectorType(_DOUBLE, N_LANES)(None))
def zeros() -> Lanes:
    return np.zeros(N_LANES)


def _fold(combine: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (vector,), step = args, N_LANES
        while step := step // 2:
            other = _shuffle(builder, vector, [lane ^ step for lane in range(N_LANES)])
            vector = combine(builder, vector, other)
        return builder.extract_element(vector, _INT(0))

    return emit


@_lowered(types.float64, _fold(ir.IRBuilder.fadd))
def total_of(values: Lanes) -> float:
    return values.sum()


@_lowered(types.float64, _fold(_larger))
def largest_of(values: Lanes) -> float:
    return values.max()
