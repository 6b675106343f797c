"""Reading a classifier's output that has a single score, a predicted label, or both."""

from dataclasses import replace
from typing import Any

import numpy as np
from pandas.api.types import is_numeric_dtype

from mlflow_shapalign.data import Floats, Indices
from mlflow_shapalign.errors import SettingsError, listed
from mlflow_shapalign.models.readers.black_box.estimator import DECISION_SCORE
from mlflow_shapalign.models.readers.black_box.output import names
from mlflow_shapalign.models.readers.black_box.output.class_columns import check_against_labels
from mlflow_shapalign.models.readers.black_box.output.label_columns import (
    are_bands,
    find_label,
    holds_codes,
)
from mlflow_shapalign.models.readers.black_box.output.reading import (
    LabelColumn,
    OutputSample,
    Reading,
    are_shares,
    cells,
    class_indices,
)

# Business rules may override a label, so this share of pairs of rows may go against the score.
_MOST_EXCEPTIONS = 0.1
_MANY_VALUES = 20
# A regressor on 0 and 1 has at most this share of its predictions below -0.5 or above 1.5.
_MOST_FAR_PREDICTIONS = 0.2


def read_score_column(sample: OutputSample, numbers: list[str]) -> Reading | None:
    """None if the output is better read as quantities."""
    frame, chosen = sample.frame, sample.chosen
    found = find_label(sample, [name for name in frame if chosen.get(name) is None])
    label, classes = found or (None, sample.classes or [])
    scores = [name for name in numbers if not label or name != label.name]
    scores = [n for n in scores if frame[n].nunique() > 1 or n in chosen or frame.shape[1] == 1]
    if len(scores) == 1 and (stated := chosen.get(scores[0])) is not None:
        return _of_stated_class(sample, scores[0], stated, classes, label)
    if not label:
        return _without_label(sample, scores, classes) if len(classes) == 2 else None
    if sample.y is None and scores and not any(_whole(n, cells(frame, [n])) for n in scores):
        return None  # without y, a number such as a price is explained and not its band
    reading = _beside_label(sample, scores, classes, label) if len(classes) == 2 else None
    if not reading and _are_quantities(sample, scores, label):
        return None
    reading = reading or Reading.of_labels(label, classes)
    if holds_codes(label, classes) and sample.y is not None and not sample.states_classes:
        predicted = np.eye(len(classes))[label.indices(frame)]
        check_against_labels(sample, predicted, classes, [label.name])
    return reading


def _of_stated_class(
    sample: OutputSample, column: str, stated: str, classes: list[Any], label: LabelColumn | None
) -> Reading | None:
    if sample.y is None:
        return _of_class(sample, column, 1, [f"not {stated}", stated], None)
    if not classes or names.text(stated) == names.text(sample.y.columns[0]):
        return None  # it names the target
    spelt = [names.text(one) for one in classes]
    if len(classes) != 2 or names.text(stated) not in spelt:
        raise SettingsError(
            "In output_columns, name one of two classes, or give a column for every class.",
            detail=f"The classes are {listed(classes)}.",
        )
    return _of_class(sample, column, spelt.index(names.text(stated)), classes, label)


def _without_label(sample: OutputSample, scores: list[str], classes: list[Any]) -> Reading | None:
    """The score is that of the class in its name, or else of the second class."""
    frame = sample.frame
    shares = [name for name in scores if _whole(name, cells(frame, [name]))]
    shares = [name for name in shares if (frame[name] % 1).any()] or shares  # the rest are flags
    candidates = shares or [name for name in scores if _is_decision_score(sample, name, classes)]
    if not candidates:
        return None
    column = _only(candidates)
    position = names.named_in(column, classes)
    reading = _of_class(sample, column, 1 if position is None else position, classes, None)
    if position is not None or sample.states_classes:
        return reading
    second = reading(frame)
    if not names.has_usual_order(classes) or _may_name_first_class(sample, column):
        check_against_labels(sample, np.hstack([-second, second]), classes, [column])
    if shares and _may_be_confidence(sample, column, second, classes):
        doubt = f"{column!r} may be the confidence in a label that it does not return as y has it"
        raise names.ambiguous(doubt, list(frame.columns), classes=True)
    return reading


def _is_decision_score(sample: OutputSample, column: str, classes: list[Any]) -> bool:
    """Whether a score that is no probability is one of a class, and no regression on 0 and 1."""
    if sample.method == "decision_function" or isinstance(classes[0], str):
        return True
    is_far = (sample.frame[column] - np.mean(classes)).abs() > classes[1] * 1.0 - classes[0]
    is_named = bool(set(names.words(column)) & {"decision", "logit", "logits", "margin", "odds"})
    return is_named or bool(is_far.mean() > _MOST_FAR_PREDICTIONS)


def _may_name_first_class(sample: OutputSample, column: str) -> bool:
    """As "p_no_default" does, or "p_stay" where y is called "churn"."""
    generic = names.PREDICTION_WORDS | names.PROBABILITY_WORDS | {"target", "risk"}
    own = {word for word in names.words(column) if word not in generic and not word.isdigit()}
    target = set() if sample.y is None else set(names.words(sample.y.columns[0]))
    target = {word for word in target - generic if not word.isdigit()}
    return bool(own & names.NEGATIONS or (own and target and not own & target))


