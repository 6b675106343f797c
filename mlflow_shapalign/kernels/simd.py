"""SIMD vectors of sixteen float64 *lanes*, as numba intrinsics with +, -, * and /.

LLVM maps them to the CPU's own instructions. A set of lanes is an integer with a bit for each.
An `index` is a tuple with one entry per axis of a C-ordered array; nothing is bounds-checked.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
ALL_LANES = (1 << LANES) - 1
_WORD = ir.IntType(64)
_INDEX = ir.IntType(32)
_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)


def aligned(shape: tuple[int, ...], fill: float = 0.0) -> Any:
    """A float64 array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    spare = np.full(size + 8, fill) if fill else np.zeros(size + 8)
    start = -spare.ctypes.data % 64 // 8
    return spare[start : start + size].reshape(shape)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_lanes = _Lanes()
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _DOUBLES))


class _Emitter:
    """Emits LLVM instructions for one intrinsic. Its arguments are referred to by position."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder = context, builder
        self.kinds, self.values = signature.args, values

    def number(self, position: int, kind: Any) -> Any:
        return self.context.cast(self.builder, self.values[position], self.kinds[position], kind)

    def doubles(self, position: int) -> Any:
        """The argument as a vector. A single number is repeated in every lane."""
        if self.kinds[position] == _lanes:
            return self.values[position]
        return self.repeat(self.number(position, types.float64), LANES)

    def repeat(self, number: Any, count: int) -> Any:
        empty = ir.VectorType(number.type, count)(ir.Undefined)
        first = self.builder.insert_element(empty, number, _INDEX(0))
        return self.shuffle(first, first, [0] * count)

    def shuffle(self, first: Any, second: Any, order: list[int]) -> Any:
        return self.builder.shuffle_vector(first, second, ir.VectorType(_INDEX, len(order))(order))

    def array(self, position: int) -> Any:
        wrap = self.context.make_array(self.kinds[position])
        return wrap(self.context, self.builder, self.values[position])

    def address(self, array: int, index: int, count: int) -> Any:
        """A pointer to `count` items of an array argument, starting at an index argument."""
        kind, view = self.kinds[array], self.array(array)
        axes = cgutils.unpack_tuple(self.builder, self.values[index])
        axes = [
            self.context.cast(self.builder, axis, axis_kind, types.intp)
            for axis, axis_kind in zip(axes, self.kinds[index], strict=True)
        ]
        item = cgutils.get_item_pointer(self.context, self.builder, kind, view, axes)
        vector = ir.VectorType(self.context.get_data_type(kind.dtype), count)
        return self.builder.bitcast(item, vector.as_pointer())

    def load(self, array: int, index: int, count: int = LANES) -> Any:
        return self.builder.load(self.address(array, index, count), align=1)

    def to_bits(self, flags: Any) -> Any:
        packed = self.builder.bitcast(flags, ir.IntType(flags.type.count))
        return self.builder.zext(packed, _WORD)

    def to_flags(self, position: int) -> Any:
        bits = self.builder.trunc(self.number(position, types.int64), ir.IntType(LANES))
        return self.builder.bitcast(bits, ir.VectorType(ir.IntType(1), LANES))


def _emit(result: Any, arguments: tuple[Any, ...], code: Callable[[_Emitter], Any]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = code(_Emitter(context, builder, signature, values))
        return context.get_dummy_value() if result == types.void else value

    return result(*map(types.unliteral, arguments)), generate


def _define_arithmetic(symbol: Any, instruction: str) -> None:
    def code(emit: _Emitter) -> Any:
        # "contract" lets a product and a sum fuse; it assumes nothing about NaN.
        apply = getattr(emit.builder, instruction)
        return apply(emit.doubles(0), emit.doubles(1), flags=["contract"])

    type_callable(symbol)(lambda _: lambda a, b: _lanes if _lanes in (a, b) else None)
    for pair in ((_lanes, _lanes), (_lanes, types.float64), (types.float64, _lanes)):
        lower_builtin(symbol, *pair)(_emit(_lanes, pair, code)[1])


_define_arithmetic(operator.add, "fadd")
_define_arithmetic(operator.sub, "fsub")
_define_arithmetic(operator.mul, "fmul")
_define_arithmetic(operator.truediv, "fdiv")


@intrinsic
def filled(_: Any, number: Any) -> Any:
    return _emit(_lanes, (number,), lambda emit: emit.doubles(0))


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    return _emit(_lanes, (array, index), lambda emit: emit.load(0, 1))


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    def code(emit: _Emitter) -> None:
        emit.builder.store(emit.doubles(2), emit.address(0, 1, LANES), align=1)

    return _emit(types.void, (array, index, lanes), code)


@intrinsic
def only(_: Any, bits: Any, lanes: Any) -> Any:
    """The vector or number in the lanes whose bit is set, and zero in the others."""

    def code(emit: _Emitter) -> Any:
        return emit.builder.select(emit.to_flags(0), emit.doubles(1), _DOUBLES([0.0] * LANES))

    return _emit(_lanes, (bits, lanes), code)


@intrinsic
def at_most(_: Any, first: Any, second: Any) -> Any:
    """The set of lanes in which first <= second. That is false for NaN."""

    def code(emit: _Emitter) -> Any:
        return emit.to_bits(emit.builder.fcmp_ordered("<=", emit.doubles(0), emit.doubles(1)))

    return _emit(types.int64, (first, second), code)


@intrinsic
def in_set(_: Any, lanes: Any, words: Any, first: Any, count: Any) -> Any:
    """The lanes whose integer part is in the bitset `words[first : first + count]` of uint32."""

    def code(emit: _Emitter) -> Any:
        build, x, zero = emit.builder, emit.doubles(0), _DOUBLES([0.0] * LANES)
        end = build.fmul(emit.doubles(3), _DOUBLES([32.0] * LANES))
        inside = build.and_(build.fcmp_ordered(">=", x, zero), build.fcmp_ordered("<", x, end))
        codes = build.fptosi(build.select(inside, x, zero), ir.VectorType(_INDEX, LANES))
        start = build.gep(emit.array(1).data, [emit.number(2, types.intp)])
        found = word_of = build.lshr(codes, codes.type([5] * LANES))
        for lane in map(_INDEX, range(LANES)):
            word = build.load(build.gep(start, [build.extract_element(word_of, lane)]))
            found = build.insert_element(found, word, lane)
        shifted = build.lshr(found, build.and_(codes, codes.type([31] * LANES)))
        return emit.to_bits(build.and_(build.trunc(shifted, inside.type), inside))

    return _emit(types.int64, (lanes, words, first, count), code)


@intrinsic
def disjoint(_: Any, masks: Any, index: Any, mask: Any) -> Any:
    """Which of the next 64 uint16 masks share no bit with `mask`."""

    def code(emit: _Emitter) -> Any:
        shared = emit.builder.and_(
            emit.load(0, 1, 64), emit.repeat(emit.number(2, types.uint16), 64)
        )
        return emit.to_bits(emit.builder.icmp_unsigned("==", shared, shared.type([0] * 64)))

    return _emit(types.int64, (masks, index, mask), code)


@intrinsic
def shared_bits(_: Any, masks: Any, index: Any, mask: Any) -> Any:
    """How many bits each of the next sixteen uint16 masks shares with `mask`."""

    def code(emit: _Emitter) -> Any:
        build = emit.builder
        shared = build.and_(emit.load(0, 1), emit.repeat(emit.number(2, types.uint16), LANES))
        kind = ir.FunctionType(shared.type, [shared.type])
        count = cgutils.get_or_insert_function(build.module, kind, f"llvm.ctpop.v{LANES}i16")
        return build.uitofp(build.call(count, [shared]), _DOUBLES)

    return _emit(_lanes, (masks, index, mask), code)


@intrinsic
def append_bits(_: Any, keys: Any, read_at: Any, write_at: Any, bits: Any) -> Any:
    """Write 2 * key + bit at the index `write_at`, for the sixteen keys at `read_at`."""

    def code(emit: _Emitter) -> None:
        old = emit.load(0, 1)
        new = emit.builder.add(
            emit.builder.add(old, old), emit.builder.zext(emit.to_flags(3), old.type)
        )
        emit.builder.store(new, emit.address(0, 2, LANES), align=1)

    return _emit(types.void, (keys, read_at, write_at, bits), code)


@intrinsic
def add_transposed(_: Any, sums: Any, sum_rows: Any, terms: Any, term_rows: Any) -> Any:
    """Add a 4 x 4 tile of `terms`, transposed, to `sums`. Rows are given as four flat offsets."""

    def code(emit: _Emitter) -> None:
        def rows(array: int) -> list[Any]:
            view = emit.array(array)
            four = ir.VectorType(ir.DoubleType(), 4).as_pointer()
            offsets = cgutils.unpack_tuple(emit.builder, emit.values[array + 1])
            return [emit.builder.bitcast(emit.builder.gep(view.data, [at]), four) for at in offsets]

        a, b, c, d = (emit.builder.load(row, align=1) for row in rows(2))
        pairs = [
            (emit.shuffle(a, b, order), emit.shuffle(c, d, order))
            for order in ([0, 4, 2, 6], [1, 5, 3, 7])
        ]
        for position, row in enumerate(rows(0)):
            column = emit.shuffle(*pairs[position % 2], [[0, 1, 4, 5], [2, 3, 6, 7]][position // 2])
            total = emit.builder.fadd(emit.builder.load(row, align=1), column)
            emit.builder.store(total, row, align=1)

    return _emit(types.void, (sums, sum_rows, terms, term_rows), code)


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    def code(emit: _Emitter) -> Any:
        return emit.builder.cttz(emit.number(0, types.int64), cgutils.true_bit)

    return _emit(types.int64, (bits,), code)


@intrinsic
def bit_count(_: Any, bits: Any) -> Any:
    return _emit(types.int64, (bits,), lambda emit: emit.builder.ctpop(emit.number(0, types.int64)))


@intrinsic
def unite(_: Any, sets: Any, index: Any, bits: Any, others: Any, other_index: Any) -> Any:
    """`sets |= others` for sixteen uint32, in the lanes whose bit is set."""

    def code(emit: _Emitter) -> None:
        old = emit.load(0, 1)
        new = emit.builder.select(emit.to_flags(2), emit.builder.or_(old, emit.load(3, 4)), old)
        emit.builder.store(new, emit.address(0, 1, LANES), align=1)

    return _emit(types.void, (sets, index, bits, others, other_index), code)


@intrinsic
def divide(_: Any, sets: Any, index: Any, inside_index: Any, masks: Any, mask_index: Any) -> Any:
    """Move the bits of 64 uint32 that are also in `masks` to `inside_index`.

    Returns which of the 64 keep any bit, and which have moved any.
    """
    result = types.UniTuple(types.int64, 2)

    def code(emit: _Emitter) -> Any:
        build, whole = emit.builder, emit.load(0, 1, 64)
        inside = build.and_(whole, emit.load(3, 4, 64))
        parts, empty = (build.xor(whole, inside), inside), whole.type([0] * 64)
        for position, part in enumerate(parts, 1):
            build.store(part, emit.address(0, position, 64), align=1)
        flags = (build.icmp_unsigned("!=", part, empty) for part in parts)
        return emit.context.make_tuple(build, result, [build.bitcast(one, _WORD) for one in flags])

    return _emit(result, (sets, index, inside_index, masks, mask_index), code)
