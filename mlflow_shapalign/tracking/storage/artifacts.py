"""The files of an analysis: written to a run's artifacts, and read back."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from mlflow import MlflowClient
from pydantic import BaseModel, StrictInt, ValidationError

from mlflow_shapalign.errors import LimitError, ShapAlignError, describe
from mlflow_shapalign.results.analysis import SCHEMA_VERSION, Analysis
from mlflow_shapalign.results.comparison import Comparison
from mlflow_shapalign.results.identity import Identity
from mlflow_shapalign.tracking.compat.internals import artifacts_at, download_file, run_artifacts
from mlflow_shapalign.tracking.compat.stores import lets_editors_delete
from mlflow_shapalign.tracking.lookup.paths import ANALYSIS_FILE, RunFolder

logger = logging.getLogger("mlflow.shapalign")

Form = TypeVar("Form", bound=BaseModel)

MAX_ANALYSIS_BYTES = 64 * 2**20
MAX_ANALYSIS_VALUES = 5_000_000  # a value of two bytes in the file can take hundreds in memory
SUMMARY_FILE = "shapalign_summary.png"
COMPARISON_FILE = "comparison.json"

_PAGE, _PICTURE = "report.html", "summary.png"


class _Header(BaseModel):
    schema_version: StrictInt


def save(result: Analysis | Comparison, folder: Path, identity: Identity | None = None) -> None:
    """Write the report, the plots, the tables and the JSON into an existing folder."""
    # Reading an analysis should not cost the import of matplotlib.
    from mlflow_shapalign.report.bundle import write_bundle

    write_bundle(result, folder, identity)
    name = ANALYSIS_FILE if isinstance(result, Analysis) else COMPARISON_FILE
    (folder / name).write_text(result.model_dump_json(), encoding="utf-8")


def serialised(analysis: Analysis) -> bytes:
    """The content of `analysis.json`, if it is small enough to be read back."""
    stored = analysis.model_dump_json().encode()
    _check_size(len(stored), "The analysis")
    return _few_enough_values(stored, "The analysis")


def upload_revision(client: MlflowClient, revision: RunFolder, stored: bytes) -> None:
    with _scratch() as stage:
        (stage / ANALYSIS_FILE).write_bytes(stored)
        _upload(client, revision, stage / ANALYSIS_FILE)


@contextmanager
def staged(analysis: Analysis, identity: Identity) -> Iterator[Path]:
    """A temporary folder with every file, so that a fault in drawing replaces nothing."""
    with _scratch() as stage:
        save(analysis, stage, identity)
        yield stage


def upload(client: MlflowClient, stage: Path, folder: RunFolder) -> None:
    """Copy the staged files to the model's folder, `analysis.json` last."""
    _upload(client, folder, *sorted(stage.iterdir(), key=lambda file: file.name == ANALYSIS_FILE))


def upload_summary(client: MlflowClient, stage: Path, folder: RunFolder) -> None:
    """Put the summary picture at the run's root, the only place where MLflow compares files."""
    client.log_artifact(folder.run_id, shutil.copy(stage / _PICTURE, str(stage / SUMMARY_FILE)))


def upload_comparison(client: MlflowClient, comparison: Comparison, folder: RunFolder) -> None:
    with _scratch() as stage:
        save(comparison, stage)
        # Each file takes a request, and these two hold all the pictures and tables.
        _upload(client, folder, stage / "comparison.html", stage / COMPARISON_FILE)


def clear_leftovers(client: MlflowClient, run: Any, stage: Path, folder: RunFolder) -> None:
    """Empty the files of an earlier analysis that this one lacks, and delete them if allowed."""
    from mlflow_shapalign.report.contents import ANALYSIS_FILES

    left = (_sizes(client, folder).keys() & ANALYSIS_FILES) - {
        file.name for file in stage.iterdir()
    }
    with _scratch() as blanks:
        for name in left:
            (blanks / name).write_bytes(b"\n")  # some proxies hang on an upload of no bytes
            _upload(client, folder, blanks / name)
    try:
        for name in left if lets_editors_delete(run) else ():
            run_artifacts(client, folder.run_id).delete_artifacts(f"{folder.path}/{name}")
    except Exception as error:  # each kind of store has errors of its own
        logger.info("Could not delete the emptied files of the last analysis. %s", describe(error))


