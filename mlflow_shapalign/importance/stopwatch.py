"""Where the time went, and how much is left."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from mlflow_shapalign import clock
from mlflow_shapalign.importance.batching import NO_DEADLINE


class Stopwatch:
    def __init__(self, time_limit: float | None) -> None:
        self._started, self._time_limit = clock.now(), time_limit or NO_DEADLINE
        self._seconds: dict[str, float] = defaultdict(float)
        self._paused_before = clock.paused_seconds()

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        started = clock.now()
        yield
        self._seconds[name] += clock.now() - started

    def deadline(self, share: float, reserve: float = 0) -> float:
        """The clock time at which this share of the time left, less `reserve` seconds, is used."""
        end = self._started + self._time_limit - reserve
        return clock.now() + share * (end - clock.now())

    def seconds(self) -> dict[str, float]:
        compiling = clock.paused_seconds() - self._paused_before
        total = {"compiling": compiling, "total": clock.now() - self._started + compiling}
        return {name: round(seconds, 4) for name, seconds in (self._seconds | total).items()}
