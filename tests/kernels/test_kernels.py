"""Each kernel against its definition, on random trees that no library would grow."""

from dataclasses import replace

import numpy as np
import pytest

from mlflow_shapalign.kernels.interventional import interventional
from mlflow_shapalign.kernels.outputs import tree_outputs
from mlflow_shapalign.kernels.packed_trees import MalformedTreesError, PackedTrees, lane_major
from mlflow_shapalign.kernels.pair_cells import pair_cells
from mlflow_shapalign.kernels.path_dependent import path_dependent
from mlflow_shapalign.kernels.shuffled import shuffled_outputs
from mlflow_shapalign.models.ensemble import LEAF, Ensemble, category_sets
from tests.oracles import enumerated_shapley, interactions_from, shapley_from

COLUMNS, PLAYERS = 6, 4
PLAYER_OF_COLUMN = np.array([0, 1, 1, 2, 3, PLAYERS])  # one group of two, and one fixed column
CATEGORICAL = 3
SEEDS = range(6)


def random_ensemble(rng, trees=3, outputs=2):
    nodes, roots = [], []

    def grow(depth, root):
        node = {"column": LEAF, "left": 0, "right": 0}
        nodes.append(node)
        if depth < 1 or (depth < 6 and rng.random() < 0.7):
            node["column"] = rng.integers(COLUMNS)
            for side in ("left", "right"):
                node[side] = len(nodes) - root
                grow(depth + 1, root)

    for _ in range(trees):
        roots.append(len(nodes))
        grow(0, len(nodes))
    fields = {name: np.array([node[name] for node in nodes]) for name in nodes[0]}
    count, with_sets = len(nodes), np.repeat(np.flatnonzero(fields["column"] == CATEGORICAL), 20)
    return Ensemble(
        root=np.array(roots),
        first_output=np.zeros(trees, int),
        offset=rng.normal(size=outputs),
        threshold=rng.integers(-1, 2, count) * 1.0,
        missing_left=rng.random(count) < 0.5,
        cover=rng.integers(1, 9, count) * 1.0,
        value=rng.normal(size=(count, outputs)) * (rng.random((count, outputs)) < 0.8),
        **fields,
        **category_sets(count, with_sets, rng.integers(40, size=len(with_sets))),
    )


def random_rows(rng, count):
    """Many values lie on a threshold, and some are missing."""
    rows = rng.integers(-2, 3, (count, COLUMNS)) * 1.0
    rows[:, CATEGORICAL] = rng.integers(-1, 70, count)
    return np.where(rng.random(rows.shape) < 0.1, np.nan, rows)


def expectation(trees, rows, known):
    """The output, averaged by cover over the splits on columns that are not known."""

    def below(root, node):
        column = trees.column[node]
        if column == LEAF:
            return trees.value[node]
        left, right, x = root + trees.left[node], root + trees.right[node], rows[:, column]
        if not known[column]:
            share = np.full(len(rows), trees.cover[left] / trees.cover[[left, right]].sum())
        elif column == CATEGORICAL:
            words = trees.category_words[slice(*trees.category_bounds[node : node + 2])]
            members = np.flatnonzero(np.unpackbits(words.view("u1"), bitorder="little"))
            share = np.where(np.isnan(x), trees.missing_left[node], np.isin(x, members))
        else:
            share = np.where(np.isnan(x), trees.missing_left[node], x <= trees.threshold[node])
        return share[:, None] * below(root, left) + (1 - share[:, None]) * below(root, right)

    return trees.offset + sum(below(root, root) for root in trees.root)


def case(seed):
    rng = np.random.default_rng(seed)
    trees = random_ensemble(rng)
    packed = PackedTrees.of(trees)
    path_slots = packed.path_slots(PLAYER_OF_COLUMN[packed.columns])
    return trees, packed, path_slots, random_rows(rng, 37), random_rows(rng, 90)


def predictor(trees):
    return lambda rows: expectation(trees, rows, [True] * COLUMNS)


def by_row(values, rows):
    return values[:, :PLAYERS, : len(rows)].transpose(2, 1, 0)


@pytest.mark.parametrize("seed", SEEDS)
def test_interventional_values_equal_enumeration(seed):
    trees, packed, path_slots, rows, background = case(seed)
    parts = [(lane_major(part[:, packed.columns]), len(part)) for part in np.split(background, [7])]
    values, mean = interventional(
        packed, path_slots, PLAYERS, lane_major(rows[:, packed.columns]), parts
    )
    players = [list(np.flatnonzero(player == PLAYER_OF_COLUMN)) for player in range(PLAYERS)]
    expected = enumerated_shapley(predictor(trees), rows, background, players)
    np.testing.assert_allclose(by_row(values, rows), expected, atol=1e-12)
    if COLUMNS - 1 not in packed.columns:  # else the base value differs by row
        np.testing.assert_allclose(mean + packed.offset, predictor(trees)(background).mean(0))


