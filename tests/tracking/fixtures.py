"""Real MLflow stores for tests: a SQLite file, and a server on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.request import urlopen

import pytest


@pytest.fixture(scope="session")
def migrated_database(tmp_path_factory):
    """An empty store. Making its tables takes seconds, so tests copy it."""
    from mlflow import MlflowClient

    path = tmp_path_factory.mktemp("migrated") / "mlflow.db"
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(path.parent)
        MlflowClient(f"sqlite:///{path}").search_experiments()
    return path


@contextmanager
def tracking_to(uri, experiment, artifact_location=None):
    """Point MLflow, and child processes, at a new experiment. Leave no run or hook behind."""
    import mlflow

    environment = dict(os.environ)
    os.environ["MLFLOW_TRACKING_URI"] = uri
    mlflow.set_tracking_uri(uri)
    mlflow.set_experiment(experiment_id=mlflow.create_experiment(experiment, artifact_location))
    try:
        yield mlflow.MlflowClient()
    finally:
        if hook := sys.modules.get("mlflow_shapalign.tracking.autolog.hook"):
            hook.switch_off()
        while mlflow.active_run():
            mlflow.end_run()
        mlflow.clear_active_model()
        mlflow.set_tracking_uri(None)
        mlflow.tracking.fluent._active_experiment_id = None
        os.environ.clear()
        os.environ.update(environment)


@pytest.fixture
def store(migrated_database, tmp_path, monkeypatch):
    """A fresh SQLite store as the tracking URI, in a fresh working folder. Yields a client."""
    monkeypatch.chdir(tmp_path)
    database = shutil.copy(migrated_database, tmp_path)
    with tracking_to(f"sqlite:///{database}", "test", str(tmp_path / "artifacts")) as client:
        yield client


@pytest.fixture(scope="session")
def server_database(migrated_database, tmp_path_factory):
    return Path(shutil.copy(migrated_database, tmp_path_factory.mktemp("server")))


@pytest.fixture(scope="session")
def server(server_database):
    """The URL of a real `mlflow server`. Use it through `tracking_to`."""
    with serving(server_database.parent, f"sqlite:///{server_database}") as url:
        yield url


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(folder, database, *options, artifacts="artifacts", **variables):
    """Run `mlflow server` with one worker in this folder. Yields its URL."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={port}"]
    command += ["--workers=1", f"--artifacts-destination={artifacts}"]
    command += [f"--backend-store-uri={database}", *options]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"} | variables
    log = folder / "server.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        while not _answers(url):
            assert process.poll() is None, log.read_text()
            time.sleep(0.2)
        yield url
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _answers(url):
    try:
        with urlopen(f"{url}/health", timeout=5):
            return True
    except OSError:
        return False
