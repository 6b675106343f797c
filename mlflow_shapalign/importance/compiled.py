"""A model's trees, packed for the kernels and checked against its own predictions."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from mlflow_shapalign.data import Floats, Indices, Table
from mlflow_shapalign.errors import DataError, storable
from mlflow_shapalign.importance.compiled_trees import CompiledTrees
from mlflow_shapalign.importance.players import Players
from mlflow_shapalign.kernels.packed_trees import kernel_array
from mlflow_shapalign.models.calls.metered import Metered
from mlflow_shapalign.models.combined import MemberOutputs
from mlflow_shapalign.models.composition import as_one_black_box
from mlflow_shapalign.models.model import Linear, Member, Model, Trees

_PROBE_ROWS = 64
_SPLITS_PER_FEATURE = 5  # scoring and summing one feature is as much work as this many splits
# Each member holds its own encoded copy of a block, so more members than this get smaller blocks.
_MEMBERS_PER_BLOCK = 4


@dataclass
class RowBlock:
    """Rows, each encoded once however many members and methods read them."""

    table: Table
    _encoded: dict[int, Floats] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.table)

    def encoded(self, trees: Trees) -> Floats:
        if id(trees.encode) not in self._encoded:
            self._encoded[id(trees.encode)] = np.asarray(trees.encode(self.table), "f8")
        return self._encoded[id(trees.encode)]

    def encoded_for(self, member: CompiledTrees) -> Floats:
        """The columns that the member splits on, with each row's cells together."""
        if id(member) not in self._encoded:
            self._encoded[id(member)] = kernel_array(self.split_on_by(member), "f8")
        return self._encoded[id(member)]

    def read_by(self, member: CompiledTrees) -> Floats:
        """The same for its `read_columns`."""
        if id(columns := member.read_columns) not in self._encoded:
            self._encoded[id(columns)] = kernel_array(self.encoded(member.trees)[:, columns], "f8")
        return self._encoded[id(columns)]

    def split_on_by(self, member: CompiledTrees) -> Floats:
        """Those split on, in any layout. `lane_major` copies a DataFrame's fastest."""
        encoded, columns = self.encoded(member.trees), member.packed.columns
        return encoded if len(columns) == encoded.shape[1] else encoded[:, columns]

    def columns_of(self, linear: Linear) -> Any:
        """The columns of a linear member, dense or CSR."""
        if id(linear.encode) not in self._encoded:
            self._encoded[id(linear.encode)] = linear.encode(self.table)
        return self._encoded[id(linear.encode)]

    def terms(self, linear: Linear, players: Players) -> Floats:
        """(rows, players + 1, outputs). The last term is the intercept and the fixed features."""
        return linear.terms(self.columns_of(linear), players.of_feature, len(players))


