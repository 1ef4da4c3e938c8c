"""Makes numba's dispatcher for a kernel, with this project's cache in place of numba's."""

import functools
from typing import Any

import numba
from numba.core.registry import cpu_target

from trialalloc.compiled.cache import MachineCodeCache
from trialalloc.compiled.lazy import Kernel
from trialalloc.errors import CompilerError


def dispatcher_for(kernel: Kernel) -> Any:
    require_compiler()
    dispatcher: Any = numba.njit(nogil=True, error_model="numpy", **kernel.options)(kernel.py_func)
    if not all(hasattr(dispatcher, name) for name in ("get_call_template", "_cache")):
        raise CompilerError.of_internals(numba.__version__, "its dispatcher has changed")
    dispatcher.get_call_template = functools.partial(_for_any_value, dispatcher.get_call_template)
    dispatcher._cache = MachineCodeCache(kernel)
    return dispatcher


def require_compiler() -> None:
    if vars(numba.config)["DISABLE_JIT"]:
        raise CompilerError("trialalloc needs numba's compiler. Unset NUMBA_DISABLE_JIT.")


def _for_any_value(template_for: Any, arguments: Any, keywords: Any) -> Any:
    """numba would compile a function again for each constant that a caller passes to it."""
    return template_for(tuple(map(numba.types.unliteral, arguments)), keywords)


def type_of_intrinsic(intrinsic: Any) -> Any:
    cpu_target.typing_context.refresh()
    return cpu_target.typing_context.resolve_value_type(intrinsic)
