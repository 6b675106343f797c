"""Loading and storing vectors, and what works lane by lane: + - * / & | and the functions here."""

import math
import operator
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic, lower_builtin, type_callable

from mlflow_shapalign.kernels.simd.emitter import LANES, Emitter, Vector, emitted

ALL_LANES = (1 << LANES) - 1
_CACHE_LINE = 64  # bytes


def aligned(shape: tuple[int, ...], fill: float = 0.0, dtype: str = "f8") -> Any:
    """An array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    room = size + _CACHE_LINE
    spare = np.full(room, fill, dtype) if fill else np.zeros(room, dtype)
    start = -spare.ctypes.data % _CACHE_LINE // spare.itemsize
    return spare[start : start + size].reshape(shape)


def _define(symbol: Any, of_floats: str, of_integers: str) -> None:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        emit, kind = Emitter(context, builder, signature, values), signature.return_type
        operands = emit.vector(0, kind), emit.vector(1, kind)
        if kind.dtype != types.float64:
            return getattr(builder, of_integers)(*operands)
        # "contract" lets a product and a sum fuse; it assumes nothing about NaN.
        return getattr(builder, of_floats)(*operands, flags=["contract"])

    def result(a: Any, b: Any) -> Vector | None:
        return Vector.among(a, b) if isinstance(a, Vector) or isinstance(b, Vector) else None

    type_callable(symbol)(lambda _: result)
    for pair in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(symbol, *pair)(generate)


_define(operator.add, "fadd", "add")
_define(operator.sub, "fsub", "sub")
_define(operator.mul, "fmul", "mul")
_define(operator.truediv, "fdiv", "")
_define(operator.and_, "", "and_")
_define(operator.or_, "", "or_")


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    return emitted(Vector(array.dtype), (array, index), lambda emit: emit.load(0, 1))


@intrinsic(prefer_literal=True)
def load_wide(_: Any, array: Any, index: Any, count: Any) -> Any:
    """`count` is a constant of up to 64. Such a vector takes several registers."""
    kind = Vector(array.dtype, count.literal_value)
    _, generate = emitted(kind, (), lambda emit: emit.load(0, 1, kind.count))
    return kind(array, types.unliteral(index), count), generate  # numba finds the code by `count`


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """A plain number fills sixteen lanes."""
    kind = Vector.among(lanes, Vector(array.dtype))

    def code(emit: Emitter) -> None:
        emit.builder.store(emit.vector(2, kind), emit.address(0, 1, kind.count), align=1)

    return emitted(types.void, (array, index, lanes), code)


@intrinsic
def zeros(_: Any) -> Any:
    return emitted(Vector(), (), lambda emit: emit.context.get_value_type(Vector())(None))


@intrinsic
def filled(_: Any, like: Any, number: Any) -> Any:
    """A vector of the same type as `like`, with the number in every lane."""
    return emitted(like, (like, number), lambda emit: emit.vector(1, like))


@intrinsic
def only(_: Any, bits: Any, lanes: Any) -> Any:
    """The vector or number in the lanes whose bit is set, and zero in the others."""
    kind = Vector.among(lanes)

    def code(emit: Emitter) -> Any:
        chosen = emit.vector(1, kind)
        return emit.builder.select(emit.to_flags(0, kind.count), chosen, chosen.type(None))

    return emitted(kind, (bits, lanes), code)


@intrinsic
def at_most(_: Any, first: Any, second: Any) -> Any:
    """The set of lanes in which first <= second. That is false for NaN."""
    kind = Vector.among(first, second)

    def code(emit: Emitter) -> Any:
        build = emit.builder
        compare = build.fcmp_ordered if kind.dtype == types.float64 else build.icmp_unsigned
        return emit.to_bits(compare("<=", emit.vector(0, kind), emit.vector(1, kind)))

    return emitted(types.int64, (first, second), code)


@intrinsic
def converted(_: Any, lanes: Any, dtype: Any) -> Any:
    """Unsigned integers as wider ones, or as float64."""
    kind = Vector(dtype.instance_type, lanes.count)

    def code(emit: Emitter) -> Any:
        convert = emit.builder.uitofp if kind.dtype == types.float64 else emit.builder.zext
        return convert(emit.values[0], emit.context.get_value_type(kind))

    return emitted(kind, (lanes, dtype), code)


@intrinsic
def picked(_: Any, table: Any, positions: Any) -> Any:
    """`table[position % 16]` in each lane. Both are sixteen uint32."""
    return emitted(table, (table, positions), lambda emit: emit.pick(*emit.values))