def _may_be_confidence(
    sample: OutputSample, column: str, score: Floats, classes: list[Any]
) -> bool:
    frame, words = sample.frame, set(names.words(column))
    if score.min() < 0.5 or frame[column].nunique() == 1 or sample.y is None:
        return False
    texts = [frame[name] for name in frame if not is_numeric_dtype(frame[name])]
    has_label = any(t.map(str).nunique() == 2 and not are_bands(t, frame[column]) for t in texts)
    indices = class_indices(sample.y.iloc[:, 0], classes)
    too_high = (indices >= 0).any() and score.mean() > indices[indices >= 0].mean() + 0.1
    return has_label or "confidence" in words or bool("score" in words and too_high)


def _beside_label(
    sample: OutputSample, scores: list[str], classes: list[Any], label: LabelColumn
) -> Reading | None:
    """The score that explains the model's own label, in the direction that the label shows."""
    frame = sample.frame
    readings = {n: one for n in scores if (one := _fitting_label(sample, n, classes, label))}
    shares = [name for name in readings if are_shares(cells(frame, [name]))]
    if not readings:
        return None
    first, *others = (readings[name] for name in shares or readings)
    if all(np.allclose(first(frame), other(frame), atol=1e-3) for other in others):
        return first
    return readings[_only(shares or list(readings))]


def _fitting_label(
    sample: OutputSample, column: str, classes: list[Any], label: LabelColumn
) -> Reading | None:
    """The reading in which the score rises with the second class of the label, if there is one."""
    score, predicted = cells(sample.frame, [column])[:, 0], label.indices(sample.frame)
    whole = _whole(column, score)
    confidence = Reading((column,), [classes], label, np.array([[1 / (whole or 1)]]))
    confidence = replace(confidence, is_confidence=True)
    over_half = bool(whole and score.min() >= whole / 2)
    named = names.named_in(column, classes)
    if predicted.min() == predicted.max():  # nothing shows which way the score moves the label
        if named is not None:
            return _of_class(sample, column, named, classes, label)
        if over_half:
            return replace(confidence, either_class=True)
        return _of_class(sample, column, 1 - predicted[0], classes, label) if whole else None

    rising = _share_of_pairs_rising(score, predicted)
    is_confidence = whole and _share_of_pairs_rising(confidence(sample.frame)[:, 0], predicted)
    if is_confidence == 1 and named is None:
        # A few confidences may happen to be higher for the second class. Many would not.
        many = min(len(np.unique(score[predicted == k])) for k in (0, 1)) >= _MANY_VALUES
        if rising == 1 and (many or not over_half):
            return _of_class(sample, column, 1, classes, label)
        if rising == 0 and not over_half:
            doubt = f"{column!r} may be the probability of a class, or the confidence in the label"
            raise names.ambiguous(doubt, [label.name, column], classes=True)
        return confidence
    if min(rising, 1 - rising) > (_MOST_EXCEPTIONS if whole else 0):
        return None
    if named is not None and named != round(rising):
        doubt = f"the name of {column!r} contradicts {label.name!r}"
        raise names.ambiguous(doubt, [label.name, column], classes=True)
    return _of_class(sample, column, round(rising), classes, label)


def _of_class(
    sample: OutputSample,
    column: str,
    position: int,
    classes: list[Any],
    label: LabelColumn | None,
) -> Reading:
    """The reading in which the column is the probability or score of the class at `position`."""
    whole = _whole(column, cells(sample.frame, [column]))
    sign = np.array([[1.0 if position else -1.0]])
    if not whole or sample.method == "decision_function":
        return Reading((column,), [classes], label, sign, fields=DECISION_SCORE)
    return Reading((column,), [classes], label, sign / whole, shift=1.0 - position)


def _whole(column: str, score: Floats) -> float | None:
    """1 for a probability, 100 for a percentage, and None for any other score."""
    if are_shares(score):
        return 1.0
    telling = {"pct", "percent", "percentage", *names.PROBABILITY_WORDS} - {"score", "scores"}
    return 100.0 if telling & set(names.words(column)) and are_shares(score, 100) else None


def _only(columns: list[str]) -> str:
    """The one column, or the one that is named as a probability."""
    named = [name for name in columns if names.PROBABILITY_WORDS & set(names.words(name))]
    for found in (columns, named):
        if len(found) == 1:
            return found[0]
    raise names.ambiguous("several of them could be the probability", columns, classes=True)


def _are_quantities(sample: OutputSample, scores: list[str], label: LabelColumn) -> bool:
    """Whether the labels only sort a predicted quantity into bands, or round it."""
    frame = sample.frame
    if not scores or not (sample.classes is None or is_numeric_dtype(frame[label.name])):
        return False
    if sample.y is None and sample.chosen:
        return True
    quantities = [n for n in scores if sample.y is None or not are_shares(cells(frame, [n]))]
    return any(are_bands(frame[label.name], frame[name]) for name in quantities)


def _share_of_pairs_rising(score: Floats, predicted: Indices) -> float:
    """Among pairs of rows with different labels and scores, how often the second class leads."""
    first, second = np.sort(score[predicted == 0]), score[predicted == 1]
    above = np.searchsorted(first, second, "left").sum()
    below = (len(first) - np.searchsorted(first, second, "right")).sum()
    return float(above / (above + below)) if above + below else 0.5