def has_analysis(client: MlflowClient, folder: RunFolder) -> bool:
    return ANALYSIS_FILE in _sizes(client, folder)


def update_identity(
    client: MlflowClient, folder: RunFolder, identity: Identity, *, describes_run: bool
) -> None:
    """Replace the page and the summary picture, unless they show this identity already."""
    from mlflow_shapalign.report.bundle import shows, write_updated

    with _scratch() as stage:
        html = _download(client, folder, stage / _PAGE).read_text(encoding="utf-8")
        if shows(html, identity):
            return
        write_updated(fetch(client, folder), html, identity, stage)
        if describes_run:
            upload_summary(client, stage, folder)
        # The page goes last, as it tells the next call whether there is work left.
        _upload(client, folder, stage / _PICTURE, stage / _PAGE)


def fetch(client: MlflowClient, folder: RunFolder) -> Analysis:
    """Download and read the analysis in this folder."""
    _check_exists(client, folder)
    with _scratch() as stage:
        return read(_download(client, folder, stage / ANALYSIS_FILE), folder.uri)


def fetch_from(client: MlflowClient, run: Any, folder: RunFolder, form: type[Form]) -> Form:
    """`fetch` in a single request, for a run that is known. `form` may leave out fields."""
    with _scratch() as stage:
        try:
            path = f"{folder.path}/{ANALYSIS_FILE}"
            download_file(artifacts_at(client, run.info.artifact_uri), path, str(stage / "file"))
        except Exception:  # each kind of store has its own error for a missing file
            _check_exists(client, folder)
            raise
        return _parsed(stage / "file", folder.uri, form)


def _check_exists(client: MlflowClient, folder: RunFolder) -> None:
    sizes = _sizes(client, folder)
    if ANALYSIS_FILE not in sizes:
        raise ShapAlignError(f"{folder.uri} does not exist. Analyse the model again.")
    _check_size(sizes[ANALYSIS_FILE], folder.uri)


def read(path: Path, name: str) -> Analysis:
    """Read an `analysis.json`. It is plain data, so reading runs no code."""
    return _parsed(path, name, Analysis)


def _parsed(path: Path, name: str, form: type[Form]) -> Form:
    _check_size(path.stat().st_size, name)
    stored = _few_enough_values(path.read_bytes(), name)
    try:
        version = _Header.model_validate_json(stored).schema_version
        if version > SCHEMA_VERSION:
            raise ShapAlignError(
                f"{name} has format version {version}, newer than version {SCHEMA_VERSION}, "
                "which this mlflow-shapalign reads. Upgrade mlflow-shapalign."
            )
        return form.model_validate_json(stored)
    except ValidationError as error:
        first = error.errors()[0]
        fault = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
        raise ShapAlignError(
            f"{name} is damaged, or is not an analysis. Analyse the model again.", detail=fault
        ) from None


@contextmanager
def _scratch() -> Iterator[Path]:
    with TemporaryDirectory(prefix="shapalign-") as name:
        yield Path(name)


def _upload(client: MlflowClient, folder: RunFolder, *files: Path) -> None:
    for file in files:
        client.log_artifact(folder.run_id, str(file), folder.path)


def _download(client: MlflowClient, folder: RunFolder, to: Path) -> Path:
    download_file(run_artifacts(client, folder.run_id), f"{folder.path}/{to.name}", str(to))
    return to


def _sizes(client: MlflowClient, folder: RunFolder) -> dict[str, int]:
    files = run_artifacts(client, folder.run_id).list_artifacts(folder.path)
    return {Path(file.path).name: file.file_size or 0 for file in files}


def _few_enough_values(stored: bytes, name: str) -> bytes:
    if (values := stored.count(b",")) > MAX_ANALYSIS_VALUES:
        raise LimitError(
            f"{name} holds {values:,} values, but a stored analysis may hold at most "
            f"{MAX_ANALYSIS_VALUES:,}. Analyse the model again with fewer features."
        )
    return stored


def _check_size(size: int, name: str) -> None:
    if size > MAX_ANALYSIS_BYTES:
        raise LimitError(
            f"{name} takes {size / 2**20:,.0f} MiB, but a stored analysis may take at most "
            f"{MAX_ANALYSIS_BYTES // 2**20} MiB. Analyse the model again with fewer features."
        )
