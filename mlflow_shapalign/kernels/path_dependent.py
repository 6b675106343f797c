"""Exact path-dependent Shapley values and interactions.

A leaf of value v is a product game over the players on its path. With a = 1 if the row follows all
of a player's splits, and r the product of their cover shares, player i gets

    v (a_i - r_i) * integral over t in [0, 1] of the product over j != i of (t a_j + (1 - t) r_j).

Gauss-Legendre points integrate this exactly. All leaves share the work: the product P goes down
the tree, and the subtree's sum U of v * product comes up. At a split with left share s, take a and
r from the player's splits above it, let u = a (goes_left - s) and F = t + (1 - t) r. Then

    the left child's factor is f = s + u t / F, and the right child's is 1 - f,
    U = U_right + f (U_left - U_right),
    the player gets r u * integral of P (U_left - U_right) / F^2.

The game is that of Tree SHAP in Lundberg et al. (2020), "From local explanations to global
understanding with explainable AI for trees", doi:10.1038/s42256-019-0138-9. The integral is the
multilinear extension of Owen (1972), "Multilinear extensions of games". Sharing the work along the
edges follows Yu et al. (2022), "Linear TreeShap". `path_pairs` adds the interactions.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import int64

from mlflow_shapalign.data import Floats
from mlflow_shapalign.kernels.compiling import Array, inlined, kernel
from mlflow_shapalign.kernels.packed_trees import PackedTrees, TreeArrays, lanes_going_left, rule_of
from mlflow_shapalign.kernels.pair_cells import PairCells
from mlflow_shapalign.kernels.path_pairs import BATCH, PathPairs, credit_path_pairs
from mlflow_shapalign.kernels.simd import (
    ALL_LANES,
    LANES,
    aligned,
    filled,
    load,
    load_wide,
    only,
    store,
)

# A tile is the batches of rows that go through a tree together. With this many rows times points,
# the sums of the lowest levels stay in the L1 cache.
_ROW_POINTS = 1536
_GO_LEFT, _GO_RIGHT, _RETURN = range(3)  # the visits to a split, in order


class _Quadrature(NamedTuple):
    points_of_tree: Array  # (trees,) how many points make the tree's integrals exact
    t: Array  # (number of points, point)
    weight: Array  # (number of points, point)


class _Path(NamedTuple):
    """The state of each split from the root to the current one, in the symbols above."""

    split: Array  # (depth,)
    visits: Array  # (depth,)
    r: Array  # (depth + 1,) of the player that split at `depth`, with that split
    a: Array  # (depth + 1, batch) likewise, one bit per row
    slope: Array  # (depth, point) t / F
    weight: Array  # (depth, point) r / F^2 times the point's weight
    goes_left: Array  # (depth, batch) one bit per row
    u: Array  # (depth, row)
    sums: Array  # (depth, side, batch, point, row) P on the way down, and U on the way up


class _Visit(NamedTuple):
    depth: int
    side: int  # 1 if the split is a right child
    earlier: int  # where the path has r and a from the player's splits above
    s: float
    batches: int
    points: np.uint32


class _Child(NamedTuple):
    is_split: bool
    value: float  # if it is none


def path_dependent(
    packed: PackedTrees,
    path_slots: Array,
    players: int,
    rows: Floats,
    pairs: PairCells | None = None,
) -> Floats:
    """Values (outputs, players + 1, rows) of rows from `lane_major`. The last player is fixed.

    With `pairs`, the values are interactions: (outputs, cells, rows).
    """
    values = aligned((len(packed.offset), players + 1, rows.shape[1]))
    slots = np.maximum.reduceat(path_slots["slots"][: packed.bounds[-1]], packed.bounds[:-1])
    points_of_tree = (slots.astype("i8") + 1) // 2
    points, levels = points_of_tree.max(), packed.depth + 1
    padded = -(-points // LANES) * LANES
    t, weight = np.zeros((2, points + 1, padded))
    for count in np.unique(points_of_tree):
        t[count, :count], weight[count, :count] = _gauss_legendre(count)
    most = math.ceil(_ROW_POINTS / points / BATCH)
    batches = math.ceil(rows.shape[1] / BATCH / math.ceil(rows.shape[1] / BATCH / most))
    path = _Path(
        split=np.zeros(levels, "i8"),
        visits=np.zeros(levels, "i8"),
        r=np.ones(levels),
        a=np.full((levels, batches), -1),
        slope=aligned((levels, padded)),
        weight=aligned((levels, padded)),
        goes_left=np.zeros((levels, batches), "i8"),
        u=aligned((levels, batches * BATCH)),
        sums=aligned((levels, 2, batches, points, BATCH), 1.0),
    )
    quadrature = _Quadrature(points_of_tree, t, weight)
    interactions = None
    if pairs:
        interactions = PathPairs(
            cells=pairs,
            values=aligned((len(packed.offset), pairs.spare + 1, rows.shape[1])),
            last_level=np.zeros(levels, "i8"),
            g=np.zeros(points),
            integrand=aligned((batches, points, BATCH)),
            if_failing=aligned((batches, BATCH)),
        )
    _path_dependent_shap(packed.arrays(path_slots), quadrature, rows, path, values, interactions)
    return interactions.values if interactions else values


@cache
def _gauss_legendre(count: int) -> Floats:
    """The points and the weights for the interval from 0 to 1."""
    points, weights = np.polynomial.legendre.leggauss(count)
    return np.array([(points + 1) / 2, weights / 2])


@kernel
def _path_dependent_shap(
    trees: TreeArrays,
    quadrature: _Quadrature,
    rows: Array,
    path: _Path,
    values: Array,
    interactions: PathPairs | None,  # with None, numba does not compile the code for them
) -> None:
    fixed_player, width = values.shape[1] - 1, trees.value.shape[1]
    for start in range(0, rows.shape[1], path.u.shape[1]):
        batches = min(path.a.shape[1], (rows.shape[1] - start) // BATCH)
        for tree_output in range(len(trees.first_output) * width):
            tree, output = tree_output // width, tree_output % width
            points = np.uint32(quadrature.points_of_tree[tree])
            depth = 0
            path.split[0], path.visits[0] = trees.bounds[tree], _GO_LEFT
            while depth >= 0:
                depth &= 0xFFFF  # proves to the compiler that this index is not negative
                number, visit = path.split[depth], path.visits[depth]
                split, path_slot = trees.splits[number], trees.path_slots[number]
                # For a fixed player the row alone decides: f = s + u is 1 or 0.
                fixed = path_slot.player == fixed_player
                earlier = 0 if fixed else int64(path_slot.earlier)
                side = path.visits[depth - 1] - 1 if depth else 0
                at = _Visit(depth, side, earlier, split.left_share, batches, points)
                if visit == _GO_LEFT:
                    _set_constants(path, quadrature, at, fixed)
                    _decide(path, at, split, trees.words, rows, start)

                left, right = _child(trees, split.left, output), _child(trees, split.right, output)
                if visit == _GO_LEFT and not left.is_split:
                    visit = _GO_RIGHT
                if visit == _GO_RIGHT and not right.is_split:
                    visit = _RETURN
                if visit != _RETURN:
                    _descend(path, at, visit)
                    path.visits[depth] = visit + 1
                    depth += 1
                    path.split[depth] = split.right if visit == _GO_RIGHT else split.left
                    path.visits[depth] = _GO_LEFT
                    continue

                own_output = trees.first_output[tree] + output
                if interactions is not None:
                    t = quadrature.t[points, :points]
                    _fill_integrand(interactions, path, at, left, right, t)
                    credit_path_pairs(
                        interactions, trees.path_slots, path, depth, t, batches, (own_output, start)
                    )
                _join_children(path, at, left, right, values[own_output, path_slot.player, start:])
                depth -= 1


@inlined
def _child(trees: TreeArrays, child: int, output: int) -> _Child:
    """A split with only zeros below it counts as a leaf."""
    if child < 0:
        return _Child(False, trees.value[~child, output])
    return _Child(trees.live[child, output] != 0, 0.0)


@inlined
def _set_constants(path: _Path, quadrature: _Quadrature, at: _Visit, fixed: bool) -> None:
    r = path.r[at.earlier]
    for point in range(0, at.points, LANES):
        t = load(quadrature.t, (at.points, point))
        inverse = 1.0 / (t + (1.0 - t) * r)
        store(path.slope, (at.depth, point), filled(t, 1.0) if fixed else t * inverse)
        weight = load(quadrature.weight, (at.points, point)) * r
        store(path.weight, (at.depth, point), weight * inverse * inverse)


@inlined
def _decide(path: _Path, at: _Visit, split: Any, words: Array, rows: Array, start: int) -> None:
    """Fill `goes_left` and `u`."""
    rule, column = rule_of(split), split.column
    for batch in range(at.batches):
        goes_left = 0
        for lane in range(0, BATCH, LANES):
            row = batch * BATCH + lane
            left = lanes_going_left(rule, words, rows, column, start + row) & ALL_LANES
            u = only(path.a[at.earlier, batch] >> lane, only(left, 1.0) - at.s)
            store(path.u, (at.depth, row), u)
            goes_left |= left << lane
        path.goes_left[at.depth, batch] = goes_left


@inlined
def _descend(path: _Path, at: _Visit, visit: int) -> None:
    """Fill r, a and P for the child that this visit goes to."""
    depth, (share, sign) = at.depth, (1 - at.s, -1.0) if visit == _GO_RIGHT else (at.s, 1.0)
    path.r[depth + 1] = path.r[at.earlier] * share
    for batch in range(at.batches):
        follows = path.goes_left[depth, batch] ^ -visit  # flipped on the right
        path.a[depth + 1, batch] = path.a[at.earlier, batch] & follows
        u = load_wide(path.u, (depth, batch * BATCH), BATCH) * sign
        for point in range(at.points):
            above = load_wide(path.sums, (depth, at.side, batch, point, 0), BATCH)
            f = u * path.slope[depth, point] + share
            store(path.sums, (depth + 1, visit, batch, point, 0), above * f)


@inlined
def _operands(
    path: _Path, at: _Visit, left: _Child, right: _Child, batch: int, point: int
) -> tuple[Any, Any, Any]:
    """P, U_right and U_left - U_right. A leaf's U is the same for all rows and points."""
    above = load_wide(path.sums, (at.depth, at.side, batch, point, 0), BATCH)
    on_left, on_right = filled(above, left.value), filled(above, right.value)
    if left.is_split:
        on_left = load_wide(path.sums, (at.depth + 1, 0, batch, point, 0), BATCH)
    if right.is_split:
        on_right = load_wide(path.sums, (at.depth + 1, 1, batch, point, 0), BATCH)
    return above, on_right, on_left - on_right


