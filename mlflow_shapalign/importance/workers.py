"""Work spread as joblib is configured: over threads by default, or over a cluster."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from operator import call
from typing import TypeVar

from joblib import Parallel, delayed
from joblib.parallel import SequentialBackend, ThreadingBackend, get_active_backend

Result = TypeVar("Result")


def run_all(
    tasks: Sequence[Callable[[], Result]], n_jobs: int | None, *, thread_safe: bool = True
) -> list[Result]:
    """Run tasks that carry their own data, so that a cluster can repeat a lost one."""
    backend, configured = get_active_backend(prefer="threads")
    n_jobs = n_jobs or configured or -1
    if type(backend) not in (ThreadingBackend, SequentialBackend):
        return Parallel(n_jobs, batch_size=1)(delayed(task)() for task in tasks)
    threads = min(backend.effective_n_jobs(n_jobs), len(tasks)) if thread_safe else 1
    if threads <= 1:
        return list(map(call, tasks))
    # joblib looks for finished threads only every 10 ms, a good part of what most calls take.
    pool = ThreadPoolExecutor(threads)
    try:
        return list(pool.map(call, tasks))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # so that Ctrl-C does not wait
