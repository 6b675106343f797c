"""Blocks of rows that fit the time left, with a progress bar on long work."""

import math
import threading
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Self

import numpy as np
from tqdm import tqdm

from mlflow_shapalign import clock, deadlines
from mlflow_shapalign.locks import hold_during_forks

BLOCK_CELLS = 2**21  # about the most numbers in one array of a block: 16 MB
FIRST_ROWS = 16  # in a first block for the kernels, for which fewer rows cost as much
GROWTH = 16
_MARGIN = 0.7  # the share of the time left that one block may take
SLACK = 0.3  # seconds past the deadline in which a running block may still finish


class ProgressBar(tqdm):
    """A tqdm without the monitor thread, and without the multiprocessing lock.

    Creating that lock would set the start method for the user's whole process.
    """

    monitor_interval = 0
    _lock = threading.RLock()
    hold_during_forks(_lock)


def halfway_to(deadline: float) -> float:
    return (clock.now() + deadline) / 2


class BatchScheduler:
    """Hands out growing blocks. Their sizes depend on the clock only once the deadline is near.

    A block that runs past the deadline is given up, which leaves the `with` statement quietly. If
    it is the first, `OutOfTime` is raised, and `first_until` may give that one longer.
    """

    def __init__(
        self,
        task: str,
        total: int,
        first: int,
        largest: int,
        deadline: float,
        first_until: float = -math.inf,
        growth: int = GROWTH,
    ) -> None:
        self.done, self._growth = 0, growth
        self._size, self._largest, self._deadline = max(1, min(first, largest)), largest, deadline
        self._first_until = first_until
        self._timed: list[tuple[int, float]] = []  # each block's rows and seconds
        self._limit = ExitStack()
        self._bar = ProgressBar(
            desc=task, total=total, unit=" rows", delay=2, leave=False, miniters=1
        )

    def __enter__(self) -> Self:
        self._give_up_at(self._first_until)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> bool:
        self._limit.close()
        self._bar.close()
        return kind is deadlines.OutOfTime and self.done > 0

    def up_to(self, end: int) -> Iterator[slice]:
        """Blocks from `done` to `end`, or to where time ran out."""
        while self.done < end:
            started = clock.now()
            wanted = min(self._size, end - self.done)
            size = int(min(wanted, self._affordable(self._deadline - started)))
            if size < 1:
                return
            yield slice(self.done, self.done + size)
            self._give_up_at(self._deadline)
            self._timed.append((size, max(clock.now() - started, 1e-6)))
            self._size = max(1, min(self._size * self._growth, self._largest))
            self.done += size
            self._bar.update(size)

    def _give_up_at(self, deadline: float) -> None:
        self._limit.close()
        self._limit.enter_context(deadlines.until(max(deadline, self._deadline + SLACK)))

    def _affordable(self, seconds: float) -> float:
        """Rows that fit, taking a block to cost a fixed time plus a time per row."""
        if not self._timed:
            return math.inf
        (few, short), (many, long) = min(self._timed), max(self._timed)
        per_row = long / many
        if many >= 2 * few:
            per_row = float(np.clip((long - short) / (many - few), per_row / 2, per_row))
        quickest = min(taken for _, taken in self._timed)
        if seconds < quickest:
            return 0
        return (_MARGIN * seconds - (long - per_row * many)) / per_row
