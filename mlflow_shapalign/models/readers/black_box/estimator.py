"""Any object with scikit-learn's estimator interface, as a black box."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mlflow_shapalign.data import Floats, Table
from mlflow_shapalign.data.table import to_polars
from mlflow_shapalign.errors import UnsupportedModelError
from mlflow_shapalign.models.inputs.columns import (
    Column,
    Inputs,
    Kind,
    are_placeholders,
    has_names,
    with_underscores,
)
from mlflow_shapalign.models.model import Member, Model, Predict
from mlflow_shapalign.models.readers.context import ReaderContext
from mlflow_shapalign.models.readers.outputs import as_columns, classifier, regressor
from mlflow_shapalign.models.safe_call import safe_call
from mlflow_shapalign.models.wrappers import KNOWN_PACKAGES, lineage

NOT_TREES = "it is not a tree model or a linear one"
INDICATOR = {"scale": "predicted class (0 or 1)", "has_probabilities": False}
DECISION_SCORE = {"scale": "decision score", "has_probabilities": False, "threshold": 0.0}
_TAKE_NUMBERS = tuple(
    f"sklearn.{module}"
    for module in (
        "cross_decomposition", "discriminant_analysis", "gaussian_process", "kernel_ridge",
        "linear_model", "naive_bayes", "neighbors", "neural_network", "svm",
    )
)  # fmt: skip
_BORROW_NAMES = {
    "sklearn.CalibratedClassifierCV",
    "sklearn.OneVsRestClassifier",
    "sklearn.TransformedTargetRegressor",
    "sklearn._BaseHeterogeneousEnsemble",
}


def inputs(fitted: Any) -> Inputs:
    names = _stated(fitted, "feature_names_in_")
    if names is None or are_placeholders(names):
        return Inputs(_stated(fitted, "n_features_in_") or None)
    kind: Kind = "numeric" if type(fitted).__module__.startswith(_TAKE_NUMBERS) else "unknown"
    return Inputs.named(Column(str(name), kind, respell=with_underscores) for name in names)


def is_third_party(fitted: Any) -> bool:
    """Whether it is an estimator whose prediction comes from no library that we know."""
    kinds = lineage(fitted)
    known = (k for k in kinds if k.partition(".")[0] in KNOWN_PACKAGES)
    # scikit-learn's base class and mixins give no prediction, and nor do they name the columns.
    return all(k.endswith(("BaseEstimator", "Mixin", "Requester")) for k in known)


def read(fitted: Any, context: ReaderContext, why: str = NOT_TREES) -> Model:
    """The probability if there is one, else the decision score, else the prediction."""

    def member(predict: Predict) -> Member:
        return Member(predict, why_black_box=why)

    classes = classes_of(fitted)
    if classes is None:
        predict = Method.of(fitted, "predict", context)
        with safe_call():
            outputs = predict(context.rows.take(slice(2))).shape[1]
        return regressor(fitted, member(predict), outputs)
    own = OwnClasses(Method.of(fitted, "predict", context).raw, classes)
    if hasattr(fitted, "predict_proba") and not context.wants_scores:
        probabilities = Method.of(fitted, "predict_proba", context)
        return classifier(fitted, member(probabilities), classes, own_classes=own)
    pairwise = getattr(fitted, "decision_function_shape", "") == "ovo" and len(classes[0]) > 2
    if hasattr(fitted, "decision_function") and not pairwise:
        scores = Method.of(fitted, "decision_function", context)
        return classifier(fitted, member(scores), classes, own_classes=own, **DECISION_SCORE)
    return classifier(fitted, member(own.indicators), classes, **INDICATOR)


def classes_of(fitted: Any) -> list[Any] | None:
    """One sequence of labels per target, or None for a model without classes."""
    stated = _stated(fitted, "classes_")
    if stated is None or not len(stated):
        return None
    if np.ndim(stated[0]):
        return list(stated)
    binarizer = getattr(fitted, "label_binarizer_", getattr(fitted, "_label_binarizer", None))
    if getattr(binarizer, "y_type_", "").startswith("multilabel"):
        return [(0, 1)] * len(stated)
    return [stated]


def _stated(fitted: Any, attribute: str) -> Any:
    """An attribute, or None. Another library's property may raise anything, or be a method."""
    try:
        value = getattr(fitted, attribute)
    except Exception:
        return None
    return None if callable(value) else value


