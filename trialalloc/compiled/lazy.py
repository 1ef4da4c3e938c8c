"""Kernels that import numba only when they are first used."""

import functools
from collections.abc import Callable
from typing import Any


class Kernel:
    """Stands in for numba's dispatcher, both in Python and among another kernel's globals."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        functools.update_wrapper(self, function)
        self.py_func = function
        self.options = options

    @functools.cached_property
    def dispatcher(self) -> Any:
        from trialalloc.compiled.dispatch import dispatcher_for

        # Two threads must get the same one, since only one of them would be kept alive.
        return vars(self).setdefault("dispatcher", dispatcher_for(self))

    @property
    def _numba_type_(self) -> Any:
        """numba asks for this when it meets an object that it does not know."""
        return self.dispatcher._numba_type_

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.dispatcher(*arguments, **keywords)

    def compile(self, signature: Any) -> Callable[..., Any]:
        """Return the machine code for these types, which is called with no checks on them."""
        entry: Callable[..., Any] = self.dispatcher.compile(signature)
        return entry


class LinkedKernel:
    """Other kernels can call it once `load` has been called in this process."""

    def __init__(self, kernel: Kernel, signature: str) -> None:
        self.kernel = kernel
        self.signature = signature

    @functools.cached_property
    def _link(self) -> Any:
        from trialalloc.compiled.linking import Link

        return vars(self).setdefault("_link", Link(self))

    @property
    def _numba_type_(self) -> Any:
        return self._link.call_type()

    def load(self) -> None:
        self._link.load()
