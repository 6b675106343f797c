"""A column cut into levels: bins or categories, and missing values. None has under 10 rows.

Edges and medians are rounded within the span of about ten rows, and the outer bins are open, so no
single row's value can be read from them.
"""

import math
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mlflow_shapalign.data import Floats, Indices
from mlflow_shapalign.results.effects import MISSING, POOLED
from mlflow_shapalign.results.names import FEWEST_ROWS_DESCRIBED, LevelKind

NUMERIC_KINDS = "biufmM"  # the dtypes that are cut into bins
_ROWS_PER_BIN = 25  # fewer rows get fewer bins
_MOST_CODES = 24  # numbers with no more distinct values may be codes, so each gets its own bin
_MOST_CATEGORIES = 30
_REACH = FEWEST_ROWS_DESCRIBED // 2  # ranks on either side of a quantile
_EPOCH, _DAY = np.datetime64(0, "s"), np.timedelta64(86_400, "s")


class Level(NamedTuple):
    """A bin holds the values from `start` to just under `end`, or one value if the two agree."""

    level: str
    kind: LevelKind
    start: float = math.nan
    end: float = math.nan
    median: float = math.nan


def cut(column: pd.Series, quantiles: int = 10) -> tuple[Indices, list[Level]]:
    """Each row's level, and the levels. A row that is in none gets `len(levels)`."""
    column = typed(column)
    kind = column.dtype.kind
    if kind in NUMERIC_KINDS:
        values = to_numbers(column)
        known = ~np.isnan(values)
        codes, levels = _bins(values[known], kind, quantiles)
    else:
        known = column.notna().to_numpy()
        codes, levels = _categories(column[known])
    if has_missing := len(known) - len(codes) >= FEWEST_ROWS_DESCRIBED:
        codes[codes == len(levels)] += 1
        levels.append(Level(MISSING, "missing"))
    of_row = np.full(len(known), len(levels) - has_missing)
    of_row[known] = codes
    return of_row, levels


def typed(column: pd.Series) -> pd.Series:
    return column.convert_dtypes() if column.dtype == object else column


def category_label(category: object) -> str:
    return str(category).removesuffix(".0")


def from_numbers(values: Floats, dtype: Any) -> pd.Series:
    """The inverse of `to_numbers`. Integers and truth values with gaps may have to be floats."""
    numbers = pd.Series(values)
    if dtype.kind == "M":
        dates = pd.to_datetime(numbers, unit="D").dt.round("s")
        zone = getattr(dtype, "tz", None)
        return dates.dt.tz_localize(zone, nonexistent="NaT", ambiguous="NaT").astype(dtype)
    if dtype.kind == "m":
        return pd.to_timedelta(numbers, unit="s")
    if dtype.kind == "f":
        return numbers.astype(dtype)
    if dtype.kind in "biu" and not (numbers.hasnans and isinstance(dtype, np.dtype)):
        return numbers.round().astype(dtype)
    return numbers


def to_numbers(column: pd.Series) -> Floats:
    """Dates count in days from 1970, and durations in seconds."""
    if column.dtype.kind == "M":
        return (pd.DatetimeIndex(column).tz_localize(None).to_numpy("M8[ms]") - _EPOCH) / _DAY
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    values = column.to_numpy("f8", na_value=np.nan)
    return np.where(np.isinf(values), np.nan, values)


def _categories(column: pd.Series) -> tuple[Indices, list[Level]]:
    """Ordered categories keep their order, and others go by name. Rare ones are pooled."""
    is_category = isinstance(column.dtype, pd.CategoricalDtype)
    keeps_order = is_category and (column.cat.ordered or column.cat.categories.dtype.kind in "iuf")
    codes, distinct = pd.factorize(column if is_category else column.map(str), sort=keeps_order)
    counts = np.bincount(codes, minlength=len(distinct))
    common = np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]
    common = np.sort(common[counts[common] >= FEWEST_ROWS_DESCRIBED])
    names = list(map(category_label, np.asarray(distinct, object)[common]))
    if not keeps_order:
        common, names = common[np.argsort(names, kind="stable")], sorted(names)
    levels = [Level(name, "category") for name in names]
    number = np.full(len(distinct), len(levels))
    number[common] = np.arange(len(levels))
    if len(codes) - counts[common].sum() >= FEWEST_ROWS_DESCRIBED:
        levels.append(Level(POOLED, "other"))
    return number[codes], levels


