"""Whatever a model returns, as a DataFrame with one value in each cell."""

from collections.abc import Callable, Iterator, Mapping, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype
from scipy import sparse

from mlflow_shapalign.data import Table
from mlflow_shapalign.errors import UnsupportedModelError
from mlflow_shapalign.models.readers.black_box.estimator import check_one_per_row
from mlflow_shapalign.models.safe_call import safe_call

_Named = Iterator[tuple[str, pd.Series]]


@dataclass(frozen=True, eq=False)
class Call:
    """A prediction method whose result is flattened.

    Nested parts are named by their path, so `{"p": matrix}` gives the columns `p_0`, `p_1`, ...
    Columns without a name are numbered from 0.
    """

    predict: Callable[[Table], Any]

    def __call__(self, rows: Table) -> pd.DataFrame:
        with safe_call():
            found = list(_columns(self.predict(rows), "", len(rows)))
        # Beside its predictions, a dict may hold facts about the model, such as its classes.
        per_row = [(name, column) for name, column in found if len(column) == len(rows)]
        if not per_row:
            check_one_per_row(len(found[0][1]) if found else 0, rows)
        columns: dict[str, pd.Series] = {}
        for position, (name, column) in enumerate(per_row):
            own = f"{name}_{position}" if name in columns else name or "0"
            columns[own] = column.reset_index(drop=True).infer_objects()
        return pd.DataFrame(columns)


def number_columns(frame: pd.DataFrame) -> list[str]:
    return [
        name
        for name, dtype in frame.dtypes.items()
        if is_numeric_dtype(dtype) and not is_bool_dtype(dtype)
    ]


def without_inputs(frame: pd.DataFrame, rows: Table) -> pd.DataFrame:
    """Drop the inputs that a model returns beside its prediction."""
    echoed = [name for name in frame if name in rows.names]
    width = len(rows.names)
    if not echoed and frame.shape[1] > width:  # an array with the inputs at either end
        given = rows.frame().reset_index(drop=True)
        for end in (frame.columns[:width], frame.columns[-width:]):
            if all(map(is_copy, (frame[name] for name in end), (c for _, c in given.items()))):
                echoed = list(end)
    elif len(echoed) == frame.shape[1]:  # the prediction is named after an input
        given = rows.select(echoed).frame().reset_index(drop=True)
        echoed = [name for name in echoed if is_copy(frame[name], given[name])]
    return frame.drop(columns=echoed) if len(echoed) < frame.shape[1] else frame


def is_copy(first: pd.Series, second: pd.Series) -> bool:
    if is_numeric_dtype(first) and is_numeric_dtype(second):
        one, other = (column.to_numpy("f8", na_value=np.nan) for column in (first, second))
        return np.allclose(one, other, equal_nan=True)
    return first.dropna().tolist() == second.dropna().tolist()


def _columns(output: Any, path: str, rows: int) -> _Named:
    if hasattr(output, "to_pandas"):
        output = output.to_pandas()
    if isinstance(output, tuple) and any(map(_is_nested, output)):
        output = output._asdict() if hasattr(output, "_asdict") else dict(enumerate(output))
    if isinstance(output, Mapping):
        yield from _of_mapping(output, path, rows)
    elif isinstance(output, pd.DataFrame):
        for label, column in output.items():
            yield from _of_series(column, _joined(path, label), rows)
    elif isinstance(output, pd.Series):
        yield from _of_series(output, path or _joined("", output.name or ""), rows)
    elif isinstance(output, list | tuple):
        yield from _of_series(pd.Series(output), path, rows)
    else:
        array = output.toarray() if sparse.issparse(output) else np.asarray(output)
        yield from _of_array(array, path, rows)


def _of_mapping(output: Mapping[Any, Any], path: str, rows: int) -> _Named:
    nested = {key: value for key, value in output.items() if _is_nested(value)}
    if not nested:  # from each row's index label to its value, as `Series.to_dict` gives
        yield path, pd.Series(list(output.values()))
    for key, value in nested.items():
        yield from _columns(value, _joined(path, key), rows)


def _of_series(column: pd.Series, path: str, rows: int) -> _Named:
    first: Any = column.iloc[0] if column.dtype == object and len(column) else None
    if hasattr(first, "model_dump"):  # pydantic records
        yield from _columns([record.model_dump() for record in column], path, rows)
    elif _is_nested(first) and len(first):
        cells = pd.DataFrame(column.tolist())
        if list(cells.columns) == [0]:
            yield from _of_series(cells[0], path, rows)
        else:
            yield from _columns(cells, path, rows)
    else:
        yield path, column


def _of_array(array: Any, path: str, rows: int) -> _Named:
    if array.ndim not in (1, 2):
        raise UnsupportedModelError(
            f"The model returns an array of shape {array.shape}, not a prediction per row."
        )
    if array.shape[1:] in ((), (1,)) and not array.dtype.names:
        return _of_series(pd.Series(array.ravel()), path, rows)
    return _columns(pd.DataFrame(array), path, rows)


def _is_nested(value: Any) -> bool:
    is_sized = isinstance(value, Sized) and getattr(value, "ndim", 1) > 0
    return is_sized and not isinstance(value, str | bytes)


def _joined(path: str, label: Any) -> str:
    parts = label if isinstance(label, tuple) else (label,)
    return "_".join(filter(None, map(str, (path, *parts))))
