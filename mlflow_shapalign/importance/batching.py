"""Blocks of rows that fit the time left, with a progress bar on long work."""

import math
import threading
from collections.abc import Iterator
from typing import Self

import numpy as np
from tqdm import tqdm

from mlflow_shapalign import clock

NO_DEADLINE = math.inf
BLOCK_CELLS = 2**21  # about the most numbers in one array of a block: 16 MB
_GROWTH = 4
_MARGIN = 0.85  # the share of the time left that one block may take


class ProgressBar(tqdm):
    """A tqdm without the monitor thread, and without the multiprocessing lock.

    Creating that lock would set the start method for the user's whole process.
    """

    monitor_interval = 0
    _lock = threading.RLock()


def halfway_to(deadline: float) -> float:
    return (clock.now() + deadline) / 2


class BatchScheduler:
    """Hands out growing blocks. Their sizes depend on the clock only once the deadline is near."""

    def __init__(self, task: str, total: int, first: int, largest: int, deadline: float) -> None:
        self.done = 0
        self._size, self._largest, self._deadline = max(1, min(first, largest)), largest, deadline
        self._timed: list[tuple[int, float]] = []  # each block's rows and seconds
        self._bar = ProgressBar(
            desc=task, total=total, unit=" rows", delay=2, leave=False, miniters=1
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def up_to(self, end: int) -> Iterator[slice]:
        """Blocks from `done` to `end`, or to where time ran out. The very first always runs."""
        while self.done < end:
            started = clock.now()
            size = int(min(self._size, end - self.done, self._affordable(self._deadline - started)))
            if size < 1:
                return
            yield slice(self.done, self.done + size)
            self._timed.append((size, max(clock.now() - started, 1e-6)))
            self._size = max(1, min(self._size * _GROWTH, self._largest))
            self.done += size
            self._bar.update(size)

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
