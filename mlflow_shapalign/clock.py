"""The clock of all time limits. It stands still while a kernel is compiled or loaded."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

_paused_seconds = 0.0
_paused_at: float | None = None


def now() -> float:
    paused_at = _paused_at
    return monotonic() - _paused_seconds if paused_at is None else paused_at


def paused_seconds() -> float:
    """How long the clock has stood still in this process."""
    return _paused_seconds


@contextmanager
def paused() -> Iterator[None]:
    """Stop the clock. Uses may nest, but must not overlap across threads."""
    global _paused_at, _paused_seconds
    outer, at = _paused_at, now()
    _paused_at = at
    try:
        yield
    finally:
        _paused_seconds, _paused_at = monotonic() - at, outer
