"""The files of an analysis: written to a run's artifacts, and read back."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mlflow import MlflowClient
from pydantic import BaseModel, StrictInt, ValidationError

from mlflow_shapalign.errors import LimitError, ShapAlignError
from mlflow_shapalign.results.analysis import SCHEMA_VERSION, Analysis
from mlflow_shapalign.results.comparison import Comparison
from mlflow_shapalign.results.identity import Identity
from mlflow_shapalign.tracking.compat.transport import best_effort, download, repository
from mlflow_shapalign.tracking.lookup.paths import ANALYSIS_FILE, RunFolder

MAX_ANALYSIS_BYTES = 64 * 2**20
MAX_ANALYSIS_VALUES = 5_000_000  # a value of two bytes in the file can take hundreds in memory
SUMMARY_FILE = "shapalign_summary.png"
COMPARISON_FILE = "comparison.json"

_ROW_VALUES = "shap_values.csv"


class _Header(BaseModel):
    schema_version: StrictInt


def save(result: Analysis | Comparison, folder: Path, identity: Identity | None = None) -> None:
    """Write the report, the plots, the tables and the JSON into an existing folder."""
    # Reading an analysis should not cost the import of matplotlib.
    from mlflow_shapalign.report.bundle import write_bundle

    write_bundle(result, folder, identity)
    name = ANALYSIS_FILE if isinstance(result, Analysis) else COMPARISON_FILE
    (folder / name).write_text(result.model_dump_json(), encoding="utf-8")


@contextmanager
def staged(analysis: Analysis, identity: Identity) -> Iterator[Path]:
    """A temporary folder with every file, so that a fault in drawing leaves the run untouched."""
    with TemporaryDirectory(prefix="shapalign-") as name:
        stage, bundle = Path(name), Path(name, "bundle")
        bundle.mkdir()
        save(analysis, bundle, identity)
        shutil.copy(bundle / "summary.png", stage / SUMMARY_FILE)
        _within_limits((bundle / ANALYSIS_FILE).rename(stage / ANALYSIS_FILE), "The analysis")
        yield stage


def upload(client: MlflowClient, run: Any, stage: Path, folder: RunFolder) -> None:
    """Copy the staged files to the model's folder, `analysis.json` last."""
    _delete_leftovers(run, stage / "bundle", folder)
    client.log_artifacts(folder.run_id, str(stage / "bundle"), folder.path)
    client.log_artifact(folder.run_id, str(stage / ANALYSIS_FILE), folder.path)


def upload_summary(client: MlflowClient, run_id: str, stage: Path) -> None:
    """Put the summary picture at the run's root, the only place where MLflow compares files."""
    client.log_artifact(run_id, str(stage / SUMMARY_FILE))


def has_analysis(run: Any, folder: RunFolder) -> bool:
    return any(Path(file.path).name == ANALYSIS_FILE for file in _listing(run, folder))


def update_identity(
    client: MlflowClient, run: Any, folder: RunFolder, identity: Identity, *, describes_run: bool
) -> None:
    """Replace the page and the summary picture, unless they show this identity already."""
    from mlflow_shapalign.report.bundle import shows, write_updated

    with TemporaryDirectory(prefix="shapalign-") as name:
        stage, bundle = Path(name), Path(name, "bundle")
        page = download(run.info.artifact_uri, f"{folder.path}/report.html", name)
        if shows(html := page.read_text(encoding="utf-8"), identity):
            return
        bundle.mkdir()
        write_updated(fetch(client, folder), html, identity, bundle)
        # The page goes last, as it tells the next call whether there is work left.
        client.log_artifact(folder.run_id, str(bundle / "summary.png"), folder.path)
        if describes_run:
            shutil.copy(bundle / "summary.png", stage / SUMMARY_FILE)
            upload_summary(client, folder.run_id, stage)
        client.log_artifact(folder.run_id, str(bundle / "report.html"), folder.path)


def fetch(client: MlflowClient, folder: RunFolder) -> Analysis:
    """Download and read the analysis in this folder."""
    run, path = client.get_run(folder.run_id), f"{folder.path}/{ANALYSIS_FILE}"
    sizes = {file.path: file.file_size for file in _listing(run, folder)}
    if path not in sizes:
        raise ShapAlignError(f"{folder.uri} does not exist. Analyse the model again.")
    _check_size(sizes[path] or 0, folder.uri)
    with TemporaryDirectory(prefix="shapalign-") as local:
        return read(download(run.info.artifact_uri, path, local), folder.uri)


def read(path: Path, name: str) -> Analysis:
    """Read an `analysis.json`. It is plain data, so reading runs no code."""
    stored = _within_limits(path, name)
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
            f"{name} is damaged, or is not an analysis. Analyse the model again.", detail=fault
        ) from None


def _delete_leftovers(run: Any, bundle: Path, folder: RunFolder) -> None:
    """Delete the files of an earlier analysis that this one does not replace."""
    from mlflow_shapalign.report.contents import ANALYSIS_FILES

    earlier = {Path(file.path).name for file in _listing(run, folder)}
    left = earlier - {file.name for file in bundle.iterdir()}
    delete = repository(run.info.artifact_uri).delete_artifacts
    if _ROW_VALUES in left:
        delete(f"{folder.path}/{_ROW_VALUES}")
    # Some stores allow no deletion. Unlike the row values, these files may then stay.
    with best_effort("delete the files of the earlier analysis"):
        for name in (left - {_ROW_VALUES}) & ANALYSIS_FILES:
            delete(f"{folder.path}/{name}")


def _listing(run: Any, folder: RunFolder) -> list[Any]:
    return repository(run.info.artifact_uri).list_artifacts(folder.path)


def _within_limits(path: Path, name: str) -> bytes:
    """The content of an `analysis.json` that is small enough to parse."""
    _check_size(path.stat().st_size, name)
    stored = path.read_bytes()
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
