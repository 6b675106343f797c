"""Text for a model that does not list its categories, such as CatBoost or a black box.

In a file, " Husband" may be what the model learnt, or "Husband" with a stray space. An empty cell
may be a missing value, or the category "". So the model is asked: it has learnt a spelling if it
predicts differently for it than for text that it cannot have seen.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype

from mlflow_shapalign.data import Dataset, Table
from mlflow_shapalign.datafile.names import folded
from mlflow_shapalign.datafile.values import BOOLEANS
from mlflow_shapalign.errors import ShapAlignError
from mlflow_shapalign.models.read import MatchedModel
from mlflow_shapalign.models.safe_call import safe_call

logger = logging.getLogger("mlflow.shapalign")

Spelling = Callable[[pd.Series], pd.Series]
Reader = Callable[[Dataset], MatchedModel]  # matches the model to a dataset, or raises

_UNSEEN = "text that no model has seen"
_ROWS = 200


def as_learnt(read: Reader, dataset: Dataset) -> Dataset:
    """The dataset with its labels and its plain text spelt as the model knows them."""
    # Columns whose categories the model lists have the category dtype by now.
    columns = [name for name, values in dataset.X.data.items() if _is_text(values)]
    labels = [dataset.y]
    if dataset.y is not None:
        tidy = pd.DataFrame({name: _tidy(written) for name, written in dataset.y.items()})
        labels += [] if tidy.equals(dataset.y) else [tidy]
    if not columns and len(labels) == 1:
        return dataset
    # While one column is tried, the others need some spelling that the model accepts.
    for spelling, y in product((_as_written, _blank_as_text, _tidy), labels):
        start = _respelt(dataset, dict.fromkeys(columns, spelling))
        if matched := _accepted(read, replace(start, y=y)):
            chosen = {
                name: _Trial.about(name, dataset.X.data[name], matched).best_spelling()
                for name in columns
                if name in matched.rows.names
            }
            return replace(_respelt(dataset, chosen), y=y)
    return dataset  # the analysis will say what is wrong with it


@dataclass(frozen=True)
class _Trial:
    """A few rows, in which one column is spelt in several ways."""

    name: str
    written: pd.Series
    rows: Table
    matched: MatchedModel

    @classmethod
    def about(cls, name: str, written: pd.Series, matched: MatchedModel) -> "_Trial":
        each_value = np.flatnonzero(~written.duplicated())[:_ROWS]
        spread = np.linspace(0, len(written) - 1, _ROWS).astype(int)
        chosen = np.union1d(each_value, spread)
        return cls(name, written.iloc[chosen], matched.rows.take(chosen), matched)

    def best_spelling(self) -> Spelling:
        """The one that the model knows in the most rows. In a tie, the one nearest the file's."""
        unseen = self._outputs(pd.Series(_UNSEEN, self.written.index, dtype=object))

        def known(spelling: Spelling) -> NDArray[np.bool_]:
            outputs = self._outputs(spelling(self.written))
            if outputs is None or unseen is None:  # a model may refuse what it does not know
                return np.full(len(self.written), outputs is not None)
            return (outputs != unseen).any(axis=1)

        # A model that has its own answer to a missing value keeps getting one.
        blank, base = self.written.isna().to_numpy(), _as_written
        if blank.any() and not known(base)[blank].any() and known(_blank_as_text)[blank].any():
            base = _blank_as_text
        spellings: list[Spelling] = [base]
        if not known(base).all():
            spellings += [partial(_respell_after, base, other) for other in _OTHER_SPELLINGS]
        counts = [known(spelling).sum() for spelling in spellings]
        if not max(counts) and self._outputs(self.written) is not None:
            logger.warning(
                "The model reacts to no value of the column %r. Either it does not use the "
                "column, or the file does not spell the values as they were in training.",
                self.name,
            )
        if best := int(np.argmax(counts)):
            logger.warning("The column %r was respelt to match what the model knows.", self.name)
        return spellings[best]

    def _outputs(self, values: pd.Series) -> NDArray[Any] | None:
        rows = replace(self.rows, data=self.rows.data.assign(**{self.name: values}))
        with suppress(ShapAlignError), safe_call():
            return self.matched.model.output(rows)
        return None


def _accepted(read: Reader, dataset: Dataset) -> MatchedModel | None:
    with suppress(ShapAlignError), safe_call():
        matched = read(replace(dataset, background=None))
        matched.model.output(matched.rows.take(slice(_ROWS)))
        return matched
    return None


def _respelt(dataset: Dataset, spellings: dict[str, Spelling]) -> Dataset:
    def respelt(table: Table) -> Table:
        found = {
            name: one(table.data[name]) for name, one in spellings.items() if name in table.data
        }
        return replace(table, data=table.data.assign(**found))

    background = dataset.background and respelt(dataset.background)
    return replace(dataset, X=respelt(dataset.X), background=background)


def _is_text(values: pd.Series) -> bool:
    return bool(infer_dtype(values) == "string")


def _as_written(values: pd.Series) -> pd.Series:
    return values


def _blank_as_text(values: pd.Series) -> pd.Series:
    return values.where(values.notna(), "")


def _tidy(values: pd.Series) -> pd.Series:
    """Without outer spaces, with one plain space between words, and with composed accents."""
    if not _is_text(values):
        return values
    tidy = {text: " ".join(normalize("NFC", text).split()) for text in values.dropna().unique()}
    return values.map(tidy).astype(values.dtype)


def _commonest(values: pd.Series) -> pd.Series:
    """Of values that differ only in letter case or spaces, the most frequent."""
    rarest_first = values.value_counts(ascending=True).index
    commonest = {folded(text): text for text in rarest_first}
    return values.map({text: commonest[folded(text)] for text in rarest_first})


def _as_booleans(values: pd.Series) -> pd.Series:
    return values.map(lambda value: BOOLEANS.get(str(value).strip().lower(), value))


def _respell_after(first: Spelling, second: Spelling, values: pd.Series) -> pd.Series:
    values = first(values)
    return second(values) if _is_text(values) else values  # a background may hold no text


_OTHER_SPELLINGS: tuple[Spelling, ...] = (
    _tidy,
    _commonest,
    _as_booleans,
    lambda values: _tidy(values).str.lower(),
    lambda values: _tidy(values).str.upper(),
    lambda values: _tidy(values).str.title(),
    lambda values: " " + _tidy(values),  # what pandas reads from a file with ", " between cells
)
