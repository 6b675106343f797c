"""A batch that the model cannot predict at all, as many cannot with new categories or gaps."""

import numpy as np

from mlflow_shapalign.comparison.batch.input_shifts import input_shifts
from mlflow_shapalign.comparison.batch.stored_levels import StoredLevels
from mlflow_shapalign.comparison.rules.result import leading, likewise
from mlflow_shapalign.data import Table
from mlflow_shapalign.results.analysis import Analysis
from mlflow_shapalign.results.comparison import Reason

_ROWS = 5000
_BY_CHANCE = 1e-4
_WORDS = {"unseen": "has categories that were rare or absent before", "missing": "is missing"}


def why_refused(stored: Analysis, X: Table) -> Reason | None:
    """None unless the stored levels show a cause."""
    levels = StoredLevels.of_features(stored)
    if not set(levels) <= set(X.names):
        return None
    table = input_shifts(X.sample(_ROWS, np.random.default_rng(0)).frame(), levels, 1)
    for defect, words in _WORDS.items():
        if found := leading(table[defect][table[f"{defect}_chance"] < _BY_CHANCE]):
            share = table[defect][found[0]]
            text = (
                f"The model cannot predict this batch. {found[0]!r} {words}, in {share:.0%} more "
                f"of the rows.{likewise(found)}"
            )
            return Reason(
                rule="batch_refused", text=text, features=list(found), figures={"share": share}
            )
    return None
