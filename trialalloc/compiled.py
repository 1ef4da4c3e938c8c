"""The one way that this project and its plugins compile a function."""

import contextlib
import functools
import hashlib
import inspect
import logging
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import IndexDataCacheFile
from numba.core.runtime.nrt import rtsys
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# The folders whose code others compile into their own. The first uses none of the rest.
_ENGINE = [Path(__file__).parent / name for name in ("index", "statistics", "policy", "decision")]


def kernel(function: Function) -> Function:
    """Compile a policy's function on first use, with bounds checks, and cache it on disk."""
    return _compile(function, boundscheck=True, forceinline=True, _nrt=True)


def helper_kernel(function: Function) -> Function:
    """As `kernel`, for a large helper that makes no array. It is called rather than inlined, which
    compiles sooner, and it counts no references to the arrays that it is given."""
    return _compile(function, boundscheck=True, _nrt=False)


def unchecked_kernel(function: Function) -> Function:
    """As `kernel`, without the bounds checks that would keep the engine's loops scalar."""
    return _compile(function, boundscheck=False, _nrt=True)


def leaf_kernel(function: Function) -> Function:
    """As `unchecked_kernel`, for a function that makes no array and so counts no references."""
    return _compile(function, boundscheck=False, _nrt=False)


def inline_kernel(function: Function) -> Function:
    """As `leaf_kernel`, for a small part of a hot loop."""
    return _compile(function, boundscheck=False, _nrt=False, forceinline=True)


def summing_kernel(function: Function) -> Function:
    """As `leaf_kernel`, but free to add up in any order, which lets a sum vectorise."""
    return _compile(function, boundscheck=False, _nrt=False, fastmath={"reassoc"})


def shared_source(function: Function) -> Function:
    """Plain Python when Python calls it, and compiled into a compiled caller. Code that calls a
    policy needs this, since the policy may be either."""
    return register_jitable(forceinline=True, error_model="numpy", _nrt=False)(function)


def _compile(function: Function, **options: Any) -> Function:
    dispatcher: Any = numba.njit(nogil=True, error_model="numpy", **options)(function)
    dispatcher.get_call_template = functools.partial(_for_any_value, dispatcher.get_call_template)
    with contextlib.suppress(RuntimeError):  # nowhere to write: compile in each process instead
        dispatcher.enable_caching()
        folder = Path(inspect.getfile(function)).parent
        below = [] if folder == _ENGINE[0] else _ENGINE
        cache = dispatcher._cache
        stamp = [numba.__version__, options, cache._impl.locator.get_source_stamp()]
        stamp += map(_sources, [*below, folder])
        cache._cache_file = _CacheFiles(cache.cache_path, cache._impl.filename_base, stamp)
        cache.load_overload = functools.partial(_load, cache)
    return cast(Function, dispatcher)


def address_of(function: Any, signature: Any) -> int:
    """Of its machine code, for another kernel to call."""
    function.compile(signature)
    compiled = function.overloads[signature.args]
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


def _for_any_value(template_for: Any, arguments: Any, keywords: Any) -> Any:
    """numba would compile a function again for each constant that a caller passes to it."""
    return template_for(tuple(map(numba.types.unliteral, arguments)), keywords)


def _load(cache: Any, signature: Any, context: Any) -> Any:
    """numba would first import all that it needs for compiling, which takes a third of a second."""
    rtsys.initialize(context)
    return cache._load_overload(signature, context)


class _CacheFiles(IndexDataCacheFile):
    """Names each compiled file after everything that went into it.

    numba's own scheme watches only the function's file, so a plugin would go on running an old
    engine; and its numbered files can be mixed up by processes that compile at the same time.
    """

    def __init__(self, folder: str, name: str, stamp: object) -> None:
        super().__init__(folder, name, stamp)
        self._folder, self._name, self._stamp = Path(folder), name, _digest(stamp)

    def load(self, key: Any) -> Any:
        with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
            return self._load_data(self._file(key))
        logging.getLogger(__name__).info("Compiling %s", self._name)
        return None

    def save(self, key: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk must not stop the computation
            for path in self._folder.glob(f"{self._name}.*.nbc"):
                if self._stamp not in path.name:
                    path.unlink()
            self._save_data(self._file(key), data)

    def _file(self, key: Any) -> str:
        return f"{self._name}.{self._stamp}.{_digest(key)}.nbc"


@functools.cache
def _sources(folder: Path) -> str:
    return _digest([path.read_bytes() for path in sorted(folder.glob("*.py")) if path.is_file()])


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
