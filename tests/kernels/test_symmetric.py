"""The shortcuts for symmetric trees give what the general kernels give."""

from dataclasses import replace

import numpy as np
import pytest

from mlflow_shapalign.kernels.packed_trees import PackedTrees
from mlflow_shapalign.kernels.shuffled import shuffled_outputs
from mlflow_shapalign.models.ensemble import LEAF, Ensemble, starts
from tests.kernels.test_kernels import COLUMNS, PLAYER_OF_COLUMN, PLAYERS, random_rows

DEPTHS = (3, 7, 0, 1, 5, 7)


def symmetric_ensemble(rng):
    """Each tree's nodes are in level order. Its two outputs are the first or the last of three."""
    sizes = 2 ** (np.array(DEPTHS) + 1) - 1
    place, count = np.concatenate(list(map(np.arange, sizes))), sizes.sum()
    level = np.repeat(np.arange(len(sizes)), sizes), np.log2(place + 1).astype(int)
    by_level = (len(sizes), max(DEPTHS) + 1)
    is_leaf = 2 * place + 1 >= np.repeat(sizes, sizes)
    return Ensemble(
        root=starts(sizes),
        first_output=rng.integers(2, size=len(sizes)),
        offset=rng.normal(size=3),
        column=np.where(is_leaf, LEAF, rng.integers(COLUMNS, size=by_level)[level]),
        left=2 * place + 1,
        right=2 * place + 2,
        threshold=rng.integers(-1, 2, by_level)[level] * 1.0,
        missing_left=(rng.random(by_level) < 0.5)[level],
        cover=rng.integers(3, size=count) * 1.0,
        value=rng.normal(size=(count, 2)) * (rng.random((count, 2)) < 0.8),
    )


def case(seed):
    rng = np.random.default_rng(seed)
    packed = PackedTrees.of(symmetric_ensemble(rng))
    assert packed.symmetric
    path_slots = packed.path_slots(PLAYER_OF_COLUMN[packed.columns])
    return packed, path_slots, random_rows(rng, 70)[:, packed.columns]


@pytest.mark.parametrize("seed", range(6))
def test_shuffled_outputs_equal_walked_ones(seed):
    packed, path_slots, pool = case(seed)
    donors = np.random.default_rng(seed).integers(len(pool), size=(len(pool), 17, 1))
    choice = np.zeros_like(packed.columns)
    found, expected = (
        shuffled_outputs(trees, path_slots, PLAYERS, pool, np.arange(len(pool)), donors, choice)
        for trees in (packed, replace(packed, symmetric=False))
    )
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-12)


@pytest.mark.parametrize("field", ["column", "threshold", "missing_left"])
def test_one_differing_split_ends_the_symmetry(field):
    trees = symmetric_ensemble(np.random.default_rng(0))
    changed = getattr(trees, field).copy()
    changed[6] = not changed[6]
    assert not PackedTrees.of(replace(trees, **{field: changed})).symmetric
