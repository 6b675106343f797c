"""Keeps what was read of a model that is explained again and again, for as long as it lives.

A model can change in place, and none says when. So every call takes checksums of all that the
reading depends on. The first call keeps nothing, as most models are analysed only once.
"""

import weakref
import zlib
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

Reading = TypeVar("Reading")


class _Entry(NamedTuple):
    watcher: weakref.ref[Any]  # removes the entry when the model dies
    checksums: list[int] | None
    reading: Any


_ENTRIES: dict[int, _Entry] = {}  # by the model's id, since not every model can be hashed


def cached(fitted: Any, state: Callable[[], Iterable[Any]], read: Callable[[], Reading]) -> Reading:
    """`read()`, or its earlier result if the bytes or arrays of `state()` are still the same.

    The result must hold no reference to the model, and may change only by memoising.
    """
    key, entries = id(fitted), _ENTRIES
    if (entry := entries.get(key)) is None:
        entries[key] = _Entry(weakref.ref(fitted, lambda _: entries.pop(key, None)), None, None)
        return read()
    checksums = list(map(zlib.crc32, state()))
    if checksums != entry.checksums:
        entry = entries[key] = _Entry(entry.watcher, checksums, read())
    return entry.reading


def clear_cache() -> None:
    """Free the copies of trees that are kept for models which were explained more than once.

    Results never depend on this. A model's copy is also freed with the model.
    """
    _ENTRIES.clear()
