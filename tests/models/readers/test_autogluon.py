import pickle
from functools import partial

import cloudpickle
import numpy as np
import pandas as pd
import pytest

from mlflow_shapalign import (
    UnsupportedModelError,
    analyze,
    explain,
    interactions,
    permutation_importance,
)
from mlflow_shapalign.models.read import expected_columns
from tests.models.checks import (
    assert_close,
    assert_estimated,
    assert_exact,
    classes_of,
    matched,
    numeric,
)
from tests.oracles import enumerated_shapley, interactions_from

tabular = pytest.importorskip("autogluon.tabular", reason="needs the extra `autogluon`")

TREES = {
    "GBM": {"num_boost_round": 8, "learning_rate": 0.3},
    "XGB": {"n_estimators": 6, "learning_rate": 0.3, "max_depth": 3, "proc.max_category_levels": 3},
    "CAT": {"iterations": 6, "learning_rate": 0.4, "depth": 3},
    "RF": {"n_estimators": 30, "max_depth": 4},
}
IN_THIS_PROCESS = {"fold_fitting_strategy": "sequential_local"}
STACK = {"num_bag_folds": 3, "num_stack_levels": 1, "dynamic_stacking": False}
X, Y = numeric(300)
X["b c"] = np.random.default_rng(0).choice(["u", "v", "w", "x", "y", None], len(X))
X["e"] = X["e"].mask(X["e"] > 1)
Y = X["a"] * X["d"] + 2 * (X["b c"] == "u") + X["a"] + X["e"].isna()
X.insert(0, "constant", 1)


def fit(folder, y, hyperparameters=TREES, X=X, metric=None, **params):
    predictor = tabular.TabularPredictor("y", path=str(folder), verbosity=0, eval_metric=metric)
    params |= {"ag_args_ensemble": IN_THIS_PROCESS, "num_cpus": 1}
    return predictor.fit(X.assign(y=y), hyperparameters=hyperparameters, **params)


def assert_adds_up(predictor, X=X, atol=1e-5):
    expected = predictor.predict_proba(X[:20], as_multiclass=False)
    for perturbation in ("tree_path_dependent", "interventional"):
        found = explain(predictor, X[:20], background=X[20:50], perturbation=perturbation)
        assert found.scale.startswith("probability")
        np.testing.assert_allclose(found.values.sum(1) + found.base_values, expected, atol=atol)
        assert not found[:, "constant"].values.any()
    assert_close(predictor, X, partial(predictor.predict_proba, as_multiclass=False))


@pytest.fixture(scope="module")
def bagged(tmp_path_factory):
    labels = classes_of(Y, ["stay", "stay", "leave"])
    folder = tmp_path_factory.mktemp("bagged")
    return fit(folder, labels, {"GBM": [TREES["GBM"], {"num_boost_round": 5}]}, num_bag_folds=3)


@pytest.mark.parametrize("member", TREES)
def test_each_tree_member_of_a_regressor_is_exact(tmp_path, member):
    predictor = fit(tmp_path, Y, {member: TREES[member]}, num_bag_folds=2)
    predictor.persist()
    assert_exact(predictor, X, predictor.predict, atol=1e-5)


def test_interactions_are_exact_for_a_regressor_and_refused_for_probabilities(tmp_path, bagged):
    predictor = fit(tmp_path, Y, {"GBM": TREES["GBM"]}, num_bag_folds=2)
    found = interactions(predictor, X[:4], background=X[20:30])
    expected = enumerated_shapley(predictor.predict, X[:4], X[20:30], index=interactions_from)
    np.testing.assert_allclose(found.values, expected, atol=1e-5)
    with pytest.raises(UnsupportedModelError, match="interactions of its own"):
        interactions(bagged, X[:4])
    assert analyze(bagged, X[:40], None).scope.rows_paired == 0


def test_a_weighted_regressor_is_exact_also_after_refitting(tmp_path):
    predictor = fit(tmp_path, Y, num_bag_folds=2, refit_full=True, set_best_to_refit_full=True)
    assert predictor.model_best.endswith("_FULL")
    assert len(matched(predictor, X).model.members) > 1
    assert_exact(predictor, X.iloc[:, ::-1], predictor.predict, atol=1e-5)


@pytest.mark.parametrize("labels", [["no", "yes"], ["x", "y", "z"]], ids=str)
def test_calibrated_classifiers_add_up_to_their_probabilities(tmp_path, labels):
    predictor = fit(tmp_path, classes_of(Y, labels), metric="log_loss")
    # AutoGluon keeps a temperature only where it helps on the validation rows.
    best = predictor._trainer.load_model(predictor.model_best)
    best.temperature_scalar = 1.7
    best.save()
    assert_adds_up(predictor)


