"""Exact path-dependent Shapley values.

A leaf of value v is a product game over the players on its path. With a = 1 if the row follows all
of a player's splits, and r the product of their cover shares, player i gets

    v (a_i - r_i) * integral over t in [0, 1] of the product over j != i of (t a_j + (1 - t) r_j).

Gauss-Legendre points integrate this exactly. All leaves share the work: the product P goes down
the tree, and the subtree's sum U of v * product comes up. At a split with left share s, take a and
r from the player's splits above it, let u = a (goes_left - s) and F = t + (1 - t) r. Then

    the left child's factor is f = s + u t / F, and the right child's is 1 - f,
    U = U_right + f (U_left - U_right),
    the player gets r u * integral of P (U_left - U_right) / F^2.
"""

from functools import cache

import numpy as np

from mlflow_shapalign.data import Floats
from mlflow_shapalign.kernels.compiling import kernel, step
from mlflow_shapalign.kernels.packed_trees import Array, PackedTrees, lanes_going_left
from mlflow_shapalign.kernels.simd import (
    ALL_LANES,
    LANES,
    aligned,
    filled,
    load,
    only,
    store,
)

_TILE = 16  # sets of lanes walked together; the lowest levels' products then stay in the L1 cache


def path_dependent(packed: PackedTrees, path_slots: Array, players: int, rows: Floats) -> Floats:
    """Values (outputs, players + 1, rows) of lane-major rows. The last player is the fixed one."""
    values = aligned((len(packed.offset), players + 1, rows.shape[1]))
    slots = np.maximum.reduceat(path_slots["slots"][: packed.bounds[-1]], packed.bounds[:-1])
    points = (slots.astype("i8") + 1) // 2
    most, levels = points.max(), packed.depth + 1
    rules = np.zeros((most + 1, 2, most))
    for count in np.unique(points):
        rules[count, :, :count] = _gauss_legendre(count)
    tile = int(np.clip(2**20 // (levels * most * LANES), 1, _TILE))
    _walk(
        packed.splits, path_slots, packed.bounds, packed.first_output, packed.words, packed.value,
        packed.live, points, rules, rows, values,
        np.zeros((levels, 2), "i8"), np.ones(levels), np.full((levels, tile), ALL_LANES),
        np.zeros((levels, 2, most)), np.zeros((levels, tile), "i8"),
        aligned((levels, tile, LANES)), aligned((levels, tile, most, LANES), 1.0),
        aligned((levels, 2, tile, most, LANES)),
    )  # fmt: skip
    return values


@cache
def _gauss_legendre(count: int) -> Floats:
    points, weights = np.polynomial.legendre.leggauss(count)
    return np.array([(points + 1) / 2, weights / 2])


@kernel
def _walk(
    splits: Array, path_slots: Array, bounds: Array, first_output: Array, words: Array, value: Array,
    live: Array, points: Array, rules: Array, rows: Array, values: Array,
    path: Array, share: Array, passing: Array, constants: Array, going_left: Array,
    lean: Array, product: Array, subtree: Array,
) -> None:  # fmt: skip
    """`share` (r) and `passing` (a) at depth + 1 belong to the player that split at depth."""
    fixed_player, width = values.shape[1] - 1, value.shape[1]
    for start in range(0, rows.shape[1], passing.shape[1] * LANES):
        tile = min(passing.shape[1], (rows.shape[1] - start) // LANES)
        for game in range(len(points) * width):
            tree, output = game // width, game % width
            count = np.uint32(points[tree])
            depth = path[0, 1] = 0
            path[0, 0] = bounds[tree]
            while depth >= 0:
                depth &= 0xFFFF  # tells the compiler that indices need no check for a sign
                split, seat, visit = (
                    splits[path[depth, 0]],
                    path_slots[path[depth, 0]],
                    path[depth, 1],
                )
                path[depth, 1] += 1
                fixed = seat.player == fixed_player
                earlier = 0 if fixed else np.int64(seat.earlier)
                s, r = split.left_share, share[earlier]

                if visit == 0:
                    for point in range(count):
                        t = rules[count, 0, point]
                        inverse = 1 / (t + (1 - t) * r)
                        constants[depth, 0, point] = 1.0 if fixed else t * inverse
                        constants[depth, 1, point] = r * rules[count, 1, point] * inverse * inverse
                    for part in range(tile):
                        left = lanes_going_left(
                            split, words, rows, split.column, start + part * LANES
                        )
                        going_left[depth, part] = left
                        u = only(left, 1.0) - s
                        store(
                            lean,
                            (depth, part, 0),
                            only(passing[earlier, part], u) if earlier else u,
                        )

                if visit < 2:
                    child = split.right if visit else split.left
                    if child >= 0 and live[child, output]:
                        side_share, sign = (1 - s, -1.0) if visit else (s, 1.0)
                        share[depth + 1] = r * side_share
                        for part in range(tile):
                            following = going_left[depth, part] ^ -visit
                            passing[depth + 1, part] = passing[earlier, part] & following
                            u = load(lean, (depth, part, 0)) * sign
                            for point in range(count):
                                factor = u * constants[depth, 0, point] + side_share
                                above = load(product, (depth, part, point, 0))
                                store(product, (depth + 1, part, point, 0), above * factor)
                        depth += 1
                        path[depth, 0], path[depth, 1] = child, 0
                    continue

                # A leaf's U is one number, so every set of lanes and every point reads the first.
                left_step = _enter_leaf(
                    split.left, np.int64(0), depth, output, live, value, subtree
                )
                right_step = _enter_leaf(
                    split.right, np.int64(1), depth, output, live, value, subtree
                )
                side = path[depth - 1, 1] - 1 if depth else 0
                for part in range(tile):
                    u, credit = load(lean, (depth, part, 0)), filled(0.0)
                    for point in range(count):
                        on_left = load(
                            subtree, (depth + 1, 0, part * left_step, point * left_step, 0)
                        )
                        on_right = load(
                            subtree, (depth + 1, 1, part * right_step, point * right_step, 0)
                        )
                        gap = on_left - on_right
                        factor = u * constants[depth, 0, point] + s
                        store(subtree, (depth, side, part, point, 0), on_right + factor * gap)
                        above = load(product, (depth, part, point, 0))
                        credit = credit + above * gap * constants[depth, 1, point]
                    index = (first_output[tree] + output, seat.player, start + part * LANES)
                    store(values, index, load(values, index) + credit * u)
                depth -= 1


@step
def _enter_leaf(
    child: int, side: int, depth: int, output: int, live: Array, value: Array, subtree: Array
) -> int:
    """Write the U of a child that was not walked. Gives 0 for such a child, else 1."""
    if child >= 0 and live[child, output]:
        return 1
    store(subtree, (depth + 1, side, 0, 0, 0), value[~child, output] if child < 0 else 0.0)
    return 0
