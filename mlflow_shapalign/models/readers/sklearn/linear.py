"""scikit-learn's linear models, GLMs, linear SVMs and LDA, read on their margin."""

import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit

from mlflow_shapalign.data import LARGEST, Floats, Table
from mlflow_shapalign.errors import DataError
from mlflow_shapalign.models.inputs.encoding import as_numbers, check_cells
from mlflow_shapalign.models.links import shares
from mlflow_shapalign.models.model import Linear, Member, Model
from mlflow_shapalign.models.readers import objectives
from mlflow_shapalign.models.readers.black_box import estimator
from mlflow_shapalign.models.readers.context import ReaderContext
from mlflow_shapalign.models.readers.objectives import Objective
from mlflow_shapalign.models.readers.outputs import classifier, regressor
from mlflow_shapalign.models.wrappers import lineage

_TRIED_ROWS = 64

inputs = estimator.inputs


def read(fitted: Any, context: ReaderContext) -> Model:
    classes = estimator.classes_of(fitted)
    if "sklearn.BaseLibSVM" in lineage(fitted) and not _is_linear_svm(fitted, classes):
        return estimator.read(fitted, context)
    check_cells(context.rows)
    if hasattr(fitted, "densify"):  # sparse float32 coefficients refuse rows in float64
        fitted = copy.copy(fitted).densify()
    is_glm = "sklearn._GeneralizedLinearRegressor" in lineage(fitted)
    is_log = is_glm and objectives.has_log_link(fitted._base_loss)
    method = "decision_function" if classes else "_linear_predictor" if is_log else "predict"
    margin = OnFiniteNumbers(estimator.Method.of(fitted, method))
    linear = _linear(fitted, margin, len(context.rows.names))
    member, outputs = Member(margin, linear=linear), len(linear.offset)
    if is_log:
        return objectives.margin_model(fitted, member, objectives.LOG_SCALE, outputs)
    if not classes:
        return regressor(fitted, member, outputs)
    if not hasattr(fitted, "predict_proba"):
        return classifier(fitted, member, classes, **estimator.DECISION_SCORE)
    objective = _objective(fitted, margin, context.examples(_TRIED_ROWS))
    if objective is None:
        return estimator.read(fitted, context, "its probabilities follow no known link")
    model = objectives.margin_model(fitted, member, objective, outputs, classes[0])
    if objective.respond is _modified_huber and outputs > 1:  # its clipped probabilities often tie
        return replace(model, own_classes=estimator.read(fitted, context).own_classes)
    return model


def _is_linear_svm(fitted: Any, classes: list[Any] | None) -> bool:
    """With more classes, libsvm holds a vote. Its probabilities come from an iteration."""
    one_margin = not classes or (len(classes[0]) == 2 and not hasattr(fitted, "predict_proba"))
    finds_outliers = "sklearn.OutlierMixin" in lineage(fitted)
    return fitted.kernel == "linear" and one_margin and not finds_outliers


@dataclass(frozen=True, eq=False)
class OnFiniteNumbers:
    """A prediction method that gets the same numbers as a `Linear` does."""

    method: estimator.Method

    def __call__(self, rows: Table) -> Floats:
        return self.method(replace(rows, data=finite_numbers(rows)))


def finite_numbers(rows: Table) -> Any:
    """In float64, since scikit-learn adds up float32 rows in float32."""
    cells = as_numbers(rows).data.astype(np.float64, copy=False)
    stored = cells.data if rows.is_sparse else cells
    if not (usable := np.abs(stored) < LARGEST).all():
        column = cells.indices[~usable][0] if rows.is_sparse else np.argmin(usable.all(axis=0))
        raise DataError(
            f"The model cannot predict these rows: its column {rows.names[column]!r} has a "
            "missing, infinite or huge value. Fill those in as you did for training."
        )
    return cells


def linear_member(coefficients: Floats, offset: Floats) -> Member:
    """A linear part of a model that has no prediction method of its own."""
    linear = Linear(coefficients, offset, finite_numbers, np.arange(len(coefficients)))
    return Member(lambda rows: linear.output(finite_numbers(rows)), linear=linear)


def _linear(fitted: Any, margin: OnFiniteNumbers, columns: int) -> Linear:
    stated = fitted.coef_.toarray() if sparse.issparse(fitted.coef_) else fitted.coef_
    coefficients = np.asarray(stated, np.float64).reshape(-1, columns).T
    # `intercept_` will not do: partial least squares centres the rows first.
    offset = margin(Table.of(np.zeros((1, columns))))[0]
    return Linear(coefficients, offset, finite_numbers, np.arange(columns))


def _one_against_rest(margins: Floats) -> Floats:
    return shares(expit(margins))


def _modified_huber(margins: Floats) -> Floats:
    probabilities = (margins.clip(-1, 1) + 1) / 2
    return probabilities if margins.shape[-1] == 1 else shares(probabilities)


_BINARY = (
    objectives.LOG_ODDS,
    objectives.HALF_LOG_ODDS,
    Objective("binary", _modified_huber),
)
_MULTICLASS = (
    objectives.CLASS_MARGINS,
    Objective("multiclass", _one_against_rest, "log-odds"),
    Objective("multiclass", _modified_huber),
)


def _objective(fitted: Any, margin: OnFiniteNumbers, rows: Table) -> Objective | None:
    """The link that gives its probabilities. Which it is varies by solver, loss and release."""
    margins = margin(rows)
    probabilities = OnFiniteNumbers(estimator.Method.of(fitted, "predict_proba"))(rows)
    for objective in _BINARY if margins.shape[1] == 1 else _MULTICLASS:
        if np.allclose(objective.respond(margins), probabilities, rtol=1e-9, atol=1e-14):
            return objective
    return None
