"""What the names of a model's output columns say about their meaning."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from mlflow_shapalign.errors import SettingsError, UnsupportedModelError, listed, suggestion

PREDICTION_WORDS = frozenset(
    ("class", "estimate", "estimated", "forecast", "hat", "label", "labels", "mean", "output",
     "pred", "predict", "predicted", "prediction", "predictions", "preds", "value", "y", "yhat")
)  # fmt: skip
PROBABILITY_WORDS = frozenset(
    ("confidence", "p", "prob", "proba", "probabilities", "probability", "probs", "score", "scores")
)
# These turn the name of a prediction into the name of something about it.
QUALIFIERS = frozenset(
    ("bound", "date", "err", "error", "hi", "high", "id", "interval", "lo", "log", "low", "lower",
     "max", "min", "ms", "rank", "sd", "se", "std", "time", "upper", "var", "variance", "version")
)  # fmt: skip
NEGATIONS = frozenset(("no", "non", "not", "neg", "negative"))
# The usual spellings of a negative and a positive class.
_PAIRS = (
    ("0", "1"), ("false", "true"), ("no", "yes"), ("negative", "positive"), ("neg", "pos"),
    ("n", "y"), ("-1", "1"),
)  # fmt: skip


def text(label: Any) -> str:
    """One spelling for 1, 1.0 and "1", or for "Not Fraud" and "not_fraud"."""
    spaced = re.sub(r"[\s_]+|(?<=[a-z])-(?=[a-z])", " ", str(label).casefold())
    return spaced.strip().removesuffix(".0")


def words(name: Any) -> list[str]:
    """The words of a name, in lower case.

    >>> words("predictedPrice_p90")
    ['predicted', 'price', 'p', '90']
    """
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).casefold())


def spellings(classes: Sequence[Any]) -> list[tuple[str, ...]]:
    """The ways to write these classes: their own, and for no and yes also 0 and 1, and so on."""
    own = tuple(map(text, classes))
    if own in _PAIRS:
        return [own, *_PAIRS]
    return [own, *(pair[::-1] for pair in _PAIRS)] if own[::-1] in _PAIRS else [own]


def has_usual_order(classes: Sequence[Any]) -> bool:
    """Whether everyone orders these classes alike, as they do numbers, or no and yes."""
    return tuple(map(text, classes)) in _PAIRS or not any(isinstance(c, str) for c in classes)


def usual_pair(label: Any) -> list[Any] | None:
    """The negative and the positive class, where this label is one of a usual pair."""
    pair = next((pair for pair in _PAIRS if text(label) in pair), None)
    return pair and [label if text(label) == name else name for name in pair]


def families(columns: Sequence[str], labels: Sequence[Any]) -> Iterator[dict[Any, str]]:
    """Sets of columns that name each label between the same prefix and suffix.

    Other columns with that prefix and suffix follow, under what stands in the label's place.

    >>> list(families(["id", "P(Dog)", "P(Cat)", "P(Eel)"], ["cat", "dog"]))
    [{'cat': 'P(Cat)', 'dog': 'P(Dog)', 'eel': 'P(Eel)'}]
    """
    by_text = {text(column): column for column in columns}
    for spelling in dict.fromkeys(spellings(labels)):
        for name in by_text:
            for found in re.finditer(re.escape(spelling[0]), name):
                prefix, suffix = name[: found.start()], name[found.end() :]
                alike = {
                    other.removeprefix(prefix).removesuffix(suffix): column
                    for other, column in by_text.items()
                    if other.startswith(prefix) and other.endswith(suffix)
                }
                if len(set(spelling)) == len(labels) and set(spelling) <= set(alike):
                    yield dict(zip(labels, map(alike.pop, spelling), strict=True)) | alike


def named_in(column: str, labels: Sequence[Any]) -> int | None:
    """The position of the one label that the column's name holds. "no churn" beats "churn"."""
    name = f" {' '.join(words(column))} "
    # A digit names a class in "p_1", but not in "output_0", and nor does the y of "y_score".
    takes_digits = bool(set(words(column)) & {*PROBABILITY_WORDS, "class"})
    for number, spelling in enumerate(spellings(labels)):
        found = {
            position: own
            for position, own in enumerate(" ".join(words(label)) for label in spelling)
            if f" {own} " in name and (takes_digits if own.isdigit() else own != "y" or not number)
        }
        longest = [p for p, own in found.items() if all(other in own for other in found.values())]
        if len(longest) == 1:
            negated = set(words(column)) & NEGATIONS - set(found[longest[0]].split())
            return None if negated else longest[0]
    return None


def chosen_columns(output: Sequence[str], columns: Sequence[str]) -> dict[str, str | None]:
    """The columns that `output_columns` names, each with any class or target before its "="."""
    chosen: dict[str, str | None] = {}
    for entry in output:
        ends = [column for column in columns if entry.endswith(f"={column}")]
        if entry in columns:
            chosen[entry] = None
        elif ends:
            column = max(ends, key=len)
            chosen[column] = entry.removesuffix(f"={column}")
        else:
            raise SettingsError(
                f"The setting output_columns names {entry!r}, but the model returns no such column."
                f"{suggestion(entry, columns)} It returns {listed(columns)}."
            )
    if len({label is None for label in chosen.values()}) > 1:
        raise SettingsError(
            "In the setting output_columns, give a class for every column or for none."
        )
    return chosen


def ambiguous(doubt: str, columns: Sequence[str], *, classes: bool) -> UnsupportedModelError:
    """The refusal to guess. `doubt` ends the sentence "The model returns ..., and"."""
    how = f"output_columns={columns[-1]!r}, or one column for each column of y"
    if classes:
        how = (
            f"output_columns='CLASS={columns[-1]}' for the probability of a class (with more "
            "than two classes, one entry for each), or the name of a column of predicted labels"
        )
    return UnsupportedModelError(
        f"The model returns the column{'s' * (len(columns) > 1)} {listed(columns, 20)}, and "
        f"{doubt}. Say what to explain with the setting output_columns, such as {how}."
    )
