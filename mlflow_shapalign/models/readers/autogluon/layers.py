"""A predictor's terms as one model, in which stacked terms read the predictions of earlier ones."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mlflow_shapalign.data import Floats, Table
from mlflow_shapalign.models.combined import Stacked
from mlflow_shapalign.models.composition import function_of, sum_of
from mlflow_shapalign.models.model import Model, Top, weighted_sum
from mlflow_shapalign.models.readers.autogluon import internals
from mlflow_shapalign.models.readers.autogluon.internals import Term
from mlflow_shapalign.models.readers.members import NotTrees

Weights = dict[int, float]  # of a sum of terms, by their places
# Rounding can put a prediction on the other side of a later threshold, in a few of many trees.
_TOLERANCE = 5e-3


class Layers:
    """Every term that is needed, once, and each after those that it reads."""

    def __init__(self, predictor: Any, terms: Sequence[Term]) -> None:
        self._predictor = predictor
        self._terms: dict[tuple[str, ...], Term] = {}
        self._inputs: dict[str, dict[tuple[str, ...], Weights]] = {}  # by stacker and columns
        self._weights = self._add(terms)

    @property
    def columns(self) -> list[str]:
        """The names of all the columns that hold predictions."""
        return sorted({name for own in self._inputs.values() for names in own for name in names})

    def model(self, read: Callable[[Term], Model], sample: Table, like: Model) -> Model:
        """`read` gives a term as a model of one member, on rows like `sample`."""
        parts: list[Model] = []
        layers: dict[str, Top] = {}  # stackers that read the same models share one
        for term in self._terms.values():
            part = read(term)
            if term.stacker:
                inputs = self._inputs[term.stacker.name]
                layer = function_of(parts, partial(_predictions, list(inputs.values())), like).top
                assert layer
                names = [name for columns in inputs for name in columns]
                part = _stacked(part, layers.setdefault(repr(inputs), layer), names, sample)
            parts.append(part)
        if not self._inputs:
            return sum_of(parts, list(self._weights.values()), like)
        return function_of(parts, partial(_sum, self._weights), like)

    def _add(self, terms: Sequence[Term]) -> Weights:
        weights: Weights = {}
        for term in terms:
            if term.stacker and term.stacker.name not in self._inputs:
                inputs = internals.stack_inputs(self._predictor, term.stacker)
                found = {tuple(columns): self._add(earlier) for columns, earlier in inputs}
                self._inputs[term.stacker.name] = found
            self._terms.setdefault(term.path, term)
            place = list(self._terms).index(term.path)
            weights[place] = weights.get(place, 0.0) + term.weight
        return weights


def _stacked(part: Model, layer: Top, names: list[str], sample: Table) -> Model:
    (member,) = part.members
    if not (trees := member.trees):
        raise NotTrees("it stacks a model that is no tree model on the predictions of others")
    place = np.array([names.index(name) if name in names else -1 for name in sample.names])
    columns = np.flatnonzero(place[trees.source] >= 0)
    if any(np.isin(lookup.inputs, columns).any() for lookup in trees.lookups):
        raise NotTrees("a stacked CatBoost combines categories with other models' predictions")
    zero = trees.encode(sample)[0, columns]
    stacked = Stacked(columns, layer, place[trees.source[columns]], zero)
    trees = replace(trees, stacked=stacked, tolerance=_TOLERANCE)
    return replace(part, members=(replace(member, trees=trees),))


def _sum(weights: Weights, outputs: Sequence[Floats]) -> Floats:
    return weighted_sum(list(weights.values()), [outputs[place] for place in weights])


def _predictions(models: Sequence[Weights], outputs: Sequence[Floats]) -> Floats:
    """Side by side, and rounded as AutoGluon hands them on."""
    joined = np.concatenate([_sum(weights, outputs) for weights in models], axis=-1)
    return joined.astype("f4").astype("f8")
