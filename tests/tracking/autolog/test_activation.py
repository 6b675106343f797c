import json
from pathlib import Path

import mlflow
import pytest

from mlflow_shapalign import load_analysis
from mlflow_shapalign.tracking.autolog import hook
from tests.tracking.cases import LABELLED, log, reason, run_script, status

PLAIN_SCRIPT = """
import lightgbm, mlflow, pandas

rows = pandas.read_csv("test.csv")
model = lightgbm.LGBMRegressor(n_estimators=5, verbose=-1).fit(rows[list("abcd")], rows.label)
with mlflow.start_run():
    mlflow.lightgbm.log_model(model, name="model", registered_model_name="churn")
"""
# Notes what is imported while a frame of the plugin is on the stack.
IMPORTS_OF_THE_PLUGIN = """
import json, sys, traceback

def note(event, arguments):
    if event == "import" and any(
        frame.f_globals.get("__name__", "").startswith("mlflow_shapalign")
        for frame, _ in traceback.walk_stack(sys._getframe())
    ):
        imported.add(arguments[0])

imported = set()
sys.addaudithook(note)
import mlflow
print(json.dumps([sorted(imported), hasattr(mlflow.MlflowClient.log_inputs, "__wrapped__")]))
"""


def test_the_switch_analyses_an_unchanged_script_and_adds_no_requirement(store):
    LABELLED.to_csv("test.csv", index=False)
    switches = {"MLFLOW_SHAPALIGN_DATA": "test.csv", "MLFLOW_SHAPALIGN_TARGET": "label"}
    done = run_script(PLAIN_SCRIPT, MLFLOW_SHAPALIGN="1", MLFLOW_SHAPALIGN_TOP_K="1", **switches)
    assert done.returncode == 0, done.stderr
    analysis = load_analysis("models:/churn/1")
    assert (analysis.importance.index[0], analysis.agreement.top_k) == ("a", 1)
    (model,) = mlflow.search_logged_models(output_format="list")
    requirements = Path(model.artifact_location, "requirements.txt").read_text()
    assert "Fall back" not in done.stderr
    assert "lightgbm" in requirements
    assert "shapalign" not in requirements


@pytest.mark.parametrize("switch", ["1", "0"])
def test_importing_mlflow_loads_no_dependency_whatever_the_settings(switch):
    done = run_script(IMPORTS_OF_THE_PLUGIN, MLFLOW_SHAPALIGN=switch, MLFLOW_SHAPALIGN_TOP_K="x")
    imported, wrapped = json.loads(done.stdout)
    assert wrapped == (switch == "1")
    assert [name for name in imported if not name.startswith("mlflow_shapalign")] == []
    assert "shapalign" not in done.stderr


@pytest.mark.parametrize(
    ("variables", "message"),
    [({"TOP_K": "many"}, "top_k"), ({"DATA": "gone.csv", "TARGET": "label"}, "gone.csv")],
)
def test_a_bad_variable_is_a_warning_and_a_tag(store, monkeypatch, warned, variables, message):
    for name, value in variables.items():
        monkeypatch.setenv(f"MLFLOW_SHAPALIGN_{name}", value)
    hook.switch_on()
    info = log()
    assert status(info) == "failed"
    assert message in reason(info)
    assert len(warned) == 1
