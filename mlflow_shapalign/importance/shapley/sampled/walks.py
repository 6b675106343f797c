"""Random walks, and each member's outputs along them.

A walk turns a background row into the explained row, one player at a time in random order, and
credits each player with the step in the output. Walks come in pairs, in an order and its reverse,
which together are exact for interactions of up to two players.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mlflow_shapalign.data import Floats, Indices, Table
from mlflow_shapalign.importance.batching import BLOCK_CELLS
from mlflow_shapalign.importance.compiled import RowBlock
from mlflow_shapalign.importance.compiled_trees import CompiledTrees
from mlflow_shapalign.importance.mixes import TreeMixer
from mlflow_shapalign.importance.players import Players
from mlflow_shapalign.importance.shapley.sampled.black_box import predicted_walks
from mlflow_shapalign.kernels.linear_walks import linear_walks
from mlflow_shapalign.kernels.mixed_rows import Mixes
from mlflow_shapalign.models.combined import MemberOutputs
from mlflow_shapalign.models.model import Linear, Member

# From walks and the earlier members' outputs along them, to (walks, steps + 1, outputs).
Path = Callable[[Mixes, MemberOutputs], Floats]


class MemberPaths(NamedTuple):
    """A member's output is the sum of these, where they are not None."""

    known: Path | None  # the part whose exact Shapley values are known
    rest: Path | None


def draw_pairs(
    seeds: Indices, players: Players, background_rows: int, free: int, grouped: int
) -> tuple[Indices, Floats]:
    """For each seed: each pair's background row, and keys (pairs, players) that sort the players.

    The rows are evenly spaced. `free` pairs are in any order, and then `grouped` pairs keep each
    group together. These are as like the first free pairs as that allows.
    """
    count = max(free, grouped)
    starts = np.empty((len(seeds), count), int)
    keys = np.empty((len(seeds), count + grouped, len(players)))
    for row, rng in enumerate(map(np.random.default_rng, seeds)):
        starts[row] = rng.permutation(count) * background_rows + rng.integers(background_rows)
        rng.random(out=keys[row])
    starts //= count
    if players.group is None:
        return starts, keys
    _, first, group = np.unique(players.group, return_index=True, return_inverse=True)
    place_of_group = keys[:, :grouped, first].argsort().argsort()
    together = place_of_group[..., group] + keys[:, count:]
    return np.hstack([starts[:, :free], starts[:, :grouped]]), np.hstack([keys[:, :free], together])


def as_walks(rows: Indices, starts: Indices, keys: Floats) -> Mixes:
    """The walks of `starts` (rows, pairs) and `keys` (rows, pairs, players), row by row."""
    count = keys.shape[2]
    moved = np.zeros((*starts.shape, 2, count + 1), "i8")  # fixed features are moved from the start
    np.put_along_axis(moved[:, :, 0], keys.argsort(), np.arange(1, count + 1), axis=2)
    moved[:, :, 1, :count] = count + 1 - moved[:, :, 0, :count]
    moved, own = moved.reshape(-1, count + 1), rows.repeat(2 * starts.shape[1])[:, None]
    return Mixes(starts.repeat(2), own, moved, np.broadcast_to(count + 1, moved.shape), count + 1)


def credits(walks: Mixes, outputs: Floats) -> Floats:
    """Each player's step in the outputs (walks, steps + 1, columns): (walks, players, columns)."""
    after = walks.start[:, :-1] + walks.cases * np.arange(len(outputs))[:, None]
    flat = outputs.reshape(-1, outputs.shape[2])
    return flat.take(after, axis=0) - flat.take(after - 1, axis=0)


def member_paths(
    member: Member, trees: CompiledTrees | None, players: Players, pool: RowBlock
) -> MemberPaths:
    def mixer(some: CompiledTrees) -> TreeMixer:
        return TreeMixer.of(some, players.of_feature, pool)

    if member.linear:
        path = _LinearPath(member.linear, players, pool.columns_of(member.linear))
        return MemberPaths(None, path) if member.is_hidden else MemberPaths(path, None)
    if not trees:
        return MemberPaths(None, partial(_black_box, member, players, pool.table))
    if trees.trees.stacked:
        return MemberPaths(None, mixer(trees))
    if not trees.trees.combines_features:
        return MemberPaths(mixer(trees), None)
    # The exact kernels move a column that is made from several features with just one of them.
    combining = trees.halves[1]
    difference = partial(_difference, mixer(combining), mixer(combining.simplified))
    return MemberPaths(mixer(trees.simplified), difference)


def _difference(first: Path, second: Path, walks: Mixes, earlier: MemberOutputs) -> Floats:
    return first(walks, earlier) - second(walks, earlier)


def _black_box(member: Member, players: Players, pool: Table, walks: Mixes, _: object) -> Floats:
    return predicted_walks(member.predict, players, pool, walks)


class _LinearPath:
    """A linear member along walks. The pool's terms are kept if they fit."""

    def __init__(self, linear: Linear, players: Players, columns: Any) -> None:
        self._linear, self._players, self._columns = linear, players, columns
        cells = columns.shape[0] * (len(players) + 1) * len(linear.offset)
        self._all_terms = self._terms(slice(None)) if cells <= 4 * BLOCK_CELLS else None

    def __call__(self, walks: Mixes, _: object) -> Floats:
        if self._all_terms is not None:
            return linear_walks(self._all_terms, walks.first, walks.second[:, 0], walks.start)
        needed, place = np.unique(np.append(walks.first, walks.second), return_inverse=True)
        first, second = place.reshape(2, -1)
        return linear_walks(self._terms(needed), first, second, walks.start)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_all_terms": None}  # too large to send with each of a cluster's tasks

    def _terms(self, rows: Indices | slice) -> Floats:
        return self._linear.terms(self._columns[rows], self._players.of_feature, len(self._players))