@dataclass(frozen=True, eq=False)
class Method:
    """One prediction method of an estimator, as a function of a table."""

    estimator: Any
    name: str
    polars: bool = False

    @classmethod
    def of(cls, estimator: Any, name: str, context: ReaderContext | None = None) -> "Method":
        if next(lineage(estimator)).startswith("sklearn.") and getattr(estimator, "verbose", False):
            estimator = copy.copy(estimator)
            estimator.verbose = 0  # forests print while they predict
        polars = context is not None and context.takes_polars(
            lambda rows, polars: cls(estimator, name, polars).raw(rows)
        )
        return cls(estimator, name, polars)

    def raw(self, rows: Table) -> Any:
        return getattr(self.estimator, self.name)(own_input(self.estimator, rows, self.polars))

    def __call__(self, rows: Table) -> Floats:
        output = self.raw(rows)
        if self.name != "predict_proba":
            return as_columns(output)
        if len(classes_of(self.estimator) or ()) > 1 and not isinstance(output, list):
            return as_columns(output)  # one column per label already
        targets = map(as_columns, output if isinstance(output, list) else [output])
        return np.hstack([target[:, 1:] if target.shape[1] == 2 else target for target in targets])


@dataclass(frozen=True, eq=False)
class OwnClasses:
    """An estimator's `predict`, as the index of the class for each row and target."""

    predict: Any
    classes: list[Any]

    def __call__(self, rows: Table) -> Floats:
        labels = self.predict(rows)
        labels = labels.toarray() if sparse.issparse(labels) else np.asarray(labels)
        targets = zip(labels.reshape(len(rows), -1).T, self.classes, strict=True)
        found = [pd.Index(known).get_indexer(predicted) for predicted, known in targets]
        return np.column_stack(found).astype(np.float64)

    def indicators(self, rows: Table) -> Floats:
        """One column of 0 or 1 for each explained class."""
        targets = zip(self(rows).T, map(len, self.classes), strict=True)
        found = [index[:, None] == np.arange(count == 2, count) for index, count in targets]
        return np.hstack(found).astype(np.float64)


def as_trained(estimator: Any, rows: Table) -> Any:
    """The rows under the names that the estimator was fitted with, if it has any."""
    names = _stated(estimator, "feature_names_in_")
    if names is None or rows.is_sparse:
        return rows.data
    needs_names = not (has_names(rows) or are_placeholders(names)) and len(names) == len(rows.names)
    if is_third_party(estimator) and not needs_names:  # it may name the columns that it derives
        return rows.data
    frame = rows.data if rows.is_frame else rows.frame()
    if len(names) != frame.shape[1] or list(frame.columns) == list(names):
        return frame
    # These state the names of their first model. If that is LightGBM, the others need the spaces.
    if _BORROW_NAMES.intersection(lineage(estimator)) and list(names) == [
        with_underscores(name) for name in rows.names
    ]:
        return frame
    return frame.set_axis(pd.Index(names), axis=1)


def own_input(estimator: Any, rows: Table, polars: bool) -> Any:
    """A copy, because functions and steps such as `StandardScaler(copy=False)` work in place."""
    data = as_trained(estimator, rows)
    return to_polars(data) if polars else rows.indexed(data.copy())


def check_one_per_row(results: int, rows: Table) -> None:
    if results != len(rows):
        raise UnsupportedModelError(
            f"The model does not work row by row on a table: for {len(rows):,} rows of "
            f"{len(rows.names):,} columns it gives {results:,} results."
        )
