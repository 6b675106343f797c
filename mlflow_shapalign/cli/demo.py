"""`shapalign demo`."""

import os
import shlex
import shutil
import sys
from pathlib import Path
from tempfile import mkdtemp

import click

from mlflow_shapalign.cli.command import Reply, command, progress
from mlflow_shapalign.errors import without_password

_FOLDER = "shapalign-demo"


@command
@click.option(
    "--folder",
    metavar="FOLDER",
    help=f"Where the demo's MLflow store goes. Default: ./{_FOLDER}",
)
def demo(folder: str | None) -> Reply:
    """Train, analyse and compare two versions of a small model.

    It needs no network and no server. The data comes with scikit-learn, and the results go to a
    SQLite store of the demo's own, or under `mlflow run` to that run's store.
    """
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    in_project = os.environ.get("MLFLOW_RUN_ID") and not folder
    home = None if in_project else Path(folder or _default_folder()).resolve()
    progress("Training two LightGBM models on scikit-learn's breast cancer data")
    from mlflow_shapalign.tracking.compat.connection import StoreUris
    from mlflow_shapalign.tracking.demo import STORY, train_two_versions
    from mlflow_shapalign.tracking.registry.versions import compare_versions
    from mlflow_shapalign.tracking.storage.store import load_analysis

    first, second = train_two_versions(home)
    analysis = load_analysis(first)
    comparison = compare_versions(first, second, log=False)  # the hook has logged it
    uri = without_password(StoreUris.current().tracking)
    paragraphs = [
        f"== {first} ==\n{analysis}",
        f"== {second} ==\n{STORY}\n{comparison}",
        f"{_how_to_open(uri)}\nEach run has its report under Artifacts, in shapalign/report.html.",
    ]
    data = {"tracking_uri": uri, "versions": [first, second]}
    return Reply("\n\n".join(paragraphs), data | {"analysis": analysis, "comparison": comparison})


def _default_folder() -> str:
    return _FOLDER if os.access(".", os.W_OK) else mkdtemp(prefix=f"{_FOLDER}-")


def _how_to_open(uri: str) -> str:
    if uri.startswith(("http:", "https:")):
        return "Open your MLflow server to see the runs."
    # After a one-line install, MLflow is in an environment that the user has not activated.
    active = Path(shutil.which("mlflow") or "").parent == Path(sys.executable).parent
    program = ["mlflow"] if active else [sys.executable, "-m", "mlflow"]
    line = shlex.join([*program, "ui", "--backend-store-uri", uri])
    return f"To see the runs, start the MLflow UI and open http://127.0.0.1:5000\n\n  {line}\n"
