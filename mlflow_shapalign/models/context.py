"""What a reader is given beside the model."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from mlflow_shapalign.data import Table
from mlflow_shapalign.models.wrappers import lineage

_MOST_EXAMPLES = 20_000
_TRIED_ROWS = 100


@dataclass(frozen=True)
class ReaderContext:
    """The rows have the model's own columns, in its own order."""

    rows: Table
    background: Table | None = None
    y: pd.DataFrame | None = None
    from_polars: bool = False  # the user's own table is a Polars one

    def through(self, step: Callable[[Table], Table]) -> "ReaderContext":
        background = None if self.background is None else step(self.background)
        return replace(self, rows=step(self.rows), background=background)

    def examples(self, most: int = _MOST_EXAMPLES) -> Table:
        """Up to `most` of the rows and as many of the background."""
        rng = np.random.default_rng(0)
        rows = self.rows.sample(most, rng)
        if self.background is None:
            return rows
        return rows.followed_by(self.background.sample(most, rng))

    def works_in_polars(self, call: Callable[[Table], object]) -> bool:
        """Whether a call that hands on Polars tables, as the user has them, succeeds.

        Steps that were written for Polars need it, and those written for pandas fail on it.
        """
        with suppress(Exception):
            if self.from_polars:
                call(self.examples(_TRIED_ROWS))
                return True
        return False


def is_polars(data: object) -> bool:
    return "polars.DataFrame" in lineage(data)


def in_polars(frame: pd.DataFrame) -> Any:
    return import_module("polars").from_pandas(frame)
