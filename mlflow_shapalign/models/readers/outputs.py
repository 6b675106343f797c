"""Building the `Model` of a regressor or a classifier, and naming its outputs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mlflow_shapalign.data import Floats
from mlflow_shapalign.models.model import Member, Model
from mlflow_shapalign.results.names import Task


def regressor(fitted: Any, member: Member, outputs: int, /, **fields: Any) -> Model:
    """`fields` are further fields of the `Model`."""
    names = ("prediction",) if outputs == 1 else tuple(f"output {i}" for i in range(outputs))
    defaults: dict[str, Any] = {"task": "regression", "scale": "prediction", "outputs": names}
    return Model(type(fitted).__name__, members=(member,), **defaults | fields)


def classifier(fitted: Any, member: Member, classes: Sequence[Any], **fields: Any) -> Model:
    """`classes` has one sequence of labels per target."""
    classes = tuple(map(_plain_labels, classes))
    task: Task = "multilabel" if len(classes) > 1 else "binary"
    if len(classes) == 1 and len(classes[0]) != 2:
        task = "multiclass"
    names = _class_outputs(classes, [f"target {position}" for position in range(len(classes))])
    fields = {"scale": "probability"} | fields
    return Model(type(fitted).__name__, task, (member,), outputs=names, classes=classes, **fields)


def with_target_names(model: Model, targets: Sequence[Any]) -> Model:
    """Name the outputs after y's columns, if there are several and each has a name of its own."""
    if len({target for target in targets if isinstance(target, str)}) < max(2, len(targets)):
        return model
    if model.classes:
        return replace(model, outputs=_class_outputs(model.classes, targets))
    return replace(model, outputs=tuple(targets))


def as_columns(output: Any) -> Floats:
    """A library's prediction as (rows, outputs)."""
    output = np.asarray(output, dtype=np.float64)
    return output.reshape(len(output), -1)


def _class_outputs(classes: Sequence[Sequence[Any]], targets: Sequence[str]) -> tuple[str, ...]:
    return tuple(
        f"{target}: {label}" if len(classes) > 1 else str(label)
        for target, labels in zip(targets, classes, strict=True)
        for label in (labels[1:] if len(labels) == 2 else labels)
    )


def _plain_labels(labels: Any) -> tuple[Any, ...]:
    """Python's own numbers and strings in place of numpy's."""
    found = np.asarray(labels, dtype=object).tolist()
    return tuple(label.item() if isinstance(label, np.generic) else label for label in found)
