"""Models made of other models: sums and functions of their outputs, nested to any depth."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from mlflow_shapalign.data import Floats
from mlflow_shapalign.models.links import IDENTITY
from mlflow_shapalign.models.model import Member, Model, Predict, Top, weighted_sum


def function_of(
    parts: Sequence[Model], function: Top, like: Model, *, calls_model: bool = False
) -> Model:
    """The model whose explained output is `function([each part's explained output])`.

    The parts take the same rows. `like` gives the other fields, such as `scale` and `classes`.
    `calls_model` says that the function runs the model's own code.
    """
    members = tuple(member for part in parts for member in part.members)
    top = _OfParts(tuple(parts), function)
    calls_model = calls_model or any(part.top_calls_model for part in parts)
    return replace(like, members=members, top=top, top_calls_model=calls_model, added=())


def sum_of(parts: Sequence[Model], weights: Sequence[float], like: Model) -> Model:
    """`function_of` for a weighted sum. It has exact values if each part has."""
    if any(part.top for part in parts):
        added = tuple(
            own and weight * own
            for part, weight in zip(parts, weights, strict=True)
            for own in part.added_weights
        )
        return replace(function_of(parts, partial(weighted_sum, tuple(weights)), like), added=added)
    members = tuple(
        replace(member, weight=weight * member.weight)
        for part, weight in zip(parts, weights, strict=True)
        for member in part.members
    )
    return replace(like, members=members, top=None, top_calls_model=False)


def followed_by(
    model: Model, function: Callable[[Floats], Floats], *, calls_model: bool = False
) -> Model:
    """The model whose explained output is `function(this model's)`."""
    if function is IDENTITY:
        return model
    own = model.own_output
    like = replace(model, own_output=own and (lambda rows: function(own(rows))))
    return function_of([model], lambda outputs: function(outputs[0]), like, calls_model=calls_model)


def on_response_scale(model: Model) -> Model:
    """The same model, explained on its probabilities or predictions instead of its margin."""
    if model.respond is IDENTITY:
        return model
    scale = "probability" if model.classes else "prediction"
    return replace(followed_by(model, model.respond), respond=IDENTITY, scale=scale)


def as_one_black_box(model: Model, predict: Predict, why: str = "") -> Model:
    """The same model, predicted as a whole and not member by member."""
    whole = Member(predict, why_black_box=why)
    return replace(model, members=(whole,), top=None, top_calls_model=False, own_output=None)


def with_reason(black_box: Model, why: str) -> Model:
    """The same model of one member, saying why it is a black box."""
    return replace(black_box, members=(replace(black_box.members[0], why_black_box=why),))


@dataclass(frozen=True, eq=False)
class _OfParts:
    parts: tuple[Model, ...]
    function: Top

    def __call__(self, member_outputs: Sequence[Floats]) -> Floats:
        remaining = iter(member_outputs)
        return self.function(
            [part.combine([next(remaining) for _ in part.members]) for part in self.parts]
        )
