"""Models that read the index are explained rightly, and those that read other rows are refused."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from mlflow.models import infer_signature
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler, scale

from mlflow_shapalign import analyze, explain, permutation_importance
from mlflow_shapalign.errors import UnsupportedModelError
from mlflow_shapalign.models.checks.own_code import runs_own_code
from tests.models.checks import assert_exact, matched, numeric, pyfunc
from tests.oracles import enumerated_shapley

X, Y = numeric(300)
X["e"] = np.arange(len(X)) % 60  # a customer, with five rows each
HOURS = pd.date_range("2024-01-01", periods=len(X), freq="h")
PANEL = pd.MultiIndex.from_product([range(10), HOURS[:30]], names=["store", "time"])
RATES = pd.Series(np.linspace(0, 3, len(X)), [f"id{i}" for i in range(len(X))], name="z")
TREES = {"n_estimators": 20, "num_leaves": 6, "verbose": -1, "n_jobs": 1}
CALLS = {
    "explain": lambda model, X: explain(model, X[:5], background=X[20:44]),
    "permutation_importance": lambda model, X: permutation_importance(model, X, Y, n_repeats=2),
    "analyze": lambda model, X: analyze(model, X, Y, background_size=4, max_rows=40),
}


def with_step(feature, X, last=None):
    """A pipeline that adds a feature, which the labels follow."""
    step = FunctionTransformer(lambda rows: rows.assign(z=feature(rows)))
    z = pd.Series(np.asarray(feature(X), float))
    y = Y + 3 * ((z - z.mean()) / z.std()).fillna(0)
    return make_pipeline(step, last or LGBMRegressor(**TREES)).fit(X, y)


OF_THE_INDEX = {
    "hour": (HOURS, lambda X: X.index.hour),
    "time zone": (HOURS.tz_localize("UTC"), lambda X: X.index.day),
    "period": (HOURS.to_period("h"), lambda X: X.index.hour),
    "level": (PANEL, lambda X: X.index.get_level_values("store")),
    "lookup": (RATES.index, lambda X: X.index.map(RATES)),
    "trend": (X.index, lambda X: X.index),
}


@pytest.mark.parametrize("name", OF_THE_INDEX)
def test_the_index_stays_with_its_row(name):
    index, feature = OF_THE_INDEX[name]
    rows = X.set_axis(index)
    model = with_step(feature, rows, Ridge())
    found = explain(model, rows[100:105], background=X[20:44])
    assert "index" in found.notes[0]
    expected = (rows[100:105] - X[20:44].mean()) * model[-1].coef_[:4]
    np.testing.assert_allclose(found.values, expected, atol=1e-9)
    np.testing.assert_allclose(
        found.values.sum(1) + found.base_values, model.predict(rows[100:105])
    )


@pytest.mark.parametrize("form", ["pipeline", "function", "pyfunc", "signature"])
def test_pfi_with_an_index_equals_that_with_the_same_column(form):
    rows, y = X.set_axis(HOURS), Y + X["a"] * HOURS.hour / 6
    with_hour = FunctionTransformer(lambda rows: rows.assign(hour=rows.index.hour))
    pipeline = make_pipeline(with_hour, LGBMRegressor(**TREES)).fit(rows, y)
    model = {
        "pipeline": pipeline,
        "function": lambda rows: pipeline.predict(rows),
        "pyfunc": pyfunc(pipeline.predict),
        "signature": pyfunc(pipeline.predict, infer_signature(rows.astype(float))),
    }[form]
    found = permutation_importance(model, rows, y, cluster="e")["importance"]
    expected = permutation_importance(pipeline[-1], with_hour.transform(rows), y, cluster="e")
    np.testing.assert_allclose(found["a"], expected["importance"]["a"])


def test_a_classifier_that_reads_the_index_is_analysed():
    rows, y = X.set_axis(HOURS), X["a"].to_numpy() + (HOURS.hour > 11) > 0.5
    step = FunctionTransformer(lambda rows: rows.assign(hour=rows.index.hour))
    model = make_pipeline(step, LGBMClassifier(**TREES)).fit(rows, y)
    found = analyze(model, rows, y, background=rows[:8], max_rows=60)
    assert found.importance.index[0] == "a"
    assert found.scope.output_gap < 1e-9


OF_OTHER_ROWS = {
    "lag": lambda X: X["a"].shift(),
    "lead": lambda X: X["a"].shift(-7),
    "difference": lambda X: X["a"].diff(),
    "rolling mean": lambda X: X["a"].rolling(5, min_periods=1).mean(),
    "ewm": lambda X: X["a"].ewm(span=10).mean(),
    "cumulative sum": lambda X: X["a"].cumsum(),
    "rank": lambda X: X["a"].rank(pct=True),
    "quartile": lambda X: pd.qcut(X["e"], 4, labels=False, duplicates="drop"),
    "centred": lambda X: X["e"] - X["e"].mean(),
    "share of the largest": lambda X: X["e"] / X["e"].max(),
    "group mean": lambda X: X.groupby("e")["a"].transform("mean"),
    "group lag": lambda X: X.groupby("e")["a"].shift(),
    "codes": lambda X: X["e"].astype("category").cat.codes ** 2 % 7,
    "position": lambda X: np.arange(len(X)) % 24,
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("name", OF_OTHER_ROWS)
def test_a_model_that_reads_other_rows_is_refused(name, call):
    feature = OF_OTHER_ROWS[name]
    with pytest.raises(UnsupportedModelError, match="other rows"):
        CALLS[call](lambda rows: rows["d"] + 3 * pd.Series(feature(rows)).fillna(0), X)


@pytest.mark.parametrize("name", ["lag", "rolling mean", "group mean", "group lag", "position"])
def test_so_is_a_pipeline_with_such_a_step(name):
    with pytest.raises(UnsupportedModelError, match="other rows"):
        matched(with_step(OF_OTHER_ROWS[name], X), X)


@pytest.mark.parametrize(
    ("index", "feature"),
    [
        (HOURS, lambda X: X["a"].rolling("6h").mean()),
        (HOURS, lambda X: X["a"].shift(freq="1h").reindex(X.index)),
        (HOURS, lambda X: X["a"].shift() + X.index.hour),
        (PANEL, lambda X: X.groupby(level=0)["a"].transform("mean")),
        (PANEL, lambda X: X.groupby("store")["a"].shift()),
    ],
)
def test_so_is_one_that_finds_other_rows_by_the_index(index, feature):
    rows = X.set_axis(index)
    with pytest.raises(UnsupportedModelError, match=r"index of X.*other rows"):
        matched(with_step(feature, rows), rows, background=rows[:50])


def test_a_step_on_one_column_or_on_a_few_gaps_is_seen_too():
    branch = make_column_transformer((FunctionTransformer(scale), ["a"]), remainder="passthrough")
    gaps = X.assign(a=X["a"].mask(X.index % 100 == 7))
    fill = FunctionTransformer(lambda rows: rows.fillna(rows.mean()))
    for step, rows, last in ((branch, X, LGBMRegressor(**TREES)), (fill, gaps, Ridge())):
        with pytest.raises(UnsupportedModelError, match="other rows"):
            matched(make_pipeline(step, last).fit(rows.set_axis(X.index), Y), rows)


@pytest.mark.parametrize("call", CALLS)
def test_a_miss_that_shows_only_in_large_batches_is_refused(call):
    with pytest.raises(UnsupportedModelError, match=r"miss the model's own output.*other rows"):
        CALLS[call](lambda rows: rows["a"] + 5 * (len(rows) > 300), X)


def test_a_label_that_ranks_the_batch_is_refused_only_where_it_is_scored():
    def riskiest(rows):
        p = 1 / (1 + np.exp(-rows["a"]))
        return {"label": p > p.quantile(0.8), "probability": p}

    assert permutation_importance(riskiest, X, Y > 0, n_repeats=2)["importance"].idxmax() == "a"
    with pytest.raises(UnsupportedModelError, match="other rows"):
        permutation_importance(riskiest, X, Y > 0, metric="accuracy")


def test_a_small_miss_is_stated():
    found = CALLS["explain"](lambda rows: rows["a"] + 0.01 * (len(rows) > 300), X)
    assert found.output_gap == pytest.approx(0.01)
    assert "miss its own output by up to 0.01" in found.notes[-1]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("call", CALLS)
def test_a_random_model_is_explained_and_said_to_be_random(call, seed):
    rng = np.random.default_rng(seed)
    for noisy in (
        lambda rows: rows["a"] + rng.normal(0, 0.3, len(rows)),
        lambda rows: rows["a"] + np.random.default_rng(seed).normal(0, 0.1, len(rows)),
        lambda rows: rows["a"] + rng.normal(0, 0.1),
        lambda rows: rows["a"] * rng.binomial(1, 0.8, len(rows)),
    ):
        found = CALLS[call](noisy, X)
        if call == "explain":
            assert "random" in found.notes[1]
            assert np.abs(found.values).mean(axis=0).argmax() == 0
    CALLS[call](lambda rows: rows["a"] + 5 * (rng.random(len(rows)) < 0.004), X)


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
@pytest.mark.parametrize(
    "last",
    [MLPRegressor(max_iter=5), KNeighborsRegressor(algorithm="brute"), LGBMRegressor(**TREES)],
)
def test_rounding_in_float32_is_no_dependence(last):
    rows = X.round().astype("float32")
    model = make_pipeline(StandardScaler(), PCA(3), last).fit(rows, Y.astype("float32"))
    found = CALLS["explain"](lambda rows: model.predict(rows), rows)
    assert not any("random" in note for note in found.notes)


def test_a_random_baseline_is_analysed():
    model = DummyClassifier(strategy="stratified").fit(X, Y > 0)
    assert analyze(model, X[:60], Y[:60] > 0, background_size=4).recommendation.doubt


@pytest.mark.parametrize(
    "step",
    [
        lambda X: X.join((X["a"] ** 2).rename("z")),
        lambda X: pd.concat([X, pd.Series(X["a"].to_numpy() ** 2, name="z")], axis=1),
        lambda X: X.assign(z=pd.Series(X["a"].to_numpy() ** 2)),
    ],
)
def test_a_row_by_row_step_that_aligns_on_the_index_stays_exact(step):
    model = make_pipeline(FunctionTransformer(step), LGBMRegressor(**TREES)).fit(X, Y)
    assert_exact(model, X, model.predict)
    assert matched(model, X.sample(frac=1, random_state=0)).model.members[0].trees


def test_a_model_that_refuses_mixed_rows_works_with_groups():
    def strict(rows):
        assert (rows["a"] == rows["d"]).all()
        return rows["a"] * rows["e"]

    rows = X.assign(d=X["a"])
    found = explain(strict, rows[:4], background=rows[4:9], groups={"same": ["a", "d"]})
    expected = enumerated_shapley(strict, rows[:4], rows[4:9], [["a", "d"], ["b c"], ["e"]])
    np.testing.assert_allclose(found.values, expected, atol=1e-9)


def test_only_models_with_code_of_their_own_pay_for_the_checks():
    trees = LGBMRegressor(**TREES)
    assert not runs_own_code(trees.fit(X, Y))
    stock = make_column_transformer((FunctionTransformer(np.abs), ["a"]), (StandardScaler(), ["d"]))
    assert not runs_own_code(make_pipeline(stock, trees).fit(X, Y))
    assert runs_own_code(with_step(OF_OTHER_ROWS["lag"], X))
