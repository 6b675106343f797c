import sys
from pathlib import Path
from types import SimpleNamespace

import mlflow
import pytest
from click.testing import CliRunner
from mlflow.models import Model
from mlflow.pyfunc import _ServedPyFuncModel
from mlflow.pyfunc.scoring_server import invocations
from mlflow.pyfunc.scoring_server.client import PredictionsResponse
from mlflow.utils.proto_json_utils import dump_input_data

import mlflow_shapalign as shapalign
from mlflow_shapalign.cli import main
from mlflow_shapalign.data import Dataset
from mlflow_shapalign.tracking.loading.flavors import native_model
from tests.tracking.cases import LABELLED, QUICK, X, leader, log, log_pyfunc, run_tags


def log_with_code(folder, feature, **keywords):
    """A model that imports its formula only as it predicts, from a package without __init__."""

    class Wrapper(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input, params=None):
            from scoring.formula import score

            return score(model_input)

    code = folder / feature / "scoring"
    code.mkdir(parents=True)
    (code / "formula.py").write_text(f"def score(rows):\n    return 3 * rows['{feature}']\n")
    with mlflow.start_run():
        return log_pyfunc(Wrapper(), code_paths=[str(code)], **keywords)


def test_code_is_found_while_predicting_and_gone_afterwards(hook, tmp_path):
    search_path = list(sys.path)
    info = log_with_code(tmp_path, "b")
    assert leader(info.model_uri) == "b"
    assert sys.path == search_path
    assert not {"scoring", "scoring.formula"} & sys.modules.keys()


def test_each_version_runs_its_own_code(store, tmp_path):
    uris = [log_with_code(tmp_path, f, registered_model_name="m").model_uri for f in "ab"]
    for uri, feature in zip(uris, "ab", strict=True):
        values = shapalign.explain(uri, X[:5], background=X[:20])
        assert X.columns[abs(values.values).sum(axis=0).argmax()] == feature
    LABELLED.to_csv(tmp_path / "rows.csv", index=False)
    options = ["--data", str(tmp_path / "rows.csv"), "--target", "label", "--fail-on-change"]
    result = CliRunner().invoke(main, ["compare", "models:/m/1", "models:/m/2", *options])
    assert (result.exit_code, "CHANGED" in result.output) == (1, True), result.output


def test_a_model_in_another_environment_is_analysed_through_its_server(store):
    """The client talks to the scoring server's own handler, as `env_manager="uv"` would."""
    info = log(signature=mlflow.models.infer_signature(X))
    served = mlflow.pyfunc.load_model(info.model_uri)

    def invoke(data, params=None):
        schema = served.metadata.get_input_schema()
        reply = invocations(dump_input_data(data), "application/json", served, schema)
        return PredictionsResponse.from_json(reply.response)

    model = _ServedPyFuncModel(served.metadata, SimpleNamespace(invoke=invoke), server_pid=None)
    loaded = native_model(model, Dataset.of(X).X)
    analysis = shapalign.analyze(loaded.model, X[:40], LABELLED.label[:40], **QUICK)
    assert (analysis.importance.index[0], analysis.scope.exact) == ("a", False)


@pytest.mark.parametrize(
    ("flavor", "why"), [("spark", "spark flavor"), ("sklearn", "shapalign analyze")]
)
def test_a_model_that_is_logged_as_sparks_are_is_tagged_skipped(hook, warned, flavor, why):
    def save_model(path, mlflow_model):
        Path(path).mkdir()
        mlflow_model.add_flavor(flavor).save(f"{path}/MLmodel")

    with mlflow.start_run():
        info = Model._log_v2("model", SimpleNamespace(save_model=save_model), "m")
    for tags in (run_tags(info), hook.get_model_version("m", "1").tags):
        assert tags["shapalign_status"] == "skipped"
        assert why in tags["shapalign_reason"]
    assert not warned
