"""Compiling the kernels in another process, which runs this file as a program.

That process holds a lock on the cache folder, so many workers share one compiler. It ends when its
standard input is closed, which also happens if its parent is killed.
"""

import gc
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack
from pathlib import Path

from mlflow_shapalign.kernels import cache
from mlflow_shapalign.kernels.warm_up import warm_up_calls

_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


class BackgroundCompiler:
    def __init__(self) -> None:
        self.process: subprocess.Popen[bytes] | None = None

    def advance(self, may_start: bool) -> bool:
        """Load the kernels that are cached, and start on the others. True if nothing is left."""
        folder = cache.cache_folder()
        is_running = self.process and folder and cache.is_being_filled(folder)
        if _load_all():
            return True
        if self.process:
            return not is_running
        # An embedded Python's executable is its host program.
        if not may_start or not Path(sys.executable).name.lower().startswith("python"):
            return True
        try:
            self._start(folder)
        except OSError as error:
            return not isinstance(error, BlockingIOError)  # else another worker is compiling
        return False

    def stop(self) -> None:
        if self.process:
            self.process.communicate()
        self.process = cache.spare_folder = None

    def disown(self) -> None:
        """In a forked child, whose copy of the pipe would keep the compiler alive."""
        if self.process and self.process.stdin:
            self.process.stdin.close()
            self.process.poll()  # finds that it is no child of this process, and so gives it up
        self.process = cache.spare_folder = None

    def _start(self, folder: str | None) -> None:
        environment = os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
        with ExitStack() as opened, ExitStack() as on_failure:
            locks = [cache.lock(folder or Path(__file__).parent)]
            opened.callback(os.close, locks[0])
            spare = "" if folder else tempfile.mkdtemp(prefix="shapalign-")
            if spare:
                on_failure.callback(os.rmdir, spare)
                locks.append(cache.lock(spare))
                opened.callback(os.close, locks[1])
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, spare, *map(str, locks)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=locks,
                env=environment,
                start_new_session=True,  # Ctrl-C must not end it before it has cleaned up
            )
            on_failure.pop_all()
        cache.spare_folder = spare or None


def _load_all() -> bool:
    token = cache.only_loading.set(True)
    try:
        for call in warm_up_calls():
            call()
    except cache.NotCachedError:
        return False
    finally:
        cache.only_loading.reset(token)
    return True


def _compile_all(locks: list[str]) -> None:
    try:
        for call in warm_up_calls():
            call()
    finally:
        for descriptor in locks:
            os.close(int(descriptor))


def _main(spare: str, *locks: str) -> None:
    cache.is_compiler, cache.spare_folder = True, spare or None
    gc.disable()  # it would take an eighth of the time
    threading.Thread(target=_compile_all, args=[locks], daemon=True).start()
    sys.stdin.buffer.read()
    if spare:
        cache.spare_folder = None
        shutil.rmtree(spare, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    _main(*sys.argv[1:])
