"""Where the time went, and how much is left."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from mlflow_shapalign import clock, deadlines
from mlflow_shapalign.deadlines import NO_DEADLINE
from mlflow_shapalign.errors import LimitError

_GRACE, _GRACE_SHARE = 0.7, 0.15  # seconds, or a share of the limit if that is more


class Stopwatch:
    def __init__(self, time_limit: float | None) -> None:
        self._started, self._time_limit = clock.now(), time_limit or NO_DEADLINE
        self._seconds: dict[str, float] = defaultdict(float)
        self.reserve = 0.0  # seconds kept back for the last steps
        self._paused_before = clock.paused_seconds()

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        started = clock.now()
        try:
            yield
        finally:
            self._seconds[name] += clock.now() - started

    @property
    def last_moment(self) -> float:
        """The end of the limit and a grace, for the steps without which there is no result."""
        return self._started + self._time_limit + max(_GRACE, _GRACE_SHARE * self._time_limit)

    def deadline(self, share: float) -> float:
        """The clock time at which this share of the time left, less the reserve, is used."""
        end = self._started + self._time_limit - self.reserve
        return clock.now() + share * (end - clock.now())

    def seconds(self) -> dict[str, float]:
        compiling = clock.paused_seconds() - self._paused_before
        total = {"compiling": compiling, "total": clock.now() - self._started + compiling}
        return {name: round(seconds, 4) for name, seconds in (self._seconds | total).items()}


@contextmanager
def timed(time_limit: float | None) -> Iterator[Stopwatch]:
    """Work under a time limit. What the limit cuts is recorded, and too little time is an error."""
    stopwatch = Stopwatch(time_limit)
    with deadlines.recording_cuts(), deadlines.until(stopwatch.last_moment):
        try:
            yield stopwatch
        except deadlines.OutOfTime:
            raise LimitError(
                f"The model is too slow to explain one row within the time_limit of "
                f"{time_limit:g} s. Raise time_limit, or set it to None."
            ) from None
