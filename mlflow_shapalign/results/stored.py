"""The base of every result, and DataFrames as fields that survive a trip through JSON."""

from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator


class Result(BaseModel):
    """Frozen, and equal to another if their stored forms are equal."""

    model_config = ConfigDict(frozen=True)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.model_dump_json() == other.model_dump_json()


class _StoredTable(BaseModel):
    index_name: str | None
    index: list[str] | None
    columns: dict[str, list[Any]]


def _to_stored(table: pd.DataFrame) -> _StoredTable:
    return _StoredTable.model_construct(
        index_name=table.index.name,
        index=table.index.tolist() if table.index.name else None,
        columns={name: column.tolist() for name, column in table.items()},
    )


AS_JSON = PlainSerializer(_to_stored, when_used="json")


def table_with(*required: str) -> PlainValidator:
    """A validator that takes a DataFrame or its stored form, and requires these columns."""

    def read(value: Any) -> pd.DataFrame:
        if not isinstance(value, pd.DataFrame):
            stored = _StoredTable.model_validate(value)
            columns = {
                name: [np.nan if cell is None else cell for cell in cells]
                for name, cells in stored.columns.items()
            }
            index = None if stored.index is None else pd.Index(stored.index, name=stored.index_name)
            value = pd.DataFrame(columns, index=index)
        if missing := [name for name in required if name not in value]:
            raise ValueError(f"the table lacks the columns {missing}")
        return value

    return PlainValidator(read)
