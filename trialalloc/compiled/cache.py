"""Machine code on disk, named after everything that went into it.

numba's own cache watches only the function's file, so a plugin would go on running an old engine.
Its numbered files can be mixed up by processes that compile at the same time, it runs a damaged
file without checking, and it will not read a folder to which it cannot write.
"""

import hashlib
import inspect
import logging
import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numba
from numba.core import serialize
from numba.core.compiler import CompileResult
from numba.core.runtime.nrt import rtsys
from numba.misc.appdirs import AppDirs

from trialalloc.compiled.ingredients import fingerprint, short_digest
from trialalloc.compiled.lazy import Kernel
from trialalloc.errors import CompilerError, InvalidInputError
from trialalloc.files import replacing

_CHECKSUM_BYTES = 32

logger = logging.getLogger("trialalloc.compiled")


class MachineCodeCache:
    """Has the methods that numba's dispatcher calls on its cache."""

    cache_path = None

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._source = Path(inspect.getfile(kernel.py_func)).absolute()
        function = kernel.py_func.__qualname__.replace("<locals>.", "")
        self._name = f"{self._source.stem}.{function}.{sys.implementation.cache_tag}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        with _blaming_numba():
            for folder in self._folders():
                if content := _checked_content(folder / self._file(signature, context.codegen())):
                    # A full refresh of the context would import all that compiling needs, which
                    # takes a third of a second.
                    rtsys.initialize(context)
                    return CompileResult._rebuild(context, *pickle.loads(content))
        logger.info("Compiling %s", self._name)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with _blaming_numba():
            if compiled.lifted or compiled.library.has_dynamic_globals:
                return  # It holds addresses that mean nothing to another process.
            content = serialize.dumps(compiled._reduce())
            name = self._file(signature, compiled.codegen)
        for folder in self._folders():
            with suppress(OSError, InvalidInputError):  # A full disk must not stop the work.
                self._write(folder / name, content)
                return

    def _write(self, file: Path, content: bytes) -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        for other in file.parent.glob(f"{self._name}.*.nbc"):
            if self._fingerprint not in other.name:
                other.unlink(missing_ok=True)
        with replacing(file, durably=False) as output:
            output.write(hashlib.sha256(content).digest() + content)

    def _folders(self) -> list[Path]:
        """Return the places to look in. New code goes in the first that can be written."""
        if not self._source.is_file():  # It was typed at a prompt, so edits cannot be noticed.
            return []
        parent = self._source.parent
        own_name = f"{parent.name}_{short_digest(str(parent))}"
        if chosen := vars(numba.config)["CACHE_DIR"]:
            return [Path(chosen) / own_name]
        return [parent / "__pycache__", Path(AppDirs("numba", False).user_cache_dir) / own_name]

    def _file(self, signature: Any, generator: Any) -> str:
        target = short_digest(repr((_described(signature), generator.magic_tuple())))
        return f"{self._name}.{self._fingerprint}.{target}.nbc"

    @cached_property
    def _fingerprint(self) -> str:
        return short_digest(numba.__version__ + fingerprint(self._kernel))


def _described(kind: Any) -> object:
    """numba's own name for a named tuple's type leaves out its module and its fields."""
    if isinstance(kind, numba.types.BaseNamedTuple):
        named: Any = kind
        return named.instance_class.__module__, kind.name, named.fields, _described(named.types)
    if isinstance(kind, tuple):
        return [_described(each) for each in kind]
    return repr(kind)


def _checked_content(file: Path) -> bytes | None:
    try:
        stored = file.read_bytes()
    except OSError:
        return None
    checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return content if hashlib.sha256(content).digest() == checksum else None


@contextmanager
def _blaming_numba() -> Iterator[None]:
    try:
        yield
    except (AttributeError, TypeError) as error:
        raise CompilerError.of_internals(numba.__version__, repr(error)) from error
