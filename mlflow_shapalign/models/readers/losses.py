"""Which library's code says what loss a model was trained with."""

from typing import Any

from mlflow_shapalign.models.loss import TrainingLoss
from mlflow_shapalign.models.readers.autogluon import loss as autogluon
from mlflow_shapalign.models.readers.catboost import loss as catboost
from mlflow_shapalign.models.readers.lightgbm import folds
from mlflow_shapalign.models.readers.lightgbm import loss as lightgbm
from mlflow_shapalign.models.readers.sklearn import loss as sklearn
from mlflow_shapalign.models.readers.xgboost import loss as xgboost
from mlflow_shapalign.models.wrappers import KNOWN_PACKAGES, lineage, overridden, unwrap

_LIBRARY_OF = {
    "autogluon.TabularPredictor": autogluon,
    "catboost.CatBoost": catboost,
    "lightgbm.Booster": lightgbm,
    "lightgbm.CVBooster": folds,
    "lightgbm.LGBMModel": lightgbm,
    "xgboost.Booster": xgboost,
    "xgboost.XGBModel": xgboost,
}


def loss_of(fitted: Any) -> TrainingLoss:
    fitted = unwrap(fitted)
    kinds = list(lineage(fitted))
    if "sksurv.SurvivalAnalysisMixin" in kinds:
        return TrainingLoss("cox" if getattr(fitted, "_predict_risk_score", True) else "aft")
    if overridden(fitted, *KNOWN_PACKAGES):  # its output may be on any scale
        return TrainingLoss()
    library = next((_LIBRARY_OF[kind] for kind in kinds if kind in _LIBRARY_OF), None)
    return library.training_loss(fitted) if library else sklearn.training_loss(fitted, loss_of)
