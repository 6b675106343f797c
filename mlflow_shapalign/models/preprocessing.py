"""Putting a preprocessing step in front of a model, so that it takes the step's input."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlflow_shapalign.data import Floats, Indices, Table
from mlflow_shapalign.models.model import Linear, Member, Model, Trees
from mlflow_shapalign.models.safe_call import safe_call

Step = Callable[[Table], Table]
MIXES_COLUMNS = "a step before its last mixes columns, or could not be traced to one column"


def with_preprocessing(
    model: Model, step: Step, source: Indices, why_untraced: str = MIXES_COLUMNS
) -> Model:
    """The model as a function of the step's input.

    `source[j]` is the one input column that the step's output j is computed from, or negative if
    there is no such column. A member that uses such an output becomes a black box.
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
        member, own = replace(member, predict=after_step(member.predict)), member.own_path_dependent
        if member.form and not _uses_known_sources(member.form, source):
            return replace(member, trees=None, linear=None, why_black_box=why_untraced)
        trees, linear = form_after_step(member.trees), form_after_step(member.linear)
        # The library gives values per transformed column. Their sum is not the source's Shapley
        # value, so they serve only where each source has one column.
        one_to_one = (source >= 0).all() and len(np.unique(source)) == len(source)
        own = _ValuesBySource(after_step(own), source) if own and one_to_one else None
        return replace(member, trees=trees, linear=linear, own_path_dependent=own)

    members = tuple(map(preprocessed, model.members))
    own_output, own_classes = after_step(model.own_output), after_step(model.own_classes)
    return replace(model, members=members, own_output=own_output, own_classes=own_classes)


def reads_only_known_sources(model: Model, source: Indices) -> bool:
    return all(
        _uses_known_sources(member.form, source) if member.form else (source >= 0).all()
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
        with safe_call():
            return self.function(self.step(rows))


@dataclass(frozen=True, eq=False)
class _ValuesBySource:
    """Moves Shapley values from columns to their sources. The base value stays last."""

    values: Callable[[Table], Any]
    source: Indices

    def __call__(self, rows: Table) -> Floats:
        values = self.values(rows)
        moved = np.zeros((len(rows), len(rows.names) + 1, values.shape[2]))
        moved[:, np.append(self.source, len(rows.names))] = values
        return moved


def _uses_known_sources(form: Trees | Linear, source: Indices) -> bool:
    unknown = source[form.source] < 0
    return not (unknown.any() and unknown[form.used_columns].any())
