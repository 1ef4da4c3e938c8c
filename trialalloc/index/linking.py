"""Calling a large kernel through a pointer.

numba copies a callee into each of its callers, and optimises it again every time. For the index
solver that costs several seconds at each level of a policy's calls.
"""

import ctypes
from typing import Any

from llvmlite import binding, ir
from numba.core import cgutils
from numba.extending import intrinsic

from trialalloc.compiled import address_of


class Linked:
    """Kernels can use `call` once `load` has been called in this process."""

    def __init__(self, kernel: Any, signature: Any) -> None:
        self._kernel, self._signature, self._cell = kernel, signature, ctypes.c_void_p()
        self._symbol = f"{kernel.__module__}.{kernel.__name__}".replace(".", "_")
        binding.add_symbol(self._symbol, ctypes.addressof(self._cell))
        self.call: Any = intrinsic(
            lambda _, arguments: (signature.return_type(arguments), self._lower)
        )

    def load(self) -> None:
        if not self._cell:
            self._cell.value = address_of(self._kernel, self._signature)

    def _lower(self, context: Any, builder: Any, signature: Any, packed: Any) -> Any:
        wanted, result, convention = self._signature.args, signature.return_type, context.call_conv
        given = zip(
            cgutils.unpack_tuple(builder, packed[0]), signature.args[0], wanted, strict=True
        )
        arguments = [context.cast(builder, *each) for each in given]
        pointer = convention.get_function_type(result, wanted).as_pointer()
        cell = builder.module.globals.get(self._symbol) or ir.GlobalVariable(
            builder.module, pointer, self._symbol
        )
        function = builder.load(cell)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, function)):
            convention.return_user_exc(builder, RuntimeError, ("indices need pack_priors first",))
        status, value = convention.call_function(builder, function, result, wanted, arguments)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return value
