"""Putting a preprocessing step in front of a model, so that it takes the step's input."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlflow_shapalign.data import Indices, Table
from mlflow_shapalign.models.calls.own_thread import on_own_thread
from mlflow_shapalign.models.combined import Computed
from mlflow_shapalign.models.model import Linear, Member, Model, Trees
from mlflow_shapalign.models.safe_call import safe_call

Step = Callable[[Table], Table]
MIXES_COLUMNS = "a step before its last mixes columns, or could not be traced to one column"


def with_preprocessing(
    model: Model, step: Step, source: Indices, why_untraced: str = MIXES_COLUMNS
) -> Model:
    """The model as a function of the step's input.

    `source[j]` is the one input column that the step's output j is computed from, or negative if
    there is no such column. Trees get such an output as a `Computed` column, to be traced once
    the whole model is read. Any other member that uses one becomes a black box.
    """
    step = CachedStep(step) if len(model.members) > 1 else step
    composed: dict[int, _AfterStep] = {}  # so that a shared encoder still runs only once

    def after_step(function: Any) -> Any:
        return function and composed.setdefault(id(function), _AfterStep(step, function))

    def form_after_step(form: Any) -> Any:
        return form and replace(
            form, encode=after_step(form.encode), source=source[form.source].clip(0)
        )

    def preprocessed(member: Member) -> Member:
        member = replace(member, predict=after_step(member.predict))
        if member.form and len(unknown := _unknown_columns(member.form, source)):
            trees = member.trees and _with_computed(member.trees, unknown)
            member = replace(member, trees=trees, linear=None, why_black_box=why_untraced)
        trees, linear = form_after_step(member.trees), form_after_step(member.linear)
        return replace(member, trees=trees, linear=linear)

    members = tuple(map(preprocessed, model.members))
    own_output, own_classes = after_step(model.own_output), after_step(model.own_classes)
    return replace(model, members=members, own_output=own_output, own_classes=own_classes)


def reads_only_known_sources(model: Model, source: Indices) -> bool:
    return all(
        not len(_unknown_columns(member.form, source)) if member.form else (source >= 0).all()
        for member in model.members
    )


class CachedStep:
    """A step that runs once per block of rows, however many members ask for it."""

    def __init__(self, step: Step) -> None:
        self._step = step
        self._results: dict[int, Table] = {}

    def __call__(self, rows: Table) -> Table:
        if (known := self._results.get(id(rows))) is not None:
            return known
        result = self._step(rows)
        if result is not rows:  # caching the rows under their own id would never free them
            self._results[id(rows)] = result
            weakref.finalize(rows, self._results.pop, id(rows), None)
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        return CachedStep, (self._step,)


@dataclass(frozen=True, eq=False)
class _AfterStep:
    step: Step
    function: Callable[[Table], Any]

    def __call__(self, rows: Table) -> Any:
        return on_own_thread(self._call, rows)

    def _call(self, rows: Table) -> Any:
        with safe_call():
            return self.function(self.step(rows))


def _unknown_columns(form: Trees | Linear, source: Indices) -> Indices:
    """The columns in use that have no one source."""
    unknown = np.flatnonzero(source[form.source] < 0)
    if isinstance(form, Trees):  # these have several already
        unknown = np.setdiff1d(unknown, form.given_columns)
    return np.intersect1d(unknown, form.used_columns) if len(unknown) else unknown


def _with_computed(trees: Trees, columns: Indices) -> Trees | None:
    """None if they are most of the columns, as after PCA, or if a lookup reads one."""
    columns = np.union1d(columns, trees.computed.columns) if trees.computed else columns
    looked_up = any(np.isin(lookup.inputs, columns).any() for lookup in trees.lookups)
    if looked_up or 2 * len(columns) > len(np.unique(trees.used_columns)):
        return None
    return replace(trees, computed=Computed(columns))
