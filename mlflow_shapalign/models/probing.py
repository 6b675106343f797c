"""Finding by experiment which source column each output of an unknown transformer comes from."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mlflow_shapalign.data import Floats, Indices, Table
from mlflow_shapalign.models.calls.metered import rows_to_check
from mlflow_shapalign.models.combined import Computed
from mlflow_shapalign.models.model import Model, Trees

MIXED = -1  # computed from several source columns, or from one that could not be told
_PROBE_ROWS = 1_000
_MOST_PROBE_CELLS = 20_000_000
_FEW_VALUES = 100


def probed_sources(step: Callable[[Table], Table], rows: Table, source: Indices) -> Indices:
    """The source of each output, where `source` gives that of each input column.

    This takes about 2 log2(sources) calls. For each bit of the sources' numbers, those with the
    bit set are shuffled, and then the others. An output with one source changes in just one of the
    two, which gives that bit of its source's number. An output that changes in both is mixed.
    """
    rng = np.random.default_rng(0)
    sources, group = np.unique(source, return_inverse=True)
    probe = _varied(rows, group, rng)
    probe = probe.sample(rows_to_check(step, probe, calls=2), np.random.default_rng(0))
    before = step(probe)
    same, shuffled = np.arange(len(probe)), rng.permutation(len(probe))
    number = np.zeros(len(before.names), np.intp)
    moves, mixed = np.zeros((2, len(number)), bool)
    for bit in range(max(len(sources) - 1, 1).bit_length()):
        has_bit = (group >> bit & 1 == 1)[:, None]
        with_bit = _differs(before, step(probe.gather(np.where(has_bit, shuffled, same))))
        without = _differs(before, step(probe.gather(np.where(has_bit, same, shuffled))))
        number |= with_bit.astype(np.intp) << bit
        mixed |= with_bit & without
        moves |= with_bit | without
    number = np.minimum(number, len(sources) - 1)

    # Confirm on new mixed rows: each output must equal that of the row which gave its source.
    # The batch has another size, to also catch a step that depends on the other rows.
    donors = rng.integers(len(probe), size=(len(sources), len(probe) * 3 // 4 + 1))
    mixed |= _differs(before.gather(donors[number]), step(probe.gather(donors[group])))
    found = np.where(mixed | ~moves, MIXED, sources[number])
    return _with_constants_placed(found, ~moves & ~mixed, rows, before, source)


def with_computed_columns_traced(model: Model, examples: Callable[[], Table]) -> Model:
    """Find the features of each `Computed`. Trees become a black box where that fails."""
    members = [
        replace(member, trees=_traced(member.trees, examples()))
        if member.trees and member.trees.computed
        else member
        for member in model.members
    ]
    return replace(model, members=tuple(members))


def _traced(trees: Trees, rows: Table) -> Trees | None:
    assert trees.computed
    if rows.keeps_index:
        return None
    columns, every = trees.computed.columns, np.arange(len(rows.names))
    rng = np.random.default_rng(0)
    probe = _varied(rows, every, rng)
    probe = probe.sample(rows_to_check(trees.encode, probe), rng)
    before, shuffled = trees.encode(probe)[:, columns], rng.permutation(len(probe))

    def moves(features: Indices, size: int = len(probe)) -> Floats:
        """How far each column moves when these features are shuffled: a sum of relative changes."""
        donors = np.where(np.isin(every, features)[:, None], shuffled[:size], np.arange(size))
        old, new = before[:size], trees.encode(probe.gather(donors))[:, columns]
        with np.errstate(all="ignore"):
            change = np.nan_to_num(np.abs(new - old) / (np.abs(new) + np.abs(old)), nan=1)
        return change.sum(axis=0, where=~np.isclose(old, new, 1e-9, 0, equal_nan=True))

    def sources_among(features: Indices) -> dict[int, Floats]:
        if not (moved := moves(features)).any():
            return {}
        if len(features) == 1:
            return {features[0]: moved}
        first, second = map(sources_among, np.array_split(features, 2))
        return first | second

    found = sources_among(every)
    features = np.array(list(found), int)
    moved = np.reshape(list(found.values()), (-1, len(columns)))
    # The other features must move nothing, also in a batch of another size.
    others = np.setdiff1d(every, features)
    if not moved.any(axis=0).all() or moves(others, len(probe) * 3 // 4 + 1).any():
        return None
    source = trees.source.copy()
    source[columns] = features[moved.argmax(axis=0)]
    return replace(trees, source=source, computed=Computed(columns, features))


def _varied(rows: Table, group: Indices, rng: np.random.Generator) -> Table:
    """Real rows, then mixtures in which rare categories, extremes and NaN are common."""
    most = max(_MOST_PROBE_CELLS // len(group) // 2, 2)
    notable: list[list[int]] = [[] for _ in range(group.max() + 1)]
    if rows.is_sparse:
        firsts = [[row] for row in np.asarray(abs(rows.data).argmax(axis=0)).ravel()]
    else:
        firsts = [_notable_rows(column) for _, column in rows.frame().items()]
    for own, positions in zip(group, firsts, strict=True):
        notable[own] += positions
    size = min(max(_PROBE_ROWS, *map(len, notable)), most)
    real = rng.permutation(len(rows))[:size]
    donors = np.array([[*real, *rng.permutation(np.resize(own, size))] for own in notable])
    used, places = np.unique(donors, return_inverse=True)
    return rows.take(used).gather(places.reshape(donors.shape)[group])


def _notable_rows(column: pd.Series) -> list[int]:
    """A row per distinct value. If there are many: quantiles, the commonest, 0, -1 and NaN."""
    column = column.reset_index(drop=True)
    distinct = column.drop_duplicates()
    if len(distinct) <= _FEW_VALUES or not pd.api.types.is_numeric_dtype(column):
        return distinct.index.tolist()
    ordered = distinct.dropna().sort_values().index
    spread = ordered[np.linspace(0, len(ordered) - 1, _FEW_VALUES // 5).astype(int)]
    special = distinct.isna() | distinct.isin([0, -1, *column.value_counts().index[:3]])
    return [*spread, *distinct.index[special]]


def _differs(first: Table, second: Table) -> NDArray[np.bool_]:
    """For each column, whether it differs in any row. Missing equals missing."""
    if first.data.shape != second.data.shape or first.names != second.names:
        return np.ones(len(first.names), bool)
    one, other = (_cells(table) for table in (first, second))
    gaps, other_gaps = pd.isna(one), pd.isna(other)
    unequal = np.where(gaps, 0, one) != np.where(other_gaps, 0, other)
    return (unequal | (gaps != other_gaps)).any(axis=0)


def _cells(table: Table) -> NDArray[np.generic]:
    if table.is_sparse:
        return table.data.toarray()
    cells = np.asarray(table.data)
    return cells if cells.dtype.kind in "biuf" else cells.astype(object)


def _with_constants_placed(
    found: Indices, constant: NDArray[np.bool_], rows: Table, outputs: Table, source: Indices
) -> Indices:
    """Find a source by name or position for the outputs that were constant in the experiment.

    An example is the one-hot column of a category that these rows lack. Trees still split on it,
    so path-dependent values need its source.
    """
    found = found.copy()
    if rows.is_frame and outputs.is_frame:
        for position in np.flatnonzero(constant):
            name = outputs.names[position]
            stems = [i for i, own in enumerate(rows.names) if f"{name}_".startswith(f"{own}_")]
            if stems:
                found[position] = source[max(stems, key=lambda i: len(rows.names[i]))]
    elif len(found) == len(source) and (found == source)[~constant].all():
        return source
    return found
