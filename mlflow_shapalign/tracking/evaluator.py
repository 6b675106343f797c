"""The `shapalign` evaluator of `mlflow.models.evaluate`.

Every evaluation imports this module, so the analysis is imported only once it is asked for.
"""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from mlflow import MlflowClient
from mlflow.models.evaluation import EvaluationResult, ModelEvaluator
from mlflow.models.evaluation.artifacts import JsonEvaluationArtifact

from mlflow_shapalign.data import Dataset
from mlflow_shapalign.errors import ShapAlignError
from mlflow_shapalign.settings import Settings
from mlflow_shapalign.tracking.compat.transport import FEW_RETRIES, retry_limits
from mlflow_shapalign.tracking.lookup.uris import of_pyfunc

_KEY = "shapalign"


class ShapAlignEvaluator(ModelEvaluator):
    """Analyses the model on the evaluation data, and returns the summary metrics.

    Examples
    --------
    >>> mlflow.models.evaluate(  # doctest: +SKIP
    ...     "models:/churn/1", test, targets="label", model_type="classifier",
    ...     evaluators="shapalign", evaluator_config={"top_k": 10},
    ... )
    """

    _was_asked = False

    def can_evaluate(self, *, model_type: Any, evaluator_config: Any, **_: Any) -> bool:
        """Join if the config says so, or else if `evaluators=` names this evaluator."""
        # MLflow makes one instance for each evaluation, and asks it just before it runs. Without
        # `evaluators=` it has also asked every installed plugin once before, with the same
        # arguments. So a second question means that the user did not name this evaluator.
        is_named, self._was_asked = not self._was_asked, True
        if not isinstance(evaluator_config, Mapping):
            return evaluator_config is True
        wanted = evaluator_config.get(_KEY, is_named)
        return isinstance(wanted, Mapping) or bool(wanted)

    def evaluate(
        self, *, dataset: Any, run_id: str, evaluator_config: Any, model: Any = None, **_: Any
    ) -> EvaluationResult:
        """A bad setting raises. Any other failure gives no metrics, so a threshold on one fails."""
        from mlflow_shapalign.tracking.analyze import analyze_loaded, log_outcome, warn_on_failure
        from mlflow_shapalign.tracking.loading.flavors import native_model
        from mlflow_shapalign.tracking.storage import run_metrics, store
        from mlflow_shapalign.tracking.storage.write import write

        options = _flattened(evaluator_config)
        background = options.pop("background", None)
        weights = options.pop("sample_weights", None)  # the built-in evaluators' spelling
        settings = Settings.from_environment(**options)
        if model is None:
            raise ShapAlignError("The shapalign evaluator needs a model, not only predictions.")
        with retry_limits(FEW_RETRIES):
            ref = of_pyfunc(model, run_id, client := MlflowClient())
            with warn_on_failure(ref), store.tag_failure(ref):
                X, y = dataset.features_data, _labels(dataset)
                data = Dataset.of(X, y, background=background, sample_weight=weights)
                analysis = analyze_loaded(native_model(model, data.X), data, settings)
                folder = write(ref, analysis, client)
                log_outcome(ref, analysis)
                stored = JsonEvaluationArtifact(folder.uri, analysis.model_dump(mode="json"))
                metrics = run_metrics.summary(analysis)
                return EvaluationResult(metrics, {"shapalign_analysis": stored})
        return EvaluationResult({}, {})


def _flattened(config: Any) -> dict[str, Any]:
    """The options, whether or not they are nested under the evaluator's name."""
    options = dict(config) if isinstance(config, Mapping) else {}
    nested = options.pop(_KEY, None)
    return options | dict(nested) if isinstance(nested, Mapping) else options


def _labels(dataset: Any) -> Any:
    if dataset.targets_name:
        return pd.Series(dataset.labels_data, name=dataset.targets_name)
    return dataset.labels_data
