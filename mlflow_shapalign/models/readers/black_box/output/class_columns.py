"""Reading an output that has one column for each class."""

import re
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from mlflow_shapalign.data import Floats, Indices
from mlflow_shapalign.errors import SettingsError, listed
from mlflow_shapalign.models.readers.black_box.estimator import DECISION_SCORE
from mlflow_shapalign.models.readers.black_box.output import names
from mlflow_shapalign.models.readers.black_box.output.label_columns import find_label, holds_codes
from mlflow_shapalign.models.readers.black_box.output.reading import (
    LabelColumn,
    OutputSample,
    Reading,
    are_shares,
    cells,
    class_indices,
    whole_of,
)

# The gain in correlation per class that shows another order of the columns to be right:
_CLEARLY_BY_OWN_LABEL = 0.5  # with the model's own label
_CLEARLY_BY_Y = 5.0  # with y, over sqrt(rows); this is 2.5 standard errors

ColumnOf = dict[Any, str]  # by class


def read_class_columns(sample: OutputSample, numbers: list[str]) -> Reading | None:
    """Match columns to classes by the setting, by name, by the model's own label, or by order."""
    column_of = _as_chosen(sample) or _by_name(sample, numbers)
    columns = list(column_of.values()) if column_of else _unnamed_block(sample, numbers)
    if not columns:
        return None
    column_of = column_of or _by_target_name(sample, columns)
    columns = list(column_of.values()) if column_of else columns
    classes = list(column_of or _classes_in_order(sample, columns))
    label = _label_beside(sample, columns, classes)
    values = cells(sample.frame, columns)
    own = None
    if label:
        own = better_order(values, label.indices(sample.frame), _CLEARLY_BY_OWN_LABEL)
    if label and own is not None and not sample.chosen:
        if column_of or len(classes) - sample.frame[label.name].nunique() > 1:
            doubt = f"their names or order contradict its own {label.name!r}"
            raise names.ambiguous(doubt, columns, classes=True)
        columns = [columns[position] for position in own]
    elif not column_of and not (label and sample.frame[label.name].nunique() > 1):
        _check_order(sample, columns, classes)
    return _reading(sample, columns, classes, label)


def better_order(scores: Floats, indices: Indices, least_gain: float) -> Indices | None:
    """The column of each class, if another order fits the rows' class `indices` clearly better."""
    correlations = _correlations(scores, indices)
    unmoved = np.arange(scores.shape[1])
    _, order = linear_sum_assignment(correlations + 1e-9 * np.eye(len(unmoved)), maximize=True)
    gain = correlations[unmoved, order].sum() - correlations.trace()
    return order if gain > least_gain * (order != unmoved).sum() > 0 else None


def check_against_labels(
    sample: OutputSample, scores: Floats, classes: list[Any], columns: list[str]
) -> None:
    """Refuse an assumed order of the classes that y contradicts. It is never changed to fit y.

    The model may have been trained on the wrong labels, and that must show in its analysis.
    """
    scores, indices, noise = _labelled(sample, scores, classes)
    if len(indices) and better_order(scores, indices, noise) is not None:
        doubt = "does not say which class is which. Read in sorted order, the classes contradict y"
        raise names.ambiguous(doubt, columns, classes=True)


def _as_chosen(sample: OutputSample) -> ColumnOf | None:
    chosen = {label: column for column, label in sample.chosen.items() if label is not None}
    if len(chosen) < 2:
        return None
    by_text = {names.text(label): label for label in chosen}
    if lacking := [c for c in sample.classes or () if names.text(c) not in by_text]:
        raise SettingsError(
            "The setting output_columns needs a column for every class.",
            detail=f"It has none for {listed(lacking)}.",
        )
    known = {c: chosen.pop(by_text[names.text(c)]) for c in sample.classes or ()}
    return known | chosen


def _by_name(sample: OutputSample, numbers: list[str]) -> ColumnOf | None:
    frame, classes = sample.frame, sample.classes
    if not classes:
        return None
    probabilities, scores = [], []
    for family in names.families(numbers, classes):
        known = {label: family[label] for label in classes}
        whole = next((f for f in (known, family) if whole_of(cells(frame, [*f.values()]))), None)
        if whole:
            probabilities.append(whole)
        elif len(classes) > 1:
            scores.append(known)
    found = {tuple(family.values()): family for family in probabilities or scores}
    # Bare numbers are an array's positions, and name no class.
    numbered = all(column.isdigit() for column in numbers) and not _are_digits(classes)
    if not found or numbered or (sample.states_classes and len(numbers) != len(classes)):
        return None
    if len(found) > 1:
        raise names.ambiguous("several sets of them name the classes", numbers, classes=True)
    (family,) = found.values()
    if not probabilities and len(set(numbers) - set(family.values())) and not _is_text(classes):
        return None  # such as the lags 1, 2 and 3 beside a forecast of a count
    if len(family) == len(classes):
        return family
    extra = {int(k) if str(k).isdigit() and not _is_text(classes) else k: k for k in family}
    return {k: family[extra[k]] for k in sorted(extra, key=lambda k: (isinstance(k, str), k))}


def _unnamed_block(sample: OutputSample, numbers: list[str]) -> list[str]:
    """Columns that add up to one, or else a score for each class. In the order of their numbers."""
    frame, classes = sample.frame, sample.classes
    stems: dict[str, list[str]] = {}
    for column in numbers:
        stems.setdefault(re.sub(r"\d+", "", column), []).append(column)
    shares = [column for column in numbers if are_shares(cells(frame, [column]))]
    all_but_one = [[c for c in shares if c != left_out] for left_out in shares[:20]]
    groups = [*stems.values(), numbers, shares, *all_but_one]
    block = next((g for g in groups if g and whole_of(cells(frame, g))), [])
    if not block and classes and len(numbers) == len(classes) > 1:
        says_so = sample.method != "predict" and sample.states_classes
        alike = len(stems) == 1 or (_is_text(classes) and len(classes) > 2)
        if says_so or (alike and _compete(cells(frame, numbers), classes)):
            block = numbers
    if classes is None and len(block) == 2:
        block = list(next(names.families(block, ["no", "yes"]), dict(enumerate(block))).values())
    if sample.chosen or not _are_numbered(block):
        return block
    return sorted(block, key=lambda column: [int(n) for n in re.findall(r"\d+", column)])


