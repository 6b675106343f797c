"""Wall-clock timing, with slow or failing peers kept from ending the run."""

import multiprocessing
import resource
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from time import perf_counter
from typing import Any

import mlflow_shapalign as shapalign

_REPEAT_BELOW = 2.0  # seconds
_WHOLE_BELOW = 12.0  # a peer that would take longer is scaled up from a part of the work
_CLEAR_STEP = 1.5  # seconds between two sizes, from which their slope can be trusted
_MEMORY = 12 * 2**30


@dataclass(frozen=True)
class Timing:
    seconds: float
    result: Any
    scaled: bool = False


def timed(call: Callable[[], Any], repeats: int = 3) -> Timing:
    """The median of a few runs, or one run of a slow call."""
    seconds: list[float] = []
    while len(seconds) < repeats and max(seconds, default=0) < _REPEAT_BELOW:
        result = None  # frees the last run's memory
        shapalign.clear_cache()  # every run must read the model
        started = perf_counter()
        result = call()
        seconds.append(perf_counter() - started)
    return Timing(statistics.median(seconds), result)


def timed_peer(call: Callable[[int], Any], sizes: list[int], limit: float) -> Timing | str:
    """Time `call(sizes[-1])`, working up to it. Gives the reason where there is no time."""
    before: tuple[int, float] | None = None
    fixed_cost = False
    for size in sizes:
        if fixed_cost and size != sizes[-1]:
            continue
        found = _in_a_child(
            lambda size=size: timed(lambda: call(size), 3 if size == sizes[-1] else 1), limit
        )
        if isinstance(found, str) or size == sizes[-1]:
            break
        if before and found.seconds - before[1] > max(_CLEAR_STEP, 0.3 * before[1]):
            slope = (found.seconds - before[1]) / (size - before[0])
            whole = found.seconds + slope * (sizes[-1] - size)
            if whole > min(_WHOLE_BELOW, 1.5 * limit):
                return Timing(whole, found.result, scaled=True)
        fixed_cost = before is not None and _CLEAR_STEP < found.seconds < 1.3 * before[1]
        before = size, found.seconds
    return found


def _in_a_child(task: Callable[..., Timing], limit: float) -> Timing | str:
    def work(pipe: Connection) -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY, _MEMORY))
        try:
            pipe.send(task())
        except Exception as error:
            pipe.send(f"fails ({type(error).__name__})")

    ours, theirs = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=work, args=(theirs,))
    child.start()
    theirs.close()
    try:
        return ours.recv() if ours.poll(limit + 2 * _REPEAT_BELOW) else "slower"
    except EOFError:
        return "crashes"
    finally:
        child.kill()
        child.join()