@inlined
def _join_children(path: _Path, at: _Visit, left: _Child, right: _Child, values: Array) -> None:
    """Store a split's U, and add its credit to the values of its player."""
    depth, side = at.depth, at.side if at.depth else 1  # the root keeps its P
    for batch in range(at.batches):
        u = load_wide(path.u, (depth, batch * BATCH), BATCH)
        credit = filled(u, 0.0)
        for point in range(at.points):
            above, on_right, gap = _operands(path, at, left, right, batch, point)
            f = u * path.slope[depth, point] + at.s
            credit = credit + above * (gap * path.weight[depth, point])
            store(path.sums, (depth, side, batch, point, 0), on_right + f * gap)
        store(values, (batch * BATCH,), load_wide(values, (batch * BATCH,), BATCH) + credit * u)


@inlined
def _fill_integrand(
    interactions: PathPairs, path: _Path, at: _Visit, left: _Child, right: _Child, t: Array
) -> None:
    depth = at.depth
    for batch in range(at.batches):
        u = load_wide(path.u, (depth, batch * BATCH), BATCH)
        if_failing = filled(u, 0.0)
        for point in range(at.points):
            above, _, gap = _operands(path, at, left, right, batch, point)
            integrand = above * gap * path.weight[depth, point] * u
            store(interactions.integrand, (batch, point, 0), integrand)
            if_failing = if_failing + integrand * (1 / (t[point] - 1))  # g where a = 0
        store(interactions.if_failing, (batch, 0), if_failing)
