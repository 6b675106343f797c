"""Small real models on scikit-learn's diabetes data, and ways to log them and run a command."""

import json
from functools import cache

import lightgbm
import mlflow
from click.testing import CliRunner
from sklearn.datasets import load_diabetes

from mlflow_shapalign.cli import main

_TABLE = load_diabetes(as_frame=True, scaled=False).frame
TRAIN, TEST = _TABLE.iloc[:240], _TABLE.iloc[240:].reset_index(drop=True)
X, Y = TEST.drop(columns="target"), TEST["target"]
QUICK = {"background_size": 50, "n_repeats": 3}
QUICK_OPTIONS = ["--background-size", "50", "--n-repeats", "3"]


@cache
def booster(constant=None, trees=20):
    """A model, trained after the column `constant` went to zero."""
    rows = TRAIN.drop(columns="target").assign(**({constant: 0.0} if constant else {}))
    parameters = {"num_leaves": 5, "num_threads": 1, "verbose": -1}
    return lightgbm.train(parameters, lightgbm.Dataset(rows, TRAIN["target"]), trees)


def log(model, name=None):
    """Log a model in a run of its own, as a version of `name` if that is given."""
    with mlflow.start_run():
        common = {"name": "model", "registered_model_name": name, "pip_requirements": []}
        if isinstance(model, lightgbm.Booster):
            return mlflow.lightgbm.log_model(model, **common)
        return mlflow.sklearn.log_model(model, serialization_format="cloudpickle", **common)


def data_options(folder):
    TEST.to_csv(folder / "test.csv", index=False)
    return ["--data", str(folder / "test.csv"), "--target", "target", *QUICK_OPTIONS]


def shapalign(*arguments, exit_code=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert "Traceback" not in result.stderr, result.stderr
    assert result.exit_code == exit_code, result.output
    return result


def as_json(*arguments, exit_code=0):
    return json.loads(shapalign(*arguments, "--json", exit_code=exit_code).stdout)
