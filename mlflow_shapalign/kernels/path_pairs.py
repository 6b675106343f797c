"""Path-dependent interactions at one split, in the symbols of `path_dependent`.

At a leaf, the interaction of two players is the integral with both of their factors replaced by
a - r. So the split's player and any other player above it get the split's own credit, with the
integrand multiplied by the other's g = (a - r) / (t a + (1 - t) r), as it is at this split.

The index is that of Lundberg, Erion and Lee (2018), "Consistent individualized feature attribution
for tree ensembles", arXiv:1802.03888.
"""

from typing import Any, NamedTuple

from numba import config
from numba.core.codegen import get_host_cpu_features

from mlflow_shapalign.kernels.compiling import Array, inlined
from mlflow_shapalign.kernels.pair_cells import PairCells, cell_of
from mlflow_shapalign.kernels.simd import LANES, filled, load_wide, only, store

# The rows that are taken at once. Their running sums must fit in the registers.
BATCH = 2 * LANES if "+avx512f" in (config.CPU_FEATURES or get_host_cpu_features()) else LANES


class PathPairs(NamedTuple):
    cells: PairCells
    values: Array  # (outputs, cells, rows)
    last_level: Array  # (slot,) the depth of the player's lowest split on the current path
    g: Array  # (point,) of a row that follows the other player's splits
    integrand: Array  # (batch, point, row) of the split's own credit
    if_failing: Array  # (batch, row) the interaction of a row that does not follow them


@inlined
def credit_path_pairs(
    interactions: PathPairs,
    path_slots: Array,
    path: Any,  # the state of the walk in `path_dependent`
    depth: int,
    t: Array,
    batches: int,
    first: tuple[int, int],
) -> None:
    """Credit a split's player with each other player above. `first` is the output and first row."""
    own, g, values = path_slots[path.split[depth]], interactions.g, interactions.values
    for level in range(depth + 1):
        interactions.last_level[path_slots[path.split[level]].slot] = level
    for slot in range(own.slots):
        if slot == own.slot:
            continue
        level = interactions.last_level[slot]
        cell = cell_of(interactions.cells, own.player, path_slots[path.split[level]].player)
        r = path.r[level + 1]
        for point in range(len(t)):
            g[point] = (1 - r) / (t[point] + (1 - t[point]) * r)
        for batch in range(batches):
            if_failing = load_wide(interactions.if_failing, (batch, 0), BATCH)
            if_following, follows = filled(if_failing, 0.0), path.a[level + 1, batch]
            for point in range(len(t)):
                integrand = load_wide(interactions.integrand, (batch, point, 0), BATCH)
                if_following = if_following + integrand * g[point]
            credit = only(follows, if_following) + only(~follows, if_failing)
            index = (first[0], cell, first[1] + batch * BATCH)
            store(values, index, load_wide(values, index, BATCH) + credit)