@dataclass(frozen=True)
class CompiledModel:
    """A model whose members are checked trees, checked linear models or black boxes."""

    model: Model
    features: int
    compiled_trees: tuple[CompiledTrees | None, ...]  # None for a member without trees

    @classmethod
    def of(cls, model: Model, rows: Table, background: Table | None = None) -> Self:
        """Trust what was read only if it gives the model's output, on real and shuffled rows."""
        if len(model.members) == 1 and not model.members[0].form and not model.own_output:
            return cls(model, len(rows.names), (None,))
        probe = _probe(rows, background)
        expected = model.output(probe)
        parts = "trees" if any(member.trees for member in model.members) else "coefficients"
        try:
            compiled = cls(
                model,
                len(rows.names),
                tuple(CompiledTrees.of(m.trees) if m.trees else None for m in model.members),
            )
            gap = np.abs(compiled.output(RowBlock(probe)) - expected).max()
        except DataError:
            raise
        except Exception as error:  # our reading is at fault, since the model itself predicted
            reason = f"its {parts} could not be read ({storable(error)})"
        else:
            if gap <= compiled.tolerance * np.abs(expected).max():
                return compiled
            reason = f"its {parts}, as read, miss its own predictions by up to {gap:.3g}"
        black_box = as_one_black_box(model, Metered(model.output), reason)
        return cls(black_box, len(rows.names), (None,))

    def with_own_classes(self) -> Self:
        """A black box whose outputs are followed by the class that its own `predict` names."""
        model = as_one_black_box(self.model, _WithOwnClasses(self.model))
        return replace(self, model=model, compiled_trees=(None,))

    @property
    def members(self) -> list[tuple[Member, CompiledTrees | None]]:
        return list(zip(self.model.members, self.compiled_trees, strict=True))

    @property
    def is_read(self) -> bool:
        """Whether every member was read, so that none is a black box."""
        return all(member.form for member in self.model.members)

    @property
    def needs_sampling(self) -> bool:
        """Whether its interventional values are estimates."""
        return not self.is_read or bool(self.model.top) or self.combines_features

    @property
    def combines_features(self) -> bool:
        return any(member.trees.combines_features for member in self.compiled_trees if member)

    @property
    def calls_model(self) -> bool:
        """Whether mixed rows go to the model's own code, which may be slow or not thread-safe."""
        computed = any(m.trees.computed for m in self.compiled_trees if m)
        return not self.is_read or computed or self.model.top_calls_model

    @property
    def notes(self) -> list[str]:
        """Why its values are estimates, and whether the model is random."""
        reasons = [member.why_black_box for member in self.model.members if not member.form]
        if self.model.top and any(member.form for member in self.model.members):
            reasons.append("its output is a function of margins, not their sum")
        elif self.combines_features:
            reasons.append("it splits on columns made from several features combined")
        if self.model.noise:
            reasons.append(f"its output is random, and varies by about {self.model.noise:.2g}")
        return list(dict.fromkeys(filter(None, reasons)))

    @property
    def splits(self) -> int:
        return sum(len(member.packed.splits) for member in self.compiled_trees if member)

    @property
    def used_features(self) -> Indices:
        """The features that can change the output: those used, or all of a black box's."""
        if not self.is_read:
            return np.arange(self.features)
        sources = [m.used_features for m in self.compiled_trees if m]
        sources += [one.source[one.used_columns] for one in self._linear]
        return np.unique(np.concatenate(sources))

    @property
    def tolerance(self) -> float:
        # A library that combines members itself may round to float32 on the way.
        combining = 1e-5 if self.model.own_output else 1e-9
        return max([combining, *(m.form.tolerance for m in self.model.members if m.form)])

    @property
    def size(self) -> int:
        """The work of a row, in splits. It sets the defaults that must not depend on the clock."""
        return self.splits + _SPLITS_PER_FEATURE * self.features * len(self.model.outputs)

    @property
    def width(self) -> int:
        """The most columns that a row has, as given or as encoded."""
        encoded = [len(m.form.source) for m in self.model.members if m.form]
        return max([self.features, *encoded, sum(encoded) // _MEMBERS_PER_BLOCK])

    @property
    def member_columns(self) -> int:
        """About how many outputs the members have together."""
        outputs = len(self.model.outputs)
        return sum(len(m.linear.offset) if m.linear else outputs for m in self.model.members)

    def output(self, rows: RowBlock) -> Floats:
        return self.model.combine(self.member_outputs(rows))

    def member_outputs(self, rows: RowBlock) -> list[Floats]:
        outputs = MemberOutputs()
        for member, trees in self.members:
            if trees and (stacked := trees.trees.stacked):
                encoded = rows.encoded(trees.trees).copy()
                encoded[:, stacked.columns] = outputs.columns_of(stacked)
                outputs.append(trees.output(encoded[:, trees.packed.columns]))
            elif trees:
                outputs.append(trees.output(rows.split_on_by(trees)))
            elif member.linear:
                outputs.append(member.linear.output(rows.columns_of(member.linear)))
            else:
                outputs.append(member.predict(rows.table))
        return outputs

    @property
    def _linear(self) -> list[Linear]:
        return [member.linear for member in self.model.members if member.linear]


@dataclass(frozen=True, eq=False)
class _WithOwnClasses:
    model: Model

    def __call__(self, rows: Table) -> Floats:
        assert self.model.own_classes
        return np.hstack([self.model.output(rows), self.model.own_classes(rows)])


def _probe(rows: Table, background: Table | None) -> Table:
    rng = np.random.default_rng(0)
    real = rows.sample(_PROBE_ROWS, rng)
    if background is not None:
        real = real.followed_by(background.sample(_PROBE_ROWS // 4, rng))
    own = np.broadcast_to(np.arange(len(real)), (len(real.names), len(real)))
    source = np.hstack([own, rng.permuted(own, axis=1)[:, :_PROBE_ROWS]])
    return real.gather(source, source[0])
