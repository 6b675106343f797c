"""Which folder of a run holds a model's results.

The first model gets `shapalign/`, and each further one a folder inside it. Threads and processes
may log to one run at once and MLflow has no lock, so they agree through the run's tags: each
writes its own tag and then reads the others, so at most one can find itself alone.
"""

import os
import re
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

from mlflow import MlflowClient
from mlflow.entities import RunTag

from mlflow_shapalign.tracking.compat.transport import best_effort

ROOT = "shapalign"
ANALYSIS_FILE = "analysis.json"

_FOLDER_TAG = "shapalign_folder_"  # followed by the model's key
_WRITING = re.compile(r"writing (?P<host>\S*) (?P<pid>\d+) (?P<since>\d+)")
_LEASE_SECONDS = 600  # for a writer on another machine, which cannot be asked whether it lives
_POLLS, _POLL_SECONDS = 20, 0.1

_claimed_here: set[tuple[str, str]] = set()


@dataclass(frozen=True)
class Place:
    run_id: str
    folder: str

    @classmethod
    def parse(cls, uri: str) -> Self | None:
        """The reverse of `uri`."""
        found = re.fullmatch(rf"runs:/([^/]+)/(.+)/{re.escape(ANALYSIS_FILE)}", uri)
        return cls(found[1], found[2]) if found else None

    @property
    def uri(self) -> str:
        return f"runs:/{self.run_id}/{self.folder}/{ANALYSIS_FILE}"

    @property
    def is_first(self) -> bool:
        return self.folder == ROOT


def first_key(run: Any) -> str | None:
    """The key of the model whose results are in `shapalign/`."""
    return next((key for key, folder in _folders(run).items() if folder == ROOT), None)


def place_of(run: Any, key: str) -> Place | None:
    """The place that this model already has in the run."""
    folder = _folders(run).get(key)
    return Place(run.info.run_id, folder) if folder and not _WRITING.fullmatch(folder) else None


def may_tag_run(run: Any, key: str) -> bool:
    """A run's tags describe its first model: is that this one, or still open?"""
    first = first_key(run)
    return first == key if first else not _rivals(run, key)


@contextmanager
def claim(client: MlflowClient, run: Any, key: str, name: str) -> Iterator[Place]:
    """Hold a place while the results are written. `shapalign/` is free again if that fails."""
    if place := place_of(run, key):
        yield place
        return
    run_id = run.info.run_id

    def record(value: str) -> None:
        client.log_batch(run_id, tags=[RunTag(_FOLDER_TAG + key, value)], synchronous=True)

    if not first_key(run):
        _claimed_here.add((run_id, key))
        try:
            record(f"writing {socket.gethostname()} {os.getpid()} {int(time.time())}")
            if _comes_first(client, run_id, key):
                yield Place(run_id, ROOT)
                record(ROOT)
                return
        except BaseException:
            with best_effort():
                client.delete_tag(run_id, _FOLDER_TAG + key)
            raise
        finally:
            _claimed_here.discard((run_id, key))
    # The folder is also a part of metric keys, which allow few characters.
    folder = f"{ROOT}/{re.sub(r'[^A-Za-z0-9_-]+', '_', name)[:40]}-{key[-8:]}"
    record(folder)
    yield Place(run_id, folder)


def _comes_first(client: MlflowClient, run_id: str, key: str) -> bool:
    """Of several that ask at once, the lowest key waits for the others to step aside."""
    for _ in range(_POLLS):
        run = client.get_run(run_id)
        rivals = _rivals(run, key)
        if first_key(run) or any(rival < key for rival in rivals):
            return False
        if not rivals:
            return True
        time.sleep(_POLL_SECONDS)
    return False


def _folders(run: Any) -> dict[str, str]:
    return {
        tag.removeprefix(_FOLDER_TAG): value
        for tag, value in run.data.tags.items()
        if tag.startswith(_FOLDER_TAG)
    }


def _rivals(run: Any, key: str) -> list[str]:
    return [
        other
        for other, value in _folders(run).items()
        if other != key
        and (writer := _WRITING.fullmatch(value))
        and _lives(writer, (run.info.run_id, other))
    ]


def _lives(writer: re.Match[str], claimed: tuple[str, str]) -> bool:
    """A killed writer must not keep `shapalign/` from the script's next try."""
    if writer["host"] == socket.gethostname() and os.name == "posix":
        if int(writer["pid"]) == os.getpid():
            return claimed in _claimed_here
        try:
            os.kill(int(writer["pid"]), 0)  # signal 0 only asks
        except ProcessLookupError:
            return False
        except PermissionError:
            pass  # it lives, under another user
    return time.time() - int(writer["since"]) < _LEASE_SECONDS
