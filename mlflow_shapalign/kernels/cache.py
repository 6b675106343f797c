"""Compiled kernels on disk.

numba's own cache looks only at the kernel's file, so it serves old code after a helper in another
file changes. It also trusts a damaged file. Here a file counts only if its checksum matches both
its content and the source of all kernels.
"""

import os
import pickle
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from hashlib import sha256
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from mlflow_shapalign.version import __version__

_PACKAGE = Path(__file__).parents[1]
# Every file whose code or constants can be compiled into a kernel.
_PATTERNS = ("kernels/**/*.py", "models/combined.py", "models/ensemble.py")
SOURCES = [path for pattern in _PATTERNS for path in sorted(_PACKAGE.glob(pattern))]
_STAMP = sha256(
    b"".join([f"{__version__} {numba.__version__}".encode(), *map(Path.read_bytes, SOURCES)])
).digest()


_PATIENCE = 60  # seconds to wait for a background compiler
is_compiler = False  # True in that process, which must not wait for itself

# A temporary folder, for a process that can write neither its install nor its home.
spare_folder: str | None = None
only_loading: ContextVar[bool] = ContextVar("only_loading", default=False)


class NotCachedError(Exception):
    """A kernel would have to be compiled, and `only_loading` is set."""


def cache_folder() -> str | None:
    """The folder that numba would use for the kernels."""
    with suppress(RuntimeError, OSError):
        return str(FunctionCache(cache_folder).cache_path)
    return spare_folder


def lock(folder: str | Path) -> int:
    """A descriptor that locks the folder until it is closed. Raises `BlockingIOError` if taken."""
    if sys.platform == "win32":
        raise OSError("folders cannot be locked")
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def is_being_filled(folder: str) -> bool:
    """Whether a background compiler, of this process or another, is writing to the folder."""
    try:
        os.close(lock(folder))
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


class KernelCache(NullCache):
    """One file for each signature of a kernel and each kind of processor."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        folder, name = cache_folder(), self._file_name(signature, context.codegen())
        code = _read(folder, name)
        if not code and only_loading.get():
            raise NotCachedError
        give_up = time.monotonic() + (0 if is_compiler else _PATIENCE)
        while not code and folder and is_being_filled(folder) and time.monotonic() < give_up:
            time.sleep(0.05)
            code = _read(folder, name)
        return CompileResult._rebuild(context, *pickle.loads(code)) if code else None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # Code that holds addresses of this process would crash another.
        if (folder := cache_folder()) and not compiled.library.has_dynamic_globals:
            name, code = self._file_name(signature, compiled.codegen), dumps(compiled._reduce())
            with suppress(OSError):  # a file that is left half written fails its checksum
                Path(folder, name).write_bytes(_checksum(name, code) + code)

    def _file_name(self, signature: Any, codegen: Any) -> str:
        function = self._function
        target = repr((signature, codegen.magic_tuple(), sys.implementation.cache_tag))
        module = function.__module__.rpartition(".")[2]
        return f"{module}.{function.__name__}.{sha256(target.encode()).hexdigest()[:16]}.kernel"


def _read(folder: str | None, name: str) -> bytes | None:
    with suppress(OSError):
        stored = Path(folder, name).read_bytes() if folder else b""
        checksum, code = stored[: len(_STAMP)], stored[len(_STAMP) :]
        if checksum == _checksum(name, code):
            return code
    return None


def _checksum(name: str, code: bytes) -> bytes:
    return sha256(_STAMP + name.encode() + code).digest()
