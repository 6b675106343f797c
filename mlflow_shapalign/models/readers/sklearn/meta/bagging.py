"""BaggingRegressor and BaggingClassifier: the mean of models, each on its own draw of columns."""

from typing import Any

from mlflow_shapalign.models.composition import sum_of
from mlflow_shapalign.models.inputs.columns import Inputs
from mlflow_shapalign.models.model import Model
from mlflow_shapalign.models.readers.black_box import estimator
from mlflow_shapalign.models.readers.context import ReaderContext
from mlflow_shapalign.models.readers.sklearn import trees
from mlflow_shapalign.models.readers.sklearn.meta import parts


def inputs(fitted: Any) -> Inputs:
    return (trees if trees.is_tree(fitted.estimators_[0]) else estimator).inputs(fitted)


def read(fitted: Any, context: ReaderContext) -> Model:
    return (trees.read if trees.is_tree(fitted.estimators_[0]) else _read_mean)(fitted, context)


@parts.through_parts
def _read_mean(fitted: Any, context: ReaderContext, like: Model) -> Model:
    method = "predict_proba" if hasattr(fitted.estimators_[0], "predict_proba") else "predict"
    method = "decision_function" if context.wants_scores else method
    drawn = zip(fitted.estimators_, fitted.estimators_features_, strict=True)
    bags = [parts.read_part(one, method, context, columns) for one, columns in drawn]
    parts.check_all_classes(bags, like)
    return sum_of(bags, [1 / len(bags)] * len(bags), like)
