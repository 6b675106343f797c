"""What every stored statistic of the SHAP values provides."""

from dataclasses import dataclass
from typing import Any, Protocol

from mlflow_shapalign.analysis.passes.shap import Accumulator
from mlflow_shapalign.results.names import Perturbation


@dataclass(frozen=True)
class Leaders:
    """The recommended perturbation, and all features and groups in the order that it ranks them."""

    perturbation: Perturbation
    features: list[str]
    groups: list[str]


class Statistic(Accumulator, Protocol):
    def result(self, leaders: Leaders) -> dict[str, Any]:
        """The fields of `Analysis` that this statistic fills. Its `findings` join the others."""
