"""The columns of `Analysis.effects`, `.directions` and `.predictions`."""

from typing import Any

import numpy as np
import pandas as pd
from pydantic import PlainValidator

from mlflow_shapalign.results.stored import table_with

MISSING, POOLED = "(missing)", "(other)"  # the labels of these two levels
EFFECT_COLUMNS = [
    *("feature", "output", "level", "kind", "start", "end", "median", "rows"),
    *("effect", "low", "high", "spread"),
    *("prediction", "prediction_se", "residual", "residual_se"),
]
DIRECTION_COLUMNS = ["feature", "output", "text", "brief"]
PREDICTION_COLUMNS = [
    *("output", "mean", "mean_se", "spread", "spread_se"),
    *("label_mean", "label_mean_se", "rms_residual"),
]


def effects_table(*further: str) -> PlainValidator:
    """A validator that also restores the open ends of the outer bins, which JSON cannot hold."""
    read_table = table_with(*EFFECT_COLUMNS, *further).func

    def read(value: Any) -> pd.DataFrame:
        table = read_table(value)  # type: ignore[call-arg]
        if isinstance(value, pd.DataFrame):
            return table
        for name, open_end in (("start", -np.inf), ("end", np.inf)):
            table.loc[(table["kind"] == "bin") & table[name].isna(), name] = open_end
        return table

    return PlainValidator(read)
