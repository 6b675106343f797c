"""SIMD vectors as numba intrinsics. LLVM maps them to the CPU's own instructions.

A vector has sixteen *lanes* unless it is loaded with more. A set of lanes is an integer with a bit
for each. An `index` is a tuple with one entry per axis of a C-ordered array, and is not checked.
"""

from mlflow_shapalign.kernels.simd.bits import (
    bit_count,
    disjoint,
    divide,
    first_lanes,
    in_set,
    lowest_bit,
)
from mlflow_shapalign.kernels.simd.emitter import LANES
from mlflow_shapalign.kernels.simd.lanes import (
    ALL_LANES,
    aligned,
    at_most,
    converted,
    filled,
    load,
    load_wide,
    only,
    picked,
    store,
    zeros,
)
from mlflow_shapalign.kernels.simd.transpose import TILE_COLUMNS, TILE_ROWS, load_columns

__all__ = [
    "ALL_LANES",
    "LANES",
    "TILE_COLUMNS",
    "TILE_ROWS",
    "aligned",
    "at_most",
    "bit_count",
    "converted",
    "disjoint",
    "divide",
    "filled",
    "first_lanes",
    "in_set",
    "load",
    "load_columns",
    "load_wide",
    "lowest_bit",
    "only",
    "picked",
    "store",
    "zeros",
]
