"""What a model knows of its input columns, and matching the user's table against that."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from mlflow_shapalign.data import Indices, Table
from mlflow_shapalign.errors import DataError, listed, suggestion
from mlflow_shapalign.models.inputs.encoding import check_cells, numbers

Kind = Literal["numeric", "categorical", "unknown"]


@dataclass(frozen=True)
class Column:
    """One input column of a model."""

    name: str  # as the model spells it
    kind: Kind = "unknown"
    categories: tuple[Any, ...] | None = None  # of a categorical column, where the model has them
    required: bool = field(default=True, kw_only=True)  # False if the model ignores it
    # How the library rewrites a name that it is given.
    respell: Callable[[str], str] = field(default=str, repr=False, compare=False)


def with_underscores(name: str) -> str:
    """How LightGBM spells a name, and so any estimator that takes its names from LightGBM."""
    return name.replace(" ", "_")


def are_placeholders(names: Sequence[str]) -> bool:
    """Whether these are the names that LightGBM makes up for an array's columns."""
    return list(names) == [f"Column_{position}" for position in range(len(names))]


@dataclass(frozen=True)
class Inputs:
    """A model's input columns. Without names it reads them by position."""

    count: int | None = None
    columns: tuple[Column, ...] | None = None
    # Reads the categories by column position, for models where that is too slow to do always.
    read_categories: Callable[[], Mapping[int, Sequence[Any]]] = dict

    @classmethod
    def named(cls, columns: Iterable[Column]) -> "Inputs":
        columns = tuple(columns)
        return cls(len(columns), columns)

    def with_categories(self) -> tuple[Column, ...] | None:
        known = self.read_categories()
        return self.columns and tuple(
            replace(column, categories=tuple(known[i])) if i in known else column
            for i, column in enumerate(self.columns)
        )


def find(columns: Sequence[Column], names: Sequence[str], role: str = "X") -> list[str]:
    """For each of the model's columns, the matching one of `names`.

    >>> find([Column("a_b", respell=lambda name: name.replace(" ", "_"))], ["id", "a b"])
    ['a b']
    """
    spellings: dict[str, list[str]] = {}
    for respell in {column.respell for column in columns} - {str}:
        for name in names:
            spellings.setdefault(respell(name), []).append(name)
    spellings |= {name: [name] for name in names}
    if missing := [column.name for column in columns if column.name not in spellings]:
        spare = set(names) - {column.name for column in columns}
        raise DataError(
            f"{role} lacks columns that the model was trained on: {listed(missing)}."
            f"{suggestion(missing[0], sorted(spare))} It has {listed(names)}."
        )
    for column in columns:
        if len(spellings[column.name]) > 1:
            raise DataError(
                f"The model's column {column.name!r} could be any of "
                f"{listed(spellings[column.name])} in {role}. Keep only the one it was trained on."
            )
    return [spellings[column.name][0] for column in columns]


def positions(table: Table, inputs: Inputs, role: str = "X") -> Indices:
    """Where each column of the model is in the table."""
    if inputs.columns and _matches_by_name(table, inputs):
        present = set(table.names)
        wanted = [column for column in inputs.columns if column.required or column.name in present]
        return pd.Index(table.names).get_indexer(find(wanted, table.names, role))
    width = len(table.names)
    if inputs.count not in (None, width):
        raise DataError(
            f"The model takes {inputs.count:,} columns, but {role} has {width:,}, and one of the "
            "two has no column names to match by. Pass the training columns, in their order."
        )
    return np.arange(width)


def match(table: Table, inputs: Inputs) -> tuple[Table, Indices]:
    """The model's features in the user's order, and where each column of the model is in them."""
    kept, order = np.unique(positions(table, inputs), return_inverse=True)
    if inputs.columns and not _matches_by_name(table, inputs):
        return replace(table, names=tuple(column.name for column in inputs.columns)), order
    return Selection(kept, len(table.names))(table), order


def match_background(other: Table, rows: Table, order: Indices, inputs: Inputs) -> Table:
    """The background with the columns of the matched rows, in the same kind of container."""
    width = len(other.names)
    # Labels such as 0, 1, 2 count as names if X has the same ones, perhaps in another order.
    same_names = rows.is_frame and other.is_frame and set(rows.names) == set(other.names)
    if same_names or (_matches_by_name(other, inputs) and (has_names(rows) or inputs.columns)):
        respell = inputs.columns[0].respell if inputs.columns else str
        present = set(other.names)
        own = [name if name in present else respell(name) for name in rows.names]
        other = other.select(
            find([Column(name, respell=respell) for name in own], other.names, "background")
        )
    elif width == len(rows.names):  # an array is in the model's order, as it would be for predict
        other = Selection(np.argsort(order), width)(other)
    else:
        raise DataError(
            f"background has {width:,} columns, but the model takes {len(rows.names):,}. "
            "Pass the training columns, in their order."
        )
    if rows.is_frame:
        data = other.data if other.is_frame else other.frame()
        if not data.columns.equals(rows.data.columns):
            data = data.set_axis(rows.data.columns, axis=1)
        if rows.keeps_index:  # the background's own index is never used, and may be of any type
            data = data.set_axis(rows.data.index.take(np.arange(len(data)) % len(rows)))
    elif rows.is_sparse:
        data = other.data if other.is_sparse else sparse.csr_matrix(numbers(other))
    else:
        data = other.dense()
    return replace(rows, data=data)


@dataclass(frozen=True, eq=False)
class Selection:
    """Takes these columns of a table of this width, in this order."""

    order: Indices
    width: int

    @property
    def is_everything(self) -> bool:
        return np.array_equal(self.order, np.arange(self.width))

    def __call__(self, rows: Table) -> Table:
        return rows if self.is_everything else rows.select([rows.names[i] for i in self.order])


def check_numbers(rows: Table, inputs: Inputs) -> None:
    """Refuse text in a numeric column by name. The library's own error would not name it."""
    numeric = {column.name for column in inputs.columns or () if column.kind == "numeric"}
    if rows.is_frame:
        dtypes = zip(rows.names, rows.data.dtypes, strict=True)
        if suspect := [name for name, dtype in dtypes if name in numeric and dtype.kind in "OU"]:
            check_cells(rows.select(suspect))


def has_names(table: Table) -> bool:
    """False for an array, and for a DataFrame with the default column labels 0, 1, 2, ..."""
    return table.is_frame and not table.data.columns.equals(pd.RangeIndex(len(table.names)))


def _matches_by_name(table: Table, inputs: Inputs) -> bool:
    """Default labels 0, 1, 2, ... count as names only if the model has the same ones."""
    own = {column.name for column in inputs.columns or ()}
    return has_names(table) or bool(table.is_frame and own and own <= set(table.names))
