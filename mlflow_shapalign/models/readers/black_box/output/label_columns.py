"""Finding the output column that holds the predicted class."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_float_dtype, is_numeric_dtype

from mlflow_shapalign.models.readers.black_box.output import names
from mlflow_shapalign.models.readers.black_box.output.reading import (
    LabelColumn,
    OutputSample,
    class_indices,
)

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


def find_label(sample: OutputSample, columns: list[str]) -> Found | None:
    """The one of these columns that holds classes. Of several, the one named as a prediction."""
    frame, chosen = sample.frame, sample.chosen
    found = {name: one for name in columns if (one := _as_labels(name, sample))}
    targets = [] if sample.y is None else names.words(sample.y.columns[0])
    telling = {*names.PREDICTION_WORDS, *targets}
    named = [name for name in found if telling & set(names.words(name))]
    # Any other column of 0 and 1 may be a flag or a version. Text that spells a class is not.
    fitting = [name for name in found if _follows_scores(frame, name)]
    spelt = [name for name in found if not is_numeric_dtype(frame[name])]
    best = [name for name in found if name in chosen] or named or fitting or spelt
    if not best:
        return None
    if len({found[name][0].indices(frame).tobytes() for name in best}) > 1:
        raise names.ambiguous("several of them could be the predicted class", best, classes=True)
    return found[best[0]]


def holds_codes(label: LabelColumn, classes: list[Any]) -> bool:
    """Whether the column numbers classes that have no usual order."""
    return label.spelling == tuple(range(len(classes))) and not names.has_usual_order(classes)


def are_bands(labels: pd.Series, score: pd.Series) -> bool:
    """Whether each label covers a range of the score that no other label reaches into."""
    ranges = score.groupby(labels.to_numpy()).agg(["min", "max"]).sort_values(["min", "max"])
    return bool((ranges["min"].to_numpy()[1:] >= ranges["max"].to_numpy()[:-1]).all())


def _follows_scores(frame: pd.DataFrame, name: str) -> bool:
    """Whether the column can be the decision that the output's scores lead to."""
    labels, scores = frame[name], frame.drop(columns=name).select_dtypes("floating")
    scores = scores.loc[:, scores.nunique() > 1]
    if labels.nunique() == 1:
        return frame.shape[1] == 1
    if scores.shape[1] == 0 or scores.min().min() >= 1 / labels.nunique():  # as confidences are
        return True
    is_largest = (scores.to_numpy().argmax(axis=1) == labels.to_numpy()).all()
    return is_largest or any(are_bands(labels, score) for _, score in scores.items())


def _as_labels(name: str, sample: OutputSample) -> Found | None:
    column, classes = sample.frame[name], sample.classes
    distinct = distinct_labels(column)
    if not distinct or column.hasnans:
        return None
    if classes is None:
        own = _own_classes(column, distinct, sample)
        return (LabelColumn(name, tuple(own)), own) if own else None
    for spelling in (tuple(classes), *names.spellings(classes)):
        if len(classes) > 1 and (class_indices(column, spelling) >= 0).all():
            return LabelColumn(name, spelling), classes
    if isinstance(distinct[0], str) and len(classes) > 1:  # such as "LABEL_0" and "LABEL_1"
        for family in names.families(list(map(str, distinct)), classes):
            if len(family) == len(distinct) == len(classes):
                return LabelColumn(name, tuple(family.values())), classes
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
    fits = fits and len(both) > 1 and not sample.states_classes
    return (LabelColumn(name, tuple(both)), both) if fits else None


def _own_classes(column: pd.Series, distinct: list[Any], sample: OutputSample) -> list[Any] | None:
    """The classes that a column holds, where there are no labels to say."""
    if sample.y is not None:  # the labels are quantities
        return None
    if is_bool_dtype(column):
        return [False, True]
    if is_numeric_dtype(column):
        beside_score = sample.frame.shape[1] > 1 and _is_prediction(column)
        is_label = beside_score and len(distinct) <= _FEW_CLASSES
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
