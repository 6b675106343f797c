import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import shap
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.tree import DecisionTreeRegressor

import mlflow_shapalign as shapalign
from tests.oracles import enumerated_shapley, shapley_from

PERTURBATIONS = ["interventional", "tree_path_dependent"]


def awkward_frame(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 5)), columns=list("abcde"))
    X["kind"] = pd.Categorical(rng.integers(40, size=rows))
    signal = X.a * X.b + np.sin(2 * X.c) + (X.kind.cat.codes % 3 == 0)
    X.loc[rng.random(rows) < 0.2, "b"] = np.nan
    return X, signal + X.b.isna() + 0.1 * rng.normal(size=rows)


@pytest.fixture(scope="module", params=[1, 2, 4], ids=["regression", "binary", "multiclass"])
def booster(request):
    X, y = awkward_frame(1500)
    options = {"n_estimators": 15, "num_leaves": 40, "min_child_samples": 5, "verbose": -1}
    if request.param == 1:
        return lgb.LGBMRegressor(**options).fit(X, y), X
    return lgb.LGBMClassifier(**options).fit(X, pd.qcut(y, request.param, labels=False)), X


def test_interventional_values_equal_enumeration(booster):
    model, X = booster
    rows, background = X[:9], X[100:170]
    found = shapalign.explain(model, rows, background=background)
    expected = enumerated_shapley(lambda r: model.predict(r, raw_score=True), rows, background)
    assert found.exact
    np.testing.assert_allclose(found.values, expected, atol=1e-10)
    assert found.output_gap < 1e-10


def test_path_dependent_values_equal_lightgbms_own(booster):
    model, X = booster
    found = shapalign.explain(model, X[:300], perturbation="tree_path_dependent")
    own = model.predict(X[:300], pred_contrib=True).reshape(300, -1, X.shape[1] + 1)
    np.testing.assert_allclose(found.values, own[:, :, :-1].swapaxes(1, 2).squeeze(), atol=1e-10)
    np.testing.assert_allclose(found.base_values, own[:, :, -1].squeeze(), atol=1e-10)


@pytest.mark.parametrize("perturbation", PERTURBATIONS)
def test_values_do_not_depend_on_threads_or_on_the_other_rows(booster, perturbation):
    model, X = booster
    options = {"perturbation": perturbation, "background": X[:200]}
    many = pd.concat([X] * 3)
    serial = shapalign.explain(model, many, n_jobs=1, **options).values
    np.testing.assert_array_equal(
        shapalign.explain(model, many, n_jobs=3, **options).values, serial
    )
    np.testing.assert_array_equal(
        shapalign.explain(model, many[-7:], **options).values, serial[-7:]
    )


