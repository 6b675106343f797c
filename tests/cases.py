"""Seeded data and models whose right answer is known."""

import lightgbm as lgb
import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split


def booster(X, y, **options):
    kind = lgb.LGBMRegressor if np.asarray(y).dtype.kind == "f" else lgb.LGBMClassifier
    options = {"n_estimators": 100, "num_leaves": 15, "learning_rate": 0.15} | options
    return kind(verbose=-1, **options).fit(X, y)


def normals(rng, rows, columns):
    return pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")


def planted_difference(seed, rows=3000):
    """Two correlated features that cancel: path-dependent SHAP hides them, PFI does not."""
    rng = np.random.default_rng(seed)
    X = normals(rng, rows, 6)
    X["x1"] = 0.95 * X.x0 + np.sqrt(1 - 0.95**2) * X.x1
    return X, X @ [3, -3, 1.2, 1.1, 1, 0.9] + rng.normal(0, 0.1, rows)


def independent_features(seed, rows=3000, columns=12):
    rng = np.random.default_rng(seed)
    X = normals(rng, rows, columns)
    return X, X @ np.linspace(2, 0, columns) + X.x1 * X.x4 + rng.normal(0, 0.5, rows)


def pure_noise(seed, rows=3000):
    rng = np.random.default_rng(seed)
    y = rng.normal(size=rows)
    return normals(rng, rows, 8), y if seed % 2 else y > 0


def hr_attrition(data_folder):
    X = pd.read_csv(data_folder / "emp_attrition.csv")
    y = X.pop("Attrition")
    return X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category")), y


def split(X, y, seed=0, test_size=1 / 3):
    """X_train, X_test, y_train, y_test."""
    return train_test_split(X, y, test_size=test_size, random_state=seed)
