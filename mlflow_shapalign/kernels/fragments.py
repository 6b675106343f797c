"""Shallow trees, cut into fragments in which a row has only a few turns to take.

A *fragment* is a subtree with the path that leads to it. Each leaf of a tree is in one fragment,
and the other branches off the path end in a leaf of zero. So the fragments add up to the tree. A
symmetric tree, such as CatBoost's, is one fragment, as all splits on a level are the same turn.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from mlflow_shapalign.kernels.compiling import Array, kernel
from mlflow_shapalign.kernels.packed_trees import PackedTrees, subtree_end

_FEWEST_TURNS = 7  # allowed in a fragment; fewer would make more fragments than their tables save


def most_turns(packed: PackedTrees) -> int:
    return packed.depth if packed.symmetric else max(_FEWEST_TURNS, packed.depth + 1)


@dataclass(frozen=True)
class Fragments:
    trees: PackedTrees  # a tree for each fragment
    origin: Array  # (splits,) the split that each is a copy of
    turn: Array  # (splits,) the number of its turn in the fragment

    @classmethod
    def of(cls, packed: PackedTrees) -> Self:
        if packed.symmetric:
            origin = np.arange(packed.bounds[0], packed.bounds[-1])
            splits, bounds = packed.splits[origin], packed.bounds - origin[0]
            for child in (splits["left"], splits["right"]):
                child[child >= 0] -= origin[0]
            trees = replace(packed, splits=splits, bounds=bounds, live=packed.live[origin])
            return cls(trees, origin, splits["depth"].astype("i8"))

        room = (packed.bounds[-1] - packed.bounds[0]) * packed.depth
        cut = _Cut(*np.empty((5, room + 1), "i8"))
        zero_leaf = ~len(packed.value)
        count = _cut(packed.splits, packed.bounds, most_turns(packed), zero_leaf, cut)
        bounds = cut.bounds[: count + 1].copy()
        origin = cut.origin[: bounds[-1]]
        splits = packed.splits[origin]
        splits["left"], splits["right"] = cut.left[: len(origin)], cut.right[: len(origin)]
        tree = np.searchsorted(packed.bounds, origin[bounds[:-1]])
        trees = replace(
            packed,
            splits=splits,
            bounds=bounds,
            first_output=packed.first_output[tree],
            value=np.pad(packed.value, [(0, 1), (0, 0)]),
            live=packed.live[origin],
        )
        return cls(trees, origin, np.arange(len(origin)) - np.repeat(bounds[:-1], np.diff(bounds)))

    @property
    def of_split(self) -> Array:
        """The number of each split's fragment."""
        return np.repeat(np.arange(len(self.trees.first_output)), np.diff(self.trees.bounds))

    def origin_of_turns(self, turns: int) -> Array:
        """(fragment, turn): a split of the original trees that is this turn, or -1."""
        origin = np.full((len(self.trees.first_output), turns), -1)
        origin[self.of_split, self.turn] = self.origin
        return origin


class _Cut(NamedTuple):
    origin: Array
    left: Array
    right: Array
    bounds: Array
    path: Array  # (depth,) the splits above the current one


@kernel
def _cut(splits: Array, bounds: Array, turns: int, zero_leaf: int, cut: _Cut) -> int:
    """Fill `cut`, and return the number of fragments."""
    count = cut.bounds[0] = 0
    for tree in range(len(bounds) - 1):
        number, copied = bounds[tree], -1  # the leaves of splits up to `copied` have their fragment
        while number < bounds[tree + 1]:
            depth, end = np.int64(splits[number].depth), subtree_end(splits, number)
            cut.path[depth] = number
            if depth + end - number > turns:
                number += 1
                continue
            first = cut.bounds[count]
            for level in range(depth):
                above, at = cut.path[level], first + level
                goes_left = splits[above].left == cut.path[level + 1]
                other = splits[above].right if goes_left else splits[above].left
                other = other if other < 0 and above > copied else zero_leaf
                cut.origin[at] = above
                cut.left[at], cut.right[at] = (at + 1, other) if goes_left else (other, at + 1)
            shift = first + depth - number
            for inside in range(number, end):
                left, right = splits[inside].left, splits[inside].right
                cut.origin[inside + shift] = inside
                cut.left[inside + shift] = left + shift * (left >= 0)
                cut.right[inside + shift] = right + shift * (right >= 0)
            count += 1
            cut.bounds[count], number, copied = end + shift, end, end - 1
    return count
