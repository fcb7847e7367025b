"""Random variables whose mathematics stays outside PyTensor's graph.

A `Law` holds genotypes and does its sums in numpy. The graph holds only a handle to it, so that
genotypes are never hashed, compiled or saved with a trace, and compiled code serves every model.
"""

import copy
import secrets
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.logprob.abstract import _logprob
from pytensor.compile.mode import Mode
from pytensor.gradient import grad_undefined
from pytensor.graph.basic import Apply, Constant
from pytensor.graph.op import Op
from pytensor.graph.traversal import ancestors
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key

from pymc_rjmlp.inference.compat import GRADIENT_HOOK

Variable = Any
_LAWS: "weakref.WeakValueDictionary[int, Law]" = weakref.WeakValueDictionary()
_UNCOMPILED = Mode(linker="py", optimizer=None)


class ImproperPriorError(ValueError):
    """A draw was asked of a prior that has none."""


class Law:
    """The distributions of some variables, its parts. For each part it has three methods:

    `start_<part>()` and `draw_<part>(rng, **params)` on arrays, and `logp_<part>(value, **params)`
    on variables. The last may use `call`.
    """

    _last: dict[str, Any]

    def __init__(self) -> None:
        self.handle = secrets.randbits(62)
        self.__setstate__({})

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _last={})
        _LAWS[self.handle] = self

    def call(
        self, method: str, ndim: int, smooth: Sequence[str] = (), **inputs: Variable
    ) -> Variable:
        """`self.<method>(**inputs)` as a node. For the inputs named in `smooth`, the gradient of
        its sum, weighted by `seed`, is `self.<method>_gradient(seed, **inputs)[name]`."""
        handle = pytensor.shared(np.int64(self.handle))  # a constant would be compiled in
        handle.tag.law = self  # so that a compiled function keeps the law alive
        smooth = tuple(name for name in smooth if name in inputs)
        return Call(method, tuple(inputs), "float64", ndim, smooth)(handle, *inputs.values())

    def tables(self, draws: dict[str, np.ndarray], usual: dict[str, Any]) -> dict[str, Any]:
        """What a fit of this law stores besides the `usual` tables, given its draws by part."""
        return {}

    def remembered(self, key: str, inputs: Sequence[Any], compute: Callable[[], Any]) -> Any:
        """`compute()`, unless the inputs are as last time. Within a NUTS step most of them are."""
        state = [(np.shape(x), np.asarray(x).tobytes()) for x in inputs]
        if key not in self._last or self._last[key][0] != state:
            self._last[key] = state, compute()
        return self._last[key][1]


def _evaluate(method: str, names: tuple[str, ...], dtype: str, inputs: Sequence[Any]) -> np.ndarray:
    law, params = _LAWS[int(inputs[0])], dict(zip(names, inputs[1:], strict=True))
    method, _, wrt = method.partition(":")
    if "entropy" in params:
        params["rng"] = np.random.default_rng(int(params.pop("entropy")))
    if not wrt:
        return np.array(getattr(law, method)(**params), dtype, order="C")
    gradient = np.array(law.remembered(method, inputs, lambda: getattr(law, method)(**params))[wrt])
    shape = np.shape(params[wrt])
    gradient = gradient.sum(axis=tuple(range(gradient.ndim - len(shape))))
    spread = tuple(axis for axis, length in enumerate(shape) if length == 1)
    return np.array(np.sum(gradient, axis=spread, keepdims=True), dtype, order="C")


class Call(Op):
    """A law's method, with the law's handle as first input."""

    __props__ = ("method", "names", "dtype", "ndim", "smooth")

    def __init__(
        self,
        method: str,
        names: tuple[str, ...],
        dtype: str,
        ndim: int,
        smooth: tuple[str, ...] = (),
    ) -> None:
        self.method, self.names, self.smooth = method, names, smooth
        self.dtype, self.ndim = dtype, ndim

    def make_node(self, *inputs: Variable) -> Apply:
        output = pt.tensor(dtype=self.dtype, shape=(None,) * self.ndim)
        return Apply(self, [pt.as_tensor_variable(x) for x in inputs], [output])

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: Any) -> None:
        outputs[0][0] = _evaluate(self.method, self.names, self.dtype, inputs)

    def _gradient(self, inputs: Sequence[Variable], outputs: Any, seeds: Any) -> list[Variable]:
        gradients = [grad_undefined(self, i, x) for i, x in enumerate(inputs)]
        for name in self.smooth:
            i = 1 + self.names.index(name)
            op = Call(
                f"{self.method}_gradient:{name}", (*self.names, "seed"), "float64", inputs[i].ndim
            )
            gradients[i] = pt.specify_shape(op(*inputs, seeds[0]), inputs[i].type.shape)
        return gradients


setattr(Call, GRADIENT_HOOK, Call._gradient)


@register_funcify_default_op_cache_key(Call)
def _compile_call(op: Call, node: Apply, **_: Any) -> Any:
    method, names, dtype = op.method, op.names, op.dtype
    result = numba.types.Array(numba.from_dtype(np.dtype(dtype)), op.ndim, "C")

    @numba_njit
    def call(*inputs: Any) -> Any:
        with numba.objmode(out=result):
            out = _evaluate(method, names, dtype, inputs)
        return out

    return call


