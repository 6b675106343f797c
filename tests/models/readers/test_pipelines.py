import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import preprocessing as pre
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.frozen import FrozenEstimator
from sklearn.impute import KNNImputer, MissingIndicator, SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

from mlflow_shapalign import analyze, explain
from mlflow_shapalign.errors import DataError, UnsupportedModelError
from mlflow_shapalign.models.read import expected_columns
from tests.models.checks import assert_estimated, assert_exact, matched, numeric

NUMBERS = ["age", "pay"]


@pytest.fixture
def people():
    return make_people()


def make_people():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "age": rng.normal(size=400),
            "town": rng.choice(["Ulm", "Aue", "Hof"], 400),
            "id": np.arange(400),
            "pay": rng.normal(size=400),
            "town_size": rng.choice(["very big", "very small"], 400),
        }
    )
    X.loc[::5, "age"], X.loc[390:, "town"] = np.nan, "Rare"
    y = X["age"].fillna(3) + X["pay"] * (X["town"] == "Ulm") + (X["town_size"] == "very big")
    return X, y + 9 * (X["town"] == "Rare")


def tree():
    return DecisionTreeRegressor(max_depth=6, random_state=0)


def by_type(numbers="passthrough", text=None, **params):
    text = text or pre.OneHotEncoder(handle_unknown="ignore")
    return make_column_transformer((text, ["town_size", "town"]), (numbers, NUMBERS), **params)


def dummies(X):
    towns = X["town"].astype(pd.CategoricalDtype(["Aue", "Hof", "Rare", "Ulm"]))
    return pd.get_dummies(X.assign(town=towns, town_size=X["town_size"].str.len()), dtype=float)


