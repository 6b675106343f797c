"""One member's trees, with all that the kernels derive from them."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np

from mlflow_shapalign.data import Floats, Indices
from mlflow_shapalign.kernels.lookups import LookupTables, lookup_tables
from mlflow_shapalign.kernels.outputs import tree_outputs
from mlflow_shapalign.kernels.packed_trees import Array, PackedTrees, lane_major
from mlflow_shapalign.models.ensemble import Ensemble, some_trees
from mlflow_shapalign.models.model import Trees

# A reader gives the same ensemble again for a model that has not changed.
_PACKED: WeakKeyDictionary[Ensemble, PackedTrees] = WeakKeyDictionary()


@dataclass(frozen=True)
class CompiledTrees:
    """The trees of one member."""

    trees: Trees
    packed: PackedTrees
    _path_slots: dict[bytes, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, trees: Trees) -> Self:
        if trees.ensemble not in _PACKED:
            _PACKED[trees.ensemble] = PackedTrees.of(trees.ensemble)
        return cls(trees, _PACKED[trees.ensemble])

    def path_slots(self, player_of_feature: Indices) -> Array:
        key = player_of_feature.tobytes()
        if key not in self._path_slots:
            source = self.trees.source[self.packed.columns]
            self._path_slots[key] = self.packed.path_slots(player_of_feature[source])
        return self._path_slots[key]

    def output(self, encoded: Floats) -> Floats:
        return tree_outputs(self.packed, lane_major(encoded))[:, : len(encoded)].T

    @cached_property
    def simplified(self) -> Self:
        """The same trees, as if each column were made from its `source` alone."""
        trees = replace(self.trees, lookups=(), computed=None, stacked=None)
        return replace(self, trees=trees)

    @cached_property
    def halves(self) -> tuple["CompiledTrees", "CompiledTrees"]:
        """The trees that use no column made from several features, and the others.

        The first half has the offset.
        """
        trees, ensemble = self.trees, self.trees.ensemble
        combined = [*trees.given_columns, *(lookup.column for lookup in trees.lookups)]
        combines = np.logical_or.reduceat(np.isin(ensemble.column, combined), ensemble.root)
        plain = some_trees(ensemble, ~combines)
        others = replace(some_trees(ensemble, combines), offset=np.zeros_like(ensemble.offset))
        return (
            CompiledTrees.of(replace(self.simplified.trees, ensemble=plain)),
            CompiledTrees.of(replace(trees, ensemble=others)),
        )

    @cached_property
    def read_columns(self) -> Indices:
        """The columns that are split on, and then the others that lookups read."""
        inputs = np.concatenate([np.empty(0, int), *(one.inputs for one in self.trees.lookups)])
        return np.append(self.packed.columns, np.setdiff1d(inputs, self.packed.columns))

    @cached_property
    def tables(self) -> LookupTables:
        position = np.zeros(len(self.trees.source), int)
        position[self.read_columns] = range(len(self.read_columns))
        return lookup_tables(self.trees.lookups, position)

    @property
    def used_features(self) -> Indices:
        features, computed = self.trees.source[self.read_columns], self.trees.computed
        return np.append(features, computed.features) if computed else features
