"""The shortcuts for deep trees, against the same kernel on input that does not take them."""

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesRegressor

from mlflow_shapalign.data import Dataset
from mlflow_shapalign.kernels.interventional import interventional
from mlflow_shapalign.kernels.packed_trees import PackedTrees, lane_major
from mlflow_shapalign.kernels.pair_cells import pair_cells
from mlflow_shapalign.models.read import read_model

PLAYERS = 39  # and one fixed column
COPIES = 16  # with this many rows in every pattern, no rows are listed


@pytest.fixture(scope="module")
def forest():
    rng = np.random.default_rng(0)
    X = rng.exponential(size=(600, PLAYERS + 1))
    model = ExtraTreesRegressor(2, max_features=1, random_state=0).fit(X, rng.normal(size=len(X)))
    (member,) = read_model(model, Dataset.of(X)).model.members
    return PackedTrees.of(member.trees.ensemble), X


@pytest.mark.parametrize("sizes", [(1, 1), (16, 70), (70, 5)])
@pytest.mark.parametrize(
    "game",
    [{}, {"groups": np.arange(PLAYERS) // 3}, {"pairs": pair_cells(PLAYERS, np.arange(6))}],
    ids=["Shapley", "Owen", "pairs"],
)
def test_dropping_rows_without_a_partner_changes_no_value(forest, sizes, game):
    packed, X = forest
    path_slots = packed.path_slots(packed.columns)
    assert path_slots["slots"].max() > 16  # so patterns have several chunks

    def values(copies):
        rows, background = (np.tile(part, (copies, 1)) for part in (X[: sizes[0]], X[-sizes[1] :]))
        parts = [(lane_major(background), len(background))]
        found, _ = interventional(packed, path_slots, PLAYERS, lane_major(rows), parts, **game)
        return found[:, :-1, : sizes[0]]

    np.testing.assert_allclose(values(1), values(COPIES), atol=1e-12)
