"""Turning a small table of numbers on its side, in registers."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from mlflow_shapalign.kernels.simd.emitter import WORD, Emitter, Vector, emitted

TILE_ROWS, TILE_COLUMNS = 8, 4


@intrinsic
def load_columns(_: Any, array: Any, rows: Any, first_row: Any, width: Any, start: Any) -> Any:
    """Four vectors; lane i of the jth is `array.flat[rows[first_row + i] * width + start + j]`."""
    result = types.UniTuple(Vector(count=TILE_ROWS), TILE_COLUMNS)

    def code(emit: Emitter) -> Any:
        build = emit.builder
        first = build.gep(emit.array(0).data, [emit.number(4, types.intp)])

        def row(lane: int) -> Any:
            at = build.add(emit.number(2, types.intp), WORD(lane))
            number = build.zext(build.load(build.gep(emit.array(1).data, [at])), WORD)
            item = build.gep(first, [build.mul(number, emit.number(3, types.intp))])
            whole = ir.VectorType(ir.DoubleType(), TILE_COLUMNS).as_pointer()
            return build.load(build.bitcast(item, whole), align=1)

        lanes = range(TILE_ROWS)
        vectors = [emit.shuffle(row(i), row(i + 4), list(lanes)) for i in range(4)]
        # Each round swaps one bit of the vector's number with that bit of the lane's.
        for bit in (1, 2):
            low = [lane - bit + TILE_ROWS if lane & bit else lane for lane in lanes]
            high = [lane + bit for lane in low]
            vectors = [
                emit.shuffle(vectors[i & ~bit], vectors[i | bit], high if i & bit else low)
                for i in range(4)
            ]
        return emit.context.make_tuple(build, result, vectors)

    return emitted(result, (array, rows, first_row, width, start), code)
