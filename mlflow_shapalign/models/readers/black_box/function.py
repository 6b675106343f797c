"""A function, a pyfunc or another library's estimator, whose output does not say what it means.

The meaning is read from a sample of the output: from its columns' names, the model's own predicted
label, and y. Where those leave a doubt, it is refused until `output_columns` is set.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mlflow_shapalign.data import Floats, Table
from mlflow_shapalign.errors import ShapAlignError, UnsupportedModelError
from mlflow_shapalign.models.calls.metered import Metered, rows_to_check
from mlflow_shapalign.models.model import Member, Model
from mlflow_shapalign.models.readers.black_box import estimator
from mlflow_shapalign.models.readers.black_box.output import names
from mlflow_shapalign.models.readers.black_box.output.class_columns import read_class_columns
from mlflow_shapalign.models.readers.black_box.output.label_columns import distinct_labels
from mlflow_shapalign.models.readers.black_box.output.reading import (
    LabelColumn,
    OutputSample,
    Reading,
    are_shares,
    cells,
)
from mlflow_shapalign.models.readers.black_box.output.returned import (
    Call,
    number_columns,
    without_inputs,
)
from mlflow_shapalign.models.readers.black_box.output.score_column import read_score_column
from mlflow_shapalign.models.readers.black_box.output.target_columns import read_target_columns
from mlflow_shapalign.models.readers.context import ReaderContext
from mlflow_shapalign.models.readers.outputs import classifier, regressor

_FIRST_ROWS = 8
_TRIED_ROWS = 32
_PROBE_ROWS = 512
_METHODS = ("predict_proba", "decision_function", "predict", "__call__")
_OWN_LABEL = "predict"  # the column that holds an estimator's `predict`, beside its scores

Output = Callable[[Table], pd.DataFrame]


def read(
    fitted: Any, context: ReaderContext, why: str = estimator.NOT_TREES, predict: Any = None
) -> Model:
    """`predict` takes a table, and is by default the model's own method."""
    rows, y = context.labelled_examples(_PROBE_ROWS)
    method, call = ("predict", Call(predict)) if predict else _working_method(fitted, context)
    stated = estimator.classes_of(getattr(fitted, "__self__", fitted))
    classes = np.asarray(stated[0]).tolist() if stated and len(stated) == 1 else None
    if classes is None and context.y is not None and context.y.shape[1] == 1:
        classes = distinct_labels(context.y.iloc[:, 0])
    if _writes_text(first := call(rows.take(slice(_FIRST_ROWS))), classes):
        rows, y, frame = rows.take(slice(_FIRST_ROWS)), y if y is None else y[:_FIRST_ROWS], first
    else:
        metered = Metered(call, _stacked)
        if (count := rows_to_check(metered, rows, calls=4)) < len(rows):
            rows, y = context.labelled_examples(count)
        frame = metered(rows)
    chosen = names.chosen_columns(context.output_columns, list(frame.columns))
    frame = frame[list(dict.fromkeys([*chosen, *without_inputs(frame, rows)]))]
    labelled: Output = call
    if method in _METHODS[:2] and classes and (own := _own_labels(fitted, context, rows)):
        frame[_OWN_LABEL], labelled = own[1], _Beside(call, own[0])
    sample = OutputSample(frame, y, classes, bool(stated), chosen, method)
    reading = _read_output(sample, context.is_regressor)

    explained = _Explained(labelled if reading.needs_label else call, reading)
    member = Member(explained, why_black_box=why)
    if not reading.classes:
        return regressor(fitted, member, len(reading.columns), **reading.fields)
    label = reading.label if reading.columns else None
    own_classes = label and _OwnClasses(labelled, label)
    return classifier(fitted, member, reading.classes, own_classes=own_classes, **reading.fields)


def prediction_methods(fitted: Any) -> list[str]:
    found = [name for name in _METHODS if callable(getattr(fitted, name, None))]
    if not found or isinstance(fitted, type):
        raise UnsupportedModelError(
            f"A {type(fitted).__name__} has no predict method and cannot be called. "
            "Pass a fitted model, or a function from rows to predictions."
        )
    return found


def _read_output(sample: OutputSample, is_regressor: bool) -> Reading:
    numbers = number_columns(sample.frame)
    if sample.chosen:
        numbers = [name for name in sample.chosen if name in numbers]
    reading = None
    if (sample.y is None or sample.classes) and not is_regressor:
        reading = read_class_columns(sample, numbers) or read_score_column(sample, numbers)
    return reading or read_target_columns(sample, numbers)


def _working_method(fitted: Any, context: ReaderContext) -> tuple[str, Call]:
    """The first method that answers. Some regressors have a `predict_proba` that only raises."""
    methods = prediction_methods(fitted)
    last = "predict" if "predict" in methods else methods[-1]
    for method in [] if context.is_regressor else methods[: methods.index(last)]:
        with suppress(ShapAlignError):
            call = Call(estimator.Method.of(fitted, method, context).raw)
            frame = call(context.examples(_TRIED_ROWS))
            values = cells(frame, number_columns(frame))
            if values.size and (method != "predict_proba" or are_shares(values)):
                return method, call
    return last, Call(estimator.Method.of(fitted, last, context).raw)


def _own_labels(fitted: Any, context: ReaderContext, rows: Table) -> tuple[Call, pd.Series] | None:
    """An estimator's `predict` and its result for these rows, if it gives one label per row."""
    with suppress(ShapAlignError):
        call = Call(estimator.Method.of(fitted, "predict", context).raw)
        if (frame := Metered(call, _stacked)(rows)).shape[1] == 1 and distinct_labels(
            frame.iloc[:, 0]
        ):
            return call, frame.iloc[:, 0]
    return None


def _stacked(frames: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(frames, ignore_index=True)


def _writes_text(first: pd.DataFrame, classes: list[Any] | None) -> bool:
    """Whether it returns free text. Such a model may be slow or paid, so it gets no more rows."""
    texts = set(first.iloc[:, 0].map(names.text))
    is_text = not number_columns(first) and first.shape[1] == 1 and len(texts) == _FIRST_ROWS
    return is_text and not texts & set(map(names.text, classes or ()))


@dataclass(frozen=True, eq=False)
class _Beside:
    scores: Call
    labels: Call

    def __call__(self, rows: Table) -> pd.DataFrame:
        return self.scores(rows).assign(**{_OWN_LABEL: self.labels(rows).iloc[:, 0]})


@dataclass(frozen=True, eq=False)
class _Explained:
    output: Output
    reading: Reading

    def __call__(self, rows: Table) -> Floats:
        frame = self.output(rows)
        if lacking := [name for name in self.reading.columns if name not in frame]:
            raise UnsupportedModelError(
                f"The model returns the column {lacking[0]!r} for some rows and not for others. "
                "Make it return the same columns on every call."
            )
        return self.reading(frame)


@dataclass(frozen=True, eq=False)
class _OwnClasses:
    output: Output
    label: LabelColumn

    def __call__(self, rows: Table) -> Floats:
        return self.label.indices(self.output(rows))[:, None].astype(np.float64)
