"""A small data set, models of it, and short ways to log them and to look at the result."""

import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import lightgbm
import mlflow
import numpy as np
import pandas as pd

_rng = np.random.default_rng(0)
X = pd.DataFrame(_rng.normal(size=(240, 4)), columns=list("abcd"))
y = (3 * X.a + X.b + _rng.normal(size=len(X)) * 0.3).rename("label")
LABELLED = X.assign(label=y)
QUICK = {"n_repeats": 2, "background_size": 20}


@cache
def relying_on(feature):
    """A model whose leading feature gives away whose analysis is whose."""
    return lightgbm.LGBMRegressor(n_estimators=8, num_leaves=4, verbose=-1).fit(X, 3 * X[feature])


def log(model=None, name="model", **keywords):
    model = relying_on("a") if model is None else model
    return mlflow.lightgbm.log_model(model, name=name, pip_requirements=[], **keywords)


def log_into(run_id, feature):
    """Log from a thread or a forked process, which do not have the parent's active run."""
    return log(relying_on(feature), run_id=run_id)


def log_sklearn(model, name="model"):
    return mlflow.sklearn.log_model(
        model, name=name, pip_requirements=[], serialization_format="cloudpickle"
    )


def log_pyfunc(python_model, **keywords):
    return mlflow.pyfunc.log_model(
        name="model", python_model=python_model, pip_requirements=[], **keywords
    )


def log_input(rows=LABELLED, context="eval", targets="label"):
    mlflow.log_input(mlflow.data.from_pandas(rows, targets=targets), context=context)


def model_tags(info):
    return mlflow.get_logged_model(info.model_id).tags


def status(info):
    return model_tags(info).get("shapalign_status")


def reason(info):
    return model_tags(info).get("shapalign_reason")


def run_tags(info):
    return mlflow.get_run(info.run_id).data.tags


def leader(uri):
    from mlflow_shapalign import load_analysis

    return load_analysis(uri).importance.index[0]


def files_of(run_id):
    root = Path(mlflow.get_run(run_id).info.artifact_uri)
    return {str(path.relative_to(root)) for path in root.rglob("*") if path.is_file()}


def run_script(code, *options, **environment):
    """Run Python in a new process, on the test's store."""
    return subprocess.run(
        [sys.executable, *options, "-c", code],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
