"""Shapley values with their base values."""

from typing import NamedTuple

from mlflow_shapalign.data import Floats


class Attribution(NamedTuple):
    values: Floats  # (rows, players, outputs)
    base: Floats  # (rows, outputs)
