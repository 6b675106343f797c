"""What the hook adds to `log_model`. Run as a program, it times the first model of a process."""

import pickle
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import mlflow
import mlflow.lightgbm

import mlflow_shapalign as shapalign


def hook_seconds(model: Any, X: Any, y: Any, train: Any, models: int) -> list[float]:
    """The time added to each of a few logged models, `autolog` and its imports included."""

    def log(analysed: bool) -> float:
        with mlflow.start_run() as run:
            started = perf_counter()
            if analysed:
                shapalign.autolog((X, y), background=train, n_jobs=1)
            mlflow.lightgbm.log_model(model, name="model", pip_requirements=[])
            seconds = perf_counter() - started
        status = mlflow.get_run(run.info.run_id).data.tags.get("shapalign_status")
        if analysed and status != "complete":
            raise RuntimeError(f"the analysis ended as {status}")
        return seconds

    with TemporaryDirectory() as folder, chdir(folder):
        mlflow.set_tracking_uri(f"sqlite:///{folder}/mlflow.db")
        plain = min(log(analysed=False) for _ in range(2))
        return [log(analysed=True) - plain for _ in range(models)]


if __name__ == "__main__":
    print(*hook_seconds(*pickle.loads(Path(sys.argv[1]).read_bytes()), models=4))
