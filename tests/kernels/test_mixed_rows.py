"""The walk kernel, against predictions of the same mixed rows by each library."""

import catboost
import numpy as np
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from mlflow_shapalign.importance.compiled import CompiledModel, RowBlock
from mlflow_shapalign.importance.mixes import TreeMixer
from mlflow_shapalign.kernels.mixed_rows import Mixes
from mlflow_shapalign.models.combined import MemberOutputs
from tests.models.checks import classes_of, matched, with_categories, with_gaps

WIDE = np.random.default_rng(0).normal(size=(300, 70))
QUIET = {"n_estimators": 10, "verbose": -1, "n_jobs": 1}
GAPS, CATEGORIES = with_gaps(), with_categories()


def with_ratios(X):
    return X.assign(ratio=X["a"] / (1 + X["d"] ** 2), product=X["d"] * X["e"])


def combining(**params):
    fixed = {"verbose": 0, "allow_writing_files": False, "thread_count": 1, "depth": 4}
    params = {"max_ctr_complexity": 3} | params
    return catboost.CatBoost({"iterations": 40, "cat_features": ["b c", "e"]} | fixed | params)


CASES = {
    "three passes": (LGBMRegressor(**QUIET), WIDE, WIDE.sum(axis=1)),
    "categories": (LGBMRegressor(**QUIET, min_data_per_group=5), *CATEGORIES),
    "a tree per class": (LGBMClassifier(**QUIET), GAPS[0], classes_of(GAPS[1], [0, 1, 2])),
    "deep": (RandomForestClassifier(3, random_state=0), GAPS[0], classes_of(GAPS[1], [0, 1, 2])),
    "ratios": (
        make_pipeline(FunctionTransformer(with_ratios), LGBMRegressor(**QUIET)),
        GAPS[0],
        with_ratios(GAPS[0]).fillna(0).sum(axis=1),
    ),
    "statistics": (combining(), *CATEGORIES),
    "statistics, not symmetric": (
        combining(grow_policy="Depthwise", max_ctr_complexity=1),
        *CATEGORIES,
    ),
    "statistics of classes": (
        combining(loss_function="MultiClass"),
        CATEGORIES[0],
        classes_of(CATEGORIES[1], [0, 1, 2]),
    ),
}


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("case", CASES)
def test_walks_and_shuffles_give_the_librarys_own_outputs(case):
    model, X, y = CASES[case]
    model.fit(X, y)
    read, rng, count = matched(model, X), np.random.default_rng(0), 70
    (member,) = CompiledModel.of(read.model, read.rows).compiled_trees
    assert member.trees.combines_features == (
        case in ("ratios", "statistics", "statistics of classes")
    )
    features = X.shape[1]
    for fixed in (0, 1):
        players, player = features - fixed, rng.permutation(features)
        steps = np.tile(np.arange(players + 1), (count, 1))
        moves = np.c_[rng.permuted(steps[:, 1:], axis=1), np.zeros(count, int)]
        walks = (moves, np.full_like(moves, players + 1), np.zeros(features, int))
        shuffles = (steps, np.minimum(steps + 1, players), player)
        for start, stop, choice in (walks, shuffles):
            first, second = (
                rng.integers(len(X), size=count),
                rng.integers(len(X), size=(count, features)),
            )
            mixes = Mixes(first, second, start, stop, players + 1)
            found = TreeMixer.of(member, player, RowBlock(read.rows), choice)(
                mixes, MemberOutputs()
            )

            moved = (start.T[player, :, None] <= steps) & (steps < stop.T[player, :, None])
            source = np.where(moved, second.T[choice, :, None], first[:, None])
            expected = read.model.output(read.rows.gather(source.reshape(features, -1)))
            np.testing.assert_allclose(found, expected.reshape(found.shape), atol=1e-9)
