"""scikit-learn's Pipeline, read as its last step with the others as preprocessing."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlflow_shapalign.data import Indices, Table
from mlflow_shapalign.errors import storable
from mlflow_shapalign.models.calls.metered import rows_to_check
from mlflow_shapalign.models.composition import as_one_black_box
from mlflow_shapalign.models.inputs.columns import Inputs, Selection, has_names, positions
from mlflow_shapalign.models.inputs.encoding import category_index, check_categories
from mlflow_shapalign.models.model import Model
from mlflow_shapalign.models.preprocessing import (
    MIXES_COLUMNS,
    reads_only_known_sources,
    with_preprocessing,
)
from mlflow_shapalign.models.probing import MIXED
from mlflow_shapalign.models.readers.black_box import estimator, third_party
from mlflow_shapalign.models.readers.black_box import reader as black_box
from mlflow_shapalign.models.readers.context import InputsOf, ReaderContext
from mlflow_shapalign.models.readers.sklearn.projections import before_projection, first_projection
from mlflow_shapalign.models.readers.sklearn.step_inputs import (
    builtin_name,
    described,
    is_passthrough,
)
from mlflow_shapalign.models.readers.sklearn.step_sources import Tracer, as_table, transformed
from mlflow_shapalign.models.safe_call import PredictionError

_SAMPLE_ROWS = 200


def inputs(fitted: Any, inputs_of: InputsOf) -> Inputs:
    steps, final = _split(fitted)
    last = inputs_of(final)
    if not steps:
        return last
    first = estimator.inputs(steps[0])
    return Inputs.named(described(steps, list(first.columns))) if first.columns else first


def read(fitted: Any, context: ReaderContext) -> Model:
    steps, final = _split(fitted)
    if not steps:
        return context.read(final)
    _check_category_types(inputs(fitted, context.inputs_of), context.rows)
    polars = context.takes_polars(lambda rows, polars: _Transform(steps, polars)(rows))
    transform, sample = _Transform(steps, polars), context.examples(_SAMPLE_ROWS)
    try:
        behind = replace(context, rows=transform(sample), background=None, y_matches_rows=False)
        inner = _final_model(final, behind)
    except PredictionError as error:  # it may need input that is no table, such as a list of dicts
        why = f"its last step could not be called alone ({storable(error.__cause__ or error)})"
        return black_box.read(fitted, context, why)
    if (first := first_projection(steps, inner)) is not None:
        transform, projection = _Transform(steps[:first], polars), _Transform(steps[first:], False)
        inner = before_projection(inner, projection, steps[first].n_features_in_)
    source, why_untraced = _sources(transform, inner, sample, context)
    model = with_preprocessing(inner, transform, source, why_untraced)
    if model.top and not any(member.form for member in model.members):
        model = as_one_black_box(model, model.output, model.members[0].why_black_box)
    return replace(model, kind=f"{type(fitted).__name__} of {inner.kind}")


def _final_model(final: Any, context: ReaderContext) -> Model:
    """The last step, as a function of rows that have its columns by name, in any order."""
    takes = context.inputs_of(final) if has_names(context.rows) else Inputs()
    takes = third_party.checked_inputs(final, takes, context.rows)
    selection = Selection(positions(context.rows, takes), len(context.rows.names))
    return with_preprocessing(context.after(selection).read(final), selection, selection.order)


@dataclass(frozen=True, eq=False)
class _Transform:
    steps: list[Any]
    polars: bool

    def input(self, rows: Table) -> Any:
        return estimator.own_input(next(iter(self.steps), None), rows, self.polars)

    def __call__(self, rows: Table) -> Table:
        output = as_table(transformed(self.steps, self.input(rows)))
        estimator.check_one_per_row(len(output), rows)
        return output


def _split(pipeline: Any) -> tuple[list[Any], Any]:
    """The transformers that run when predicting, with nested pipelines flattened, and the model."""
    steps = [step for _, step in pipeline.steps]
    while nested := [i for i, step in enumerate(steps) if builtin_name(step) == "Pipeline"]:
        steps[nested[0] : nested[0] + 1] = [step for _, step in steps[nested[0]].steps]
    return [step for step in steps[:-1] if not is_passthrough(step)], steps[-1]


def _check_category_types(takes: Inputs, rows: Table) -> None:
    """Refuse 501 in place of "00501", which `handle_unknown="ignore"` would let through."""
    known = {column.name: column.categories for column in takes.columns or ()}
    named = ((i, known.get(name)) for i, name in enumerate(rows.names))
    check_categories(rows, {i: category_index(values) for i, values in named if values})


def _sources(
    transform: _Transform, inner: Model, sample: Table, context: ReaderContext
) -> tuple[Indices, str]:
    """The source of each transformed column, and what to say if the model uses an untraced one."""
    own = np.arange(len(sample.names))
    width = len(transform(sample.take(slice(2))).names)
    source, why = np.full(width, MIXED), MIXES_COLUMNS
    if not any(member.form for member in inner.members):
        return source, why
    for tracer in (Tracer(probes=False), Tracer(probes=True)):  # probing is the slow way
        rows = context.examples() if tracer.probes else sample.take(slice(2))
        rows = rows.take(slice(rows_to_check(transform, rows, calls=8)))
        try:
            traced = tracer.through(transform.steps, transform.input(rows), own)
        except Exception as error:  # the model still works as a black box
            why = f"a step before its last could not be traced ({storable(error)})"
            continue
        source, why = traced if len(traced) == width else source, MIXES_COLUMNS
        if reads_only_known_sources(inner, source):
            break
    return source, why
