"""The rows that are scored and explained."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from mlflow_shapalign.data import Floats, Indices, Table
from mlflow_shapalign.importance.resampling import Bootstrap
from mlflow_shapalign.models.inputs.labels import Labels


@dataclass(frozen=True)
class HoldOut:
    """The rows that have weight, in a seeded order. A row's position is its place in it."""

    given: Table  # with all the user's columns
    rows: Table
    labels: Labels | None
    order: Indices
    bootstrap: Bootstrap

    @classmethod
    def of(cls, given: Table, rows: Table, labels: Labels | None, random_state: int) -> Self:
        order = np.random.default_rng(random_state).permutation(len(rows))
        if labels is not None:
            order = order[labels.weights[order] > 0]
        return cls(given, rows, labels, order, Bootstrap(len(order), len(rows.names), random_state))

    @cached_property
    def weights(self) -> Floats:
        return np.ones(len(self.rows)) if self.labels is None else self.labels.weights

    def labelled_positions(self) -> Indices:
        if self.labels is None:
            return np.empty(0, int)
        return np.flatnonzero(~np.isnan(self.labels.values).any(axis=1)[self.order])
