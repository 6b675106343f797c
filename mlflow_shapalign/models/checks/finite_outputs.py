"""Refusing predictions that are NaN or infinite, as one would spread to every importance."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlflow_shapalign.data import LARGEST, Floats
from mlflow_shapalign.errors import DataError
from mlflow_shapalign.models.model import Model


def with_finite_outputs(model: Model) -> Model:
    members = tuple(replace(member, predict=_Finite(member.predict)) for member in model.members)
    own_output, top = (one and _Finite(one) for one in (model.own_output, model.top))
    return replace(model, members=members, own_output=own_output, top=top)


@dataclass(frozen=True, eq=False)
class _Finite:
    predict: Callable[[Any], Floats]

    def __call__(self, rows: Any) -> Floats:
        output = self.predict(rows)
        if not (usable := np.abs(output) < LARGEST).all():
            raise DataError(
                f"The model predicts {np.asarray(output)[~usable][0]:.3g} for a row, as given or "
                "with values from other rows. Importance needs a finite prediction, below "
                f"{LARGEST:.0e}, for every such row. Mend the rows or the model. A lag or a "
                "rolling window over other rows also gives NaN: compute it beforehand, as a column."
            )
        return output
