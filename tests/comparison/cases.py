"""One table with a known structure, and versions of a model that are trained on it."""

from functools import cache

import numpy as np
import pandas as pd

import mlflow_shapalign as shapalign
from tests.cases import booster, normals

QUICK = {"n_repeats": 1, "background_size": 100, "time_limit": None}
TRAIN, SAME, OTHER = slice(2000), slice(2000, 3000), slice(3000, 4000)
HOLD_OUTS = {"same rows": SAME, "different rows": OTHER}
PLAN_EFFECTS = {"basic": -1.0, "plus": 0.0, "pro": 1.0, "team": 0.3}


def table(task="regression", seed=0, shift=0.0):
    """`shift` moves the feature x0, and the labels with it."""
    rng = np.random.default_rng(seed)
    X = normals(rng, 4000, 6)
    X["x0"] += shift
    X["income"] = rng.lognormal(3, 0.5, len(X))
    X["plan"] = pd.Categorical(rng.choice(list(PLAN_EFFECTS), len(X)))
    signal = 1.5 * X.x0 + X.x1 - 0.7 * X.x2 + 0.5 * X.x3**2 + 2 * np.log(X.income / 20)
    y = signal + X.plan.map(PLAN_EFFECTS).astype(float) + rng.normal(0, 1, len(X))
    if task != "regression":
        y = pd.Series(np.digitize(y, [0.5] if task == "binary" else [-0.5, 1.5]))
    return X, y.rename("y")


def fitted(X, y, seed=1, **options):
    options = {"n_estimators": 50, "subsample": 0.8, "subsample_freq": 1} | options
    return booster(X, y, random_state=seed, **options)


def analysed(model, X, y, rows=SAME, **settings):
    return shapalign.analyze(model, X[rows], None if y is None else y[rows], **QUICK | settings)


@cache
def baseline_model(task="regression"):
    X, y = table(task)
    return fitted(X[TRAIN], y[TRAIN], seed=0)


@cache
def baseline(task="regression"):
    return analysed(baseline_model(task), *table(task))


def trained_after(damage, task="regression", rows=SAME):
    """The analysis of a model whose training rows `damage(X, y)` changed, on sound rows."""
    X, y = table(task)
    return analysed(fitted(*damage(X[TRAIN], y[TRAIN])), X, y, rows)


def rules_of(reasons):
    return [reason.rule for reason in reasons]