@pytest.mark.parametrize("labels", [["x", "z"], ["w", "x", "z"]], ids=str)
def test_classes_too_rare_to_be_fitted_have_probability_zero(tmp_path, labels):
    y = np.where(np.arange(len(Y)) == 7, "y", classes_of(Y, labels))
    predictor = fit(tmp_path, y, {name: TREES[name] for name in ("GBM", "RF")})
    for name in ("LightGBM", "RandomForest"):
        predictor.set_model_best(name)
        assert_adds_up(predictor)
    assert matched(predictor, X, y).model.classes == (tuple(sorted([*labels, "y"])),)


def test_fold_models_share_one_encoding_and_the_threshold_is_kept(bagged):
    bagged.set_decision_threshold(0.3)
    reading = matched(bagged, X.iloc[:, ::-1])
    members = reading.model.members
    assert len(members) >= 3
    assert len({id(member.trees.encode) for member in members}) == 1
    assert reading.model.threshold == 0.3
    copied = pickle.loads(cloudpickle.dumps(reading.model))
    combined = copied.combine([member.predict(reading.rows) for member in copied.members])
    np.testing.assert_allclose(combined[:, 0], bagged.predict_proba(X)["stay"], atol=1e-6)
    assert_adds_up(bagged)


def test_analyze_scores_the_whole_predictor(bagged):
    analysis = analyze(bagged, X, classes_of(Y, ["stay", "stay", "leave"]))
    assert analysis.recommendation.verdict != "interventional_only"
    assert analysis.importance["permutation"].idxmax() in ("a", "b c")


def test_columns_that_autogluon_dropped_may_be_absent(bagged):
    assert [column.name for column in expected_columns(bagged) if not column.required] == [
        "constant"
    ]
    assert explain(bagged, X.drop(columns="constant")[:5]).feature_names == list(X.columns[1:])


def test_a_missing_private_name_gives_a_black_box_that_says_so(bagged, monkeypatch):
    bagged.set_model_best("WeightedEnsemble_L2")
    ensemble = type(bagged._trainer.load_model(bagged.model_best))
    monkeypatch.delattr(ensemble, "_get_model_weights")
    (member,) = matched(bagged, X).model.members
    assert "AutoGluon has no WeightedEnsembleModel._get_model_weights" in member.why_black_box


def test_a_member_that_is_no_tree_is_a_black_box_beside_the_trees(tmp_path):
    predictor = fit(tmp_path, X["a"] * 3 + Y, {"GBM": {"num_boost_round": 40}, "LR": {}})
    members = matched(predictor, X).model.members
    assert sorted(member.trees is None for member in members) == [False, True]
    assert_estimated(predictor, X, predictor.predict, "LinearModel is not a tree model")


@pytest.mark.parametrize("labels", [None, ["no", "yes"], ["x", "y", "z"]], ids=str)
def test_a_second_layer_reads_the_first_layers_trees(tmp_path, labels):
    y = classes_of(Y, labels) if labels else Y
    predictor = fit(tmp_path, y, **STACK)
    predict = partial(predictor.predict_proba, as_multiclass=False) if labels else predictor.predict
    for name in ("LightGBM_BAG_L2", "WeightedEnsemble_L3"):
        predictor.set_model_best(name)
        assert_close(predictor, X, predict)
        analysis = analyze(predictor, X[:100], y[:100], n_repeats=2)
        assert analysis.recommendation.verdict != "interventional_only", analysis.scope.notes
    predictor.set_model_best("CatBoost_BAG_L2")
    whole = predictor.predict_proba if labels else predictor.predict
    metric = "neg_log_loss" if labels else "r2"
    found, expected = (
        permutation_importance(model, X, y, metric=metric, n_repeats=2).sort_index()
        for model in (predictor, lambda rows: whole(rows))
    )
    pd.testing.assert_frame_equal(found, expected, atol=1e-3)


@pytest.mark.filterwarnings("ignore:n_quantiles")
def test_a_second_layer_that_is_no_tree_is_a_black_box(tmp_path):
    predictor = fit(tmp_path, Y, {"GBM": TREES["GBM"], "LR": {}}, **STACK)
    predictor.set_model_best("LinearModel_BAG_L2")
    assert_estimated(predictor, X, predictor.predict, "tree model")
    predictor.set_model_best("LightGBM_BAG_L2")
    assert_estimated(predictor, X, predictor.predict, "LinearModel_BAG_L1 is not a tree model")


def test_features_generated_from_a_date_are_credited_to_it(tmp_path):
    days = pd.Series(pd.date_range("2020-01-01", periods=len(X), freq="3D"))
    dated = X[["a", "d"]].assign(day=days.sample(frac=1, random_state=0).to_numpy())
    y = dated["a"] + dated["day"].dt.month * dated["d"] + dated["day"].dt.dayofweek
    predictor = fit(tmp_path, y, {"GBM": TREES["GBM"]}, X=dated)
    assert_exact(predictor, dated, predictor.predict, atol=1e-5)
