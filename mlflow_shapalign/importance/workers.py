"""Work spread through joblib: threads by default, or the backend that the user has configured."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from joblib import Parallel, delayed
from joblib.parallel import get_active_backend

Result = TypeVar("Result")


def run_all(
    tasks: Sequence[Callable[[], Result]], n_jobs: int | None, *, thread_safe: bool = True
) -> list[Result]:
    """Run tasks that carry their own data, so that a cluster can repeat a lost one."""
    backend, configured = get_active_backend(prefer="threads")
    if getattr(backend, "supports_sharedmem", False) and (len(tasks) == 1 or not thread_safe):
        return [task() for task in tasks]
    pool = Parallel(n_jobs=n_jobs or configured or -1, prefer="threads", batch_size=1)
    return pool(delayed(task)() for task in tasks)
