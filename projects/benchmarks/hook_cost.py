"""What the hook adds to `log_model`. As a program, it takes a job's file and seconds to train."""

import pickle
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import lightgbm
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


def after_training(model: Any, X: Any, y: Any, train: Any, seconds: float) -> list[float]:
    """The time of each whole `log_model` after training, and last how much longer training took."""

    def fit() -> float:
        started = perf_counter()
        lightgbm.LGBMClassifier(n_jobs=1, verbose=-1).fit(X, y)
        return perf_counter() - started

    with TemporaryDirectory() as folder, chdir(folder):
        mlflow.set_tracking_uri(f"sqlite:///{folder}/mlflow.db")
        with mlflow.start_run():  # MLflow's own first call is slow too
            mlflow.lightgbm.log_model(model, name="model", pip_requirements=[])
        alone, fits, found = min(fit() for _ in range(3)), [], []
        shapalign.autolog((X, y), background=train, n_jobs=1)
        while sum(fits) < seconds:
            fits.append(fit())
        for _ in range(4):
            with mlflow.start_run():
                started = perf_counter()
                info = mlflow.lightgbm.log_model(model, name="model", pip_requirements=[])
                found.append(perf_counter() - started)
            shapalign.load_analysis(info.model_uri)  # raises if the analysis failed
        return [*found, sum(fits) - alone * len(fits)]


if __name__ == "__main__":
    job = pickle.loads(Path(sys.argv[1]).read_bytes())
    print(*(after_training(*job, float(sys.argv[2])) if sys.argv[2:] else hook_seconds(*job, 4)))
