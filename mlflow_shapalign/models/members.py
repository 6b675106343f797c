"""What every tree reader shares: falling back to a black box, and naming the outputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import joblib
import numpy as np

from mlflow_shapalign.data import Floats, Table
from mlflow_shapalign.errors import DataError
from mlflow_shapalign.models.calling import cause
from mlflow_shapalign.models.ensemble import mapped_outputs
from mlflow_shapalign.models.links import IDENTITY, Sigmoid, Softmax
from mlflow_shapalign.models.model import Member, Model, Predict, Trees
from mlflow_shapalign.models.wrappers import lineage
from mlflow_shapalign.results.names import Task

MOST_NODES = 50_000_000
MOST_LEAF_VALUES = 250_000_000  # nodes x outputs per leaf: 2 GB


class NotTrees(Exception):
    """The model has no ensemble form. The message says why, as a clause about the model."""


def member_of(predict: Predict, read_trees: Callable[[], Trees]) -> Member:
    """A tree member, or a black box on the same scale where the trees cannot be read."""
    try:
        return Member(predict, read_trees())
    except NotTrees as reason:
        return Member(predict, why_black_box=str(reason))
    except DataError:
        raise
    except Exception as error:  # such as the format of a later release
        return Member(predict, why_black_box=f"its trees could not be read ({cause(error)})")


def check_size(nodes: int, values_per_node: int = 1) -> None:
    if nodes > MOST_NODES or nodes * values_per_node > MOST_LEAF_VALUES:
        raise NotTrees(
            f"its trees are too large to copy ({nodes:,} nodes, {values_per_node:,} values each)"
        )


def regressor(source: Any, member: Member, outputs: int, **details: Any) -> Model:
    names = ("prediction",) if outputs == 1 else tuple(f"output {i}" for i in range(outputs))
    defaults: dict[str, Any] = {"task": "regression", "scale": "prediction"}
    return Model(
        source, type(source).__name__, members=(member,), outputs=names, **defaults | details
    )


def classifier(source: Any, member: Member, classes: Sequence[Any], **details: Any) -> Model:
    """`classes` has one sequence of labels per target."""
    labels = tuple(tuple(np.asarray(target, dtype=object).tolist()) for target in classes)
    labels = tuple(tuple(map(_plain, target)) for target in labels)
    task: Task = "multilabel" if len(labels) > 1 else "binary"
    if len(labels) == 1 and len(labels[0]) != 2:
        task = "multiclass"
    names = _class_outputs(labels, [f"target {position}" for position in range(len(labels))])
    details = {"scale": "probability"} | details
    return Model(
        source, type(source).__name__, task, (member,), outputs=names, classes=labels, **details
    )


def named_after(model: Model, targets: Sequence[Any]) -> Model:
    """A model of several targets, with its outputs under the names of y's columns."""
    if len({target for target in targets if isinstance(target, str)}) < max(2, len(targets)):
        return model
    if model.classes:
        return replace(model, outputs=_class_outputs(model.classes, targets))
    return replace(model, outputs=tuple(targets))


def _class_outputs(classes: Sequence[Sequence[Any]], targets: Sequence[str]) -> tuple[str, ...]:
    return tuple(
        f"{target}: {label}" if len(classes) > 1 else str(label)
        for target, labels in zip(targets, classes, strict=True)
        for label in (labels[1:] if len(labels) == 2 else labels)
    )


@dataclass(frozen=True)
class Objective:
    """What a booster's raw margin means."""

    task: Task = "regression"
    respond: Callable[[Floats], Floats] = IDENTITY
    unit: str = ""
    has_probabilities: bool = True  # of a classifier
    threshold: float = 0.5
    one_target: bool = False


LOG_ODDS = Objective("binary", Sigmoid(), "log-odds")
CLASS_MARGINS = Objective("multiclass", Softmax(), "log-odds")
DECISION_SCORE = Objective("binary", has_probabilities=False, threshold=0.0)
LOG_SCALE = Objective(respond=np.exp, unit="log")
QUANTILES = Objective(one_target=True)
RANKING = Objective("ranking")


def as_wrapped(objective: Objective, source: Any, *, custom: bool = False) -> Objective:
    """A scikit-learn wrapper's type says what the labels are, whichever objective it was given."""
    kinds = " ".join(lineage(source))
    if "Ranker" in kinds:
        return replace(objective, task="ranking")
    if "Regressor" in kinds and objective.task == "binary":
        return replace(objective, task="regression")
    if "Classifier" in kinds and custom:
        return DECISION_SCORE
    if "Classifier" in kinds and objective.task in ("regression", "ranking"):
        return replace(objective, task="binary", has_probabilities=objective.respond == Sigmoid())
    return objective


def booster(
    source: Any, member: Member, objective: Objective, outputs: int, classes: Any = None
) -> Model:
    """A model that is explained on its raw margin. Without `classes`, its labels are 0, 1, ..."""
    scale = f"raw margin ({objective.unit})" if objective.unit else "raw margin"
    if objective.task in ("regression", "ranking"):
        details = {"task": objective.task, "scale": scale, "respond": objective.respond}
        return regressor(source, member, outputs, one_target=objective.one_target, **details)
    respond = objective.respond
    if objective.task == "multilabel":
        targets: list[Any] = [(0, 1)] * outputs
    else:
        targets = [range(max(outputs, 2)) if classes is None else classes]
        if outputs == 2:  # two classes trained as multiclass: explain the second
            rivals = respond == Softmax() or not objective.has_probabilities
            member = mapped(member, np.array([[-1.0 if rivals else 0.0], [1.0]]))
            respond = Sigmoid() if respond == Softmax() else respond
    return classifier(
        source,
        member,
        targets,
        scale=scale,
        respond=respond,
        has_probabilities=objective.has_probabilities,
        threshold=objective.threshold,
    )


def mapped(member: Member, matrix: Floats, shift: Floats | float = 0.0) -> Member:
    """The member whose outputs are `outputs @ matrix + shift`."""
    predict, trees, own = member.predict, member.trees, member.own_path_dependent

    def own_values(rows: Table) -> Floats:
        assert own
        values = own(rows) @ matrix
        values[:, -1] += shift
        return values

    return replace(
        member,
        predict=lambda rows: predict(rows) @ matrix + shift,
        trees=trees and replace(trees, ensemble=mapped_outputs(trees.ensemble, matrix, shift)),
        own_path_dependent=own and own_values,
    )


def shared(functions: Sequence[Predict]) -> list[Predict]:
    """The same functions, with one object for those that hold the same state."""
    distinct: dict[str, Predict] = {}
    return [distinct.setdefault(joblib.hash(function), function) for function in functions]


def as_columns(output: Any) -> Floats:
    """A library's prediction as (rows, outputs)."""
    output = np.asarray(output, dtype=np.float64)
    return output.reshape(len(output), -1)


def _plain(label: Any) -> Any:
    return label.item() if isinstance(label, np.generic) else label
