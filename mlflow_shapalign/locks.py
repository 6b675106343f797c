"""Keeping threads, imports and forks from blocking each other."""

import os
import sys
import threading
from importlib import _bootstrap
from traceback import walk_stack
from typing import Any

NO_FORK = threading.RLock()  # no other thread forks while this is held; take it before the others
_locks: list[Any] = [NO_FORK]
_held: list[Any] = []


def hold_during_forks(lock: Any) -> None:
    """Make a fork wait for this reentrant lock. Else a thread that the child lacks may own it."""
    _locks.append(lock)


def is_importing() -> bool:
    """Whether this thread is in the middle of an import."""
    frames = walk_stack(sys._getframe())
    return any("importlib._bootstrap" in frame.f_code.co_filename for frame, _ in frames)


def any_thread_is_importing() -> bool:
    """A module has a lock while it is imported. Reading other threads' frames can crash Python."""
    return bool(vars(_bootstrap)["_module_locks"])


def _acquire_all() -> None:
    for lock in _locks:  # this includes the locks that are added while it waits
        lock.acquire()
        _held.append(lock)


def _release_all() -> None:
    held, _held[:] = _held[::-1], []
    for lock in held:
        lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_acquire_all, after_in_parent=_release_all, after_in_child=_release_all
    )
