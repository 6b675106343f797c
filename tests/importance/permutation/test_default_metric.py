"""The default metric follows the objective. Oracles shuffle and call the model's own predict."""

import catboost
import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from scipy.special import expit
from scipy.stats import spearmanr
from sklearn import metrics
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import PoissonRegressor

import mlflow_shapalign as shapalign
from tests.cases import booster, normals

RNG = np.random.default_rng(0)
X = normals(RNG, 3000, 4)
SIGNAL = X @ [0.8, 0.5, 0.25, 0]
COUNTS = pd.Series(RNG.poisson(np.exp(SIGNAL)).astype(float))
SMALL = {"n_estimators": 30, "num_leaves": 8, "verbose": -1}


def rises(loss, rows=X, repeats=10):
    rng, base = np.random.default_rng(1), loss(rows)
    return [
        np.mean([loss(rows.assign(**{name: rng.permutation(rows[name])})) for _ in range(repeats)])
        - base
        for name in X
    ]


def assert_close(found, expected):
    np.testing.assert_allclose(found["importance"], expected, atol=0.06 * max(expected))


def pinball(y, predicted):
    return metrics.mean_pinball_loss(y, predicted, alpha=0.9)


def tweedie(y, predicted):
    return metrics.mean_tweedie_deviance(y, predicted, power=1.3)


@pytest.mark.parametrize(
    ("model", "name", "loss"),
    [
        (lgb.LGBMRegressor(objective="quantile", alpha=0.9, **SMALL), "pinball", pinball),
        (
            xgb.XGBRegressor(objective="reg:quantileerror", quantile_alpha=0.9, n_estimators=20),
            "pinball",
            pinball,
        ),
        (
            HistGradientBoostingRegressor(loss="quantile", quantile=0.9, max_iter=20),
            "pinball",
            pinball,
        ),
        (lgb.LGBMRegressor(objective="poisson", **SMALL), "poisson", metrics.mean_poisson_deviance),
        (PoissonRegressor(alpha=0), "poisson", metrics.mean_poisson_deviance),
        (
            lgb.LGBMRegressor(objective="tweedie", tweedie_variance_power=1.3, **SMALL),
            "tweedie",
            tweedie,
        ),
        (
            catboost.CatBoostRegressor(
                30, loss_function="Tweedie:variance_power=1.3", verbose=0, allow_writing_files=False
            ),
            "tweedie",
            tweedie,
        ),
        (lgb.LGBMRegressor(objective="l1", **SMALL), "absolute", metrics.mean_absolute_error),
    ],
)
def test_a_regressor_is_scored_by_its_training_loss(model, name, loss):
    found = shapalign.permutation_importance(model.fit(X, COUNTS), X, COUNTS)
    assert name in found.attrs["metric"]
    assert_close(found, rises(lambda rows: loss(COUNTS, model.predict(rows))))


@pytest.fixture(scope="module")
def class_weighted():
    rng = np.random.default_rng(0)
    rows = normals(rng, 12_000, 6)
    y = pd.Series(rng.random(len(rows)) < expit(rows @ [1, 0.7, 0.5, 0.35, 0.2, 0] - 3.5))
    model = booster(rows[:6000], y[:6000], class_weight="balanced", n_estimators=20, num_leaves=6)
    return model, rows[6000:], y[6000:]


def test_class_weights_do_not_reorder_the_features(class_weighted):
    found = shapalign.permutation_importance(*class_weighted)
    by_auc = shapalign.permutation_importance(*class_weighted, metric="roc_auc")
    assert found.attrs["metric"] == "neg_calibrated_log_loss"
    assert spearmanr(found["importance"], by_auc["importance"])[0] > 0.9
    assert (found["low"][:3] > 0).all()


def test_a_named_metric_stays_that_metric(class_weighted):
    model, rows, y = class_weighted
    found = shapalign.permutation_importance(model, rows, y, metric="neg_log_loss")
    assert found.attrs["metric"] == "neg_log_loss"
    assert_close(found[:4], rises(lambda Z: metrics.log_loss(y, model.predict_proba(Z)), rows))


def test_calibration_does_not_give_an_inverted_model_skill():
    y = SIGNAL + RNG.logistic(size=len(X)) > 0
    found = shapalign.permutation_importance(booster(X, ~y, n_estimators=20), X, y)
    assert found["high"]["x0"] < 0


def test_a_cox_model_is_scored_by_concordance():
    times = RNG.exponential(np.exp(-SIGNAL))
    y = np.where(RNG.random(len(X)) < 0.7, times, -times)
    model = xgb.XGBRegressor(objective="survival:cox", n_estimators=20, max_depth=3).fit(X, y)
    found = shapalign.analyze(model, X[:1000], y[:1000], n_repeats=3)
    assert found.scope.metric == "concordance"
    assert found.importance["permutation"].idxmax() == "x0"
    assert 0.05 < found.importance["permutation"].max() < 0.25
    assert not {"no_skill", "label_scale"} & {alert.kind for alert in found.alerts}


def test_a_custom_loss_gives_shap_alone_until_a_metric_is_named():
    def loss(y, predicted):
        return np.tanh(predicted - y), np.ones(len(y))

    model = lgb.LGBMRegressor(objective=loss, **SMALL).fit(X, SIGNAL)
    found = shapalign.analyze(model, X[:300], SIGNAL[:300])
    assert found.importance["permutation"].isna().all()
    assert "custom loss" in found.recommendation.reason
    with pytest.raises(shapalign.SettingsError, match="no default metric"):
        shapalign.permutation_importance(model, X, SIGNAL)
    assert shapalign.permutation_importance(model, X, SIGNAL, metric="r2")["low"]["x0"] > 0


def test_an_offset_is_added_to_the_margin_and_never_shuffled():
    log_exposure = 2 - 1.2 * X.x0 + RNG.normal(0, 0.3, len(X))
    y = RNG.poisson(np.exp(SIGNAL + log_exposure))
    model = lgb.LGBMRegressor(objective="poisson", **SMALL).fit(X, y, init_score=log_exposure)
    found = shapalign.permutation_importance(model, X.assign(e=log_exposure), y, offset="e")
    assert list(found.index) == list(X)
    assert_close(
        found,
        rises(
            lambda rows: metrics.mean_poisson_deviance(
                y, model.predict(rows) * np.exp(log_exposure)
            )
        ),
    )


@pytest.mark.parametrize("setting", ["offset", "cluster"])
def test_a_side_column_that_is_absent_is_named(setting):
    with pytest.raises(shapalign.SettingsError, match=f"{setting} names 'X0'.*Did you mean 'x0'"):
        shapalign.permutation_importance(booster(X, SIGNAL), X, SIGNAL, **{setting: "X0"})
