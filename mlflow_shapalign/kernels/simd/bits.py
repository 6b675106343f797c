"""Sets that are stored as bits."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mlflow_shapalign.kernels.simd.emitter import INDEX, LANES, WORD, Emitter, Vector, emitted


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    def code(emit: Emitter) -> Any:
        return emit.builder.cttz(emit.number(0, types.int64), cgutils.true_bit)

    return emitted(types.int64, (bits,), code)


@intrinsic
def bit_count(_: Any, bits: Any) -> Any:
    """Of a number, or of each lane of a vector."""

    def of_number(emit: Emitter) -> Any:
        return emit.builder.ctpop(emit.number(0, types.int64))

    def of_lanes(emit: Emitter) -> Any:
        vector, name = emit.values[0].type, f"llvm.ctpop.v{bits.count}i{bits.dtype.bitwidth}"
        kind = ir.FunctionType(vector, [vector])
        count = cgutils.get_or_insert_function(emit.builder.module, kind, name)
        return emit.builder.call(count, emit.values)

    if isinstance(bits, Vector):
        return emitted(bits, (bits,), of_lanes)
    return emitted(types.int64, (bits,), of_number)


@intrinsic
def in_set(_: Any, lanes: Any, words: Any, first: Any, count: Any) -> Any:
    """The lanes whose integer part is in the bitset `words[first : first + count]` of uint32.

    It reads sixteen words even if there are fewer.
    """

    def code(emit: Emitter) -> Any:
        build, x = emit.builder, emit.values[0]
        zero, end = x.type(None), build.fmul(emit.vector(3, lanes), x.type([32.0] * LANES))
        inside = build.and_(build.fcmp_ordered(">=", x, zero), build.fcmp_ordered("<", x, end))
        codes = build.fptosi(build.select(inside, x, zero), ir.VectorType(INDEX, LANES))
        start = build.gep(emit.array(1).data, [emit.number(2, types.intp)])
        word_of, result = (
            build.lshr(codes, codes.type([5] * LANES)),
            cgutils.alloca_once(build, codes.type),
        )
        is_short = build.icmp_signed("<=", emit.number(3, types.int64), WORD(LANES))
        with build.if_else(is_short, likely=True) as (in_one_register, in_memory):
            with in_one_register:
                table = build.load(build.bitcast(start, codes.type.as_pointer()), align=1)
                build.store(emit.pick(table, word_of), result)
            with in_memory:
                build.store(
                    emit.each(word_of, lambda at: build.load(build.gep(start, [at]))), result
                )
        found = build.load(result)
        shifted = build.lshr(found, build.and_(codes, codes.type([31] * LANES)))
        return emit.to_bits(build.and_(build.trunc(shifted, inside.type), inside))

    return emitted(types.int64, (lanes, words, first, count), code)


@intrinsic
def disjoint(_: Any, masks: Any, index: Any, mask: Any) -> Any:
    """Which of the next 64 masks share no bit with `mask`."""

    def code(emit: Emitter) -> Any:
        shared = emit.builder.and_(emit.load(0, 1, 64), emit.vector(2, Vector(masks.dtype, 64)))
        return emit.to_bits(emit.builder.icmp_unsigned("==", shared, shared.type(None)))

    return emitted(types.int64, (masks, index, mask), code)


@intrinsic
def divide(_: Any, sets: Any, index: Any, inside_index: Any, masks: Any, mask_index: Any) -> Any:
    """Move the bits of 64 uint32 that are also in `masks` to `inside_index`.

    Returns which of the 64 keep any bit, and which have moved any.
    """
    result = types.UniTuple(types.int64, 2)

    def code(emit: Emitter) -> Any:
        build, whole = emit.builder, emit.load(0, 1, 64)
        inside = build.and_(whole, emit.load(3, 4, 64))
        parts, empty = (build.xor(whole, inside), inside), whole.type([0] * 64)
        for position, part in enumerate(parts, 1):
            build.store(part, emit.address(0, position, 64), align=1)
        flags = (build.icmp_unsigned("!=", part, empty) for part in parts)
        return emit.context.make_tuple(build, result, [build.bitcast(one, WORD) for one in flags])

    return emitted(result, (sets, index, inside_index, masks, mask_index), code)


@intrinsic
def first_lanes(_: Any, count: Any) -> Any:
    """The set of the first `count` of 64 lanes. `count` may be more than 64."""

    def code(emit: Emitter) -> Any:
        build, wanted = emit.builder, emit.number(0, types.int64)
        some = build.sub(build.shl(WORD(1), wanted), WORD(1))
        return build.select(build.icmp_signed("<", wanted, WORD(64)), some, WORD(-1))

    return emitted(types.int64, (count,), code)
