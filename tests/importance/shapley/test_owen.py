from functools import partial

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

import mlflow_shapalign as shapalign
from tests.oracles import enumerated_shapley, owen_from

GROUPS = {"first": ["a", "c", "kind"], "second": ["b", "d"]}


def by_definition(predict, rows, background, groups, fixed=()):
    playing = [column for column in rows if column not in fixed]
    unions = [[playing.index(c) for c in group if c in playing] for group in groups.values()]
    grouped = {player for union in unions for player in union}
    unions = [*filter(None, unions), *([p] for p in range(len(playing)) if p not in grouped)]
    index = partial(owen_from, groups=unions)
    return enumerated_shapley(predict, rows, background, [[c] for c in playing], index)


def interacting(rows=600):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(rows, 5)), columns=list("abcde"))
    X["kind"] = rng.choice(list("xyz"), rows)
    return X, X.a * X.b * (X.c > 0) + X.d * (X.kind == "x") * (X.e > 0) + X.a


@given(st.integers(0, 2**32 - 1), st.integers(2, 6), st.integers(1, 12), st.integers(1, 2))
def test_random_trees_equal_the_definition(seed, width, depth, outputs):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.integers(5, size=(150, width)) / 2, columns=list("abcdef")[:width])
    X = X.mask(rng.random(X.shape) < 0.1)
    model = ExtraTreesRegressor(2, max_depth=depth, random_state=0)
    model.fit(X, rng.normal(size=(150, outputs)).squeeze())
    label = np.append(0, rng.integers(-1, 3, width - 1))  # -1 is fixed
    groups = {f"g{g}": list(X.columns[label == g]) for g in np.unique(label[label >= 0])}
    fixed, rows, background = list(X.columns[label < 0]), X[:4], X[50:]
    found = shapalign.explain(
        model, rows, background=background, groups=groups, fixed=fixed, owen=True
    )
    assert found.exact
    expected = by_definition(model.predict, rows, background, groups, fixed)
    np.testing.assert_allclose(found.values, expected, atol=1e-10)


def test_a_pipeline_with_classes_equals_the_definition_and_differs_from_shapley():
    X, y = interacting()
    model = make_pipeline(
        make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough"),
        RandomForestClassifier(5, random_state=0),
    ).fit(X, pd.qcut(y, 3, labels=False))
    rows, background = X[:5], X[100:130]
    found = shapalign.explain(model, rows, background=background, groups=GROUPS, owen=True)
    assert found.feature_names == list(X)
    expected = by_definition(model.predict_proba, rows, background, GROUPS)
    np.testing.assert_allclose(found.values, expected, atol=1e-10)
    plain = shapalign.explain(model, rows, background=background)
    assert np.abs(found.values - plain.values).max() > 1e-3


def test_paths_of_many_players_add_up_to_the_groups_and_treat_equals_alike():
    """The tree is one long path, and its output is 1 only if all 40 features are on."""
    X = pd.DataFrame(1 - np.eye(41, 40)).add_prefix("x")
    model = DecisionTreeRegressor().fit(X, X.all(axis=1))
    groups = {f"g{g}": list(X.columns[g::3]) for g in range(3)}
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.random((30, 40)) > 0.04, columns=X.columns).astype(float)
    options = {"background": rows[::-1], "groups": groups}
    owen = shapalign.explain(model, rows, owen=True, **options)
    sums = [owen[:, members].values.sum(axis=1) for members in groups.values()]
    whole = shapalign.explain(model, rows, **options).values
    np.testing.assert_allclose(np.column_stack(sums), whole, atol=1e-12)

    # Features 0 and 39 share a group, and each of the two rows lacks one of them.
    mixed = shapalign.explain(model, X[:1], background=X[39:40], groups=groups, owen=True)
    np.testing.assert_allclose(mixed.values[0, [0, 39]], [-0.5, 0.5])
    off = shapalign.explain(model, X[40:], background=0 * X[:1], groups=groups, owen=True)
    expected = [1 / 3 / len(groups[f"g{column % 3}"]) for column in range(40)]
    np.testing.assert_allclose(off.values[0], expected)


def test_a_black_box_is_estimated_within_the_groups():
    def predict(rows):
        return (rows.a > 0) * (rows.b > 0) * (rows.c > 0) * 1.0

    X = pd.DataFrame(np.repeat([[1.0], [-1.0]], [1, 400], axis=0) * np.ones(3), columns=list("abc"))
    found = shapalign.explain(predict, X[:1], background=X[1:], groups={"g": ["a", "b"]}, owen=True)
    assert not found.exact
    np.testing.assert_allclose(found.values[0], [0.25, 0.25, 0.5], atol=0.04)


@pytest.mark.parametrize(
    "options", [{}, {"groups": {"g": ["a", "b"]}, "perturbation": "tree_path_dependent"}]
)
def test_owen_values_need_groups_and_a_background(options):
    X, y = interacting(50)
    model = DecisionTreeRegressor().fit(X.drop(columns="kind"), y)
    with pytest.raises(shapalign.SettingsError, match="Owen values need"):
        shapalign.explain(model, X, owen=True, **options)


def test_the_analysis_ranks_by_the_same_values():
    X, y = interacting()
    X = X.astype({"kind": "category"})
    model = lgb.LGBMRegressor(n_estimators=20, verbose=-1).fit(X[:400], y[:400])
    options = {"background": X[:400], "groups": GROUPS}
    table = shapalign.analyze(model, X[400:], y[400:], **options).importance.loc[list(X)]
    owen = shapalign.explain(model, X[400:], owen=True, **options)
    np.testing.assert_allclose(table["owen"], np.abs(owen.values).mean(axis=0))
    assert (table["owen_low"] < table["owen"]).all()

    alone = shapalign.analyze(model, X[400:], y[400:]).importance
    np.testing.assert_array_equal(alone["owen"], alone["interventional"])
