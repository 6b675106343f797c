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

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from mlflow_shapalign.data import Floats
from mlflow_shapalign.kernels.compiling import Array, inlined, kernel
from mlflow_shapalign.kernels.packed_trees import PackedTrees, TreeArrays, lanes_going_left
from mlflow_shapalign.kernels.pair_cells import PairCells
from mlflow_shapalign.kernels.path_pairs import PathPairs, credit_path_pairs
from mlflow_shapalign.kernels.simd import ALL_LANES, LANES, aligned, load, only, store, zeros

# A tile is the vectors of rows that go through a tree together. At this size the products of the
# lowest levels stay in the L1 cache.
_MOST_VECTORS = 16
_MOST_PRODUCT_CELLS = 2**20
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
    a: Array  # (depth + 1, vector) likewise, one bit per row
    slope: Array  # (depth, point) t / F
    weight: Array  # (depth, point) r / F^2 times the point's weight
    goes_left: Array  # (depth, vector) one bit per row
    u: Array  # (depth, row)
    product: Array  # (depth, point, row) P
    subtree: Array  # (depth, side, point, row) U
    credit: Array  # (row,) of the current split, divided by u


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
    t, weight = np.zeros((2, points + 1, points))
    for count in np.unique(points_of_tree):
        t[count, :count], weight[count, :count] = _gauss_legendre(count)
    vectors = int(np.clip(_MOST_PRODUCT_CELLS // (levels * points * LANES), 1, _MOST_VECTORS))
    path = _Path(
        split=np.zeros(levels, "i8"),
        visits=np.zeros(levels, "i8"),
        r=np.ones(levels),
        a=np.full((levels, vectors), ALL_LANES),
        slope=np.zeros((levels, points)),
        weight=np.zeros((levels, points)),
        goes_left=np.zeros((levels, vectors), "i8"),
        u=aligned((levels, vectors * LANES)),
        product=aligned((levels, points, vectors * LANES), 1.0),
        subtree=aligned((levels, 2, points, vectors * LANES)),
        credit=aligned((vectors * LANES,)),
    )
    quadrature = _Quadrature(points_of_tree, t, weight)
    interactions = None
    if pairs:
        interactions = PathPairs(
            cells=pairs,
            values=aligned((len(packed.offset), pairs.spare + 1, rows.shape[1])),
            last_level=np.zeros(levels, "i8"),
            g=np.zeros(points),
            integrand=aligned((vectors, points, LANES)),
            if_failing=aligned((vectors, LANES)),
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
    for start in range(0, rows.shape[1], path.a.shape[1] * LANES):
        vectors = min(path.a.shape[1], (rows.shape[1] - start) // LANES)
        for tree_output in range(len(trees.first_output) * width):
            tree, output = tree_output // width, tree_output % width
            points = np.uint32(quadrature.points_of_tree[tree])
            depth = 0
            path.split[0], path.visits[0] = trees.bounds[tree], _GO_LEFT
            while depth >= 0:
                depth &= 0xFFFF  # proves to the compiler that this index is not negative
                number, visit = path.split[depth], path.visits[depth]
                split, path_slot = trees.splits[number], trees.path_slots[number]
                path.visits[depth] += 1
                # For a fixed player the row alone decides: f = s + u is 1 or 0.
                fixed = path_slot.player == fixed_player
                earlier = 0 if fixed else np.int64(path_slot.earlier)
                s, r = split.left_share, path.r[earlier]

                if visit == _GO_LEFT:
                    for point in range(points):
                        t = quadrature.t[points, point]
                        inverse = 1 / (t + (1 - t) * r)
                        path.slope[depth, point] = 1.0 if fixed else t * inverse
                        weight = quadrature.weight[points, point]
                        path.weight[depth, point] = r * weight * inverse * inverse
                    for vector in range(vectors):
                        first_row = start + vector * LANES
                        left = lanes_going_left(split, trees.words, rows, split.column, first_row)
                        path.goes_left[depth, vector] = left
                        u = only(left, 1.0) - s
                        u = only(path.a[earlier, vector], u) if earlier else u
                        store(path.u, (depth, vector * LANES), u)

                if visit != _RETURN:
                    child = split.right if visit == _GO_RIGHT else split.left
                    if child >= 0 and trees.live[child, output]:
                        share, sign = (1 - s, -1.0) if visit == _GO_RIGHT else (s, 1.0)
                        path.r[depth + 1] = r * share
                        for vector in range(vectors):
                            follows = path.goes_left[depth, vector] ^ -visit  # flipped on the right
                            path.a[depth + 1, vector] = path.a[earlier, vector] & follows
                        for point in range(points):
                            slope = sign * path.slope[depth, point]
                            for row in range(0, vectors * LANES, LANES):
                                f = load(path.u, (depth, row)) * slope + share
                                above = load(path.product, (depth, point, row))
                                store(path.product, (depth + 1, point, row), above * f)
                        depth += 1
                        path.split[depth], path.visits[depth] = child, _GO_LEFT
                    continue

                # A leaf's U is the same for all rows and points. It is read with a stride of 0.
                strides = (
                    _store_leaf(trees, split.left, output, path.subtree[depth + 1, 0]),
                    _store_leaf(trees, split.right, output, path.subtree[depth + 1, 1]),
                )
                side = path.visits[depth - 1] - 1 if depth else 0
                _join_children(path, depth, side, s, (vectors, points), strides)
                of_player = values[trees.first_output[tree] + output, path_slot.player]
                for row in range(0, vectors * LANES, LANES):
                    credit = load(path.credit, (row,)) * load(path.u, (depth, row))
                    store(of_player, (start + row,), load(of_player, (start + row,)) + credit)
                    store(path.credit, (row,), 0.0)
                if interactions is not None:
                    t = quadrature.t[points, :points]
                    _fill_integrand(interactions, path, depth, t, vectors, strides)
                    first = (trees.first_output[tree] + output, start)
                    credit_path_pairs(
                        interactions, trees.path_slots, path, depth, t, vectors, first
                    )
                depth -= 1


@inlined
def _store_leaf(trees: TreeArrays, child: int, output: int, subtree: Array) -> int:
    """Store U for a child that is a leaf, or has only zeros below it. Returns U's stride."""
    if child >= 0 and trees.live[child, output]:
        return 1
    store(subtree, (0, 0), trees.value[~child, output] if child < 0 else 0.0)
    return 0


@inlined
def _children(path: _Path, depth: int, vector: int, point: int, strides: tuple[int, int]) -> Any:
    """U of the left and of the right child."""
    left, right = strides
    return (
        load(path.subtree, (depth + 1, 0, point * left, vector * LANES * left)),
        load(path.subtree, (depth + 1, 1, point * right, vector * LANES * right)),
    )


@inlined
def _join_children(
    path: _Path, depth: int, side: int, s: float, part: tuple[int, int], strides: tuple[int, int]
) -> None:
    """Store a split's U, and add to `credit`."""
    vectors, points = part
    for point in range(points):
        slope, weight = path.slope[depth, point], path.weight[depth, point]
        for vector in range(vectors):
            row = vector * LANES
            on_left, on_right = _children(path, depth, vector, point, strides)
            gap = on_left - on_right
            f = load(path.u, (depth, row)) * slope + s
            store(path.subtree, (depth, side, point, row), on_right + f * gap)
            credit = load(path.product, (depth, point, row)) * gap * weight
            store(path.credit, (row,), load(path.credit, (row,)) + credit)


@inlined
def _fill_integrand(
    interactions: PathPairs,
    path: _Path,
    depth: int,
    t: Array,
    vectors: int,
    strides: tuple[int, int],
) -> None:
    for vector in range(vectors):
        u, if_failing = load(path.u, (depth, vector * LANES)), zeros()
        for point in range(len(t)):
            on_left, on_right = _children(path, depth, vector, point, strides)
            above = load(path.product, (depth, point, vector * LANES))
            integrand = above * (on_left - on_right) * path.weight[depth, point] * u
            store(interactions.integrand, (vector, point, 0), integrand)
            if_failing = if_failing + integrand * (1 / (t[point] - 1))  # g where a = 0
        store(interactions.if_failing, (vector, 0), if_failing)
