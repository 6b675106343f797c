"""What the rest of the package knows about a model."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from scipy import sparse

from mlflow_shapalign.data import Floats, Indices, Table
from mlflow_shapalign.models.combined import Computed, Lookup, Stacked
from mlflow_shapalign.models.ensemble import LEAF, Ensemble
from mlflow_shapalign.models.links import IDENTITY
from mlflow_shapalign.models.loss import TrainingLoss
from mlflow_shapalign.results.names import Task

# Takes a block of rows with the model's features, and gives (rows, outputs).
Predict = Callable[[Table], Floats]
# Takes one array (..., its outputs) per member, and gives (..., outputs). It acts on the last axis.
Top = Callable[[Sequence[Floats]], Floats]


def weighted_sum(weights: Sequence[float], terms: Iterable[Floats]) -> Floats:
    pairs = zip(weights, terms, strict=True)
    return reduce(add, (term if weight == 1 else weight * term for weight, term in pairs))


@dataclass(frozen=True)
class Trees:
    """An ensemble, and how the user's features become its columns."""

    ensemble: Ensemble
    encode: Callable[[Table], Floats]  # a block of rows -> dense (rows, ensemble columns)
    source: Indices  # (ensemble columns,) the one feature that each column is computed from
    tolerance: float = 1e-9  # relative; wider where the library adds up in float32
    # Columns that are made from several features. Their `source` is just one of those.
    lookups: tuple[Lookup, ...] = ()
    computed: Computed | None = None
    stacked: Stacked | None = None

    @property
    def used_columns(self) -> Indices:
        """The columns that can change the output, with repeats."""
        split_on = self.ensemble.column[self.ensemble.column != LEAF]
        return np.concatenate([split_on, *(lookup.inputs for lookup in self.lookups)])

    @property
    def combines_features(self) -> bool:
        return bool(self.lookups or self.computed or self.stacked)

    @property
    def given_columns(self) -> Indices:
        """The computed columns, then the stacked ones."""
        columns = [kind.columns for kind in (self.computed, self.stacked) if kind]
        return np.concatenate([np.empty(0, int), *columns])


@dataclass(frozen=True)
class Linear:
    """`offset + encode(rows) @ coefficients`, which is a sum of one term per feature."""

    coefficients: Floats  # (columns, outputs)
    offset: Floats  # (outputs,)
    encode: Callable[[Table], Any]  # a block of rows -> (rows, columns), dense or CSR
    source: Indices  # (columns,) the one feature that each column is computed from
    tolerance: float = 1e-6  # relative; large terms of opposite sign lose digits in the sum

    @property
    def used_columns(self) -> Indices:
        return np.flatnonzero(self.coefficients.any(axis=1))

    def output(self, encoded: Any) -> Floats:
        return encoded @ self.coefficients + self.offset

    def terms(self, encoded: Any, player_of_feature: Indices, players: int) -> Floats:
        """Each player's term, and last the rest of the output: (rows, players + 1, outputs)."""
        columns, outputs = self.coefficients.shape
        cell = player_of_feature[self.source, None] * outputs + np.arange(outputs)
        to_terms = sparse.csr_array(
            (self.coefficients.ravel(), cell.ravel(), np.arange(columns + 1) * outputs),
            shape=(columns, (players + 1) * outputs),
        )
        terms = encoded @ to_terms
        terms = terms.toarray() if sparse.issparse(terms) else np.ascontiguousarray(terms)
        terms = terms.reshape(-1, players + 1, outputs)
        terms[:, -1] += self.offset
        return terms


@dataclass(frozen=True)
class Member:
    """One part of a model, such as a booster's margin. Without a `form` it is a black box."""

    predict: Predict  # the library's own output, which `form` must reproduce
    trees: Trees | None = None
    weight: float = 1.0  # in the model's sum; unused if the model has a `top`
    why_black_box: str = ""
    linear: Linear | None = None
    is_hidden: bool = False  # a network's layer, with too many outputs to explain each

    @property
    def form(self) -> Trees | Linear | None:
        """What was read of the member."""
        return self.trees or self.linear

    @property
    def has_exact_part(self) -> bool:
        """Whether exact Shapley values can be found for it, or for something close to it."""
        stacked = self.trees and self.trees.stacked
        return bool(self.form and not stacked and not self.is_hidden)


@dataclass(frozen=True)
class Model:
    """A weighted sum of members, or any function of them. Most models have one member."""

    kind: str  # the type of the user's object, as shown in reports
    task: Task
    members: tuple[Member, ...]
    scale: str  # of the explained output, as shown: "raw margin (log-odds)", "probability"
    outputs: tuple[str, ...]  # the name of each explained output
    # One tuple of labels per target of a classifier. A target with two classes has one output,
    # the second class; any other has one output per class.
    classes: tuple[tuple[Any, ...], ...] = ()
    top: Top | None = None  # from the members' outputs to the explained one; None: their sum
    top_calls_model: bool = False  # the top runs the model's own code, such as a final estimator
    # Of each member under a `top`: its weight if the top only adds it to the rest, else None.
    added: tuple[float | None, ...] = ()
    # From the explained output to what metrics score, in the same shape: probabilities for a
    # classifier, else predictions. It acts on the last axis.
    respond: Callable[[Floats], Floats] = IDENTITY
    has_probabilities: bool = True  # False: a classifier's response is a decision score
    threshold: float = 0.5  # a binary response above it means the second class
    # The model's own `predict`, as (rows, targets) class indices. It overrides `threshold`.
    own_classes: Predict | None = None
    own_output: Predict | None = None  # the library's own way to get the combined output
    one_target: bool = False  # all outputs predict the same target, as quantiles do
    targets_by_name: bool = False  # the outputs were matched to y's columns by name
    noise: float = 0.0  # the standard deviation of a random model's output between calls
    loss: TrainingLoss = field(default_factory=TrainingLoss)

    @property
    def added_weights(self) -> tuple[float | None, ...]:
        """`added`, also for a sum."""
        if self.top:
            return self.added or (None,) * len(self.members)
        return tuple(member.weight for member in self.members)

    def weighted_sum(self, terms: Iterable[Floats]) -> Floats:
        """Add up one array per member, each times the member's weight."""
        return weighted_sum([member.weight for member in self.members], terms)

    def combine(self, member_outputs: Iterable[Floats]) -> Floats:
        """The explained output, from each member's."""
        return self.top(list(member_outputs)) if self.top else self.weighted_sum(member_outputs)

    def output(self, rows: Table) -> Floats:
        """The explained output, as the library itself computes it."""
        if self.own_output:
            return np.asarray(self.own_output(rows))
        return self.combine([member.predict(rows) for member in self.members])