def _compete(values: Floats, classes: list[Any]) -> bool:
    """Whether these can be scores of classes. Labels are whole, and quantiles keep their order."""
    is_label = (values == values.round()).all(axis=0).any()
    in_order = len(classes) > 2 and len(np.unique(values.argmax(axis=1))) == 1
    return not is_label and (_is_text(classes) or not in_order)


def _by_target_name(sample: OutputSample, columns: list[str]) -> ColumnOf | None:
    """For 0 and 1, "churn" is 1 beside "not_churn", and beside "stay" if y is called "churn"."""
    classes = sample.classes or []
    if len(columns) != 2 or len(classes) != 2 or not names.has_usual_order(classes):
        return None
    target = set() if sample.y is None else set(names.words(sample.y.columns[0]))
    first, second = (set(names.words(column)) for column in columns)
    for positive, negative, order in ((second, first, columns), (first, second, columns[::-1])):
        negated = negative - positive <= names.NEGATIONS and positive < negative
        named = (positive - negative) & target and not positive & names.NEGATIONS
        if (negated or named) and not _are_numbered(columns):
            return dict(zip(classes, order, strict=True))
    return None


def _classes_in_order(sample: OutputSample, columns: list[str]) -> list[Any]:
    classes, count = sample.classes, len(columns)
    if classes is None:
        return list(columns)
    if len(classes) == count:
        return classes
    if count == 2 and len(classes) == 1 and (pair := names.usual_pair(classes[0])):
        return pair
    for first in (0, 1):
        if set(classes) <= set(range(first, first + count)):
            return list(range(first, first + count))
    found = find_label(sample, [name for name in sample.frame if name not in columns])
    if found and len(found[1]) == count:
        return found[1]
    doubt = f"y has {len(classes):,} classes for these {count:,} probabilities"
    raise names.ambiguous(doubt, columns, classes=True)


def _label_beside(
    sample: OutputSample, columns: list[str], classes: list[Any]
) -> LabelColumn | None:
    if sample.classes is None:
        return None
    beside = [name for name in sample.frame if name not in columns]
    found = find_label(sample.with_classes(classes), beside)
    if found and holds_codes(found[0], classes):  # they count the columns, and name no class
        return found[0] if _are_numbered(columns) else None
    return found[0] if found else None


def _check_order(sample: OutputSample, columns: list[str], classes: list[Any]) -> None:
    """The classes were assumed to be in sorted order. Refuse where y does not bear that out."""
    if sample.chosen or sample.states_classes or sample.classes is None:
        return
    values = cells(sample.frame, columns)
    if not _are_numbered(columns):
        scores, indices, noise = _labelled(sample, values, classes)
        # With two classes a fit to y proves nothing: the labels may have been inverted in training.
        fit = len(classes) > 2 and len(indices) and _correlations(scores, indices).diagonal().mean()
        if fit < noise / 2:
            doubt = "their names are not the classes in y"
            raise names.ambiguous(doubt, columns, classes=True)
    if not (_are_numbered(columns) and names.has_usual_order(classes)) or (
        len(classes) > len(sample.classes)
    ):
        check_against_labels(sample, values, classes, columns)


def _reading(
    sample: OutputSample, columns: list[str], classes: list[Any], label: LabelColumn | None
) -> Reading:
    values = cells(sample.frame, columns)
    whole = whole_of(values) or float(are_shares(values))
    if sample.method == "decision_function" or not whole:
        lead = np.array([[-1.0], [1.0]]) if len(columns) == 2 else None
        return Reading(tuple(columns), [classes], label, lead, fields=DECISION_SCORE)
    explained = columns[1:] if len(columns) == 2 else columns
    weights = None if whole == 1 else np.eye(len(explained)) / whole
    return Reading(tuple(explained), [classes], label, weights)


def _labelled(
    sample: OutputSample, scores: Floats, classes: list[Any]
) -> tuple[Floats, Indices, float]:
    """The scores and class indices of the rows with a label, and the gain that chance may give."""
    indices = np.full(len(scores), -1)
    if sample.y is not None:
        indices = class_indices(sample.y.iloc[:, 0], classes)
    known = indices >= 0
    return scores[known], indices[known], _CLEARLY_BY_Y / np.sqrt(max(int(known.sum()), 1))


def _correlations(scores: Floats, indices: Indices) -> Floats:
    """(classes, columns) between being of a class and a column's score. 0 for a constant."""

    def standardised(values: Floats) -> Floats:
        spread = values.std(axis=0)
        return (values - values.mean(axis=0)) / np.where(spread > 1e-12, spread, np.inf)

    is_class = (indices[:, None] == np.arange(scores.shape[1])).astype(np.float64)
    return standardised(is_class).T @ standardised(np.nan_to_num(scores)) / len(scores)


def _are_numbered(columns: list[str]) -> bool:
    return len({re.sub(r"\d+", "", column) for column in columns}) == 1


def _are_digits(classes: list[Any]) -> bool:
    return all(isinstance(label, str) and label.isdigit() for label in classes)


def _is_text(classes: list[Any]) -> bool:
    return any(isinstance(label, str) for label in classes)
