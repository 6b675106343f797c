"""Putting back the global random state of numpy and Python, which a model may draw from."""

import pickle
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import numpy as np


class _GlobalGenerator:
    def __init__(self, get: Callable[[], Any], put: Callable[[Any], None]) -> None:
        self._get, self._put = get, put
        self._first = self._last = self._state()
        self._is_shared = False

    def _state(self) -> bytes:
        return pickle.dumps(self._get())

    def before_call(self) -> None:
        self._is_shared |= self._state() != self._last

    def after_call(self) -> None:
        self._last = self._state()

    def restore(self) -> None:
        """Not if it also moved between the model's calls: another thread would repeat its draws."""
        self.before_call()
        if self._last != self._first and not self._is_shared:
            self._put(pickle.loads(self._first))


_watched: ContextVar[tuple[_GlobalGenerator, ...]] = ContextVar("watched", default=())


@contextmanager
def random_state_kept() -> Iterator[None]:
    """Undo the draws of a whole analysis. Undoing each call's would make a random model repeat."""
    generators = (
        _GlobalGenerator(random.getstate, random.setstate),
        _GlobalGenerator(partial(np.random.get_state, legacy=False), np.random.set_state),
    )
    token = _watched.set(generators)
    try:
        yield
    finally:
        _watched.reset(token)
        for generator in generators:
            generator.restore()


@contextmanager
def as_the_model() -> Iterator[None]:
    """Mark a call of the user's code, whose draws are to be undone."""
    generators = _watched.get()
    for generator in generators:
        generator.before_call()
    try:
        yield
    finally:
        for generator in generators:
            generator.after_call()
