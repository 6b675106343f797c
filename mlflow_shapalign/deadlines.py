"""The deadline of the work under way, and a record of what it cut short.

Both live in the context, so that code which calls the user's model or scorer can stop in time
without having a deadline passed down to it.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial

from mlflow_shapalign import clock

NO_DEADLINE = math.inf
_GROWTH = 4

_deadline: ContextVar[float] = ContextVar("deadline", default=NO_DEADLINE)
_cuts: ContextVar[list[str] | None] = ContextVar("cuts", default=None)


class OutOfTime(BaseException):
    """The deadline has passed. It is no `Exception`, so that no handler of errors swallows it."""


class Extra(str):
    """A loss that affects neither the ranks nor the gate."""


@contextmanager
def until(deadline: float) -> Iterator[None]:
    """Replace the deadline, which is a time of `clock.now`."""
    token = _deadline.set(deadline)
    try:
        yield
    finally:
        _deadline.reset(token)


def seconds_left() -> float:
    return _deadline.get() - clock.now()


def check() -> None:
    if seconds_left() < 0:
        raise OutOfTime


@contextmanager
def recording_cuts() -> Iterator[None]:
    token = _cuts.set([])
    try:
        yield
    finally:
        _cuts.reset(token)


def note_cut(what: str) -> None:
    """Record a loss to the time limit, in words that follow "The time limit left"."""
    if (noted := _cuts.get()) is not None and what not in noted:
        noted.append(what)


@contextmanager
def recording_extras() -> Iterator[None]:
    """Steps on which neither the ranks nor the gate rest. Their cuts are noted apart."""
    with recording_cuts():
        yield
        noted = cuts()
    for what in noted:
        note_cut(Extra(what))


def cuts() -> list[str]:
    return list(_cuts.get() or ())


@contextmanager
def optional(lost: str, deadline: float) -> Iterator[None]:
    """A step that is given up at the deadline. `lost` is then noted, such as "no PFI"."""
    try:
        with until(deadline):
            yield
    except OutOfTime:
        note_cut(lost)


def seconds_of(call: Callable[[], object], enough: float) -> float:
    """Time a call. Over `enough` seconds it runs again if it can, as a first call may load code."""

    def timed() -> float:
        started = clock.now()
        call()
        return max(clock.now() - started, 1e-6)

    first = timed()
    return min(first, timed()) if enough < first < seconds_left() / 20 else first


def affordable(trial: Callable[[int], object], first: int, most: int, seconds: float) -> float:
    """The size, up to `most`, at which `trial(size)` takes about these seconds. It may be under 1.

    Trials start at the size `first` and grow. Quick work takes just one.
    """
    if seconds == math.inf:
        return most
    size, before = first, math.inf
    while size < most:
        taken = seconds_of(partial(trial, size), enough=seconds * size / most)
        fits = size * seconds / taken  # or more, if a part of the time is the same at any size
        if fits >= most:
            break
        # While the time hardly grows with the size, a smaller size would save nothing.
        if taken < 2 * before and _GROWTH * taken < seconds_left() / 4:
            size *= _GROWTH
        elif fits >= 2 * size:
            size = min(_GROWTH * size, int(fits))
        else:
            return fits
        before = taken
    return most
