"""The loss that a model was trained to minimise, under one name for all libraries."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

LossName = Literal[
    "squared_error",
    "absolute_error",
    "huber",  # and its smooth relatives: pseudo-Huber, Fair, log-cosh
    "percentage_error",
    "log_error",  # squared error between logarithms
    "quantile",
    "expectile",
    "poisson",
    "gamma",
    "tweedie",
    "cross_entropy",  # regression on labels from 0 to 1
    "log_loss",  # and any other loss that is least for the true class probabilities
    "hinge",
    "ranking",
    "cox",  # any survival model whose output rises with the risk
    "aft",  # any survival model whose output rises with the time
    "custom",  # a function that the user gave to the library
    "unknown",
]


@dataclass(frozen=True)
class TrainingLoss:
    name: LossName = "unknown"
    # A quantile's or expectile's level for each output, Tweedie's power, or Huber's delta.
    parameters: tuple[float, ...] = ()

    @classmethod
    def shared_by(cls, losses: Sequence[Self]) -> Self:
        """The loss of a model that combines these, if they all agree."""
        return losses[0] if len(set(losses)) == 1 else cls()

    @property
    def is_survival(self) -> bool:
        return self.name in ("cox", "aft")

    def for_outputs(self, outputs: int) -> Self:
        """With a single level repeated for each output, as a model of several targets needs."""
        if self.name in ("quantile", "expectile") and len(self.parameters) == 1:
            return replace(self, parameters=self.parameters * outputs)
        return self
