"""scikit-learn's Pipeline: its last step's model, under the columns of its first."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlflow_shapalign.data import Indices, Table
from mlflow_shapalign.models import dispatch
from mlflow_shapalign.models.calling import behind, reads_only_known_sources
from mlflow_shapalign.models.context import ReaderContext
from mlflow_shapalign.models.inputs.columns import Inputs
from mlflow_shapalign.models.inputs.encoding import category_index, check_categories
from mlflow_shapalign.models.model import Model
from mlflow_shapalign.models.probing import MIXED
from mlflow_shapalign.models.readers.black_box import estimator
from mlflow_shapalign.models.readers.sklearn.step_inputs import (
    builtin_name,
    described,
    is_passthrough,
)
from mlflow_shapalign.models.readers.sklearn.step_sources import Tracer, as_table, transformed

_SAMPLE_ROWS = 200


def inputs(source: Any) -> Inputs:
    steps, final = _split(source)
    last = dispatch.inputs_of(final)
    if not steps:
        return last
    first = estimator.inputs(steps[0])
    return Inputs.named(described(steps, list(first.columns))) if first.columns else first


def read(source: Any, given: ReaderContext) -> Model:
    steps, final = _split(source)
    if not steps:
        return dispatch.model_of(final, given)
    _check_category_types(source, given.rows)
    transform = _Transform(steps, given.works_in_polars(_Transform(steps, True)))
    sample = given.examples(_SAMPLE_ROWS)
    inner = dispatch.matched_model(final, ReaderContext(transform(sample), y=given.y))
    model = behind(inner, transform, _sources(transform, inner, sample, given))
    return replace(model, kind=f"{type(source).__name__} of {inner.kind}")


@dataclass(frozen=True, eq=False)
class _Transform:
    steps: list[Any]
    polars: bool

    def input(self, rows: Table) -> Any:
        return estimator.own_input(self.steps[0], rows, self.polars)

    def __call__(self, rows: Table) -> Table:
        output = as_table(transformed(self.steps, self.input(rows)))
        estimator.check_one_per_row(len(output), rows)
        return output


def _split(pipeline: Any) -> tuple[list[Any], Any]:
    """The transformers that act at prediction, out of any nesting, and the model."""
    steps = [step for _, step in pipeline.steps]
    while nested := [i for i, step in enumerate(steps) if builtin_name(step) == "Pipeline"]:
        steps[nested[0] : nested[0] + 1] = [step for _, step in steps[nested[0]].steps]
    return [step for step in steps[:-1] if not is_passthrough(step)], steps[-1]


def _check_category_types(source: Any, rows: Table) -> None:
    """An encoder that ignores unknown categories would also ignore 501 in place of "00501"."""
    known = {column.name: column.categories for column in inputs(source).columns or ()}
    named = ((i, known.get(name)) for i, name in enumerate(rows.names))
    check_categories(rows, {i: category_index(values) for i, values in named if values})


def _sources(transform: _Transform, inner: Model, sample: Table, given: ReaderContext) -> Indices:
    own = np.arange(len(sample.names))
    width = len(transform(sample.take(slice(2))).names)
    source = np.full(width, MIXED)
    if not any(member.trees or member.own_path_dependent for member in inner.members):
        return source
    for tracer in (Tracer(probes=False), Tracer(probes=True)):
        rows = given.examples() if tracer.probes else sample.take(slice(2))
        with suppress(Exception):  # a step that cannot be traced leaves a black box
            traced = tracer.through(transform.steps, transform.input(rows), own)
            source = traced if len(traced) == width else source
        if reads_only_known_sources(inner, source):
            break
    return source
