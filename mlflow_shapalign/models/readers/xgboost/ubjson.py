"""The part of Universal Binary JSON that XGBoost writes. Typed arrays stay binary."""

from struct import Struct
from typing import Any

import numpy as np

_CODES = {"i": "b", "U": "B", "I": "h", "l": "i", "L": "q", "d": "f", "D": "d"}
_NUMBERS = {ord(marker): Struct(f">{code}") for marker, code in _CODES.items()}
_DTYPES = {ord(marker): np.dtype(f">{code}") for marker, code in _CODES.items()}
_CONSTANTS = {ord("T"): True, ord("F"): False, ord("Z"): None}
_OBJECT, _END_OBJECT, _ARRAY, _TEXT, _TYPED = b"{}[S$"


def loads(data: bytes) -> Any:
    return _value(data, 0)[0]


def _value(data: bytes, at: int) -> tuple[Any, int]:
    """The value that starts at this position, and the position after it."""
    marker = data[at]
    if marker == _ARRAY:
        return _array(data, at + 1)
    if marker == _TEXT:
        return _text(data, at + 1)
    if marker == _OBJECT:
        fields, at = {}, at + 1
        while data[at] != _END_OBJECT:
            key, at = _text(data, at)
            fields[key], at = _value(data, at)
        return fields, at + 1
    if marker in _CONSTANTS:
        return _CONSTANTS[marker], at + 1
    return _number(data, at)


def _number(data: bytes, at: int) -> tuple[Any, int]:
    form = _NUMBERS[data[at]]
    return form.unpack_from(data, at + 1)[0], at + 1 + form.size


def _text(data: bytes, at: int) -> tuple[str, int]:
    length, at = _number(data, at)
    return data[at : at + length].decode(), at + length


def _array(data: bytes, at: int) -> tuple[Any, int]:
    """`#` and a count, after `$` and a type if all items are numbers of that type."""
    if data[at] == _TYPED:
        dtype = _DTYPES[data[at + 1]]
        count, at = _number(data, at + 3)
        return np.frombuffer(data, dtype, count, at), at + count * dtype.itemsize
    count, at = _number(data, at + 1)
    items = []
    for _ in range(count):
        item, at = _value(data, at)
        items.append(item)
    return items, at
