"""What the readers of meta-estimators share. The models that one holds are its *parts*."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlflow_shapalign.data import Floats, Indices, Table
from mlflow_shapalign.errors import UnsupportedModelError
from mlflow_shapalign.models.composition import followed_by, on_response_scale, with_reason
from mlflow_shapalign.models.inputs.columns import Column, Inputs
from mlflow_shapalign.models.model import Model
from mlflow_shapalign.models.preprocessing import with_preprocessing
from mlflow_shapalign.models.readers.black_box import estimator
from mlflow_shapalign.models.readers.context import InputsOf, ReaderContext
from mlflow_shapalign.models.readers.members import NotTrees, with_mapped_outputs

_SAMPLE_ROWS = 2_000


def shared_inputs(fitted: Any, parts: Sequence[Any], inputs_of: InputsOf) -> Inputs:
    """The columns of a model that hands its rows to these parts, which know more about them."""
    own = estimator.inputs(fitted)
    # A part may be a mere constant, which takes no columns.
    stated = [inputs_of(part) for part in parts if hasattr(part, "n_features_in_")]
    named = [one for one in stated if one.columns]
    if len(named) < len(parts):
        return own
    columns = zip(*(one.columns or () for one in named), strict=True)
    return replace(named[0], columns=tuple(map(_best_known, columns)))


def _best_known(columns: Sequence[Column]) -> Column:
    best = max(columns, key=lambda column: (column.kind == "categorical", column.kind == "numeric"))
    name = min(column.name for column in columns)  # with its spaces, which LightGBM replaces
    return replace(best, name=name, required=any(column.required for column in columns))


def through_parts(
    compose: Callable[[Any, ReaderContext, Model], Model],
) -> Callable[[Any, ReaderContext], Model]:
    """Make a reader of `compose(fitted, context, like)`, which builds the model from its parts.

    `like` has the scale and the classes of the whole, and the output that the result is checked
    against. `compose` may raise `NotTrees`. If no part can be read, the whole is one black box.
    """

    def read(fitted: Any, context: ReaderContext) -> Model:
        whole = estimator.read(fitted, context)
        like = replace(whole, own_output=whole.members[0].predict, own_classes=None)
        try:
            model = compose(fitted, context, like)
        except NotTrees as reason:
            why = str(reason)
        except UnsupportedModelError:
            why = "one of the models in it cannot be read alone"
        else:
            if any(member.form for member in model.members):
                return model
            why = model.members[0].why_black_box
        return with_reason(whole, why)

    return read


def read_part(
    part: Any, method: str, context: ReaderContext, columns: Indices | None = None
) -> Model:
    """The model whose explained output is that of the part's `method`.

    Two classes give one output, as everywhere. With `columns`, the part takes an array of those.
    """
    wants_scores = method == "decision_function"
    context = replace(context, y=None, output_columns=(), wants_scores=wants_scores)
    model = context.read(part) if columns is None else read_on_columns(part, columns, context)
    if method == "predict" and model.classes:
        raise NotTrees("it combines the classes that its models predict")
    if model.members[0].why_black_box == estimator.NOT_TREES:
        why = f"its {model.kind} is not a tree model or a linear one"
        model = with_reason(model, why)
    return model if wants_scores else on_response_scale(model)


def read_on_columns(part: Any, columns: Indices, context: ReaderContext) -> Model:
    """A part that takes an array of these columns, as a function of all of them."""
    step = _AsArray(columns)
    sampled = replace(context, rows=context.examples(_SAMPLE_ROWS), y_matches_rows=False)
    model = replace(sampled, background=None).after(step).read(part)
    return with_preprocessing(model, step, columns)


@dataclass(frozen=True, eq=False)
class _AsArray:
    columns: Indices  # may repeat

    def __call__(self, rows: Table) -> Table:
        if rows.is_frame:
            return Table.of(rows.data.iloc[:, self.columns].to_numpy())
        return Table.of(rows.data[:, self.columns])


def check_all_classes(parts: Sequence[Model], like: Model) -> None:
    if any(list(map(len, part.classes)) != list(map(len, like.classes)) for part in parts):
        raise NotTrees("one of its models was trained without some of the classes")


def mapped(model: Model, matrix: Floats, shift: Floats | float = 0.0) -> Model:
    """The model whose output is `output @ matrix + shift`. A sum of members stays one."""
    model = replace(model, own_output=None)
    # A booster's tree belongs to one output, and cannot be spread over several.
    boosted = any(m.trees and m.trees.ensemble.value.shape[1] < len(matrix) for m in model.members)
    if model.top or (boosted and np.count_nonzero(matrix, axis=1).max() > 1):
        return followed_by(model, lambda output: np.tensordot(output, matrix, 1) + shift)
    members = tuple(
        replace(with_mapped_outputs(member, member.weight * matrix, shift * (i == 0)), weight=1.0)
        for i, member in enumerate(model.members)
    )
    return replace(model, members=members)


def as_whole(model: Model, like: Model) -> Model:
    """`like`, computed as this model is."""
    return replace(
        like,
        members=model.members,
        top=model.top,
        top_calls_model=model.top_calls_model,
        added=model.added,
    )
