"""What the user asked of the hook, through `autolog` or the environment."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from mlflow_shapalign.data import Dataset, Table
from mlflow_shapalign.errors import DataError, SettingsError
from mlflow_shapalign.settings import ENVIRONMENT_PREFIX, Settings
from mlflow_shapalign.tracking.loading.datasets import from_eval_data

if TYPE_CHECKING:
    from mlflow_shapalign.datafile import DataFiles

_DATA = ENVIRONMENT_PREFIX + "DATA"
_TARGET = ENVIRONMENT_PREFIX + "TARGET"


@dataclass(frozen=True, eq=False)
class HookConfig:
    settings: Settings
    eval_data: Dataset | None
    background: Table | None
    file: str
    target: str

    @classmethod
    def of(
        cls, eval_data: Any, background: Any, sample_weight: Any, settings: Mapping[str, Any]
    ) -> Self:
        """Check all that can be checked without a model, and fill in from the environment."""
        checked = Settings.from_environment(**settings)
        if eval_data is not None:
            eval_data = from_eval_data(eval_data, sample_weight=sample_weight)
        elif sample_weight is not None:
            raise DataError("sample_weight weighs the rows of eval_data. Give eval_data too.")
        if background is not None:
            background = Table.of(background, "background")
        file, target = os.environ.get(_DATA, ""), os.environ.get(_TARGET, "")
        if file and not target and eval_data is None:
            raise SettingsError(f"{_DATA} is set, so set {_TARGET} to its column of labels.")
        return cls(checked, eval_data, background, file, target)

    @property
    def has_hold_out(self) -> bool:
        return self.eval_data is not None or bool(self.file)

    def hold_out(self) -> "Dataset | DataFiles":
        """`eval_data`, or else the environment's file as it is now."""
        if self.eval_data is not None:
            return self.eval_data
        from mlflow_shapalign.datafile import DataFiles

        return DataFiles.open(self.file, self.target)
