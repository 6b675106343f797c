import mlflow
import numpy as np
import pandas as pd
import pytest
import xgboost
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.special import expit
from sklearn import ensemble, linear_model, svm, tree
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mlflow_shapalign.errors import DataError
from mlflow_shapalign.models.loss import TrainingLoss
from tests.models.checks import matched, numeric

X, SIGNAL = numeric(200)
POSITIVE, BALANCED = np.exp(SIGNAL / 3), (SIGNAL.median() < SIGNAL) * 1
EVENT = np.arange(200) % 3 > 0


def lgb(objective, **params):
    return LGBMRegressor(n_estimators=2, objective=objective, verbose=-1, n_jobs=1, **params)


def xgb(objective, **params):
    return xgboost.XGBRegressor(n_estimators=2, objective=objective, n_jobs=1, **params)


def cat(loss, kind=CatBoostRegressor):
    return kind(2, loss_function=loss, verbose=0, thread_count=1, allow_writing_files=False)


def squared(y, margin):
    return margin - y, np.ones(len(y))


def loss_of(model):
    return matched(model, X).model.loss


BOOSTERS = [
    (lgb("l2"), "squared_error", ()),
    (lgb("mae"), "absolute_error", ()),
    (lgb("huber", alpha=2), "huber", (2,)),
    (lgb("mape"), "percentage_error", ()),
    (lgb("quantile", alpha=0.1), "quantile", (0.1,)),
    (lgb("tweedie", tweedie_variance_power=1.2), "tweedie", (1.2,)),
    (lgb("gamma"), "gamma", ()),
    (lgb(squared), "custom", ()),
    (xgb("reg:squarederror"), "squared_error", ()),
    (xgb("reg:squarederror", base_score=0.5), "squared_error", ()),
    (xgb("reg:squaredlogerror"), "log_error", ()),
    (xgb("reg:pseudohubererror", huber_slope=2), "huber", (2,)),
    (xgb("reg:quantileerror", quantile_alpha=[0.1, 0.9]), "quantile", (0.1, 0.9)),
    (xgb("reg:quantileerror", quantile_alpha=0.3), "quantile", (0.3,)),
    (xgb("reg:tweedie", tweedie_variance_power=1.3), "tweedie", (1.3,)),
    (xgb("count:poisson"), "poisson", ()),
    (xgb("survival:cox"), "cox", ()),
    (xgb(squared), "custom", ()),
    (cat("RMSE"), "squared_error", ()),
    (cat("Quantile"), "quantile", (0.5,)),
    (cat("MultiQuantile:alpha=0.2,0.8"), "quantile", (0.2, 0.8)),
    (cat("Expectile:alpha=0.7"), "expectile", (0.7,)),
    (cat("Huber:delta=2"), "huber", (2,)),
    (cat("Tweedie:variance_power=1.4"), "tweedie", (1.4,)),
    (cat("Cox"), "cox", ()),
]
QUANTILE = linear_model.QuantileRegressor(quantile=0.8, alpha=0)
OTHERS = [
    (tree.DecisionTreeRegressor(criterion="poisson"), "poisson", ()),
    (ensemble.RandomForestRegressor(2), "squared_error", ()),
    (ensemble.ExtraTreesRegressor(2, criterion="absolute_error"), "absolute_error", ()),
    (ensemble.GradientBoostingRegressor(n_estimators=2, loss="quantile"), "quantile", (0.9,)),
    (ensemble.HistGradientBoostingRegressor("quantile", quantile=0.2), "quantile", (0.2,)),
    (ensemble.HistGradientBoostingRegressor("gamma", max_iter=2), "gamma", ()),
    (QUANTILE, "quantile", (0.8,)),
    (linear_model.PoissonRegressor(), "poisson", ()),
    (linear_model.GammaRegressor(), "gamma", ()),
    (linear_model.TweedieRegressor(power=1.5), "tweedie", (1.5,)),
    (linear_model.TweedieRegressor(power=1), "poisson", ()),
    (linear_model.SGDRegressor("huber", epsilon=0.3), "huber", (0.3,)),
    (make_pipeline(StandardScaler(), lgb("poisson")), "poisson", ()),
    (GridSearchCV(lgb("quantile"), {"alpha": [0.7]}, cv=2), "quantile", (0.7,)),
    (ensemble.BaggingRegressor(QUANTILE, 2), "quantile", (0.8,)),
    (ensemble.VotingRegressor([("a", lgb("poisson")), ("b", lgb("l2"))]), "unknown", ()),
    (TransformedTargetRegressor(lgb("l2"), func=np.log, inverse_func=np.exp), "log_error", ()),
    (svm.SVR(), "unknown", ()),
]


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize(("model", "name", "parameters"), BOOSTERS + OTHERS)
def test_a_regressors_loss(model, name, parameters):
    assert loss_of(model.fit(X, POSITIVE)) == TrainingLoss(name, parameters)


