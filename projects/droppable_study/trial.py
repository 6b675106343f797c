"""One table with noise columns: train, analyse, and train again without the listed features."""

from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor

import mlflow_shapalign as shapalign
from projects import public_data
from projects.gate_study import models

LIBRARIES = (*models.LIBRARIES, "lightgbm defaults")
_TRAIN, _HOLD_OUT = 0.4, 0.3  # shares of the rows; the rest are the fresh ones
_QUICK = {"background_size": 30, "n_jobs": 1, "time_limit": None}


def noise_for(X: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Ten columns that say nothing. Four are shuffled columns of X, with their gaps and levels."""
    rows = len(X)
    columns = [
        rng.normal(size=rows),
        rng.random(rows),
        rng.lognormal(size=rows),
        rng.poisson(3, rows),
        rng.integers(2, size=rows),
        pd.Categorical(rng.integers(6, size=rows)),
        *(X[name].array.take(rng.permutation(rows)) for name in rng.choice(X.columns, 4)),
    ]
    return pd.DataFrame({f"noise {number}": column for number, column in enumerate(columns)})


def fit(library: str, task: str, X: pd.DataFrame, y: pd.Series) -> Any:
    if library in models.LIBRARIES:
        return models.fit(library, task, X, y, seed=0, deeper=False)
    kind = LGBMRegressor if task == "regression" else LGBMClassifier
    return kind(n_jobs=1, verbose=-1).fit(X, y)  # it overfits tables this small


def trial(name: str, library: str, few_rows: int) -> list[dict[str, Any]]:
    """The result with the whole hold-out, and with only `few_rows` of it."""
    task, (X, y) = public_data.DATA_SETS[name].task, public_data.load(name)
    noise = noise_for(X, np.random.default_rng(LIBRARIES.index(library)))
    X = X.join(noise)
    train, fresh = int(_TRAIN * len(X)), int((_TRAIN + _HOLD_OUT) * len(X))

    def fresh_loss(model: Any, rows: pd.DataFrame) -> float:
        return models.row_losses(model, task, rows[fresh:], y[fresh:]).mean()

    model, results = fit(library, task, X[:train], y[:train]), []
    for size, end in (("whole", fresh), (f"{few_rows} rows", train + few_rows)):
        found = shapalign.analyze(model, X[train:end], y[train:end], background=X[:train], **_QUICK)
        kept, listed = X.drop(columns=found.droppable), set(found.droppable)
        smaller = fit(library, task, kept[:train], y[:train]) if listed else model
        results.append(
            {
                "hold-out": size,
                "table": name,
                "model": library,
                "noise listed": noise.columns.isin(listed).mean(),
                "others listed": X.columns.difference(noise.columns).isin(listed).mean(),
                "loss change": fresh_loss(smaller, kept) / fresh_loss(model, X) - 1,
                "no list": found.drop_test.withheld is not None,
            }
        )
    return results
