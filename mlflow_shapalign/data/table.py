"""Rows in one of the three forms that model libraries take."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from mlflow_shapalign.data.arrays import Indices
from mlflow_shapalign.errors import DataError, listed


@dataclass(frozen=True)
class Table:
    """Rows as a model takes them: a DataFrame, a 2-D array or a CSR matrix, with column names."""

    data: Any
    names: tuple[str, ...]
    # The package of the user's own table, such as "polars". Pipeline steps may be written for it.
    container: str = "pandas"
    # True for a model that reads the index. Each row then keeps its label, also when it is mixed.
    keeps_index: bool = False

    @classmethod
    def of(cls, rows: Any, role: str = "X") -> Self:
        """Wrap any supported input, without a copy where it already has one of the three forms."""
        container = type(rows).__module__.partition(".")[0]
        if hasattr(rows, "to_pandas"):
            rows = rows.to_pandas()
        if sparse.issparse(rows):
            rows = sparse.csr_matrix(rows)
        elif not isinstance(rows, pd.DataFrame):
            rows = np.asarray(rows)
        if rows.ndim != 2 or 0 in rows.shape:
            raise DataError(
                f"{role} must be a table with rows and columns, but has shape {rows.shape}. "
                "Pass a DataFrame, a 2-D array, a sparse matrix, or a Polars or Arrow table."
            )
        if not isinstance(rows, pd.DataFrame):
            return cls(rows, tuple(f"x{position}" for position in range(rows.shape[1])), container)
        names = tuple(map(str, rows.columns))
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise DataError(f"{role} has several columns named {listed(repeated)}. Rename them.")
        return cls(rows, names, container)

    def __len__(self) -> int:
        return self.data.shape[0]

    @property
    def is_frame(self) -> bool:
        return isinstance(self.data, pd.DataFrame)

    @property
    def is_sparse(self) -> bool:
        return sparse.issparse(self.data)

    def take(self, rows: Indices | slice) -> Self:
        return replace(self, data=self.data.iloc[rows] if self.is_frame else self.data[rows])

    def sample(self, size: int, rng: np.random.Generator) -> Self:
        """At most `size` rows, drawn without replacement."""
        if len(self) <= size:
            return self
        return self.take(np.sort(rng.choice(len(self), size, replace=False)))

    def select(self, names: Sequence[str]) -> Self:
        """These columns, in this order."""
        if tuple(names) == self.names:
            return self
        position = {name: at for at, name in enumerate(self.names)}
        positions = [position[name] for name in names]
        data = self.data.iloc[:, positions] if self.is_frame else self.data[:, positions]
        return replace(self, data=data, names=tuple(names))

    def frame(self) -> pd.DataFrame:
        """A dense DataFrame under `names`. Take a block of rows first."""
        if self.is_frame:
            return self.data.set_axis(self.names, axis=1)
        return pd.DataFrame(self.dense(), columns=self.names).infer_objects()

    def followed_by(self, other: "Table") -> Self:
        """These rows, then those of a table with the same columns."""
        if self.is_sparse:
            return replace(self, data=sparse.vstack([self.data, other.data], format="csr"))
        if not self.is_frame:
            return replace(self, data=np.concatenate([self.data, other.dense()]))
        first, second = self.data, other.frame().set_axis(self.data.columns, axis=1)
        # concat would turn categoricals with different categories into plain objects.
        shared = {
            label: pd.CategoricalDtype(
                dtype.categories.union(second[label].dropna().unique().tolist(), sort=False),
                dtype.ordered,
            )
            for label, dtype in first.dtypes.items()
            if isinstance(dtype, pd.CategoricalDtype) and dtype != second[label].dtype
        }
        parts = [part.astype(shared) if shared else part for part in (first, second)]
        return replace(self, data=pd.concat(parts, ignore_index=not self.keeps_index))

    def indexed(self, data: Any) -> Any:
        """Give a new copy of these rows the index that the model is to see: theirs, or 0, 1, ..."""
        if isinstance(data, pd.DataFrame):
            data.index = self.data.index if self.keeps_index else pd.RangeIndex(len(data))
        return data

    def gather(self, source_rows: Indices, own: Indices | None = None) -> Self:
        """New rows of the same dtypes: row i has column j from row `source_rows[j, i]`.

        It stands for the row `own[i]`, and has its index label if the table `keeps_index`.
        """
        mixed = self._mixed(source_rows)
        if self.keeps_index:
            assert own is not None, "a model that reads the index needs each mixed row's own row"
            mixed.data.index = self.data.index.take(own)
        return mixed

    def _mixed(self, source_rows: Indices) -> Self:
        if self.is_frame and not self._is_one_array:
            columns = {
                label: column.array.take(rows)
                for (label, column), rows in zip(self.data.items(), source_rows, strict=True)
            }
            return replace(self, data=pd.DataFrame(columns, copy=False))
        cells = self.dense()
        mixed = np.empty(source_rows.shape[::-1], cells.dtype, order="F")
        for column, rows, out in zip(cells.T, source_rows, mixed.T, strict=True):
            column.take(rows, out=out, mode="wrap")  # the default mode would copy `out`
        if self.is_frame:
            return replace(self, data=pd.DataFrame(mixed, columns=self.data.columns, copy=False))
        return replace(self, data=sparse.csr_matrix(mixed) if self.is_sparse else mixed)

    @property
    def _is_one_array(self) -> bool:
        first, *others = set(self.data.dtypes)
        return not others and isinstance(first, np.dtype) and first.kind in "biuf"

    def dense(self) -> NDArray[Any]:
        return self.data.toarray() if self.is_sparse else np.asarray(self.data)


def to_polars(frame: pd.DataFrame) -> Any:
    """Only for users who gave a Polars table: the package is optional."""
    import polars

    return polars.from_pandas(frame)
