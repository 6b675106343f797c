"""What a model knows of its input columns, and matching the user's table against that."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from mlflow_shapalign.data import Indices, Table
from mlflow_shapalign.errors import DataError, listed, suggestion

Kind = Literal["numeric", "categorical", "unknown"]


@dataclass(frozen=True)
class Column:
    """One input column of a model."""

    name: str  # as the model holds it
    kind: Kind = "unknown"
    categories: tuple[Any, ...] | None = None  # of a categorical column, where the model has them
    # How the library rewrites a name that it is given.
    respell: Callable[[str], str] = field(default=str, repr=False, compare=False)


@dataclass(frozen=True)
class Inputs:
    """A model's input columns. Without names it reads them by position."""

    count: int | None = None
    columns: tuple[Column, ...] | None = None

    @classmethod
    def named(cls, columns: Iterable[Column]) -> "Inputs":
        columns = tuple(columns)
        return cls(len(columns), columns)


def find(columns: Sequence[Column], names: Sequence[str], role: str = "X") -> list[str]:
    """For each of the model's columns, the one of `names` that it means.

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


def match(table: Table, inputs: Inputs, role: str = "X") -> tuple[Table, Indices]:
    """The model's features in the user's order, and where each column of the model is in them."""
    if inputs.columns and has_names(table):
        wanted = find(inputs.columns, table.names, role)
        kept = set(wanted)
        table = table.select([name for name in table.names if name in kept])
        return table, pd.Index(table.names).get_indexer(wanted)
    width = len(table.names)
    if inputs.count not in (None, width):
        raise DataError(
            f"The model takes {inputs.count:,} columns, but {role} has {width:,}, and one of the "
            "two has no column names to match by. Pass the training columns, in their order."
        )
    if inputs.columns:
        table = replace(table, names=tuple(column.name for column in inputs.columns))
    return table, np.arange(width)


def has_names(table: Table) -> bool:
    """False for arrays, and for a DataFrame that was made from one and only counts its columns."""
    return table.is_frame and not table.data.columns.equals(pd.RangeIndex(len(table.names)))


def in_the_form_of(rows: Table, other: Table, role: str) -> Table:
    """The other table with the columns of `rows`, in the same kind of container."""
    if has_names(other) and has_names(rows):
        other = other.select(find([Column(name) for name in rows.names], other.names, role))
    elif len(other.names) != len(rows.names):
        raise DataError(
            f"{role} has {len(other.names):,} columns, but X has {len(rows.names):,}. "
            "Pass both with the same columns."
        )
    if rows.is_frame:
        data = other.data if other.is_frame else other.frame()
        if not data.columns.equals(rows.data.columns):
            data = data.set_axis(rows.data.columns, axis=1)
    elif sparse.issparse(rows.data):
        data = other.data if sparse.issparse(other.data) else sparse.csr_matrix(_array(other))
    else:
        data = _array(other)
    return Table(data, rows.names)


def _array(table: Table) -> Any:
    return table.data.toarray() if sparse.issparse(table.data) else np.asarray(table.data)
