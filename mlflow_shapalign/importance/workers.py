"""Work spread as joblib is configured: over threads by default, or over a cluster."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from itertools import chain
from typing import TypeVar

from joblib import Parallel, delayed, wrap_non_picklable_objects
from joblib.parallel import (
    MultiprocessingBackend,
    SequentialBackend,
    ThreadingBackend,
    get_active_backend,
)

from mlflow_shapalign import clock, deadlines

Result = TypeVar("Result")


def run_all(
    tasks: Sequence[Callable[[], Result]], n_jobs: int | None, *, thread_safe: bool = True
) -> list[Result]:
    """Run tasks that carry their own data, so that a cluster can repeat a lost one."""
    backend, configured = get_active_backend(prefer="threads")
    n_jobs = n_jobs or configured or -1
    if type(backend) not in (ThreadingBackend, SequentialBackend):
        if isinstance(backend, MultiprocessingBackend):  # its plain pickle refuses closures
            tasks = [wrap_non_picklable_objects(task) for task in tasks]
        jobs = (delayed(_run_elsewhere)(task, deadlines.seconds_left()) for task in tasks)
        results = Parallel(n_jobs, batch_size=1)(jobs)
        if any(result is deadlines.OutOfTime for result in results):
            raise deadlines.OutOfTime
        return results
    threads = min(backend.effective_n_jobs(n_jobs), len(tasks)) if thread_safe else 1
    if threads <= 1:
        return list(map(_run_in_time, tasks))
    # joblib's threads are polled only every 10 ms, which is a large part of a short call.
    pool = ThreadPoolExecutor(threads)
    try:  # each task runs in a copy of the caller's context, which mutes MLflow's autologgers
        futures = [pool.submit(copy_context().run, _run_in_time, task) for task in tasks]
        return [future.result() for future in futures]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # so that Ctrl-C does not wait


def run_groups(
    groups: Sequence[Sequence[Callable[[], Result]]], n_jobs: int | None
) -> list[list[Result]]:
    """Run the tasks of all groups together, and give each group's results."""
    results = iter(run_all(list(chain.from_iterable(groups)), n_jobs))
    return [[next(results) for _ in group] for group in groups]


def _run_in_time(task: Callable[[], Result]) -> Result:
    deadlines.check()
    return task()


def _run_elsewhere(task: Callable[[], Result], seconds: float) -> object:
    """Another process has its own clock, and a cluster would take `OutOfTime` for a crash."""
    with suppress(deadlines.OutOfTime), deadlines.until(clock.now() + seconds):
        return _run_in_time(task)
    return deadlines.OutOfTime