class _Edge(NamedTuple):
    value: float
    above: bool = False  # whether it lies just above the value, which then goes to the lower bin

    @property
    def limit(self) -> float:
        return math.nextafter(self.value, math.inf) if self.above else self.value


def _bins(values: Floats, kind: str, quantiles: int) -> tuple[Indices, list[Level]]:
    if len(values) < FEWEST_ROWS_DESCRIBED:
        return np.zeros(len(values), int), []
    ordered = np.sort(values)
    candidates = _edges(ordered, quantiles)
    ranks = np.searchsorted(ordered, [edge.limit for edge in candidates]).tolist()
    edges, firsts = [_Edge(-math.inf)], [0]
    for edge, rank in zip(candidates, ranks, strict=True):
        if min(rank - firsts[-1], len(ordered) - rank) >= FEWEST_ROWS_DESCRIBED:
            edges.append(edge)
            firsts.append(rank)
    limits = np.array([edge.limit for edge in edges[1:]])
    codes = (values >= limits[:, None]).sum(axis=0, dtype=np.uint8).astype(int)
    bounds, spans = pairwise([*edges, _Edge(math.inf)]), pairwise([*firsts, len(ordered)])
    return codes, [
        _bin(ordered[slice(*span)], *bound, kind) for bound, span in zip(bounds, spans, strict=True)
    ]


def _edges(ordered: Floats, quantiles: int) -> list[_Edge]:
    """Quantiles, and an edge on either side of each value that is common enough for its own bin."""
    rows = len(ordered)
    bins = min(quantiles, max(2, rows // _ROWS_PER_BIN))
    firsts = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]))
    counts = firsts[1:] - firsts[:-1]
    least = max(FEWEST_ROWS_DESCRIBED, 0 if len(counts) <= _MOST_CODES else rows / bins)
    common = ordered[firsts[:-1][counts >= least]].tolist()
    reach = max(_REACH, rows // 60)
    even = {_Edge(_round_near(ordered, rows * at // bins, reach)) for at in range(1, bins)}
    return sorted(even | {_Edge(value, above) for value in common for above in (False, True)})


def _round_near(ordered: Floats, rank: int, reach: int) -> float:
    """The roundest number between the values that lie `reach` places below and above a rank."""
    low = ordered.item(max(0, rank - reach))
    high = ordered.item(min(len(ordered) - 1, rank + reach))
    if low == high:
        return low
    if low < 0 <= high:
        return 0.0
    coarsest = -math.ceil(math.log10(high - low))
    for digits in range(coarsest, coarsest + 3):
        for found in (round((low + high) / 2, digits), round(high, digits)):
            if low < found <= high:
                return found
    return high


def _bin(ordered: Floats, start: _Edge, end: _Edge, kind: str) -> Level:
    if (value := ordered.item(0)) == ordered.item(-1):
        return Level(_text(value, kind), "bin", value, value, value)
    first, last = _text(start.value, kind), _text(end.value, kind)
    if math.isinf(start.value):
        label = "all" if math.isinf(end.value) else f"{'up to' if end.above else 'under'} {last}"
    elif math.isinf(end.value):
        label = f"over {first}" if start.above else f"{first} or more"
    else:
        label = f"{'over ' * start.above}{first} to {'under ' * (not end.above)}{last}"
    median = _round_near(ordered, len(ordered) // 2, min(_REACH, len(ordered) // 4))
    if median in (value, ordered.item(-1)) and (ordered == median).sum() < FEWEST_ROWS_DESCRIBED:
        distinct = np.unique(ordered)  # the median is a rare extreme, so step off it
        median = float((distinct[:2] if median == value else distinct[-2:]).mean())
    return Level(label, "bin", start.limit, end.limit, median)


@lru_cache(maxsize=1024)  # each edge is in two labels, and round ones recur
def _text(value: float, kind: str) -> str:
    if math.isinf(value):
        return ""
    if kind == "b":
        return str(bool(value))
    if kind == "M":
        return str(_EPOCH + value * _DAY).replace("T", " ").removesuffix(" 00:00:00")
    # A float32 such as 0.1 has many more digits as a float64.
    is_narrow = not value.is_integer() and float(np.float32(value)) == value
    text = str(np.float32(value)) if is_narrow else f"{value:.15g}"
    return f"{text} s" if kind == "m" else text
