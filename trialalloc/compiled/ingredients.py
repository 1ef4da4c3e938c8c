"""Finds everything that numba would compile into a kernel, so that an edit to any of it shows."""

import functools
import hashlib
import inspect
import numbers
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numpy as np

from trialalloc.compiled.lazy import Kernel, LinkedKernel

# numba has its own versions of these packages' functions, and never reads their source.
_BUILT_IN = ("builtins", "math", "numba", "numpy", "operator", "typing")


def fingerprint(kernel: Kernel) -> str:
    """Return a digest of the kernel's source, that of all that it calls, and their constants."""
    own_files = sorted(Path(__file__).parent.glob("*.py"))
    parts = [*map(_file_digest, own_files), *_ingredients(kernel, set())]
    return short_digest("\n".join(parts))


def short_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def _ingredients(value: Any, seen: set[int]) -> Iterator[str]:
    if isinstance(value, numbers.Number | str | bytes | np.dtype | np.generic | None):
        yield repr(value)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}"
    elif isinstance(value, tuple):
        for item in value:
            yield from _ingredients(item, seen)
    elif id(value) not in seen:
        seen.add(id(value))
        yield from _code_ingredients(value, seen)


def _code_ingredients(value: Any, seen: set[int]) -> Iterator[str]:
    if isinstance(value, LinkedKernel):
        yield value.signature
    elif isinstance(value, Kernel):
        yield repr(value.options)
    function = getattr(value, "py_func", value)
    if inspect.isfunction(function) and not _is_built_in(function.__module__):
        yield f"{function.__qualname__} {_file_digest(Path(function.__code__.co_filename))}"
        for used in _used_by(function):
            yield from _ingredients(used, seen)
    elif inspect.isclass(value):
        yield f"{value.__qualname__} {getattr(value, '_fields', '')}"
        yield from _ingredients(tuple(getattr(value, "_field_defaults", {}).values()), seen)


def _used_by(function: Callable[..., Any]) -> Iterator[Any]:
    yield function.__defaults__
    yield from (cell.cell_contents for cell in function.__closure__ or ())
    names = list(dict.fromkeys(_names_in(function.__code__)))
    yield from _named(function.__globals__, names, set())


def _named(namespace: dict[str, Any], names: list[str], modules: set[str]) -> Iterator[Any]:
    """Yield what the names mean here, and in any module that they reach, as in `helpers.f`."""
    for value in (namespace[name] for name in names if name in namespace):
        if not isinstance(value, ModuleType):
            yield value
        elif not _is_built_in(value.__name__) and value.__name__ not in modules:
            modules.add(value.__name__)
            yield from _named(vars(value), names, modules)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _is_built_in(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _BUILT_IN


@functools.cache
def _file_digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes() if file.is_file() else b"").hexdigest()
