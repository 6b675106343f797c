"""Blocks of rows that fit the time left, with a progress bar on long work."""

import math
from collections.abc import Iterator
from time import monotonic
from typing import Self

from tqdm.auto import tqdm

NO_DEADLINE = math.inf
_GROWTH = 4


def deadline_in(seconds: float | None) -> float:
    return NO_DEADLINE if seconds is None else monotonic() + seconds


def halfway_to(deadline: float) -> float:
    return (monotonic() + deadline) / 2


class Pace:
    """Hands out growing blocks. Their sizes depend on the clock only once the deadline is near."""

    def __init__(self, task: str, total: int, first: int, largest: int, deadline: float) -> None:
        self.done = 0
        self._size, self._largest, self._deadline = max(1, min(first, largest)), largest, deadline
        self._seconds_per_row = 0.0
        self._quickest = math.inf
        self._bar = tqdm(
            desc=task, total=total, unit=" rows", delay=2, leave=False, disable=None, miniters=1
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def up_to(self, end: int) -> Iterator[slice]:
        """Blocks from `done` to `end`, or to where time ran out. The very first always runs."""
        while self.done < end:
            started, size = monotonic(), min(self._size, end - self.done)
            if self.done:
                left = self._deadline - started
                affordable = 0.8 * left / self._seconds_per_row
                if left < self._quickest or affordable < 1:
                    return
                size = int(min(size, affordable))
            yield slice(self.done, self.done + size)
            seconds = max(monotonic() - started, 1e-6)
            self._seconds_per_row, self._quickest = seconds / size, min(self._quickest, seconds)
            self._size = max(1, min(self._size * _GROWTH, self._largest))
            self.done += size
            self._bar.update(size)
