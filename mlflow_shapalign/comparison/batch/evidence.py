"""What the rules for a batch read."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from mlflow_shapalign.results.analysis import Analysis, Score
from mlflow_shapalign.results.batch import Batch

_FALSE_ALARM = 0.005  # of each test, over all features together
# A feature's shift matters once its square is this share of the stored mean squared residual.
_NOTABLE_COST = 0.01
RELIED_ON = 0.03  # share of the importance


@dataclass(frozen=True)
class BatchEvidence:
    stored: Analysis
    batch: Batch
    # `input_shifts`, with each feature's `cost`, `ties_lost`, `misfit` and `misfit_chance`.
    features: pd.DataFrame
    score: Score | None
    has_labels: bool
    score_tolerance: float | None
    accepted: frozenset[str]

    @cached_property
    def candidates(self) -> pd.DataFrame:
        """The features that are not accepted, the costliest shift first."""
        return self.features[~self.features.index.isin(self.accepted)]

    @cached_property
    def costly(self) -> pd.DataFrame:
        """The features whose shift changes the predictions."""
        return self.candidates[self.candidates["cost"] >= _NOTABLE_COST]

    @cached_property
    def that_matter(self) -> pd.DataFrame:
        """Also those that the model relies on: another fault can mask what theirs costs."""
        table = self.candidates
        return table[table.index.isin(self.costly.index) | (table["importance"] >= RELIED_ON)]

    def beyond_noise(self, table: pd.DataFrame, figure: str) -> pd.Series:
        return table[figure] < _FALSE_ALARM / np.sqrt(len(self.features))
