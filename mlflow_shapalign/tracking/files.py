"""The files of an analysis: written to a run's artifacts, and read back."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mlflow import MlflowClient
from pydantic import BaseModel, StrictInt, ValidationError

from mlflow_shapalign.alignment.results import SCHEMA_VERSION, Analysis
from mlflow_shapalign.errors import LimitError, ShapAlignError
from mlflow_shapalign.tracking.places import ANALYSIS_FILE, Place
from mlflow_shapalign.tracking.transport import download, repository

MAX_ANALYSIS_BYTES = 64 * 2**20
SUMMARY_FILE = "shapalign_summary.png"


class _Header(BaseModel):
    schema_version: StrictInt


@contextmanager
def staged(analysis: Analysis) -> Iterator[Path]:
    """A temporary folder with every file, so that a fault in drawing leaves the run untouched."""
    # Reading an analysis should not cost the import of matplotlib.
    from mlflow_shapalign.report.bundle import write_bundle

    stored = analysis.model_dump_json().encode()
    _check_size(len(stored), "The analysis")
    with TemporaryDirectory(prefix="shapalign-") as name:
        stage = Path(name)
        (stage / "bundle").mkdir()
        write_bundle(analysis, stage / "bundle")
        shutil.copy(stage / "bundle" / "summary.png", stage / SUMMARY_FILE)
        (stage / ANALYSIS_FILE).write_bytes(stored)
        yield stage


def upload(client: MlflowClient, run: Any, stage: Path, place: Place) -> None:
    """Copy staged files to their place, `analysis.json` last."""
    row_values = f"{place.folder}/shap_values.csv"  # an earlier analysis may have left it
    if any(file.path == row_values for file in _listing(run, place)):
        repository(run.info.artifact_uri).delete_artifacts(row_values)
    client.log_artifacts(place.run_id, str(stage / "bundle"), place.folder)
    if place.is_first:
        client.log_artifact(place.run_id, str(stage / SUMMARY_FILE))
    client.log_artifact(place.run_id, str(stage / ANALYSIS_FILE), place.folder)


def fetch(client: MlflowClient, place: Place) -> Analysis:
    """Download and read the analysis at this place."""
    run, path = client.get_run(place.run_id), f"{place.folder}/{ANALYSIS_FILE}"
    sizes = {file.path: file.file_size for file in _listing(run, place)}
    if path not in sizes:
        raise ShapAlignError(f"{place.uri} does not exist. Analyse the model again.")
    _check_size(sizes[path] or 0, place.uri)
    with TemporaryDirectory(prefix="shapalign-") as folder:
        return read(download(run.info.artifact_uri, path, folder), place.uri)


def read(path: Path, name: str) -> Analysis:
    """Read an `analysis.json`. It is plain data, so reading runs no code."""
    _check_size(path.stat().st_size, name)
    stored = path.read_bytes()
    try:
        version = _Header.model_validate_json(stored).schema_version
        if version > SCHEMA_VERSION:
            raise ShapAlignError(
                f"{name} has format version {version}, newer than version {SCHEMA_VERSION}, "
                "which this mlflow-shapalign reads. Upgrade mlflow-shapalign."
            )
        return Analysis.model_validate_json(stored)
    except ValidationError as error:
        first = error.errors()[0]
        fault = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
        raise ShapAlignError(
            f"{name} is damaged, or is not an analysis ({fault}). Analyse the model again."
        ) from None


def _listing(run: Any, place: Place) -> list[Any]:
    return repository(run.info.artifact_uri).list_artifacts(place.folder)


def _check_size(size: int, name: str) -> None:
    if size > MAX_ANALYSIS_BYTES:
        raise LimitError(
            f"{name} takes {size / 2**20:,.0f} MiB, but a stored analysis may take at most "
            f"{MAX_ANALYSIS_BYTES // 2**20} MiB. Analyse the model again with fewer features."
        )
