"""The additivity check: the outputs behind a result must match the model's own predictions."""

from dataclasses import dataclass

import numpy as np

from mlflow_shapalign.data import Floats, Table
from mlflow_shapalign.errors import UnsupportedModelError
from mlflow_shapalign.importance.compiled import CompiledModel
from mlflow_shapalign.models.model import Model

_ROWS = 32
_RARE_EVENT_ROWS = 2048
_BLACK_BOX_ROUNDING = 1e-4  # of the outputs' size
_MOST_GAP = 0.05  # of the outputs' range


@dataclass(frozen=True)
class OutputGap:
    size: float = 0.0
    is_rounding: bool = True

    @property
    def notes(self) -> list[str]:
        if self.is_rounding:
            return []
        return [f"base value plus SHAP values miss its own output by up to {self.size:.3g}"]


def output_gap(compiled: CompiledModel, rows: Table, found: Floats, reached: Floats) -> OutputGap:
    """How far the outputs `found` are from the model's own on the first rows. Refuses a wide gap.

    `reached` holds more outputs (..., outputs) of the model, to show how far they range.
    """
    model, rows, found = compiled.model, rows.take(slice(_ROWS)), found[:_ROWS]
    own = model.output(rows)
    gaps = np.abs(found - own)
    size = max(np.abs(own).max(), np.abs(reached).max())
    rounding = size * (10 * compiled.tolerance if compiled.is_read else _BLACK_BOX_ROUNDING)
    if gaps.max() <= rounding:
        return OutputGap(float(gaps.max()))
    spread = np.ptp(np.vstack([own, reached.reshape(-1, own.shape[1])]), axis=0).max()
    if gaps.max() > _MOST_GAP * spread and not _is_random(model, rows):
        cause = (
            "Its trees were not read rightly. Pass its predict method to treat it as a black box."
            if compiled.is_read
            else "It does not work row by row: a prediction depends on the other rows in the call, "
            "on their number, or on earlier calls. Compute such features beforehand, as columns."
        )
        raise UnsupportedModelError(
            f"The results miss the model's own output by up to {gaps.max():.3g}. {cause}"
        )
    return OutputGap(float(gaps.max()), is_rounding=False)


def _is_random(model: Model, rows: Table) -> bool:
    """Whether two calls differ. It uses many rows, since only a few may be random."""
    many = rows.take(np.arange(_RARE_EVENT_ROWS) % len(rows))
    return bool(model.noise) or not np.allclose(model.output(many), model.output(many))
