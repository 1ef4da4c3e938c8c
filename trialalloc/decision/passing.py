"""How compiled code hands arrays to a policy without counting references to them.

Passing a View by value costs about 130 ns in atomic counting; by reference it costs nothing.
The caller must keep the arrays alive. In uncompiled code both functions return their argument.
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

_WRITABLE = {"scratch", *Advice._fields}


def by_reference(fields: Value) -> Value:
    """A pointer to a named tuple, with the same attributes. Valid until the caller returns."""
    return fields


def borrowed(array: Value) -> Value:
    """The same array, without an owner."""
    return array


class Reference(types.Type):
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"Reference({target})")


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


@lower_getattr_generic(Reference)
def _load_attribute(context: Any, builder: Any, reference: Any, pointer: Any, name: str) -> Any:
    position = reference.target.fields.index(name)
    value = builder.load(cgutils.gep_inbounds(builder, pointer, 0, position))
    kind = reference.target[position]
    return _disown(context, builder, kind, value) if isinstance(kind, types.Array) else value


def _disown(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    array = context.make_array(kind)(context, builder, value)
    array.meminfo = array.meminfo.type(None)
    return array._getvalue()


type_callable(by_reference)(lambda _: lambda fields: Reference(fields))
type_callable(borrowed)(lambda _: lambda array: array)


@lower_builtin(by_reference, types.BaseNamedTuple)
def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return cgutils.alloca_once_value(builder, arguments[0])


@lower_builtin(borrowed, types.Array)
def _borrow(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _disown(context, builder, signature.args[0], arguments[0])


_floats, _integers = np.zeros(0), np.zeros(0, np.int64)
_arms, _margins = np.zeros(0, ARM), np.zeros((0, 0, 0), np.int64)
_view = View(1, _arms, _integers, _margins, _floats, _floats, _floats, _floats, False)
FLOATS = numba.typeof(_floats)
VIEW = numba.typeof(_view)
ADVICE = numba.typeof(Advice(_floats, _floats))
FACT = numba.typeof(Fact(0, 1, 0, 0.0, _integers, _floats))

# Typed as functions, any plugin's kernels fit the one cached loop.
DECIDE = types.FunctionType(types.int64(Reference(VIEW), Reference(ADVICE)))
OBSERVE = types.FunctionType(types.none(FACT, FLOATS, FLOATS))