class Part(SymbolicRandomVariable):
    """One variable of a law. `names` labels its inputs after the generator."""

    law: Any
    part: str
    names: tuple[str, ...]
    default_output = 1

    def update(self, node: Apply) -> dict[Variable, Variable]:
        return {node.inputs[0]: node.outputs[0]}

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: Any) -> None:
        """Samplers inline this op. What evaluates it whole is after a shape, as PyMC's model graph
        is, and an improper prior has one."""
        outputs[0][0] = rng = copy.deepcopy(inputs[0])
        params = dict(zip(self.names, inputs[1:], strict=True))
        try:
            value = getattr(self.law, f"draw_{self.part}")(rng, **params)
        except ImproperPriorError:
            value = getattr(self.law, f"start_{self.part}")() * np.nan
        outputs[1][0] = np.asarray(value, node.outputs[1].dtype)

    def dist_params(self, node: Apply) -> list[Variable]:
        return node.inputs[1:]


@_logprob.register(Part)
def _part_logp(op: Part, values: Any, rng: Any, *params: Variable, **_: Any) -> Variable:
    return getattr(op.law, f"logp_{op.part}")(values[0], **dict(zip(op.names, params, strict=True)))


@_support_point.register(Part)
def _part_start(op: Part, rv: Variable, *inputs: Variable) -> Variable:
    return pt.as_tensor(getattr(op.law, f"start_{op.part}")())


def add_part(
    law: Law,
    part: str,
    name: str,
    label: str,
    dims: tuple[str, ...],
    *,
    dtype: str = "float64",
    observed: Any = None,
    **params: Variable,
) -> Variable:
    """Add one of a law's variables to the model in context, printed as `name ~ label(params)`.

    Its type has no fixed shape, so that draws with unused slots trimmed still fit it.
    """
    inputs = [pt.as_tensor_variable(x) for x in params.values()]
    rng = pytensor.shared(np.random.default_rng())
    inner = [x.type() for x in (rng, *inputs)]
    next_rng, entropy = pt.random.basic.IntegersRV().make_node(inner[0], None, 0, 2**62).outputs
    draw = Call(f"draw_{part}", ("entropy", *params), dtype, len(dims))
    outputs = [next_rng, draw(np.int64(law.handle), entropy, *inner[1:])]
    op = Part(inputs=inner, outputs=outputs, ndim_supp=len(dims) if observed is None else 0)
    op.law, op.part, op.names, op.name = law, part, tuple(params), label
    op._print_name = (label, rf"\operatorname{{{label}}}")
    return pm.modelcontext(None).register_rv(
        op(rng, *inputs), name, observed=observed, dims=dims, default_transform=None
    )


def add_dimension(name: str, owner: str, values: Sequence[Any] | None = None) -> str:
    """Add a dimension, under its owner's name if the plain one means something else already.

    Without values, its length is left to the draws.
    """
    model = pm.modelcontext(None)
    if name in model.named_vars or (
        name in model.coords and model.coords[name] != tuple(values or "?")
    ):
        name = f"{owner}_{name}"
    model.add_coord(name, values, length=None if values is not None else 1)
    return name


def part_of(variable: Variable) -> Part | None:
    op = getattr(variable.owner, "op", None)
    return op if isinstance(op, Part) else None


def params_of(variable: Variable) -> dict[str, Variable]:
    return dict(zip(variable.owner.op.names, variable.owner.inputs[1:], strict=True))


class Reader:
    """The values of some expressions, at a point of the sampler."""

    def __init__(self, model: Any, expressions: dict[str, Variable]) -> None:
        self._fixed = {k: x.data for k, x in expressions.items() if isinstance(x, Constant)}
        self._keys = [key for key in expressions if key not in self._fixed]
        self.inputs: list[Variable] = []
        if self._keys:
            outputs = model.replace_rvs_by_values([expressions[key] for key in self._keys])
            self.inputs = [x for x in model.value_vars if x in set(ancestors(outputs))]
            # These graphs are a few array operations: compiling would cost more than it saves.
            self._function = pytensor.function(self.inputs, outputs, mode=_UNCOMPILED)

    def __call__(self, point: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        values = self._function(*(point[x.name] for x in self.inputs)) if self._keys else ()
        return self._fixed | dict(zip(self._keys, values, strict=True))


def initial_values(expressions: dict[str, Variable]) -> tuple[dict[str, np.ndarray], bool]:
    """Expressions at the start of sampling, and whether any of them is random."""
    model = pm.modelcontext(None)
    reader = Reader(model, expressions)
    return reader(model.initial_point() if reader.inputs else {}), bool(reader.inputs)


def values_at(
    expressions: dict[str, Variable], model: Any, draws: list[dict[str, Any]]
) -> list[Any]:
    """Expressions at some posterior draws, which hold the model's free variables by name."""
    outputs = list(expressions.values())
    inputs = [x for x in model.free_RVs if x in set(ancestors(outputs, blockers=model.free_RVs))]
    if all(isinstance(x, Constant) for x in outputs):
        return [{key: x.data for key, x in expressions.items()}]
    function = pytensor.function(inputs, outputs, mode=_UNCOMPILED, accept_inplace=True)
    rows = [function(*(draw[x.name] for x in inputs)) for draw in (draws if inputs else draws[:1])]
    return [dict(zip(expressions, row, strict=True)) for row in rows]
