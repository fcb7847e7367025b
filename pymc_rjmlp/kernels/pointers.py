"""Passing named tuples between kernels by reference.

Numba passes a tuple by copying every field of every array in it. For a chain that is some 500
words per call, which costs more than a move does, and doubles the time to compile.
"""

import zlib
from typing import Any

from llvmlite import ir
from numba.core import cgutils, config, imputils, types
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import intrinsic, lower_getattr_generic, models, register_model


class _Reference(types.Type):
    def __init__(self, fields: Any) -> None:
        self.fields = fields
        super().__init__(f"{fields.instance_class.__name__}{zlib.crc32(fields.name.encode())}")

    def field(self, name: str) -> Any:
        own = self.fields[self.fields.fields.index(name)]
        return _Reference(own) if isinstance(own, types.BaseNamedTuple) else own


@register_model(_Reference)
class _Pointer(models.PrimitiveModel):
    def __init__(self, manager: Any, own: _Reference) -> None:
        super().__init__(manager, own, manager.lookup(own.fields).get_value_type().as_pointer())


@infer_getattr
class _Attributes(AttributeTemplate):
    key = _Reference

    def generic_resolve(self, reference: _Reference, name: str) -> Any:
        return reference.field(name) if name in reference.fields.fields else None


@lower_getattr_generic(_Reference)
def _read_field(context: Any, builder: Any, reference: _Reference, pointer: Any, name: str) -> Any:
    place = cgutils.gep_inbounds(builder, pointer, 0, reference.fields.fields.index(name))
    if isinstance(reference.field(name), _Reference):
        return place
    value = builder.load(place)
    # A tuple never changes. Knowing that, LLVM moves the load out of loops and vectorises them.
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return imputils.impl_ret_borrowed(context, builder, reference.field(name), value)


@intrinsic
def _address(typing_context: Any, fields: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = cgutils.alloca_once_value(builder, args[0])
        # An empty barrier hides the pointer's origin, so that no load is moved before this store.
        identity = ir.FunctionType(pointer.type, [pointer.type])
        return builder.asm(identity, "", "=r,0,~{memory}", [pointer], side_effect=True)

    return _Reference(fields)(fields), generate


# The same named tuple, for reading its fields until the calling kernel returns. It is not an
# inlined overload, because numba would then take writes through it for dead code.
by_reference: Any = (lambda fields: fields) if config.DISABLE_JIT else _address
