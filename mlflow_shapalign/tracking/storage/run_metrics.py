"""The numbers of an analysis, as MLflow metrics.

No metric is logged at step 0, because MLflow copies those to each later model of the run.
"""

import math
import time
from collections.abc import Mapping
from functools import partial
from typing import Any

import mlflow
from mlflow import MlflowClient
from mlflow.entities import Metric

from mlflow_shapalign.results.analysis import Analysis
from mlflow_shapalign.results.names import METHODS
from mlflow_shapalign.tracking.compat.transport import retry_conflict
from mlflow_shapalign.tracking.lookup.paths import ROOT, RunFolder

# A run shows the value at the highest step, which should be its first model's.
_FURTHER_MODEL_STEP = 1


def summary(analysis: Analysis) -> dict[str, float]:
    """The summary metrics that this analysis has a value for."""
    return {key: value for key, value in _summary(analysis).items() if not math.isnan(value)}


def log_metrics(
    client: MlflowClient,
    run: Any,
    analysis: Analysis,
    folder: RunFolder,
    model_id: str | None,
    *,
    describes_run: bool,
) -> None:
    """Log the curves and the summary in one request, over those of an earlier analysis."""
    points = {
        (f"{folder.path}/overlap_{row.perturbation}", int(row.sample_size)): float(row.overlap)
        for row in analysis.overlap.dropna(subset="overlap").itertuples()
    }
    # MLflow cannot delete a metric, so NaN stands where only an earlier analysis had a point.
    for key in (f"{folder.path}/overlap_{method}" for method in METHODS[1:]):
        points = dict.fromkeys(_logged_steps(client, run, key), math.nan) | points
    curves = _as_curves(points, model_id)
    values, step = summary(analysis), _FURTHER_MODEL_STEP
    if describes_run:
        earlier = _logged_steps(client, run, f"{ROOT}/seconds_total")
        step = max([analysis.scope.rows_explained, *(at for _, at in earlier)])
        values = {key: math.nan for key in _summary(analysis) if key in run.data.metrics} | values
    summaries = _as_metrics({(key, step): value for key, value in values.items()}, model_id)
    retry_conflict(partial(client.log_batch, synchronous=True), folder.run_id, curves + summaries)


def log_summary(client: MlflowClient, analysis: Analysis, folder: RunFolder, model_id: str) -> None:
    """Log the summary for a further model that shares this analysis."""
    points = {(key, _FURTHER_MODEL_STEP): value for key, value in summary(analysis).items()}
    client.log_batch(folder.run_id, metrics=_as_metrics(points, model_id), synchronous=True)


def log_curves(
    client: MlflowClient, run_id: str, points: Mapping[tuple[str, int], float], model_id: str | None
) -> None:
    client.log_batch(run_id, metrics=_as_curves(points, model_id), synchronous=True)


def _as_curves(points: Mapping[tuple[str, int], float], model_id: str | None) -> list[Metric]:
    # MLflow gives a metric without a model to the user's active model, which may be another.
    return _as_metrics(points, model_id if mlflow.get_active_model_id() else None)


def _summary(analysis: Analysis) -> dict[str, float]:
    values = {
        "score": analysis.score.value if analysis.score else None,
        "sample_size": analysis.recommendation.sample_size,
        **{f"agreement_{method}": getattr(analysis.agreement, method) for method in METHODS},
        "seconds_total": analysis.scope.seconds["total"],
    }
    return {
        f"{ROOT}/{name}": math.nan if value is None else float(value)
        for name, value in values.items()
    }


def _logged_steps(client: MlflowClient, run: Any, key: str) -> list[tuple[str, int]]:
    if key not in run.data.metrics:
        return []
    return [(key, metric.step) for metric in client.get_metric_history(run.info.run_id, key)]


def _as_metrics(points: Mapping[tuple[str, int], float], model_id: str | None) -> list[Metric]:
    now = int(time.time() * 1000)
    return [
        Metric(key, value, now, step, model_id=model_id) for (key, step), value in points.items()
    ]
