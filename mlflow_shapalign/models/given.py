"""What a reader is given beside the model."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mlflow_shapalign.data import Table

_MOST_EXAMPLES = 20_000


@dataclass(frozen=True)
class Given:
    """The rows have the model's own columns, in its own order."""

    rows: Table
    background: Table | None = None
    y: pd.DataFrame | None = None

    def through(self, step: Callable[[Table], Table]) -> "Given":
        background = None if self.background is None else step(self.background)
        return replace(self, rows=step(self.rows), background=background)

    def examples(self, most: int = _MOST_EXAMPLES) -> Table:
        """Up to `most` of the rows and as many of the background."""
        rng = np.random.default_rng(0)
        rows = self.rows.sample(most, rng)
        if self.background is None:
            return rows
        return rows.followed_by(self.background.sample(most, rng))
