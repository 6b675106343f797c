"""Two features that nearly cancel: here the two SHAP settings do rank differently."""

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor

import mlflow_shapalign as shapalign

_WEIGHTS = (3, -3, 1.2, 1.1, 1, 0.9)
_CORRELATION = 0.95  # of x0 and x1
_TRAINING_ROWS, _TEST_ROWS = 2_000, 1_000


def analyze_planted(seed: int) -> shapalign.Analysis:
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(_TRAINING_ROWS + _TEST_ROWS, len(_WEIGHTS)))).add_prefix("x")
    X["x1"] = _CORRELATION * X["x0"] + np.sqrt(1 - _CORRELATION**2) * X["x1"]
    y = X @ np.array(_WEIGHTS) + rng.normal(0, 0.1, len(X))
    train, test = slice(_TRAINING_ROWS), slice(_TRAINING_ROWS, None)
    model = LGBMRegressor(num_leaves=15, learning_rate=0.15, random_state=seed, verbose=-1)
    model.fit(X[train], y[train])
    return shapalign.analyze(
        model, X[test], y[test], background=X[train], time_limit=None, random_state=seed
    )
