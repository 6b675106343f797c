"""`prepare`: the first step of every public call."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from mlflow_shapalign.data import Dataset, Floats, Indices, Table
from mlflow_shapalign.importance.clusters import Clusters, detect_clusters, named_clusters
from mlflow_shapalign.importance.compiled import CompiledModel
from mlflow_shapalign.importance.players import Players, check_named_columns
from mlflow_shapalign.importance.resampling import Resampling, random_order
from mlflow_shapalign.importance.side_columns import (
    check_side_columns,
    read_model_beside,
    read_offsets,
)
from mlflow_shapalign.importance.stopwatch import Stopwatch
from mlflow_shapalign.models.inputs.labels import Labels
from mlflow_shapalign.models.model import Model
from mlflow_shapalign.settings import Settings


@dataclass(frozen=True)
class Problem:
    """A model, with a dataset matched to it and the settings to work under."""

    compiled: CompiledModel
    dataset: Dataset  # as the user gave it, with columns that the model does not read
    rows: Table  # the model's features only
    background: Table | None  # all the rows given for it, with the columns of `rows`
    labels: Labels | None
    offsets: Floats | None
    features: Players
    settings: Settings
    stopwatch: Stopwatch

    @property
    def model(self) -> Model:
        return self.compiled.model

    def with_effort(self, max_rows: int, n_repeats: int | None = None) -> Self:
        """The same problem and the same resampling, for a pass with fewer rows or shuffles."""
        repeats = self.settings.n_repeats
        effort = {"max_rows": max_rows, "n_repeats": min(n_repeats or repeats, repeats)}
        smaller = replace(self, settings=self.settings.model_copy(update=effort))
        vars(smaller).update(clusters=self.clusters, resampling=self.resampling)  # cached
        return smaller

    @cached_property
    def weights(self) -> Floats:
        return np.ones(len(self.rows)) if self.dataset.weights is None else self.dataset.weights

    @cached_property
    def clusters(self) -> Clusters | None:
        """The rows that go together: by the setting `cluster`, or else as detected."""
        X, settings = self.dataset.X, self.settings
        if settings.cluster is not None:
            return named_clusters(X, settings.cluster)
        return detect_clusters(X, random_order(len(X), settings.random_state))

    @cached_property
    def resampling(self) -> Resampling:
        cluster_of_row = (
            np.arange(len(self.rows)) if self.clusters is None else self.clusters.of_row
        )
        return Resampling(cluster_of_row, len(self.rows.names), self.settings.random_state)

    @cached_property
    def labelled_positions(self) -> Indices:
        """The positions in `resampling.order` of the rows that have a label."""
        if self.labels is None:
            return np.empty(0, int)
        return np.flatnonzero(~np.isnan(self.labels.values[self.resampling.order]).any(axis=1))


def prepare(
    model: Any, dataset: Dataset, settings: Settings, stopwatch: Stopwatch | None = None
) -> Problem:
    """Read the model, match the dataset to it, and check its trees against its own predictions."""
    stopwatch = stopwatch or Stopwatch(None)
    dataset = dataset.without_zero_weights()
    check_side_columns(dataset.X, settings, None)
    offsets = None if settings.offset is None else read_offsets(dataset.X, settings.offset)
    matched = read_model_beside(model, dataset, settings)
    rows, background = matched.rows, matched.background
    check_side_columns(dataset.X, settings, rows.names)
    check_named_columns(dataset.X, rows, settings)
    features = Players.of(rows.names, fixed=settings.fixed)
    compiled = CompiledModel.of(matched.model, rows, background)
    return Problem(
        compiled, dataset, rows, background, matched.labels, offsets, features, settings, stopwatch
    )
