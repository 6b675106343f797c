"""Calls of a black box, cut to the memory and the time that it is measured to need."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Self

import numpy as np
import psutil

from mlflow_shapalign import clock, deadlines
from mlflow_shapalign.data import Table
from mlflow_shapalign.errors import ShapAlignError
from mlflow_shapalign.models.model import Member, Model

_FIRST_ROWS, _GROWTH = 8, 4
_GROW_BELOW, _SHRINK_ABOVE = 32 * 2**20, 256 * 2**20  # bytes that one call adds
# The checks compare calls of up to this many rows, so each must be cut in the same way.
_CHECKED_ROWS = 128
_SHARE_FOR_A_CHECK, _SECONDS_FOR_A_CHECK = 0.015, 0.05
_TELLING_SECONDS = 0.05  # a shorter call's time is mostly noise


def with_metered_calls(model: Model) -> Model:
    """Meter what may get many rows. Members that were read only predict the few of a check."""

    def metered(function: Any) -> Any:
        return function and Metered(function)

    encoder = cache(Metered)  # members that share an encoder go on sharing it

    def member_of(member: Member) -> Member:
        if (trees := member.trees) and trees.computed:  # the user's steps run on mixed rows
            return replace(member, trees=replace(trees, encode=encoder(trees.encode)))
        return member if member.form else replace(member, predict=Metered(member.predict))

    is_read = all(member.form for member in model.members)
    return replace(
        model,
        members=tuple(map(member_of, model.members)),
        own_output=model.own_output if is_read else metered(model.own_output),
        own_classes=metered(model.own_classes),
    )


class _Pace:
    """How fast a function has been."""

    def __init__(self) -> None:
        self.rows_per_second, self._best = np.inf, 0.0
        self._largest = 0, 0.0  # that call's rows and seconds
        self._depends_on_rows = False  # not so for a remote model that takes as long for any batch

    def record(self, rows: int, seconds: float) -> None:
        rate, (most_rows, its_seconds) = rows / max(seconds, 1e-6), self._largest
        # A small call's time is mostly overhead, so it cannot show that a large one is slow.
        if rate > self.rows_per_second or rows * _GROWTH >= most_rows:
            self.rows_per_second = rate
        if rows >= 2 * most_rows:
            self._largest = rows, seconds
            self._depends_on_rows = seconds > 2 * its_seconds > 2 * _TELLING_SECONDS
        self._best = max(self._best, rate)

    def is_hopeless(self, rows: int) -> bool:
        return self._depends_on_rows and rows > 2 * self._best * deadlines.seconds_left()


@dataclass(eq=False)
class Metered:
    """A row-by-row function that gets few rows at first, and raises `OutOfTime` at the deadline."""

    function: Callable[[Table], Any]
    join: Callable[[list[Any]], Any] = np.concatenate
    _most_rows: int = _FIRST_ROWS
    _fixed_bytes: float = np.inf  # the least that a call has added, which fewer rows cannot save
    _pace: _Pace = field(default_factory=_Pace)

    def __call__(self, rows: Table) -> Any:
        while self._most_rows < len(rows) <= _CHECKED_ROWS:
            tried = self._most_rows
            self._call(rows.take(slice(tried)))
            if self._most_rows <= tried:
                break
        parts, done = [], 0
        while done < len(rows):
            if self._pace.is_hopeless(len(rows) - done):
                raise deadlines.OutOfTime  # now, which leaves the time to other steps
            in_time = self._pace.rows_per_second * deadlines.seconds_left()
            size = int(min(self._most_rows, max(_FIRST_ROWS, in_time)))
            size += len(rows) - done == size + 1  # some models cannot predict a single row
            part = rows.take(slice(done, done + size)) if done or size < len(rows) else rows
            parts.append(self._call(part))
            done += size
        return parts[0] if len(parts) == 1 else self.join(parts)

    def _call(self, rows: Table) -> Any:
        deadlines.check()
        started = clock.now()
        if len(rows) < self._most_rows:
            result = self.function(rows)
        else:
            with _MemoryWatch() as memory:
                result = self.function(rows)
            self._resize(memory.added)
        self._pace.record(len(rows), clock.now() - started)
        return result

    def _resize(self, added: int) -> None:
        self._fixed_bytes = min(self._fixed_bytes, added)
        if added - self._fixed_bytes < _GROW_BELOW:
            self._most_rows *= _GROWTH
        elif added - self._fixed_bytes > _SHRINK_ABOVE:
            self._most_rows = max(_FIRST_ROWS, self._most_rows // _GROWTH)


class _MemoryWatch:
    """The most that the process grows, sampled by a thread: tracemalloc misses native code."""

    def __enter__(self) -> Self:
        self._process, self._done = psutil.Process(), threading.Event()
        self._before, self.added = self._process.memory_info().rss, 0
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()

    def _watch(self) -> None:
        while not self._done.wait(0.002):
            self.added = max(self.added, self._process.memory_info().rss - self._before)


def rows_to_check(call: Callable[[Table], object], rows: Table, calls: int = 1) -> int:
    """How many of these rows a check can give to the model. `calls` scales the time allowed."""
    seconds = calls * max(_SECONDS_FOR_A_CHECK, _SHARE_FOR_A_CHECK * deadlines.seconds_left())
    count = len(rows)
    with suppress(ShapAlignError):  # the check itself knows what to make of an error
        fits = deadlines.affordable(
            lambda size: call(rows.take(slice(size))), _FIRST_ROWS, count, seconds
        )
        count = min(count, max(_FIRST_ROWS, int(fits)))
    if count < len(rows):
        deadlines.note_cut("fewer rows for checking how the model works")
    return count
