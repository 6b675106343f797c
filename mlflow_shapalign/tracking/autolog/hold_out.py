"""Where the hook's rows come from: `autolog`, the environment, or a run's logged datasets."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from mlflow_shapalign.data import Dataset, Table
from mlflow_shapalign.errors import DataError, SettingsError
from mlflow_shapalign.settings import ENVIRONMENT_PREFIX, Settings

HOLD_OUT_CONTEXTS = {
    *("eval", "evaluate", "evaluation", "holdout", "hold-out", "hold_out"),
    *("test", "testing", "val", "valid", "validation"),
}
TRAINING_CONTEXTS = {"train", "training"}

_DATA = ENVIRONMENT_PREFIX + "DATA"
_TARGET = ENVIRONMENT_PREFIX + "TARGET"


@dataclass(frozen=True)
class Request:
    """What the user asked of the hook."""

    settings: Settings
    eval_data: tuple[Any, Any] | None
    background: Any
    sample_weight: Any
    file: str
    target: str

    @classmethod
    def of(
        cls, eval_data: Any, background: Any, sample_weight: Any, settings: Mapping[str, Any]
    ) -> Self:
        """Check all that can be checked without a model, and fill in from the environment."""
        checked = Settings.from_environment(**settings)
        if eval_data is not None:
            eval_data = _checked_pair(eval_data, sample_weight)
        elif sample_weight is not None:
            raise DataError("sample_weight weighs the rows of eval_data. Give eval_data too.")
        if background is not None:
            Table.of(background, "background")
        file, target = os.environ.get(_DATA, ""), os.environ.get(_TARGET, "")
        if file and not target and eval_data is None:
            raise SettingsError(f"{_DATA} is set, so set {_TARGET} to its column of labels.")
        return cls(checked, eval_data, background, sample_weight, file, target)

    @property
    def has_hold_out(self) -> bool:
        return self.eval_data is not None or bool(self.file)

    def read_file(self, model: Any) -> tuple[Any, Any]:
        """The rows and labels of `MLFLOW_SHAPALIGN_DATA`, matched to the model's columns."""
        from mlflow_shapalign.datafile import read_eval_data

        return read_eval_data(self.file, self.target, model)


def is_table(dataset: Any) -> bool:
    """Whether an MLflow dataset holds its rows in this process, as one table."""
    rows = getattr(dataset, "df", getattr(dataset, "features", None))
    return len(getattr(rows, "shape", ())) == 2


def split(dataset: Any) -> tuple[Any, Any]:
    """The features and the targets of an MLflow dataset of pandas, Polars or numpy."""
    if hasattr(dataset, "features"):
        return dataset.features, dataset.targets
    frame = Table.of(dataset.df).data
    others = [name for name in (dataset.targets, dataset.predictions) if name is not None]
    return frame.drop(columns=others), None if dataset.targets is None else frame[dataset.targets]


def background_of(training: Any, X: Any) -> Any:
    """The rows of a training dataset, which may hold its labels without saying so."""
    rows, _ = split(training)
    if isinstance(rows, pd.DataFrame) and isinstance(X, pd.DataFrame):
        return rows.loc[:, rows.columns.isin(X.columns)]
    return rows


def _checked_pair(eval_data: Any, sample_weight: Any) -> tuple[Any, Any]:
    if hasattr(eval_data, "digest") and is_table(eval_data):
        eval_data = split(eval_data)
    if not isinstance(eval_data, tuple | list) or len(eval_data) != 2:
        size = f" of {len(eval_data)}" if isinstance(eval_data, tuple | list) else ""
        raise DataError(
            f"eval_data must be a pair (X, y), but is a {type(eval_data).__name__}{size}. "
            "Pass eval_data=(X_test, y_test), or (X_test, None) for rows without labels."
        )
    X, y = eval_data
    Dataset.of(X, y, sample_weight=sample_weight)
    return X, y
