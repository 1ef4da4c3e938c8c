"""How compiled code hands arrays to a policy cheaply.

Passing a View by value costs about 130 ns in counting references; a pointer to it costs nothing,
provided that the caller keeps the arrays alive. And loops over the arms cost half as much when the
compiler knows how many there are. So a *width*, a tuple with an item for each arm, carries that
number in its type. An empty width leaves it unknown. These functions also work uncompiled.
"""

from typing import Any, TypeVar

import numba
import numpy as np
from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
    type_callable,
)

from trialalloc.policy import Advice, Fact, View
from trialalloc.policy.view import ARM

Value = TypeVar("Value")
Width = tuple[int, ...]

_WRITABLE = {"scratch", *Advice._fields}
_BY_ARM = {"arms", *Advice._fields}


def width_of(arms: int) -> Width:
    """Each width is compiled separately, so only the usual number of arms has its own."""
    return (0, 0) if arms == 2 else ()


def by_reference(fields: Value, width: Width) -> Value:
    """A pointer to a named tuple, with the same attributes. Valid until the caller returns."""
    return fields


def replaced(reference: Value, name: str, value: Any) -> Value:
    """With one field changed. Compiled, that is done in place, and `name` must be a constant."""
    return reference._replace(**{name: value})  # type: ignore[attr-defined, no-any-return]


def borrowed(array: Value, width: Width) -> Value:
    """The same array, without an owner; and, if the width is known, of that length."""
    return array


def policy_at(address: Any, width: Width) -> Any:
    """The `decide` at an address, which is far quicker to pass in than the function itself."""
    return address


class Reference(types.Type):
    def __init__(self, target: Any, width: int) -> None:
        self.target, self.width = target, width
        super().__init__(f"Reference({target}, {width})")


@register_model(Reference)
class _Pointer(models.PrimitiveModel):
    def __init__(self, manager: Any, reference: Reference) -> None:
        pointer = manager.lookup(reference.target).get_value_type().as_pointer()
        super().__init__(manager, reference, pointer)


@infer_getattr
class _Attributes(AttributeTemplate):
    key = Reference

    def generic_resolve(self, reference: Reference, name: str) -> Any:
        kind: Any = dict(zip(reference.target.fields, reference.target, strict=True)).get(name)
        return kind.copy(readonly=name not in _WRITABLE) if isinstance(kind, types.Array) else kind


type_callable(by_reference)(lambda _: lambda fields, width: Reference(fields, len(width)))
type_callable(replaced)(
    lambda _: lambda reference, name, value: reference if isinstance(name, types.Literal) else None
)
type_callable(borrowed)(lambda _: lambda array, width: array)
type_callable(policy_at)(lambda _: lambda address, width: decide_type((0,) * len(width)))


@lower_builtin(policy_at, types.Integer, types.BaseTuple)
def _function(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    function = cgutils.create_struct_proxy(signature.return_type)(context, builder)
    function.jit_addr = builder.inttoptr(arguments[0], cgutils.voidptr_t)
    return function._getvalue()


@lower_builtin(by_reference, types.BaseNamedTuple, types.BaseTuple)
def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return cgutils.alloca_once_value(builder, arguments[0])


@lower_builtin(replaced, Reference, types.StringLiteral, types.Any)
def _replace(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    (reference, name, given), (pointer, _, value) = signature.args, arguments
    position = reference.target.fields.index(name.literal_value)
    slot, kind = cgutils.gep_inbounds(builder, pointer, 0, position), reference.target[position]
    value = context.cast(builder, value, given, kind)
    if isinstance(kind, types.Array):  # the rest of a contiguous array follows from these two
        array = context.make_array(kind)(context, builder, value)
        stored = context.make_array(kind)(context, builder, ref=slot)
        stored.data, stored.shape = array.data, array.shape
    else:
        builder.store(value, slot)
    return pointer


@lower_getattr_generic(Reference)
def _load_attribute(context: Any, builder: Any, reference: Any, pointer: Any, name: str) -> Any:
    position = reference.target.fields.index(name)
    value = builder.load(cgutils.gep_inbounds(builder, pointer, 0, position))
    if not isinstance(kind := reference.target[position], types.Array):
        return value
    return _rebuilt(context, builder, kind, value, reference.width * (name in _BY_ARM))


@lower_builtin(borrowed, types.Array, types.BaseTuple)
def _borrow(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _rebuilt(context, builder, signature.args[0], arguments[0], len(signature.args[1]))


def _rebuilt(context: Any, builder: Any, kind: Any, value: Any, length: int) -> Any:
    """An unowned array from a contiguous one's data and shape, or `length` if that is not 0."""
    assert kind.layout == "C"
    given, array = (context.make_array(kind)(context, builder, each) for each in (value, None))
    shape = cgutils.unpack_tuple(builder, given.shape)
    shape[0] = context.get_constant(types.intp, length) if length else shape[0]
    itemsize = context.get_abi_sizeof(context.get_data_type(kind.dtype))
    strides = [context.get_constant(types.intp, itemsize)]
    for extent in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], extent))
    context.populate_array(
        array, data=given.data, shape=shape, strides=strides, itemsize=itemsize, meminfo=None
    )
    return array._getvalue()


_floats, _integers = np.zeros(0), np.zeros(0, np.int64)
_arms, _margins = np.zeros(0, ARM), np.zeros((0, 0, 0), np.int64)
_view = View(1, _arms, _integers, _margins, _floats, _floats, _floats, _floats, False)
_FLOATS, _FACT = numba.typeof(_floats), numba.typeof(Fact(0, 1, 0, 0.0, _integers, _floats))
_DECIDE_TAKES = numba.typeof(_view), numba.typeof(Advice(_floats, _floats))

# Typed as functions, any plugin's kernels fit the one cached loop.
OBSERVE = types.FunctionType(types.none(_FACT, _FLOATS, _FLOATS))


def decide_type(width: Width) -> Any:
    return types.FunctionType(types.int64(*(Reference(kind, len(width)) for kind in _DECIDE_TAKES)))
