"""Columns of trees that are made from several features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from mlflow_shapalign.data import Floats, Indices


@dataclass(frozen=True)
class Lookup:
    """A column that is looked up by a hash of other columns, such as a target statistic.

    The hash is the sum of `multipliers` times the `inputs`, which hold int32, modulo 2**64.
    """

    column: int
    inputs: Indices
    credited: Indices  # those of the inputs that share its path-dependent value
    multipliers: NDArray[np.uint64]
    keys: NDArray[np.uint64]  # ascending
    values: Floats
    default: float  # for any other key

    def __call__(self, columns: Floats) -> Floats:
        """The column's values, from (columns, rows)."""
        keys = self.multipliers @ columns[self.inputs].astype("i8").view("u8")
        if not len(self.keys):
            return np.full(len(keys), self.default)
        place = np.searchsorted(self.keys[:-1], keys)
        return np.where(self.keys[place] == keys, self.values[place], self.default)


@dataclass(frozen=True)
class Computed:
    """Columns that only the model's own steps can compute, such as a ratio in a Pipeline."""

    columns: Indices
    # All the features that they are made from. Empty until they are traced.
    features: Indices = field(default_factory=lambda: np.empty(0, int))


@dataclass(frozen=True)
class Stacked:
    """Columns that hold the predictions of other members. `Trees.encode` leaves them unfilled."""

    columns: Indices
    # From the outputs of the members before this one to (..., predictions). A layer shares one.
    layer: Callable[[Sequence[Floats]], Floats]
    picked: Indices  # each column's place among those predictions
    zero: Floats  # what each column holds for a prediction of 0: NaN if the rows are sparse


class MemberOutputs(list[Floats]):
    """The outputs of a model's first members on some rows, from which later ones may read."""

    def __init__(self) -> None:
        self._layers: dict[int, Floats] = {}

    def columns_of(self, stacked: Stacked) -> Floats:
        if id(stacked.layer) not in self._layers:
            self._layers[id(stacked.layer)] = stacked.layer(self)
        values = self._layers[id(stacked.layer)][..., stacked.picked]
        return np.where(values == 0, stacked.zero, values)
