"""The models and rows that are timed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from catboost import CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.base import is_classifier
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBRegressor

BLOCK = 5  # features that are correlated with each other


@dataclass(frozen=True)
class Workload:
    model: Any
    train: pd.DataFrame
    X: pd.DataFrame
    y: pd.Series

    @property
    def metric(self) -> str:
        return "neg_log_loss" if is_classifier(self.model) else "neg_mean_squared_error"


def features(rows: int, columns: int, seed: int = 0) -> tuple[pd.DataFrame, pd.Series]:
    """Normals in blocks of five with correlation 0.6. Half carry a nonlinear signal."""
    rng = np.random.default_rng(seed)
    X = rng.normal(0, np.sqrt(0.4), (rows, columns))
    for start in range(0, columns, BLOCK):
        X[:, start : start + BLOCK] += rng.normal(0, np.sqrt(0.6), (rows, 1))
    y = rng.normal(0, 0.5, rows)
    for number, column in enumerate(range(0, columns, 2)):
        x, partner = X[:, column], X[:, (column + 6) % columns]
        y += (x, np.sin(2 * x), x * partner, np.abs(x) - 0.8)[number % 4] / np.sqrt(1 + number / 4)
    return pd.DataFrame(X, columns=[f"f{i}" for i in range(columns)], copy=False), pd.Series(y)


def _fit(
    model: Any, train: int, columns: int, rows: int, classes: int = 0, levels: int = 0
) -> Workload:
    X, y = features(train + rows, columns)
    if classes:
        y = pd.qcut(y, classes, labels=False)
    for name in X.columns[::4] if levels else ():
        order = np.random.default_rng(0).permutation(levels)
        X[name] = pd.Categorical(order[pd.qcut(X[name], levels, labels=False)])
    return Workload(model.fit(X[:train], y[:train]), X[:train], X[train:], y[train:])


class _OwnPredict(MLPRegressor):
    """A model with its own `predict` is not read, and so stays a black box."""

    def predict(self, X: Any) -> Any:
        return super().predict(X)


_QUIET: dict[str, Any] = {"n_jobs": 1, "verbose": -1}
_BUILDERS: dict[str, Callable[[], Workload]] = {
    "A": lambda: _fit(LGBMClassifier(n_estimators=300, **_QUIET), 20_000, 50, 2000, classes=2),
    "B": lambda: _fit(XGBRegressor(n_estimators=200, max_depth=6, n_jobs=1), 20_000, 100, 20_000),
    "C": lambda: _fit(RandomForestRegressor(30, random_state=0), 8000, 20, 300),
    "D": lambda: _fit(LGBMRegressor(n_estimators=200, num_leaves=255, **_QUIET), 50_000, 50, 2000),
    "multiclass": lambda: _fit(
        LGBMClassifier(n_estimators=60, **_QUIET), 10_000, 30, 1000, classes=5
    ),
    "forest-classes": lambda: _fit(
        RandomForestClassifier(50, max_depth=8, random_state=0), 8000, 20, 1000, classes=10
    ),
    "categories": lambda: _fit(
        LGBMRegressor(n_estimators=200, **_QUIET), 50_000, 20, 2000, levels=250
    ),
    "wide": lambda: _fit(LGBMRegressor(n_estimators=100, max_bin=31, **_QUIET), 3000, 2000, 500),
    "few-rows": lambda: _fit(LGBMClassifier(n_estimators=300, **_QUIET), 5000, 50, 50, classes=2),
    "many-trees": lambda: _fit(
        LGBMRegressor(n_estimators=5000, num_leaves=8, **_QUIET), 3000, 20, 500
    ),
    "catboost": lambda: _fit(
        CatBoostRegressor(300, verbose=0, thread_count=1, allow_writing_files=False),
        10_000,
        30,
        2000,
    ),
    "pipeline": lambda: _fit(
        make_pipeline(StandardScaler(), LGBMRegressor(**_QUIET)), 10_000, 20, 1000
    ),
    "black-box": lambda: _fit(
        _OwnPredict(hidden_layer_sizes=32, max_iter=30, random_state=0), 5000, 20, 200
    ),
}
NAMES = list(_BUILDERS)
HEADLINE = NAMES[:4]


@cache
def workload(name: str) -> Workload:
    return _BUILDERS[name]()


def toy() -> Workload:
    """For a first call, which may compile."""
    return _fit(LGBMRegressor(n_estimators=3, **_QUIET), 500, 10, 100)
