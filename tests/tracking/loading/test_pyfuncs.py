"""Logged pyfuncs whose output or index needs care, through each interface."""

import mlflow
import pandas as pd
import pytest
from click.testing import CliRunner

import mlflow_shapalign as shapalign
from mlflow_shapalign.cli import main
from tests.tracking.cases import LABELLED, QUICK, X, leader, log_pyfunc, reason, status, y


def logged(function, rows=X, **settings):
    class Wrapper(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input, params=None):
            return function(model_input)

    shapalign.autolog(eval_data=(rows, y), max_rows=40, **QUICK, **settings)
    try:
        with mlflow.start_run():
            return log_pyfunc(Wrapper())
    finally:
        shapalign.autolog(disable=True)


def three_columns(rows):
    return pd.DataFrame({"u": rows["a"], "v": rows["b"], "w": rows["c"]})


@pytest.mark.usefixtures("store")
def test_each_interface_takes_the_column_to_explain(tmp_path):
    assert leader(logged(three_columns, output_columns="u").model_uri) == "a"
    info = logged(three_columns)
    assert status(info) == "skipped"
    assert "'u', 'v', 'w'" in reason(info)

    LABELLED.to_csv(tmp_path / "rows.csv", index=False)
    options = ["--data", str(tmp_path / "rows.csv"), "--target", "label", "--max-rows", "40"]
    done = CliRunner().invoke(main, ["analyze", info.model_uri, *options, "--output-columns", "v"])
    assert done.exit_code == 0, done.output
    assert shapalign.load_analysis(info.model_uri).importance["interventional"].idxmax() == "b"

    config = QUICK | {"max_rows": 40, "output_columns": "w"}
    mlflow.models.evaluate(
        info.model_uri, LABELLED, targets="label", model_type="regressor",
        evaluators="shapalign", evaluator_config=config,
    )  # fmt: skip
    assert shapalign.load_analysis(info.model_uri).importance["interventional"].idxmax() == "c"


@pytest.mark.usefixtures("store")
def test_the_hook_keeps_the_index_and_skips_a_lag():
    hourly = X.set_axis(pd.date_range("2024-01-01", periods=len(X), freq="h"))
    info = logged(lambda rows: rows["a"] * rows.index.hour, hourly)
    assert "index" in shapalign.load_analysis(info.model_uri).scope.notes[0]
    info = logged(lambda rows: rows["a"].shift(fill_value=0))
    assert status(info) == "skipped"
    assert "other rows" in reason(info)
