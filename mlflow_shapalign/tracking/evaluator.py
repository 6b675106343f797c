"""The `shapalign` evaluator of `mlflow.models.evaluate`.

Every evaluation loads this module, so the imports of the analysis wait until it is asked for.
"""

import sys
from collections.abc import Mapping
from typing import Any

from mlflow.models.evaluation import EvaluationResult, ModelEvaluator

from mlflow_shapalign.tracking.compat.internals import runs_chosen_evaluators

_KEY = "shapalign"


class ShapAlignEvaluator(ModelEvaluator):
    """Analyses the model on the evaluation data, and returns the summary metrics.

    >>> mlflow.models.evaluate(  # doctest: +SKIP
    ...     "models:/churn/1", test, targets="label", model_type="classifier",
    ...     evaluators="shapalign", evaluator_config={"top_k": 10},
    ... )
    """

    @classmethod
    def can_evaluate(cls, *, model_type: Any, evaluator_config: Any, **_: Any) -> bool:
        # Without `evaluators=`, MLflow offers the evaluation to every installed plugin. One that
        # is named is asked only later, when it is about to run.
        named = runs_chosen_evaluators(sys._getframe(1))
        if not isinstance(evaluator_config, Mapping):
            return evaluator_config is True or (named and evaluator_config is None)
        asked = evaluator_config.get(_KEY, named)
        return isinstance(asked, Mapping) or bool(asked)

    def evaluate(
        self, *, dataset: Any, run_id: str, evaluator_config: Any, model: Any = None, **_: Any
    ) -> EvaluationResult:
        from mlflow_shapalign.tracking.evaluation import evaluate

        options = dict(evaluator_config) if isinstance(evaluator_config, Mapping) else {}
        if isinstance(nested := options.pop(_KEY, None), Mapping):
            options |= nested
        return evaluate(model, dataset, run_id, options)
