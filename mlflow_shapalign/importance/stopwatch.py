"""Where the time went, and how much is left."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from time import monotonic

from mlflow_shapalign.importance.batching import NO_DEADLINE

_COMPILING = "compiling"


class Stopwatch:
    def __init__(self, time_limit: float | None) -> None:
        self._started, self._time_limit = monotonic(), time_limit or NO_DEADLINE
        self._seconds: dict[str, float] = defaultdict(float)

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        started = monotonic()
        yield
        self._seconds[name] += monotonic() - started

    def compiling(self) -> AbstractContextManager[None]:
        """Time that does not count against the limit, as it is spent once per install."""
        return self.timing(_COMPILING)

    def deadline(self, share: float, reserve: float = 0) -> float:
        """The clock time at which this share of the time left, less `reserve` seconds, is used."""
        end = self._started + self._seconds.get(_COMPILING, 0) + self._time_limit - reserve
        return monotonic() + share * (end - monotonic())

    def seconds(self) -> dict[str, float]:
        total = {"total": monotonic() - self._started}
        return {name: round(seconds, 4) for name, seconds in (self._seconds | total).items()}
