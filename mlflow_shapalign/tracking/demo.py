"""Two training runs as a user would write them, with the hook on."""

import logging
import os
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any

import lightgbm
import mlflow
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

from mlflow_shapalign.tracking.autolog.api import autolog
from mlflow_shapalign.tracking.compat.connection import connect
from mlflow_shapalign.tracking.compat.transport import wrap_store_errors

NAME = "shapalign-demo"
STORY = (
    "This version was trained after the label's two codes were swapped upstream. It relies on the\n"
    "same features by the same shares, so a check of importances alone would pass it."
)

_PARAMETERS = {"objective": "binary", "num_leaves": 8, "seed": 0, "num_threads": 1, "verbose": -1}


def train_two_versions(folder: Path | None) -> tuple[str, str]:
    """Train on the Wisconsin breast cancer data. Gives the URIs of the two new versions.

    The store is in `folder`. Without one it is that of the surrounding `mlflow run`.
    """
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    X_train, X_test, y_train, y_test = train_test_split(
        X, y.rename("benign"), test_size=0.5, stratify=y, random_state=0
    )
    # MLflow warns where pip is missing, as in any environment that uv has made.
    logging.getLogger("mlflow.utils.environment").setLevel(logging.ERROR)
    with wrap_store_errors("log the demo"), _own_experiment(folder) if folder else _project_run():
        autolog(eval_data=(X_test, y_test), background=X_train)
        try:
            return _train("sound", X_train, y_train), _train("broken", X_train, 1 - y_train)
        finally:
            autolog(disable=True)


def _train(run_name: str, X: Any, y: Any) -> str:
    with mlflow.start_run(run_name=run_name, nested=True):
        model = lightgbm.train(_PARAMETERS, lightgbm.Dataset(X, y), num_boost_round=60)
        logged = mlflow.lightgbm.log_model(
            model,
            name="model",
            registered_model_name=NAME,
            pip_requirements=[f"lightgbm=={lightgbm.__version__}"],  # inferring them takes long
        )
    return f"models:/{NAME}/{logged.registered_model_version}"


@contextmanager
def _own_experiment(folder: Path) -> Iterator[None]:
    """A store of its own, so that the demo never writes to the user's server."""
    for name in ("MLFLOW_RUN_ID", "MLFLOW_EXPERIMENT_ID", "MLFLOW_EXPERIMENT_NAME"):
        os.environ.pop(name, None)
    folder.mkdir(parents=True, exist_ok=True)
    uri = f"sqlite:///{(folder / 'mlflow.db').as_posix()}"
    mlflow.set_registry_uri(uri)
    with chdir(folder):  # MLflow makes its default artifact folder in the working one
        connect(uri, create=True)
        if not mlflow.get_experiment_by_name(NAME):
            mlflow.create_experiment(NAME, (folder / "artifacts").as_uri())
        mlflow.set_experiment(NAME)
        yield


@contextmanager
def _project_run() -> Iterator[None]:
    connect(None)
    with mlflow.start_run() as run:
        mlflow.set_experiment(experiment_id=run.info.experiment_id)
        yield