class Derived(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return X.assign(age=X["age"].abs(), pay=X["pay"] ** 3)


def imputed(*steps):
    return make_pipeline(SimpleImputer(add_indicator=True), *steps)


STEPS = {
    "one-hot and dropped": lambda: [by_type()],
    "sparse": lambda: [by_type(imputed(pre.StandardScaler()), sparse_threshold=1)],
    "infrequent": lambda: [by_type(text=pre.OneHotEncoder(drop="first", min_frequency=20))],
    "ordinal and remainder": lambda: [by_type(text=pre.OrdinalEncoder(), remainder="passthrough")],
    "target encoded": lambda: [by_type(imputed(), pre.TargetEncoder(target_type="continuous"))],
    "bins and splines": lambda: [
        by_type(
            make_pipeline(
                SimpleImputer(),
                make_union(pre.KBinsDiscretizer(3, strategy="uniform"), pre.SplineTransformer()),
            )
        )
    ],
    "union": lambda: [by_type(make_union(SimpleImputer(), MissingIndicator()))],
    "selected": lambda: [by_type(imputed()), "passthrough", SelectKBest(f_regression, k=5)],
    "frames throughout": lambda: [
        by_type(imputed(), pre.OneHotEncoder(sparse_output=False)).set_output(transform="pandas"),
        make_column_transformer(
            (pre.MinMaxScaler(), make_column_selector("pay")), remainder="passthrough"
        ),
    ],
    "text of one column": lambda: [
        make_column_transformer(
            (make_pipeline(CountVectorizer(), TruncatedSVD(2, random_state=0)), "town"),
            (pre.PolynomialFeatures(3), ["pay"]),
        )
    ],
    "frozen": lambda: [FrozenEstimator(by_type().fit(make_people()[0]))],
    "function": lambda: [by_type(pre.FunctionTransformer(np.tanh))],
    "dummies": lambda: [pre.FunctionTransformer(dummies)],
    "own class": lambda: [Derived(), make_pipeline(by_type())],
}


@pytest.mark.parametrize("steps", STEPS)
def test_values_are_exact_under_the_source_columns(people, steps):
    X, y = people
    model = make_pipeline(*STEPS[steps](), tree()).fit(X, y)
    X.loc[2, "town"] = "Rare"
    assert assert_exact(model, X, model.predict).feature_names == list(X.columns)


@pytest.mark.parametrize("steps", ["one-hot and dropped", "dummies", "own class"])
def test_a_category_absent_from_the_rows_is_still_credited_to_its_column(people, steps):
    X, y = people
    stumps = LGBMRegressor(n_estimators=9, num_leaves=2, min_child_samples=5, verbose=-1, n_jobs=1)
    model = make_pipeline(*STEPS[steps](), stumps)
    model.fit(X, y)
    own = model[-1].predict(model[:-1].transform(X[:40]), pred_contrib=True)
    towns = slice(4, None) if steps == "dummies" else slice(2, 6)
    found = explain(model, X[:40], perturbation="tree_path_dependent")
    expected = own[:, :-1][:, towns].sum(axis=1)
    assert np.abs(expected).min() > 0.01
    np.testing.assert_allclose(found[:, "town"].values, expected, atol=1e-9)


def test_sparse_output_keeps_xgboosts_meaning_of_absent(people):
    X, y = people
    model = make_pipeline(by_type(sparse_threshold=1), XGBRegressor(n_estimators=5)).fit(X, y)
    assert_exact(model, X, model.predict, atol=2e-5)


def test_a_search_over_a_nested_pipeline_with_native_categories(people):
    X, y = people
    typed = X.astype({"town": "category"})
    keep = ColumnTransformer([("kept", "passthrough", ["pay", "town"])]).set_output(
        transform="pandas"
    )
    model = make_pipeline(keep, make_pipeline(LGBMClassifier(n_estimators=4, verbose=-1, n_jobs=1)))
    search = GridSearchCV(model, {"pipeline__lgbmclassifier__num_leaves": [4, 8]}, cv=2).fit(
        typed, y > 1
    )
    assert_exact(search, typed, lambda X: np.diff(np.log(search.predict_proba(X)))[:, 0])


def rare_interaction(X):
    return dummies(X).assign(both=(X["town"] == "Rare") & (X["age"].isna()))


@pytest.mark.parametrize(
    "steps",
    [
        [by_type(imputed(PCA(2)))],
        [by_type(imputed(pre.PolynomialFeatures(2)))],
        [by_type(imputed(pre.Normalizer()))],
        [by_type(KNNImputer())],
        [by_type(pre.FunctionTransformer(lambda X: X.assign(pay=X["pay"] / X["age"])))],
        [pre.FunctionTransformer(rare_interaction)],
    ],
    ids=["PCA", "products", "Normalizer", "KNNImputer", "ratio", "rare interaction"],
)
def test_a_step_that_mixes_columns_is_estimated(people, steps):
    X, y = people
    y = y + 30 * ((X["town"] == "Rare") & X["age"].isna())
    model = make_pipeline(*steps, tree()).fit(X, y)
    (member,) = matched(model, X.drop([390, 395])).model.members  # the two are never together
    assert member.trees is None or len(member.trees.computed.features) > 1
    assert_estimated(model, X, model.predict, "columns")


def test_mixed_columns_that_no_tree_uses_do_no_harm():
    X, _ = numeric()
    model = make_pipeline(pre.PolynomialFeatures(2), tree()).fit(X, X["a"] > 0)
    assert_exact(model, X, model.predict)


def test_dropped_columns_may_be_absent_and_arrays_take_the_models_names(people):
    X, y = people
    model = make_pipeline(by_type(), tree()).fit(X, y)
    assert_exact(model, X.drop(columns="id").iloc[:, ::-1], model.predict)
    assert assert_exact(model, X, model.predict, given=np.asarray).feature_names == list(X.columns)


def test_steps_that_work_in_place_leave_the_rows_alone():
    X, y = numeric()
    model = make_pipeline(pre.StandardScaler(copy=False), tree()).fit(X.to_numpy(copy=True) + 3, y)
    rows = X.to_numpy() + 3
    assert_exact(model, rows, lambda X: model.predict(X.copy()))
    np.testing.assert_array_equal(rows, X + 3)


def test_steps_get_polars_tables_if_they_were_written_for_them(people):
    X, y = people
    doubled = pre.FunctionTransformer(lambda X: X.select("age", pl.col("pay") * 2))
    model = make_pipeline(doubled, tree()).fit(pl.from_pandas(X), y)
    assert_exact(model, X, lambda X: model.predict(pl.from_pandas(X)), given=pl.from_pandas)
    assert analyze(model, pl.from_pandas(X), y).scope.exact
    model = make_pipeline(Derived(), by_type(), tree()).fit(X, y)
    assert_exact(model, X, model.predict, given=pl.from_pandas)


def test_a_pipeline_says_what_its_columns_are(people):
    X, y = people
    text = make_pipeline(
        SimpleImputer(strategy="most_frequent"), pre.OneHotEncoder(handle_unknown="ignore")
    )
    model = make_pipeline(by_type(imputed(), text), tree()).fit(X, y)
    columns = {column.name: column for column in expected_columns(model)}
    assert list(columns) == list(X.columns)
    assert columns["town"].categories == ("Aue", "Hof", "Rare", "Ulm")
    assert (columns["age"].kind, columns["age"].required) == ("numeric", True)
    assert not columns["id"].required
    with pytest.raises(DataError, match=r"'town'.*holds 501"):
        matched(model, X.assign(town=501))


def test_a_text_pipeline_is_not_tabular(people):
    X, y = people
    model = make_pipeline(CountVectorizer(), tree()).fit(X["town"], y)
    with pytest.raises(UnsupportedModelError, match="row by row"):
        matched(model, X[["town"]])


def test_rows_that_a_step_refuses_get_its_reason(people):
    X, y = people
    model = make_pipeline(by_type(text=pre.OneHotEncoder()), tree()).fit(X, y)
    with pytest.raises(DataError, match=r"unknown categories \['Bonn'\]"):
        matched(model, X.assign(town="Bonn"))