@pytest.mark.parametrize(
    ("flavor", "case"), [("lightgbm", 4), ("xgboost", 12), ("xgboost", 17), ("catboost", 20)]
)
def test_the_loss_survives_mlflows_save_and_load(flavor, case, tmp_path):
    model, name, parameters = BOOSTERS[case]
    model, flavor = model.fit(X, POSITIVE), getattr(mlflow, flavor)
    flavor.save_model(getattr(model, "booster_", model), tmp_path / "m", pip_requirements=[])
    assert loss_of(flavor.load_model(str(tmp_path / "m"))) == TrainingLoss(name, parameters)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (LGBMClassifier(n_estimators=2, verbose=-1), "log_loss"),
        (lgb("cross_entropy"), "cross_entropy"),
        (xgb("reg:logistic"), "cross_entropy"),
        (xgb("reg:squarederror", subsample=0.5), "squared_error"),  # its intercept is 0.5 too
        (xgboost.XGBClassifier(n_estimators=2, objective="binary:hinge"), "hinge"),
        (xgboost.XGBClassifier(n_estimators=2, objective=squared), "custom"),
        (cat("Logloss", CatBoostClassifier), "log_loss"),
        (ensemble.RandomForestClassifier(2), "log_loss"),
        (FixedThresholdClassifier(linear_model.LogisticRegression()), "log_loss"),
        (svm.LinearSVC(), "hinge"),
    ],
)
def test_the_loss_on_two_classes(model, name):
    assert loss_of(model.fit(X, BALANCED)).name == name


@pytest.mark.parametrize("share", [0.1, 0.5, 0.62])
def test_an_xgboost_booster_does_not_hide_its_custom_objective(share):
    y = (SIGNAL.quantile(1 - share) < SIGNAL).to_numpy() * 1

    def logistic(margin, _):
        return expit(margin) - y, expit(margin) * expit(-margin)

    assert loss_of(xgboost.train({}, xgboost.DMatrix(X, y), 20, obj=logistic)).name == "custom"


def test_hubers_delta_is_on_the_scale_of_the_labels():
    for model in (linear_model.HuberRegressor(), ensemble.GradientBoostingRegressor(loss="huber")):
        small, large = (loss_of(model.fit(X, SIGNAL * unit)).parameters[0] for unit in (1, 100))
        assert large == pytest.approx(100 * small, rel=0.1)


def test_each_target_gets_its_level():
    model = MultiOutputRegressor(lgb("quantile", alpha=0.1)).fit(X, np.c_[SIGNAL, POSITIVE])
    assert loss_of(model) == TrainingLoss("quantile", (0.1, 0.1))


def test_a_function_or_an_overridden_predict_has_no_known_loss():
    class Exponentiated(linear_model.PoissonRegressor):
        def predict(self, X):
            return np.exp(super().predict(X))

    assert loss_of(Exponentiated().fit(X, POSITIVE)) == loss_of(lambda X: X["a"]) == TrainingLoss()


@pytest.mark.parametrize(
    "y",
    [
        np.where(EVENT, POSITIVE, -POSITIVE),
        np.array(list(zip(EVENT, POSITIVE, strict=True)), [("event", "?"), ("days", "f8")]),
        pd.DataFrame({"days": POSITIVE, "died": EVENT * 1}),
        np.c_[POSITIVE, np.where(EVENT, POSITIVE, np.inf)],
        np.c_[POSITIVE, np.where(EVENT, POSITIVE, -1)],
    ],
    ids=["signed", "structured", "time and event", "bounds", "CatBoost's bounds"],
)
def test_every_form_of_survival_labels_reads_the_same(y):
    signed = np.where(EVENT, POSITIVE, -POSITIVE)
    found = matched(xgb("survival:cox").fit(X, signed), X, y)
    np.testing.assert_array_equal(found.labels.values[:, 0], signed)
    bounds = np.c_[POSITIVE, np.where(EVENT, POSITIVE, np.inf)]
    np.testing.assert_array_equal(found.labels.event_bounds, bounds)
    assert found.model.outputs == ("prediction",)


def test_two_columns_that_are_no_survival_labels_are_refused():
    with pytest.raises(DataError, match="lower bound"):
        matched(xgb("survival:cox").fit(X, POSITIVE), X, np.c_[POSITIVE + 1, POSITIVE])
