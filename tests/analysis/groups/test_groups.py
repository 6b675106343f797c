import json

import numpy as np
import pandas as pd
import pytest

import mlflow_shapalign as shapalign
from tests.cases import booster, hr_attrition, normals


def analysis_of(X, **settings):
    y = np.random.default_rng(0).normal(size=len(X))
    return shapalign.analyze(booster(X, y, n_estimators=3), X, y, background_size=10, **settings)


def groups_in(X, **settings):
    return {
        name: sorted(group)
        for name, group in analysis_of(X, **settings).groups.items()
        if len(group) > 1
    }


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.mark.parametrize(("rows", "columns"), [(1000, 20), (40, 300)])
def test_independent_features_stand_alone(rng, rows, columns):
    X = normals(rng, rows, columns).mask(rng.random((rows, columns)) < 0.1)
    X["many"], X["more"] = (pd.Categorical(rng.integers(30, size=rows)) for _ in range(2))
    assert groups_in(X) == {}


def test_an_exact_difference_and_an_exact_ratio_are_groups_of_three(rng):
    X = normals(rng, 800, 3)
    X["systolic"], X["diastolic"] = rng.normal(130, 20, 800).round(), rng.normal(80, 8, 800).round()
    X["pulse"] = (X.systolic - X.diastolic).mask(rng.random(800) < 0.05)
    X["height"], X["weight"] = rng.normal(1.7, 0.07, 800).round(2), rng.normal(80, 12, 800).round(1)
    X["bmi"] = (X.weight / X.height**2).round(1)
    assert sorted(groups_in(X).values()) == [
        ["bmi", "height", "weight"],
        ["diastolic", "pulse", "systolic"],
    ]


@pytest.mark.parametrize("drop_first", [False, True])
def test_one_hot_blocks_are_found_by_name_or_by_place(rng, drop_first):
    levels = pd.DataFrame(
        {"job_role": rng.choice(list("abcdef"), 600), "job_site": rng.choice(list("xyz"), 600)}
    )
    X = pd.get_dummies(levels, drop_first=drop_first).assign(
        is_new=rng.random(600) < 0.3, is_big=rng.random(600) < 0.3
    )
    sizes = {"job_role": 6 - drop_first, "job_site": 3 - drop_first}
    assert {
        name: len(group)
        for name, group in groups_in(X.sample(frac=1, axis=1, random_state=0)).items()
    } == sizes
    assert sorted(map(len, groups_in(X.to_numpy(float)).values())) == sorted(sizes.values())


def test_categories_and_missing_values_count_as_dependence(rng):
    X = normals(rng, 900, 5)
    X["band"] = pd.qcut(X.x0, 5, labels=list("cadeb")).cat.as_unordered()
    X["city"] = pd.Categorical(rng.integers(9, size=900))
    X["land"] = pd.Categorical(X.city.cat.codes % 3)
    X["x1"] = X.x1.mask(X.x2 > 0)
    assert list(groups_in(X).values()) == [["band", "x0"], ["x1", "x2"], ["city", "land"]]


def test_the_users_groups_win_also_from_a_file(rng, tmp_path):
    X = normals(rng, 500, 2).assign(
        no=lambda d: d.x0 + rng.normal(0, 0.1, 500), twin=lambda d: -d.x0
    )
    (tmp_path / "g.yaml").write_text("mine: [no, x1]")
    (tmp_path / "g.json").write_text(json.dumps({"mine": ["no", "x1"]}, indent="\t"), "utf-8-sig")
    for groups in ({"mine": ["no", "x1"]}, tmp_path / "g.yaml", str(tmp_path / "g.json")):
        assert groups_in(X, groups=groups) == {"twin + x0": ["twin", "x0"], "mine": ["no", "x1"]}
    mine = analysis_of(X, groups={"mine": ["no", "x1"]}).group_importance.loc["mine"]
    assert mine["outside_dependence"] > 0.98
    assert mine["outside_feature"] in ("x0", "twin")


def test_correlated_pairs_are_pearsons_over_the_rows_that_have_both(rng):
    X = (
        normals(rng, 400, 6).cumsum(axis=1).mask(rng.random((400, 6)) < 0.2) * [1, -1, 1, 1, 1e6, 1]
        + 1e4
    )
    expected = X.corr().where(np.triu(np.ones((6, 6), bool), 1)).stack().dropna()
    found = analysis_of(X).correlated_pairs.set_index(["a", "b"])["correlation"]
    assert found.to_dict() == pytest.approx(expected[expected.abs() >= 0.5].to_dict())


def test_the_hr_data_has_fifteen_correlated_pairs(data_folder):
    pairs = analysis_of(hr_attrition(data_folder)[0]).correlated_pairs
    assert len(pairs) == 15
    assert pairs.iloc[0].tolist() == ["JobLevel", "MonthlyIncome", pytest.approx(0.95, abs=0.005)]


@pytest.mark.filterwarnings("error")
def test_columns_of_any_magnitude_are_grouped_without_a_warning(rng):
    a, b = rng.normal(size=(2, 200))
    X = pd.DataFrame({"a": a, "huge": a * 4e307, "b": b, "tiny": b * 1e-300, "empty": np.nan})
    analysis = shapalign.analyze(lambda rows: rows.b + np.sign(rows.huge), X, a + b)
    assert sorted(map(sorted, analysis.groups.values())) == [
        ["a", "huge"],
        ["b", "tiny"],
        ["empty"],
    ]
    np.testing.assert_allclose(analysis.correlated_pairs["correlation"], [1, 1])


def test_rare_words_that_meet_by_chance_stand_alone(rng):
    X = normals(rng, 300, 200).abs() * (rng.random((300, 200)) < 0.005)
    X["new"] = X["york"] = (np.arange(300) % 20 == 0) * rng.random(300) ** 0.1
    X["york"] **= 9
    assert list(groups_in(X).values()) == [["new", "york"]]
