"""A model, with what MLflow knows of it and the model's own object does not."""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.types import DataType

from mlflow_shapalign.data import Dataset, Table
from mlflow_shapalign.models.inputs.columns import Column, Kind
from mlflow_shapalign.models.read import expected_columns
from mlflow_shapalign.models.wrappers import lineage
from mlflow_shapalign.tracking.compat.internals import autologgers_muted
from mlflow_shapalign.tracking.loading.code import ModelCode

# MLflow's XGBoost flavor does not save `missing`, so the hook keeps it in this tag.
MISSING_TAG = "shapalign_xgboost_missing"
_USUAL_MARKERS = (-99, -999, -9999, -99999, -999999)
_KINDS: dict[DataType, Kind] = {
    DataType.string: "categorical",
    **dict.fromkeys((DataType.integer, DataType.long, DataType.float, DataType.double), "numeric"),
}


@dataclass(frozen=True)
class LoadedModel:
    model: Any  # what `analyze` takes
    signature: tuple[Column, ...] = ()  # the logged signature's columns, if it names them
    missing: float | None = None  # XGBoost's marker of a missing value; None if it was lost
    code: ModelCode | None = None  # None where the user has loaded the model

    @classmethod
    def live(cls, model: Any, info: Any) -> Self:
        """The object that `log_model` was given, with the `ModelInfo` that it returned."""
        return cls(model, _columns_of(info.signature), missing_marker(model))

    @classmethod
    def restored(cls, model: Any, metadata: Any) -> Self:
        """An object that MLflow has loaded, with the contents of its MLmodel file."""
        missing = missing_marker(model)
        if missing is not None and "xgboost" in metadata.flavors:
            missing = _recorded_marker(metadata.model_id)
            if missing is not None:
                model = copy.copy(model)  # the evaluator shares the object with its caller
                model.missing = missing
        return cls(model, _columns_of(metadata.signature), missing)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """The model finds its own code, and MLflow's autologgers do not log its predictions."""
        with self.code.importable() if self.code else nullcontext(), autologgers_muted():
            yield

    def ordered(self, dataset: Dataset, side_columns: list[str]) -> Dataset:
        """A model without column names takes the signature's columns, as its pyfunc would."""
        names = [column.name for column in self.signature]
        if not names or expected_columns(self.model):
            return dataset

        def select(table: Table) -> Table:
            if not table.is_frame or not set(names) <= set(table.names):
                return table
            beside = [name for name in side_columns if name in table.names and name not in names]
            return table.select([*names, *beside])

        background = dataset.background and select(dataset.background)
        return replace(dataset, X=select(dataset.X), background=background, inputs=tuple(names))

    def findings(self, X: Table) -> list[str]:
        """What a reviewer must know about XGBoost's `missing`."""
        if self.missing is not None and not math.isnan(self.missing):
            return [
                f"The model was trained, and is analysed here, with missing={self.missing:g}. "
                f"MLflow does not save that, so a loaded copy reads {self.missing:g} as a number "
                "and predicts otherwise. Give it NaN in those cells, or set `missing` again after "
                "loading."
            ]
        was_lost = self.missing is None and missing_marker(self.model) is not None
        if was_lost and not X.is_sparse and X.frame().isin(_USUAL_MARKERS).any(axis=None):
            return [
                "The rows hold what looks like a marker of missing values. MLflow does not save "
                "XGBoost's `missing`, so it is read here as a number. If the model was trained "
                f"with a marker, give it in the logged model's tag {MISSING_TAG} and analyse again."
            ]
        return []


def missing_marker(model: Any) -> float | None:
    """The `missing` of one of XGBoost's scikit-learn wrappers, and None for any other model."""
    if "xgboost.XGBModel" not in lineage(model):
        return None
    return math.nan if model.missing is None else float(model.missing)


def _recorded_marker(model_id: str | None) -> float | None:
    with suppress(MlflowException, KeyError, ValueError):  # another store, or no such tag
        if model_id:
            return float(MlflowClient().get_logged_model(model_id).tags[MISSING_TAG])
    return None


def _columns_of(signature: Any) -> tuple[Column, ...]:
    schema = signature and signature.inputs
    if not schema or schema.is_tensor_spec() or not schema.has_input_names():
        return ()
    if schema.input_names() == list(range(len(schema.inputs))):  # pandas' default labels
        return ()
    return tuple(
        Column(str(spec.name), _KINDS[spec.type] if spec.type in list(_KINDS) else "unknown")
        for spec in schema.inputs
    )
