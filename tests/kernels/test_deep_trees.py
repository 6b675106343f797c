"""The shortcuts for deep trees, against the formula or against input that does not take them."""

import numpy as np
import pytest
from scipy.special import beta
from sklearn.ensemble import ExtraTreesRegressor

from mlflow_shapalign.data import Dataset
from mlflow_shapalign.kernels.interventional import interventional
from mlflow_shapalign.kernels.packed_trees import PackedTrees, lane_major
from mlflow_shapalign.kernels.pair_cells import pair_cells
from mlflow_shapalign.models.ensemble import LEAF, Ensemble
from mlflow_shapalign.models.read import read_model

PLAYERS = 39  # and one fixed column


@pytest.fixture(scope="module")
def forest():
    rng = np.random.default_rng(0)
    X = rng.exponential(size=(600, PLAYERS + 1))
    model = ExtraTreesRegressor(2, max_features=1, random_state=0).fit(X, rng.normal(size=len(X)))
    (member,) = read_model(model, Dataset.of(X)).model.members
    return PackedTrees.of(member.trees.ensemble), X, member.trees.ensemble


def leaves_of(trees, rows):
    """Each leaf's value, and which columns' splits each row fails on the way to it."""

    def below(root, node, fails):
        column = trees.column[node]
        if column == LEAF:
            yield trees.value[node, 0], fails
            return
        goes_left = rows[:, column] <= trees.threshold[node]
        for child, strays in ((trees.left[node], ~goes_left), (trees.right[node], goes_left)):
            more = fails.copy()
            more[:, column] |= strays
            yield from below(root, root + child, more)

    for root in trees.root:
        yield from below(root, root, np.zeros(rows.shape, bool))


def by_the_formula(trees, rows, background):
    """(players, rows). The last column is fixed."""
    values = np.zeros((PLAYERS, len(rows)))
    for value, fails in leaves_of(trees, np.vstack([rows, background])):
        in_b, in_a = np.split(1.0 * fails[:, :PLAYERS], [len(rows)])
        reaches = (in_b @ in_a.T == 0) & ~fails[: len(rows), PLAYERS:]
        a, b = in_a.sum(axis=1), in_b.sum(axis=1)[:, None]
        gain, loss = (reaches * beta(x.clip(1), y + 1) for x, y in ((a, b), (b, a)))
        values += value * (gain @ in_a - loss.sum(axis=1)[:, None] * in_b).T
    return values / len(background)


def values_of(packed, rows, blocks, players=PLAYERS, **game):
    parts = [(lane_major(block), len(block)) for block in blocks]
    path_slots = packed.path_slots(packed.columns)
    found, _ = interventional(packed, path_slots, players, lane_major(rows), parts, **game)
    return found[0, :-1, : len(rows)]


@pytest.mark.parametrize(("rows", "background"), [(1, 1), (16, 70), (70, 5), (600, 30), (3, 600)])
def test_dropping_rows_and_hashing_patterns_keep_the_formula(forest, rows, background):
    packed, X, trees = forest
    assert packed.path_slots(packed.columns)["slots"].max() > 16  # so patterns have several chunks
    found = values_of(packed, X[:rows], [X[-background:]])
    np.testing.assert_allclose(found, by_the_formula(trees, X[:rows], X[-background:]), atol=1e-12)


@pytest.mark.parametrize(
    "game",
    [
        *({"groups": np.arange(PLAYERS) // size} for size in (2, 5, 20)),
        {"pairs": pair_cells(PLAYERS, np.arange(6))},
    ],
    ids=["groups of 2", "groups of 5", "groups of 20", "pairs"],
)
def test_a_background_gives_the_mean_of_what_its_single_rows_give(forest, game):
    """A single row is never in a tile, and shares no pattern."""
    packed, X, _ = forest
    whole, singles = (values_of(packed, X[:150], np.split(X[-90:], n), **game) for n in (1, 90))
    np.testing.assert_allclose(whole, singles, atol=1e-12)


@pytest.mark.parametrize("copies", [990, 1000, 5959, 5960, 8192])
@pytest.mark.parametrize("groups", [None, np.arange(16).clip(max=12)], ids=["Shapley", "Owen"])
def test_the_largest_whole_number_sums_do_not_overflow(copies, groups):
    """One path with 16 players, of which the background fails just the last."""
    nodes = np.arange(33)
    chain = Ensemble(
        root=np.zeros(1, int),
        first_output=np.zeros(1, int),
        offset=np.zeros(1),
        column=np.where(nodes < 16, nodes, LEAF),
        left=nodes + 1,
        right=nodes + 17,
        threshold=np.zeros(33),
        missing_left=nodes < 0,
        cover=np.ones(33),
        value=1.0 * (nodes == 16)[:, None],
    )
    background = np.tile(np.eye(16)[-1], (copies, 1))
    found = values_of(PackedTrees.of(chain), np.zeros((1, 16)), [background], 16, groups=groups)
    np.testing.assert_allclose(found[:, 0], background[0], atol=1e-12)
