"""One analysis on behalf of `mlflow.models.evaluate`."""

from dataclasses import replace
from typing import Any
from uuid import uuid4

import pandas as pd
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.models.evaluation import EvaluationResult
from mlflow.models.evaluation.artifacts import JsonEvaluationArtifact

from mlflow_shapalign.errors import ShapAlignError
from mlflow_shapalign.settings import Settings
from mlflow_shapalign.tracking.autolog.session import warning_on_fault
from mlflow_shapalign.tracking.compat.transport import BRIEF, patience
from mlflow_shapalign.tracking.loading.flavors import native_model
from mlflow_shapalign.tracking.registry.uris import Target, of_logged_model
from mlflow_shapalign.tracking.storage import run_metrics, store


def evaluate(pyfunc: Any, dataset: Any, run_id: str, options: dict[str, Any]) -> EvaluationResult:
    """A bad option raises. Any other fault gives no metrics, which fails a threshold on them."""
    background = options.pop("background", None)
    sample_weight = options.pop("sample_weights", None)  # the built-in evaluators' spelling
    settings = Settings.from_environment(**options)
    if pyfunc is None:
        raise ShapAlignError("The shapalign evaluator needs a model, not only predictions.")
    X, y = dataset.features_data, dataset.labels_data
    if dataset.targets_name:
        y = pd.Series(y, X.index, name=dataset.targets_name)
    with patience(BRIEF):
        target = _target(pyfunc, run_id, MlflowClient())
        with warning_on_fault(target), store.faults_tagged(target):
            model = native_model(pyfunc, X)
            analysis = store.analyze_unseen(model, X, y, settings, background, sample_weight)
            place = store.write(target, analysis)
            stored = JsonEvaluationArtifact(place.uri, analysis.model_dump(mode="json"))
            return EvaluationResult(run_metrics.summary(analysis), {"shapalign_analysis": stored})
    return EvaluationResult({}, {})


def _target(pyfunc: Any, run_id: str, client: MlflowClient) -> Target:
    # The id that MLflow passes is missing for a registry URI, or is the active model's.
    metadata = getattr(pyfunc, "metadata", None)
    if model_id := getattr(metadata, "model_id", None):
        try:
            return replace(of_logged_model(client.get_logged_model(model_id)), run_id=run_id)
        except MlflowException:
            pass  # the model's files came from another store
    identity = getattr(metadata, "model_uuid", None) or uuid4().hex
    return Target(f"runs:/{run_id}", f"model-{identity[-8:]}", run_id=run_id)
