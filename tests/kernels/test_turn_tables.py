"""Values that are looked up by a row's turns equal those of the general kernels."""

from dataclasses import replace

import numpy as np
import pytest
from xgboost import XGBClassifier

import mlflow_shapalign as shapalign
from mlflow_shapalign.importance.shapley import trees as tree_tasks
from mlflow_shapalign.kernels.fragments import Fragments, most_turns
from mlflow_shapalign.kernels.interventional import interventional
from mlflow_shapalign.kernels.outputs import tree_outputs
from mlflow_shapalign.kernels.packed_trees import PackedTrees, lane_major
from mlflow_shapalign.kernels.path_dependent import path_dependent
from mlflow_shapalign.kernels.turn_tables import looked_up, turn_tables
from tests.kernels.test_kernels import PLAYER_OF_COLUMN, PLAYERS, random_ensemble, random_rows
from tests.kernels.test_symmetric import symmetric_ensemble


@pytest.fixture(
    params=[(grow, seed) for grow in ("any", "symmetric") for seed in range(5)], ids=str
)
def case(request):
    """All trees and a part of them, each tree adding to two of three outputs, and some rows."""
    shape, seed = request.param
    rng = np.random.default_rng(seed)
    trees = symmetric_ensemble(rng)
    if shape == "any":
        trees = replace(
            random_ensemble(rng, 6), first_output=trees.first_output, offset=trees.offset
        )
    packed = PackedTrees.of(trees)
    rows = random_rows(rng, 1100)[:, packed.columns]  # more than a tile
    return (
        (packed, packed.part(slice(2, 4))),
        packed.path_slots(PLAYER_OF_COLUMN[packed.columns]),
        rows,
    )


def test_fragments_are_small_and_add_up_to_the_trees(case):
    parts, _, rows = case
    for packed in parts:
        fragments, lanes = Fragments.of(packed), lane_major(rows)
        assert fragments.turn.max() < most_turns(packed)
        np.testing.assert_allclose(
            tree_outputs(fragments.trees, lanes), tree_outputs(packed, lanes), atol=1e-12
        )


def test_path_dependent_values(case):
    parts, path_slots, rows = case
    for packed in parts:
        found = looked_up(turn_tables(packed, path_slots, PLAYERS, []), PLAYERS, lane_major(rows))
        expected = path_dependent(packed, path_slots, PLAYERS, lane_major(rows))
        np.testing.assert_allclose(found[:, :-1], expected[:, :-1], atol=1e-12)


@pytest.mark.parametrize("groups", [None, np.array([0, 1, 0, 1])], ids=["Shapley", "Owen"])
def test_interventional_values(case, groups):
    parts, path_slots, rows = case
    background = [(lane_major(block), len(block)) for block in (rows[:7], rows[7:90])]
    for packed in parts:
        tables = turn_tables(packed, path_slots, PLAYERS, background, groups)
        expected, _ = interventional(
            packed, path_slots, PLAYERS, lane_major(rows), background, groups=groups
        )
        found = looked_up(tables, PLAYERS, lane_major(rows))
        np.testing.assert_allclose(found[:, :-1], expected[:, :-1], atol=1e-12)
        outputs = tree_outputs(packed, lane_major(rows))[:, :90]
        np.testing.assert_allclose(tables.mean + packed.offset, outputs.mean(axis=1), atol=1e-12)


@pytest.mark.parametrize("perturbation", ["interventional", "tree_path_dependent"])
def test_many_rows_share_one_set_of_tables_and_get_the_values_of_few(perturbation, monkeypatch):
    X = np.random.default_rng(0).normal(size=(9000, 5))
    model = XGBClassifier(n_estimators=10, n_jobs=1).fit(X, (X[:, :3] ** 2).argmax(axis=1))
    made = []
    monkeypatch.setattr(
        tree_tasks, "turn_tables", lambda *game: made.append(game) or turn_tables(*game)
    )
    options = {"perturbation": perturbation, "background": X[:50]}
    few = shapalign.explain(model, X[-20:], **options)
    assert not made
    many = shapalign.explain(model, X, **options)
    assert len(made) == 1
    np.testing.assert_allclose(many.values[-20:], few.values, atol=1e-12)
    np.testing.assert_allclose(many.base_values[-20:], few.base_values, atol=1e-12)
