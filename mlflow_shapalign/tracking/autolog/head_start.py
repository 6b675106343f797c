"""Getting ready for the first analysis while the model trains: a thread imports and loads, and
another process compiles.

This module may load in the middle of `import mlflow`, so it imports nothing heavy at the top.
"""

import _imp
import atexit
import logging
import os
import threading
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from importlib import import_module
from typing import Any

from mlflow_shapalign.locks import NO_FORK, any_thread_is_importing

logger = logging.getLogger("mlflow.shapalign")

_FIRST_WAIT, _WAIT = 0.5, 0.2  # seconds
_MODULES = (
    "matplotlib",
    "matplotlib.font_manager",  # in a fresh container, this lists the fonts
    "mlflow_shapalign.report.bundle",
    "mlflow_shapalign.analysis.analyze",
    "mlflow_shapalign.tracking.autolog.session",
)


class _Stopped(Exception):
    pass


class _HeadStart:
    def __init__(self) -> None:
        self.stopping, self.may_compile = threading.Event(), True
        self.compiler: Any = None
        self._compiler_lock: Any = nullcontext()
        self.thread = threading.Thread(target=self._run, name="shapalign-head-start", daemon=True)

    def _run(self) -> None:
        try:
            self._wait(_FIRST_WAIT)  # a short script pays nothing
            self._step(self._import_numba)
            self._step(self._import_kernels)
            done = self._step(self._advance)
            for module in _MODULES:
                self._step(partial(import_module, module))
            while not done:
                self._wait(_WAIT)
                done = self._step(self._advance)
        except _Stopped:
            pass
        except Exception:  # the first analysis does what is left
            logger.debug("The head start failed.", exc_info=True)
        finally:
            if self.compiler and self.compiler.process:
                with NO_FORK:
                    self.compiler.stop()

    def _import_numba(self) -> None:
        from mlflow_shapalign.kernels.compiling import COMPILER_LOCK

        self._compiler_lock = COMPILER_LOCK

    def _import_kernels(self) -> None:
        from mlflow_shapalign.kernels.background import BackgroundCompiler

        self.compiler = BackgroundCompiler()

    def _advance(self) -> bool:
        return self.compiler.advance(self.may_compile)

    def _step(self, work: Callable[[], Any]) -> Any:
        """Work while no other thread forks, compiles or imports.

        Two threads that import parts of one package at once can fail with an `ImportError`.
        """
        while True:
            self._wait(0.02)  # lets a waiting thread take the locks first
            with NO_FORK, self._compiler_lock:
                _imp.acquire_lock()
                try:
                    if not any_thread_is_importing():
                        return work()
                finally:
                    _imp.release_lock()
            self._wait(_WAIT)

    def _wait(self, seconds: float) -> None:
        if self.stopping.wait(seconds):
            raise _Stopped


_current: _HeadStart | None = None


def start() -> None:
    """Begin, once in each process."""
    global _current
    if not _current:
        _current = _HeadStart()
        with suppress(RuntimeError):  # Python is exiting, or can start no more threads
            _current.thread.start()


def hurry() -> None:
    """A model is being logged, so a compiler that started now would only add to the wait."""
    if _current:
        _current.may_compile = False


@atexit.register
def stop() -> None:
    """End the thread and the compiler, and wait for both."""
    global _current
    ended, _current = _current, None
    if ended and ended.thread.is_alive():
        ended.stopping.set()
        ended.thread.join()


def _forget_in_child() -> None:
    global _current
    if _current and _current.compiler:
        _current.compiler.disown()
    _current = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_in_child)
