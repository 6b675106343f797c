"""What a model's raw margin means, and the `Model` that is explained on it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlflow_shapalign.data import Floats
from mlflow_shapalign.models.links import IDENTITY, Sigmoid, Softmax
from mlflow_shapalign.models.model import Member, Model
from mlflow_shapalign.models.readers.members import with_mapped_outputs
from mlflow_shapalign.models.readers.outputs import classifier, regressor
from mlflow_shapalign.models.wrappers import lineage
from mlflow_shapalign.results.names import Task


@dataclass(frozen=True)
class Objective:
    """The fields of a `Model` that follow from the training objective."""

    task: Task = "regression"
    respond: Callable[[Floats], Floats] = IDENTITY
    unit: str = ""  # of the margin
    has_probabilities: bool = True
    threshold: float = 0.5
    one_target: bool = False


LOG_ODDS = Objective("binary", Sigmoid(), "log-odds")
HALF_LOG_ODDS = Objective("binary", Sigmoid(2.0), "half log-odds")
CLASS_MARGINS = Objective("multiclass", Softmax(), "log-odds")
DECISION_SCORE = Objective("binary", has_probabilities=False, threshold=0.0)
LOG_SCALE = Objective(respond=np.exp, unit="log")
QUANTILES = Objective(one_target=True)
RANKING = Objective("ranking")


def for_wrapper(objective: Objective, fitted: Any, *, custom: bool = False) -> Objective:
    """Take the task from a wrapper's class, such as `LGBMRegressor`, whatever its objective is."""
    kinds = " ".join(lineage(fitted))
    if "Ranker" in kinds:
        return replace(objective, task="ranking")
    if "Regressor" in kinds and objective.task == "binary":
        return replace(objective, task="regression")
    if "Classifier" in kinds and custom:
        return DECISION_SCORE
    if "Classifier" in kinds and objective.task in ("regression", "ranking"):
        return replace(objective, task="binary", has_probabilities=objective.respond == Sigmoid())
    return objective


def margin_model(
    fitted: Any, member: Member, objective: Objective, outputs: int, labels: Any = None
) -> Model:
    """A model that is explained on its raw margin. A classifier's labels default to 0, 1, ..."""
    scale = f"raw margin ({objective.unit})" if objective.unit else "raw margin"
    if objective.task in ("regression", "ranking"):
        fields = {"task": objective.task, "scale": scale, "respond": objective.respond}
        return regressor(fitted, member, outputs, one_target=objective.one_target, **fields)
    respond = objective.respond
    if objective.task == "multilabel":
        classes: list[Any] = [(0, 1)] * outputs
    else:
        classes = [range(max(outputs, 2)) if labels is None else labels]
        if outputs == 2:  # two classes trained as multiclass: explain only the second
            # Where the larger margin wins, the second class's score is its lead over the first.
            compete = respond == Softmax() or not objective.has_probabilities
            member = with_mapped_outputs(member, np.array([[-1.0 if compete else 0.0], [1.0]]))
            respond = Sigmoid() if respond == Softmax() else respond
    return classifier(
        fitted,
        member,
        classes,
        scale=scale,
        respond=respond,
        has_probabilities=objective.has_probabilities,
        threshold=objective.threshold,
    )


def has_log_link(loss: Any) -> bool:
    """Whether one of scikit-learn's loss objects puts the margin on the log scale."""
    return type(loss.link).__name__ == "LogLink"
