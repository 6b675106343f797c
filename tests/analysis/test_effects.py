import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.tree import DecisionTreeRegressor

import mlflow_shapalign as shapalign
from mlflow_shapalign.analysis.checksums import column_digests
from mlflow_shapalign.analysis.levels import cut
from mlflow_shapalign.data import Table
from tests.cases import booster, normals
from tests.comparison.cases import SAME, TRAIN, analysed, baseline, baseline_model, fitted, table


def in_level(column, level):
    if level.kind == "missing":
        return column.isna()
    if level.kind == "category":
        return column == level.level
    if level.start == level.end:
        return column == level.start
    return (column >= level.start) & (column < level.end)


@pytest.mark.parametrize("task", ["regression", "multiclass"])
def test_effects_are_weighted_means_of_the_shap_values_in_each_level(task):
    X, y = table(task)
    X["income"] = X.income.mask(X.x5 > 1)
    model, rows = fitted(X[TRAIN], y[TRAIN], n_estimators=10), X[SAME]
    weights = np.random.default_rng(0).uniform(1, 3, len(rows))
    found = analysed(model, X, y, background=X[:50], sample_weight=weights)
    values = shapalign.explain(model, rows, perturbation="interventional", background=X[:50]).values
    predicted = model.predict(rows) if task == "regression" else model.predict_proba(rows)
    values, predicted = np.atleast_3d(values), predicted.reshape(len(rows), -1)
    labels = y[SAME].to_numpy()[:, None] if task == "regression" else np.eye(3)[y[SAME]]
    for level in found.effects.itertuples():
        inside = in_level(rows[level.feature], level).to_numpy()
        output, feature = found.scope.outputs.index(level.output), list(X).index(level.feature)
        series = values[:, feature], predicted, labels - predicted
        means = [np.average(one[inside, output], weights=weights[inside]) for one in series]
        assert level.rows == inside.sum()
        assert [level.effect, level.prediction, level.residual] == pytest.approx(means, abs=1e-4)
        assert level.low <= level.effect <= level.high
    assert (found.effects.groupby(["feature", "output"])["rows"].sum() == 1000).all()
    assert set(found.effects["feature"]) == set(X)
    assert found.predictions["mean"].tolist() == pytest.approx(np.average(predicted, 0, weights))


def random_column(rng):
    rows = int(rng.choice([5, 12, 25, 60, 400, 3000]))
    kinds = [
        rng.normal(size=rows) * 10.0 ** rng.integers(-12, 12),
        1e9 + rng.normal(size=rows),
        rng.standard_cauchy(rows),
        rng.poisson(rng.choice([0.02, 1, 30]), rows),
        rng.lognormal(size=rows) * (rng.random(rows) < rng.random()),
        rng.zipf(1.5, rows).astype(str),
    ]
    return pd.Series(kinds[rng.integers(len(kinds))]).mask(
        rng.random(rows) < rng.choice([0, 0.02, 0.5])
    )


@pytest.mark.parametrize("seed", range(10))
def test_no_level_edge_or_median_gives_away_a_value_of_fewer_than_ten_rows(seed):
    rng = np.random.default_rng(seed)
    for column in (random_column(rng) for _ in range(40)):
        codes, levels = cut(column)
        assert (np.bincount(codes, minlength=len(levels))[: len(levels)] >= 10).all()
        assert (codes == len(levels)).sum() < 20
        assert len({level.level for level in levels}) == len(levels)
        for number, level in enumerate(levels):
            if level.kind != "other":
                assert (in_level(column, level) == (codes == number)).all()
        if bins := [level[2:] for level in levels if level.kind == "bin"]:
            assert np.all(np.diff(np.array(bins)[:, 2]) > 0)
            counts = column.value_counts().sort_index()
            rare_extremes = [value for value in counts.index[[0, -1]] if counts[value] < 10]
            assert not np.isin(rare_extremes, bins).any()


def test_dates_truth_values_and_ordered_categories_get_readable_levels():
    def labels(values):
        return [level.level for level in cut(pd.Series(values))[1]]

    assert labels(pd.date_range("2024-01-01", periods=60, tz="CET"))[0].startswith("under 2024-0")
    assert labels(np.array(["2020-01-01", "9999-12-31"] * 10, "M8[s]"))[1] == "9999-12-31"
    assert labels([True, False, None] * 10) == ["False", "True", "(missing)"]
    sizes = pd.Categorical(["S", "L", "M"] * 10 + ["XL"] * 9, ["S", "M", "L", "XL"], ordered=True)
    assert labels(sizes) == ["S", "M", "L"]
    assert labels([*"ab" * 10, *"cdefghijkl"]) == ["a", "b", "(other)"]


def test_open_ends_survive_the_stored_form():
    again = shapalign.Analysis.model_validate_json(baseline().model_dump_json())
    pd.testing.assert_frame_equal(again.effects, baseline().effects)
    assert again.effects["start"].iloc[0] == -np.inf


def test_every_feature_that_a_wide_model_uses_has_a_curve():
    X = normals(np.random.default_rng(0), 1200, 400)
    y = X.iloc[:, ::2].sum(axis=1)
    found = analysed(booster(X[:900], y[:900], n_estimators=40, max_bin=15), X, y, slice(900, None))
    used = found.importance.index[found.importance["interventional"] > 0]
    assert len(used) > 200
    assert set(used) <= set(found.effects["feature"])


def test_rows_of_one_cluster_widen_the_intervals():
    X, y = table()
    repeated = X[:100].assign(customer=range(100)).loc[np.repeat(range(100), 10)]
    model = DecisionTreeRegressor(max_depth=6, random_state=0).fit(X.iloc[:, :4], y)
    alone, together = (
        analysed(model, rows, None, slice(None), **settings).effects["prediction_se"].mean()
        for rows, settings in ((X[:1000], {}), (repeated, {"cluster": "customer"}))
    )
    assert 2 < together / alone < 4.5


@pytest.mark.parametrize(
    "edit",
    [
        lambda X, y: (X.assign(x5=np.r_[X.x5[:-1], 0]), y, None),
        lambda X, y: (X.assign(plan=X.plan[::-1].array), y, None),
        lambda X, y: (X, np.r_[y[:-1], 0], None),
        lambda X, y: (X, y, np.r_[np.ones(999), 2]),
    ],
    ids=["one cell", "categories", "one label", "one weight"],
)
def test_rows_are_not_the_same_after_any_edit(edit):
    X, y, weights = edit(*(part[SAME] for part in table()))
    edited = analysed(baseline_model(), X, y, slice(None), sample_weight=weights)
    assert not shapalign.compare(baseline(), edited).same_rows


def test_checksums_ignore_the_container_and_the_type():
    values = np.random.default_rng(0).poisson(0.5, (300, 3))
    frame = pd.DataFrame(values).add_prefix("x")
    forms = [values, values.astype("f4"), sparse.csr_matrix(values), frame.astype("category")]
    assert all(column_digests(Table.of(form)) == column_digests(Table.of(frame)) for form in forms)
    text = frame.astype(str)
    assert column_digests(Table.of(text)) == column_digests(Table.of(text.astype("category")))
