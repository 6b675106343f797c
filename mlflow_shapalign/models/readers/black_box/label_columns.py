"""Finding the output column that holds the predicted class."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_float_dtype, is_numeric_dtype

from mlflow_shapalign.models.readers.black_box import names
from mlflow_shapalign.models.readers.black_box.reading import Evidence, LabelColumn, class_indices

_FEW_CLASSES = 10
_MOST_GUESSED_CLASSES = 100

Found = tuple[LabelColumn, list[Any]]  # with the classes, which may be more than y holds


def distinct_labels(labels: pd.Series) -> list[Any] | None:
    """The labels in scikit-learn's order, or None if they cannot be classes."""
    try:
        distinct = labels.dropna().drop_duplicates().tolist()
    except TypeError:
        return None
    plain = all(isinstance(label, str) or _is_whole(label) for label in distinct)
    return _in_order(distinct) if plain and 0 < len(distinct) <= _MOST_GUESSED_CLASSES else None


def find_label(evidence: Evidence, columns: list[str]) -> Found | None:
    """The one of these columns that holds classes. Of several, the one named as a prediction."""
    frame, chosen = evidence.frame, evidence.chosen
    found = {name: one for name in columns if (one := _as_labels(name, evidence))}
    targets = [] if evidence.y is None else names.words(evidence.y.columns[0])
    telling = {*names.PREDICTION_WORDS, *targets}
    named = [name for name in found if telling & set(names.words(name))]
    varied = [name for name in found if frame[name].nunique() > 1]
    # A constant beside other columns may be a version or a flag, unless it spells out a class.
    spelt = [name for name in found if evidence.classes and not is_numeric_dtype(frame[name])]
    alone = list(found) if len(columns) == frame.shape[1] == 1 else []
    best = [name for name in found if name in chosen] or named or varied or spelt or alone
    if not best:
        return None
    if len({found[name][0].indices(frame).tobytes() for name in best}) > 1:
        raise names.ambiguous("several of them could be the predicted class", best, classes=True)
    return found[best[0]]


def holds_codes(label: LabelColumn, classes: list[Any]) -> bool:
    """Whether the column numbers classes that have no usual order."""
    return label.spelling == tuple(range(len(classes))) and not names.has_usual_order(classes)


def _as_labels(name: str, evidence: Evidence) -> Found | None:
    column, classes = evidence.frame[name], evidence.classes
    distinct = distinct_labels(column)
    if not distinct or column.hasnans:
        return None
    if classes is None:
        own = _own_classes(column, distinct, evidence)
        return (LabelColumn(name, tuple(own)), own) if own else None
    for spelling in (tuple(classes), *names.spellings(classes)):
        if len(classes) > 1 and (class_indices(column, spelling) >= 0).all():
            return LabelColumn(name, spelling), classes
    if is_bool_dtype(column):
        return (LabelColumn(name, (0, 1)), classes) if len(classes) == 2 else None
    if is_numeric_dtype(column) and isinstance(classes[0], str):
        codes = tuple(range(len(classes)))
        return (LabelColumn(name, codes), classes) if set(distinct) <= set(codes) else None
    # The model may predict a class that these rows lack. Many whole numbers are counts instead.
    new = [distinct[i] for i in np.flatnonzero(class_indices(pd.Series(distinct), classes) < 0)]
    both = _in_order([*classes, *new])
    if is_numeric_dtype(column):
        fits = len(both) <= _FEW_CLASSES and not is_float_dtype(column) and _is_prediction(column)
    else:
        fits = len(new) < len(distinct)
    fits = fits and len(both) > 1 and not evidence.states_classes
    return (LabelColumn(name, tuple(both)), both) if fits else None


def _own_classes(column: pd.Series, distinct: list[Any], evidence: Evidence) -> list[Any] | None:
    """The classes that a column holds, where there are no labels to say."""
    if evidence.y is not None:  # the labels are quantities
        return None
    if is_bool_dtype(column):
        return [False, True]
    if is_numeric_dtype(column):
        beside_score = evidence.frame.shape[1] > 1 and _is_prediction(column)
        is_label = beside_score and not is_float_dtype(column) and len(distinct) <= _FEW_CLASSES
    else:
        is_label = len(distinct) <= max(len(column) // 2, 2)
    if len(distinct) == 1:
        distinct = names.usual_pair(distinct[0]) or distinct
    return distinct if is_label else None


def _is_prediction(column: pd.Series) -> bool:
    return column.name == "0" or bool(names.PREDICTION_WORDS & set(names.words(column.name)))


def _is_whole(label: Any) -> bool:
    return isinstance(label, int | float | np.number | np.bool_) and float(label).is_integer()


def _in_order(labels: list[Any]) -> list[Any]:
    return sorted(labels, key=str if any(isinstance(label, str) for label in labels) else None)
