"""The numba type of a vector, and the means to emit LLVM instructions for it."""

from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

LANES = 16
WORD = ir.IntType(64)
INDEX = ir.IntType(32)


class Vector(types.Type):
    """`count` lanes of float64 or of an unsigned integer."""

    def __init__(self, dtype: Any = types.float64, count: int = LANES) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Vector({dtype}, {count})")

    @classmethod
    def among(cls, *kinds: Any) -> "Vector":
        """The type of the first vector. Plain numbers alone become sixteen float64."""
        return next((kind for kind in kinds if isinstance(kind, cls)), cls())


@register_model(Vector)
def _vector_model(manager: Any, kind: Vector) -> Any:
    lane = manager[kind.dtype].get_value_type()
    return models.PrimitiveModel(manager, kind, ir.VectorType(lane, kind.count))


class Emitter:
    """Emits LLVM instructions for one intrinsic. Its arguments are referred to by position."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder = context, builder
        self.kinds, self.values = signature.args, values

    def number(self, position: int, kind: Any) -> Any:
        return self.context.cast(self.builder, self.values[position], self.kinds[position], kind)

    def vector(self, position: int, kind: Vector) -> Any:
        """The argument as a vector. A single number is repeated in every lane."""
        if isinstance(self.kinds[position], Vector):
            return self.values[position]
        empty = self.context.get_value_type(kind)(ir.Undefined)
        first = self.builder.insert_element(empty, self.number(position, kind.dtype), INDEX(0))
        return self.shuffle(first, first, [0] * kind.count)

    def shuffle(self, first: Any, second: Any, order: list[int]) -> Any:
        return self.builder.shuffle_vector(first, second, ir.VectorType(INDEX, len(order))(order))

    def each(self, lanes: Any, function: Callable[[Any], Any]) -> Any:
        """Apply scalar instructions to every lane. Their result must have the lane's type."""
        results = lanes
        for lane in map(INDEX, range(lanes.type.count)):
            result = function(self.builder.extract_element(lanes, lane))
            results = self.builder.insert_element(results, result, lane)
        return results

    def pick(self, table: Any, positions: Any) -> Any:
        """`table[position % 16]` in each lane, which is one instruction with AVX-512."""
        positions = self.builder.and_(positions, positions.type([LANES - 1] * LANES))
        return self.each(positions, partial(self.builder.extract_element, table))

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
        return self.builder.zext(packed, WORD)

    def to_flags(self, position: int, count: int = LANES) -> Any:
        bits = self.builder.trunc(self.number(position, types.int64), ir.IntType(count))
        return self.builder.bitcast(bits, ir.VectorType(ir.IntType(1), count))


def emitted(result: Any, arguments: tuple[Any, ...], code: Callable[[Emitter], Any]) -> Any:
    """The signature and the code generator, which an intrinsic has to return."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = code(Emitter(context, builder, signature, values))
        return context.get_dummy_value() if result == types.void else value

    return result(*map(types.unliteral, arguments)), generate