@st.composite
def games(draw):
    """Random trees over few distinct values, with random groups and fixed columns."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    width, outputs = draw(st.integers(1, 6)), draw(st.integers(1, 2))
    X = pd.DataFrame(rng.integers(6, size=(120, width)) / 2, columns=list("abcdef")[:width])
    X = X.mask(rng.random(X.shape) < draw(st.sampled_from([0, 0.2])))
    y = rng.integers(-1, 3, size=(120, outputs)).squeeze() * draw(st.sampled_from([0, 1, 1, 1]))
    depth, trees = draw(st.integers(1, 14)), draw(st.integers(1, 3))
    model = ExtraTreesRegressor(trees, max_depth=depth, random_state=0).fit(X, y)
    # Column a always plays; -1 is fixed.
    player = [0, *(draw(st.integers(-1, width - 1)) for _ in range(width - 1))]
    groups = {f"g{p}": list(X.columns[np.equal(player, p)]) for p in player if p >= 0}
    fixed = list(X.columns[np.less(player, 0)])
    return model, X[: draw(st.integers(1, 20))], X[-draw(st.integers(1, 90)) :], groups, fixed


@given(games())
def test_group_values_on_random_trees_equal_enumeration(game):
    model, rows, background, groups, fixed = game
    found = shapalign.explain(model, rows, background=background, groups=groups, fixed=fixed)
    expected = enumerated_shapley(model.predict, rows, background, list(groups.values()))
    assert found.exact
    assert list(found.feature_names) == list(groups)
    np.testing.assert_allclose(found.values, expected, atol=1e-10)
    np.testing.assert_allclose(
        found.values.sum(1) + found.base_values, model.predict(rows), atol=1e-10
    )


@given(games())
def test_path_dependent_values_on_random_trees_equal_enumeration(game):
    model, rows, _, groups, fixed = game

    def expected_output(tree, node, known):
        left, right = tree.children_left[node], tree.children_right[node]
        if left < 0:
            return np.tile(tree.value[node, :, 0], (len(rows), 1))
        share = tree.weighted_n_node_samples[left] / tree.weighted_n_node_samples[node]
        if rows.columns[tree.feature[node]] in known:
            x = rows.to_numpy()[:, [tree.feature[node]]]
            share = np.where(np.isnan(x), tree.missing_go_to_left[node], x <= tree.threshold[node])
        return share * expected_output(tree, left, known) + (1 - share) * expected_output(
            tree, right, known
        )

    def worth(coalition):
        known = fixed + [
            c for on, group in zip(coalition, groups.values(), strict=True) if on for c in group
        ]
        return np.mean(
            [expected_output(tree.tree_, 0, known) for tree in model.estimators_], axis=0
        )

    found = shapalign.explain(
        model, rows, perturbation="tree_path_dependent", groups=groups, fixed=fixed
    )
    expected = shapley_from(worth, len(groups)).reshape(found.shape)
    np.testing.assert_allclose(found.values, expected, atol=1e-10)


def test_a_path_of_150_players_is_right():
    # One indicator per row makes a chain. A row that fails players i and j meets only their leaves.
    width = 150
    X = np.vstack([np.eye(width), np.zeros(width)])
    model = DecisionTreeRegressor(random_state=0).fit(X, np.append(1.02 ** np.arange(width), -20))
    assert model.get_depth() > 64
    rng = np.random.default_rng(0)
    varied = [3, 40, 77, 100, 120, 149]
    rows, background = np.zeros((6, width)), np.zeros((9, width))
    rows[:, varied], background[:, varied] = rng.integers(2, size=(6, 6)), rng.random((9, 6)) < 0.2
    expected = np.zeros(rows.shape)
    expected[:, varied] = enumerated_shapley(model.predict, rows, background, [[c] for c in varied])
    np.testing.assert_allclose(
        shapalign.explain(model, rows, background=background).values, expected, atol=1e-10
    )
    by_path = shapalign.explain(model, rows, perturbation="tree_path_dependent")
    np.testing.assert_allclose(
        by_path.values.sum(1) + by_path.base_values, model.predict(rows), atol=1e-10
    )


@pytest.mark.parametrize("perturbation", PERTURBATIONS)
def test_deep_forests_agree_with_shap(perturbation):
    rng = np.random.default_rng(1)
    X = rng.integers(8, size=(3000, 40)).astype(float)
    model = RandomForestClassifier(3, random_state=0).fit(X, rng.integers(3, size=3000))
    masker = (
        shap.maskers.Independent(X[:80], max_samples=80)
        if perturbation == "interventional"
        else None
    )
    expected = shap.TreeExplainer(model, masker, feature_perturbation=perturbation).shap_values(
        X[-20:]
    )
    found = shapalign.explain(model, X[-20:], perturbation=perturbation, background=X[:80])
    np.testing.assert_allclose(found.values, expected, atol=1e-6)


def test_a_background_of_many_blocks_counts_whole(booster):
    model, X = booster
    once = shapalign.explain(model, X[:5], background=X)
    repeated = shapalign.explain(model, X[:5], background=pd.concat([X] * 7).sort_values("a"))
    assert repeated.background_rows == 10_500
    np.testing.assert_allclose(repeated.values, once.values, atol=1e-10)
    np.testing.assert_allclose(repeated.base_values, once.base_values, atol=1e-10)


def test_black_box_estimates_are_exact_up_to_pairwise_interactions():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 5)), columns=list("abcde"))
    model = make_pipeline(PolynomialFeatures(2), LinearRegression()).fit(
        X, X.a * X.b + X.c * X.e + X.d
    )
    found = shapalign.explain(
        model, X[:12], background=X[20:27], groups={"ad": ["a", "d"]}, fixed=["e"]
    )
    assert not found.exact
    expected = enumerated_shapley(model.predict, X[:12], X[20:27], [["a", "d"], ["b"], ["c"]])
    np.testing.assert_allclose(found.values, expected, atol=1e-10)
    assert found.output_gap < 1e-10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"perturbation": "path_dependent"}, "Did you mean 'tree_path_dependent'"),
        ({"groups": {"g": ["a", "Kind"]}}, "Did you mean 'kind'"),
        ({"groups": {"g": ["a", "b"], "h": ["b"]}}, "overlap in 'b'"),
        ({"groups": {"a": ["b", "c"]}}, "named after a column"),
        ({"fixed": ["a", "b", "c", "d", "e", "kind"]}, "Every feature is fixed"),
    ],
)
def test_bad_options_name_their_cause(options, message):
    X, y = awkward_frame(100)
    model = lgb.LGBMRegressor(n_estimators=2, verbose=-1).fit(X, y)
    with pytest.raises(shapalign.ShapAlignError, match=message):
        shapalign.explain(model, X, **options)
