"""A model whose trees were checked against its own predictions."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from mlflow_shapalign.data import Floats, Indices, Table
from mlflow_shapalign.errors import DataError
from mlflow_shapalign.kernels.packed_trees import PATH_SLOT, Array, PackedTrees, kernel_array
from mlflow_shapalign.kernels.shuffled import shuffled_outputs
from mlflow_shapalign.models.links import IDENTITY
from mlflow_shapalign.models.model import Member, Model, Trees

_PROBE_ROWS = 64
_SPLITS_PER_FEATURE = 5  # what scoring and adding up a feature costs, as splits
_MEMBERS_PER_BLOCK = 4  # more members, each with its own copy of the rows, get smaller blocks
_SECONDS_PER_SPLIT = 5e-7  # per row: several times what all methods together take
# The most numbers that one block of work holds in one array.
BLOCK_CELLS = 2**21


@dataclass(frozen=True)
class TreeMember:
    trees: Trees
    packed: PackedTrees
    _path_slots: dict[bytes, Array] = field(default_factory=dict)

    def path_slots(self, player_of_feature: Indices) -> Array:
        key = player_of_feature.tobytes()
        if key not in self._path_slots:
            source = self.trees.source[self.packed.columns]
            self._path_slots[key] = self.packed.path_slots(player_of_feature[source])
        return self._path_slots[key]

    def output(self, encoded: Floats) -> Floats:
        own, path_slots = np.arange(len(encoded)), np.zeros(len(self.packed.splits), PATH_SLOT)
        no_donors = np.empty((len(own), 0), int)
        return shuffled_outputs(self.packed, path_slots, 0, encoded, own, no_donors)[0]


@dataclass
class Block:
    """Rows, each encoded once however many members and methods read them."""

    table: Table
    _encoded: dict[int, Floats] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.table)

    def encoded_for(self, member: TreeMember) -> Floats:
        """The columns that the member splits on."""
        encode, columns = member.trees.encode, member.packed.columns
        if id(encode) not in self._encoded:
            self._encoded[id(encode)] = kernel_array(encode(self.table), "f8")
        encoded = self._encoded[id(encode)]
        if id(member) not in self._encoded:
            every = len(columns) == encoded.shape[1]
            self._encoded[id(member)] = encoded if every else encoded.take(columns, axis=1)
        return self._encoded[id(member)]


@dataclass(frozen=True)
class CheckedModel:
    model: Model
    features: int
    tree_members: tuple[TreeMember | None, ...]  # None for a black box

    @classmethod
    def of(cls, model: Model, rows: Table, background: Table | None = None) -> Self:
        """Trust the trees only if they give the model's own output, on real and shuffled rows."""
        if len(model.members) == 1 and not model.members[0].trees and not model.own_output:
            return cls(model, len(rows.names), (None,))
        probe = _probe(rows, background)
        expected = model.output(probe)
        try:
            checked = cls(
                model,
                len(rows.names),
                tuple(
                    TreeMember(m.trees, PackedTrees.of(m.trees.ensemble)) if m.trees else None
                    for m in model.members
                ),
            )
            gap = np.abs(checked.output(Block(probe)) - expected).max()
        except DataError:
            raise
        except Exception as error:  # whatever is wrong with our reading, the model itself works
            reason = f"its trees could not be read ({error})"
        else:
            if gap <= checked.tolerance * np.abs(expected).max():
                return checked
            reason = f"its trees, as read, miss its own predictions by up to {gap:.3g}"
        whole = Member(model.output, why_black_box=reason)
        black_box = replace(model, members=(whole,), finish=IDENTITY, own_output=None)
        return cls(black_box, len(rows.names), (None,))

    @property
    def members(self) -> list[tuple[Member, TreeMember | None]]:
        return list(zip(self.model.members, self.tree_members, strict=True))

    @property
    def exact(self) -> bool:
        return all(self.tree_members)

    @property
    def notes(self) -> list[str]:
        """Why members are black boxes."""
        reasons = (member.why_black_box for member, trees in self.members if not trees)
        return list(dict.fromkeys(filter(None, reasons)))

    @property
    def splits(self) -> int:
        return sum(len(member.packed.splits) for member in self.tree_members if member)

    @property
    def read_features(self) -> Indices:
        """The features that can change the output: those split on, or all of a black box's."""
        if not self.exact:
            return np.arange(self.features)
        sources = [m.trees.source[m.packed.columns] for m in self.tree_members if m]
        return np.unique(np.concatenate(sources))

    @property
    def tolerance(self) -> float:
        # A library that combines members itself may round to float32 on the way.
        combining = 1e-5 if self.model.own_output else 1e-9
        return max([combining, *(m.trees.tolerance for m in self.tree_members if m)])

    def first_block(self, seconds: float | None) -> int:
        """Rows that trees surely get through in a small part of the time."""
        work = self.splits + _SPLITS_PER_FEATURE * self.features * len(self.model.outputs)
        return int((seconds or 1e6) / (_SECONDS_PER_SPLIT * work)) + 2

    def width(self, rows: Table) -> int:
        """The most columns that a row has, as given or as encoded."""
        encoded = [len(m.trees.source) for m in self.tree_members if m]
        return max([len(rows.names), *encoded, sum(encoded) // _MEMBERS_PER_BLOCK])

    def output(self, rows: Block) -> Floats:
        return self.model.combine(
            [
                trees.output(rows.encoded_for(trees)) if trees else member.predict(rows.table)
                for member, trees in self.members
            ]
        )


def _probe(rows: Table, background: Table | None) -> Table:
    rng = np.random.default_rng(0)
    real = rows.sample(_PROBE_ROWS, rng)
    if background is not None:
        real = real.followed_by(background.sample(_PROBE_ROWS // 4, rng))
    own = np.broadcast_to(np.arange(len(real)), (len(real.names), len(real)))
    return real.gather(np.hstack([own, rng.permuted(own, axis=1)[:, :_PROBE_ROWS]]))
