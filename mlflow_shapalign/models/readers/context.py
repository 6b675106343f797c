"""What a reader is given beside the model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from mlflow_shapalign.data import Table
from mlflow_shapalign.errors import describe
from mlflow_shapalign.models.inputs.columns import Inputs
from mlflow_shapalign.models.model import Model
from mlflow_shapalign.models.preprocessing import Step
from mlflow_shapalign.models.safe_call import PredictionError

InputsOf = Callable[[Any], Inputs]
_MOST_EXAMPLES = 20_000
_TRIED_ROWS = 100


@dataclass(frozen=True)
class ReaderContext:
    """The user's rows, with the model's columns in the model's order."""

    rows: Table
    background: Table | None
    y: pd.DataFrame | None
    # The two functions of `dispatch`, for readers of models that hold other models.
    inputs_of: InputsOf
    model_of: Callable[[Any, "ReaderContext"], Model]
    output_columns: tuple[str, ...] = ()  # the setting
    is_regressor: bool = False  # as the model's type says, even if y could be classes
    y_matches_rows: bool = True  # False behind a pipeline's steps, which get only a sample
    wants_scores: bool = False  # True inside a model that takes this one's `decision_function`

    def read(self, inner: Any) -> Model:
        """Read a model that is part of another and takes these rows."""
        return self.model_of(inner, self)

    def after(self, step: Step) -> Self:
        background = None if self.background is None else step(self.background)
        return replace(self, rows=step(self.rows), background=background)

    def examples(self, most: int = _MOST_EXAMPLES) -> Table:
        """Up to `most` of the rows, and as many of the background."""
        rng = np.random.default_rng(0)
        rows = self.rows.sample(most, rng)
        if self.background is None:
            return rows
        return rows.followed_by(self.background.sample(most, rng))

    def labelled_examples(self, most: int) -> tuple[Table, pd.DataFrame | None]:
        """Up to `most` rows with their y. Unlabelled rows of the background fill up a small X."""
        rng, count = np.random.default_rng(0), len(self.rows)
        taken = np.sort(rng.choice(count, min(most, count), replace=False))
        rows = self.rows.take(taken)
        if self.background is not None and count < most:
            rows = rows.followed_by(self.background.sample(most - count, rng))
        if self.y is None:
            return rows, None
        y = self.y.iloc[taken if self.y_matches_rows else []].astype(object)
        return rows, y.reset_index(drop=True).reindex(range(len(rows)))

    def takes_polars(self, call: Callable[[Table, bool], object]) -> bool:
        """Whether to hand the model Polars tables. `call(rows, polars)` tries either form.

        A user with a Polars table may have steps that were written for Polars or for pandas.
        """
        if self.rows.container != "polars":
            return False
        rows, errors = self.examples(_TRIED_ROWS), []
        for polars in (True, False):
            try:
                call(rows, polars)
            except Exception as error:
                errors.append(error)
            else:
                return polars
        raise PredictionError(
            "The model cannot predict these rows as a Polars table or as a pandas one. Pass the "
            "columns and dtypes that it was trained on.",
            detail=f"With Polars: {describe(errors[0])}. With pandas: {describe(errors[1])}",
        ) from errors[0]
