"""Compiled kernels on disk.

numba's own cache looks only at the kernel's file, so it serves old code after a helper in another
file changes. It also trusts a damaged file. Here a file counts only if its checksum matches both
its content and the source of all kernels.
"""

import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from mlflow_shapalign.version import __version__

_FOLDER = Path(__file__).parent
# Every file whose code or constants can be compiled into a kernel.
SOURCES = [*sorted(_FOLDER.rglob("*.py")), *_FOLDER.parent.glob("models/ensemble.py")]
_STAMP = sha256(
    b"".join([f"{__version__} {numba.__version__}".encode(), *map(Path.read_bytes, SOURCES)])
).digest()


class KernelCache(NullCache):
    """One file for each signature of a kernel and each kind of processor."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @cached_property
    def cache_path(self) -> str | None:
        """The folder that numba would use. None if neither the install nor home can be written."""
        with suppress(RuntimeError, OSError):
            return str(FunctionCache(self._function).cache_path)
        return None

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        name, stored = self._file_name(signature, context.codegen()), b""
        if self.cache_path:
            with suppress(OSError):
                stored = Path(self.cache_path, name).read_bytes()
        checksum, code = stored[: len(_STAMP)], stored[len(_STAMP) :]
        if checksum != _checksum(name, code):
            return None
        return CompileResult._rebuild(context, *pickle.loads(code))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # Code that holds addresses of this process would crash another.
        if self.cache_path and not compiled.library.has_dynamic_globals:
            name, code = self._file_name(signature, compiled.codegen), dumps(compiled._reduce())
            with suppress(OSError):  # a file that is left half written fails its checksum
                Path(self.cache_path, name).write_bytes(_checksum(name, code) + code)

    def _file_name(self, signature: Any, codegen: Any) -> str:
        function = self._function
        target = repr((signature, codegen.magic_tuple(), sys.implementation.cache_tag))
        module = function.__module__.rpartition(".")[2]
        return f"{module}.{function.__name__}.{sha256(target.encode()).hexdigest()[:16]}.kernel"


def _checksum(name: str, code: bytes) -> bytes:
    return sha256(_STAMP + name.encode() + code).digest()
