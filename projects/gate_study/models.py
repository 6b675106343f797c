"""Small models from three libraries. Each takes a table with categories and gaps."""

from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from xgboost import XGBClassifier, XGBRegressor

LIBRARIES = ("lightgbm", "xgboost", "forest")


def fit(library: str, task: str, X: pd.DataFrame, y: pd.Series, seed: int, deeper: bool) -> Any:
    regression = task == "regression"
    shared = {"random_state": seed, "n_jobs": 1}
    boosting = shared | {"n_estimators": 60, "learning_rate": 0.1, "subsample": 0.8}
    if library == "lightgbm":
        kind = LGBMRegressor if regression else LGBMClassifier
        leaves = 20 if deeper else 10
        return kind(num_leaves=leaves, subsample_freq=1, verbose=-1, **boosting).fit(X, y)
    if library == "xgboost":
        kind = XGBRegressor if regression else XGBClassifier
        depth = 5 if deeper else 3
        return kind(max_depth=depth, max_bin=64, enable_categorical=True, **boosting).fit(X, y)
    kind = RandomForestRegressor if regression else RandomForestClassifier
    forest = kind(40, max_depth=9 if deeper else 7, min_samples_leaf=5, max_features=0.33, **shared)
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    categories = make_column_selector(dtype_include="category")
    encode = make_column_transformer((encoder, categories), remainder="passthrough")
    return make_pipeline(encode, forest).fit(X, y)


def row_losses(model: Any, task: str, X: pd.DataFrame, y: pd.Series) -> np.ndarray:
    """Squared error or log loss from the library's own predictions, without the product."""
    if task == "regression":
        return np.square(model.predict(X) - y.to_numpy(float))
    likelihood = model.predict_proba(X)[np.arange(len(y)), y.to_numpy()]
    return -np.log(likelihood.astype(float).clip(1e-15))