def test_rows_may_be_read_only_as_in_a_worker_process():
    _, packed, path_slots, rows, background = case(0)
    lanes, block = (lane_major(part[:, packed.columns]) for part in (rows, background))
    expected, _ = interventional(packed, path_slots, PLAYERS, lanes, [(block, len(background))])
    lanes.flags.writeable = False
    found, _ = interventional(packed, path_slots, PLAYERS, lanes, [(block, len(background))])
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("seed", SEEDS)
def test_path_dependent_values_equal_enumeration(seed):
    trees, packed, path_slots, rows, _ = case(seed)
    values = path_dependent(packed, path_slots, PLAYERS, lane_major(rows[:, packed.columns]))

    def worth(coalition):
        return expectation(trees, rows, np.array([*coalition, True])[PLAYER_OF_COLUMN])

    np.testing.assert_allclose(by_row(values, rows), shapley_from(worth, PLAYERS), atol=1e-12)
    np.testing.assert_allclose(packed.mean, expectation(trees, rows, [False] * COLUMNS)[0])


@pytest.mark.parametrize("chosen", [[0, 1, 2, 3], [3, 0, 1]])
@pytest.mark.parametrize("seed", SEEDS)
def test_interactions_equal_enumeration(seed, chosen):
    trees, packed, path_slots, rows, background = case(seed)
    lanes, cells = lane_major(rows[:, packed.columns]), pair_cells(PLAYERS, np.array(chosen))
    parts = [(lane_major(part[:, packed.columns]), len(part)) for part in np.split(background, [7])]
    players = [list(np.flatnonzero(player == PLAYER_OF_COLUMN)) for player in range(PLAYERS)]
    first, second = np.array(chosen)[np.array(np.tril_indices(len(chosen), -1))]

    def worth(coalition):
        return expectation(trees, rows, np.array([*coalition, True])[PLAYER_OF_COLUMN])

    for values, matrix in (
        (
            interventional(packed, path_slots, PLAYERS, lanes, parts, cells)[0],
            enumerated_shapley(predictor(trees), rows, background, players, interactions_from),
        ),
        (
            path_dependent(packed, path_slots, PLAYERS, lanes, cells),
            interactions_from(worth, PLAYERS),
        ),
    ):
        found = values[:, :-1, : len(rows)].transpose(2, 1, 0)
        np.testing.assert_allclose(found, 2 * matrix[:, first, second], atol=1e-12)


@pytest.mark.parametrize("seed", SEEDS)
def test_outputs_equal_predictions(seed):
    trees, packed, _, _, rows = case(seed)
    outputs = tree_outputs(packed, lane_major(rows[:, packed.columns]))
    np.testing.assert_allclose(outputs[:, : len(rows)].T, predictor(trees)(rows), atol=1e-12)


@pytest.mark.parametrize("seed", SEEDS)
def test_shuffled_outputs_equal_predictions_on_shuffled_rows(seed):
    trees, packed, path_slots, _, pool = case(seed)
    own, donors = np.arange(20), np.random.default_rng(seed).integers(len(pool), size=(20, 17))
    choice = np.zeros_like(packed.columns)
    plain, shuffled = shuffled_outputs(
        packed, path_slots, PLAYERS, pool[:, packed.columns], own, donors[..., None], choice
    )
    np.testing.assert_allclose(plain, predictor(trees)(pool[own]), atol=1e-12)
    for repeat, player in np.ndindex(17, PLAYERS):
        mixed = np.where(player == PLAYER_OF_COLUMN, pool[donors[:, repeat]], pool[own])
        np.testing.assert_allclose(shuffled[:, repeat, player], predictor(trees)(mixed), atol=1e-12)


@pytest.mark.parametrize(
    "damage",
    [
        lambda trees: {"left": trees.left + 10**6},
        lambda trees: {"right": np.ones_like(trees.right)},
        lambda trees: {"cover": trees.cover[:-1]},
        lambda trees: {"first_output": trees.first_output + 1},
        lambda trees: {"root": trees.root[::-1]},
        lambda trees: {"category_words": trees.category_words[:-1]},
    ],
)
def test_arrays_that_are_no_trees_never_reach_a_kernel(damage):
    trees = case(0)[0]
    with pytest.raises(MalformedTreesError):
        PackedTrees.of(replace(trees, **damage(trees)))


@pytest.mark.parametrize("categories", [1, 32, 33, 512, 513, 5000])
def test_sets_of_categories_of_any_length_are_read(categories):
    members = np.append(np.arange(0, categories - 1, 3), categories - 1)
    stump = Ensemble(
        root=np.zeros(1, int),
        first_output=np.zeros(1, int),
        offset=np.zeros(1),
        column=np.array([0, LEAF, LEAF]),
        left=np.ones(3, int),
        right=np.full(3, 2),
        threshold=np.zeros(3),
        missing_left=np.zeros(3, bool),
        cover=np.ones(3),
        value=np.array([[0.0], [1], [0]]),
        **category_sets(3, np.zeros_like(members), members),
    )
    codes = np.arange(-2.0, categories + 600)
    outputs = tree_outputs(PackedTrees.of(stump), lane_major(codes[:, None]))
    np.testing.assert_array_equal(codes[outputs[0, : len(codes)] == 1], members)
