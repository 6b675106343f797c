"""Whether a model's prediction for a row depends on anything but that row's columns.

SHAP and PFI predict large batches of mixed rows. A model that reads the row before, or a mean over
the batch, would read those in place of the user's rows.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mlflow_shapalign.data import Floats, Indices, Table
from mlflow_shapalign.errors import DataError, ShapAlignError, UnsupportedModelError
from mlflow_shapalign.models.calls.metered import rows_to_check
from mlflow_shapalign.models.model import Predict

_ROWS = 128
_FEW_ROWS = 4
_SEARCHED_ROWS = 10_000  # for missing values
_MOST_CELLS = 2**21
# Differences below these shares of the outputs' range and size are taken for rounding.
_OF_RANGE, _OF_SIZE = 2e-3, 1e-6
_REPEATS = 9
_STANDARD_DEVIATIONS = 4
# A model with a fixed seed draws noise by position. Up to this share of the outputs' standard
# deviation, an effect of the position counts as such noise.
_MOST_SEEDED_NOISE = 0.5

_OTHER_ROWS = (
    "The model's prediction for a row depends on the other rows that it is given, as with a lag, "
    "a rolling window, a rank, or a mean over the batch or a group. Importance needs a model that "
    "works row by row. Compute such features beforehand as columns of X, or learn their "
    "statistics in fit, and pass the model that takes those columns."
)
_POSITION = (
    "The model's prediction for a row depends on its position among the other rows. Importance "
    "needs a model that works row by row and keeps their order. Make the position a column of X."
)
_INDEX_AND_OTHER_ROWS = (
    "The model reads the index of X, and does not work row by row: it reads other rows too, or "
    "needs an index that is sorted or unique. Compute such features beforehand as columns of X, "
    "or let the model take the index as a column (X.reset_index())."
)


def probe_rows(rows: Table) -> Table:
    """Some rows in their order. Those with NaN are preferred, as a batch's mean may fill it."""
    rng = np.random.default_rng(0)
    size = int(np.clip(_MOST_CELLS // len(rows.names), 2 * _FEW_ROWS, _ROWS))
    searched = rows.sample(min(_SEARCHED_ROWS, max(size, _MOST_CELLS // len(rows.names))), rng)
    order = rng.permutation(len(searched))
    with_missing = order[_has_missing(searched)[order]][: size // 4]
    return searched.take(np.union1d(with_missing, order[: size - len(with_missing)]))


def reads_index(predict: Predict, rows: Table) -> bool:
    """Whether the rows' own index gives other predictions than 0, 1, 2, ..."""
    # Without the first row, even a default index differs from 0, 1, 2, ...
    probe = probe_rows(rows.take(slice(min(1, len(rows) - 1), None)))
    probe = probe.take(slice(rows_to_check(predict, probe)))
    indexed = replace(probe, keeps_index=True)
    try:
        predict(indexed)
    except ShapAlignError:
        return False
    try:
        return _Baseline(predict, probe).differs(lambda: predict(indexed), np.arange(len(probe)))
    except ShapAlignError:
        return True


def noise_between_calls(predict: Predict, rows: Table) -> float:
    """How far a random model's predictions vary, or 0. Refuses a model that reads other rows."""
    rng, probe = np.random.default_rng(0), probe_rows(rows)
    probe = probe.take(slice(rows_to_check(predict, probe)))
    baseline = _Baseline(predict, probe)
    message = _INDEX_AND_OTHER_ROWS if rows.keeps_index else _OTHER_ROWS

    for kept, batch, is_mixed in _among_other_rows(probe, rng):
        try:
            if baseline.differs(partial(predict, batch), kept):
                raise UnsupportedModelError(message)
        except DataError as error:
            # Mixed rows may be invalid, which the settings `groups` and `fixed` can prevent.
            if rows.keeps_index and not is_mixed:
                raise UnsupportedModelError(message) from error

    order = rng.permutation(len(probe))

    def reordered() -> Floats:
        return predict(probe.take(order))[np.argsort(order)]

    with suppress(DataError):
        if baseline.differs(reordered, order):
            noise = _noise(reordered() - baseline.outputs)
            if rows.keeps_index or noise > _MOST_SEEDED_NOISE * baseline.outputs.std(axis=0).max():
                raise UnsupportedModelError(message if rows.keeps_index else _POSITION)
            return noise
    return _noise(np.array(baseline.repeats)) if baseline.is_random else 0.0


class _Baseline:
    """A model's outputs for some rows, and how they change when it is simply asked again."""

    def __init__(self, predict: Predict, rows: Table) -> None:
        self._again = partial(predict, rows)
        self.outputs = self._again()
        self.repeats = [self._again() - self.outputs]
        size, spread = np.abs(self.outputs).max(axis=0), np.ptp(self.outputs, axis=0)
        self._rounding = _OF_RANGE * spread + _OF_SIZE * size + np.finfo("f4").tiny

    @property
    def is_random(self) -> bool:
        return bool((np.abs(self.repeats) > self._rounding).any())

    def differs(self, call: Callable[[], Floats], compared: Indices) -> bool:
        """Whether the call gives these rows other outputs, beyond rounding and chance."""
        if (np.abs(call() - self.outputs) <= self._rounding)[compared].all():
            return False
        # Averages over several calls tell a lasting difference from a random one.
        while len(self.repeats) < _REPEATS:
            self.repeats.append(self._again() - self.outputs)
        before = np.array(self.repeats)
        after = np.array([call() - self.outputs for _ in range(_REPEATS)])[:, compared]
        shift = np.abs(np.median(after, axis=0) - np.median(before[:, compared], axis=0))
        # The noise may be alike in all rows, or much larger in some.
        variance = np.maximum(before.var(axis=0).mean(axis=0), after.var(axis=0))
        variance = np.maximum(variance, before[:, compared].var(axis=0))
        return bool((shift > self._rounding + _STANDARD_DEVIATIONS * np.sqrt(variance)).any())


def _among_other_rows(
    probe: Table, rng: np.random.Generator
) -> Iterator[tuple[Indices, Table, bool]]:
    """Batches in which some rows keep their places and the rest are replaced.

    The size and the places stay the same, so that rounding and seeded noise do too. Yields the
    rows that are kept, the batch, and whether the other rows are mixed from several.
    """
    own, width = np.arange(len(probe)), len(probe.names)
    order = rng.permutation(len(probe))
    half = order[: (len(probe) + 1) // 2]
    # Mixtures of the kept rows share their groups, and change each group's mean.
    source = rng.choice(half, (width + 1, len(probe)))
    source[:, half] = half
    yield half, probe.gather(source[1:], source[0]), True
    # Copies of one row move every statistic of the batch far, and leave out most categories.
    with_missing_first = order[np.argsort(~_has_missing(probe)[order], kind="stable")]
    for kept in (half, with_missing_first[:_FEW_ROWS]):
        yield kept, probe.take(np.where(np.isin(own, kept), own, with_missing_first[-1])), False


def _noise(gaps: Floats) -> float:
    """The standard deviation of one output, from the differences between pairs of calls."""
    return float(np.sqrt(np.square(gaps).mean() / 2))


def _has_missing(rows: Table) -> NDArray[np.bool_]:
    if rows.is_sparse:
        return np.zeros(len(rows), bool)
    return np.asarray(pd.isna(rows.data).any(axis=1))
