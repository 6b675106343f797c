import mlflow
import pytest
from mlflow.models import EvaluationResult, MetricThreshold
from mlflow.models.evaluation.validation import ModelValidationFailedException

from mlflow_shapalign import ShapAlignError, load_analysis
from tests.tracking.cases import LABELLED, QUICK, X, leader, log, reason, status

AGREEMENT = "shapalign/agreement_interventional"


def evaluate(model, data=LABELLED, **keywords):
    keywords = {"evaluators": "shapalign", "evaluator_config": QUICK} | keywords
    return mlflow.models.evaluate(model, data, targets="label", model_type="regressor", **keywords)


def gate(result, threshold):
    thresholds = {AGREEMENT: MetricThreshold(threshold, greater_is_better=True)}
    mlflow.validate_evaluation_results(thresholds, result)


@pytest.mark.parametrize("uri", ["runs:/{run_id}/model", "models:/{model_id}", "models:/churn/1"])
def test_any_uri_is_analysed_and_its_model_tagged(store, uri):
    with mlflow.start_run():
        info = log(registered_model_name="churn")
    result = evaluate(uri.format(run_id=info.run_id, model_id=info.model_id))
    analysis = load_analysis("models:/churn/1")
    assert analysis == load_analysis(mlflow.last_active_run().info.run_id)
    assert (analysis.scope.exact, analysis.scope.target) == (True, "label")
    assert result.metrics[AGREEMENT] == analysis.agreement.interventional
    assert store.get_model_version("churn", "1").tags["shapalign_status"] == "complete"


def test_the_result_can_be_gated_and_saved(store, tmp_path):
    result = evaluate(log().model_uri)
    gate(result, 0.1)
    with pytest.raises(ModelValidationFailedException):
        gate(result, 1.1)
    result.save(tmp_path / "result")
    saved = EvaluationResult.load(tmp_path / "result")
    assert saved.artifacts["shapalign_analysis"].content["schema_version"] == 2


@pytest.mark.parametrize(
    ("evaluators", "config", "joins"),
    [
        (None, {"log_model_explainability": False}, False),
        (None, {"shapalign": False, "default": {"log_model_explainability": False}}, False),
        (None, {"log_model_explainability": False, "top_k": 2}, False),
        (None, {"default": {"log_model_explainability": False}}, False),
        (["default", "shapalign"], {"default": {"log_model_explainability": False}}, True),
        ("default", {"log_model_explainability": False}, False),
        (None, {"shapalign": True, "default": {"log_model_explainability": False}}, True),
        ("shapalign", None, True),
        ("shapalign", {"shapalign": True}, True),
        ("shapalign", {"shapalign": QUICK}, True),
        (["shapalign"], {"shapalign": QUICK}, True),
    ],
)
def test_the_evaluator_joins_only_when_asked(store, evaluators, config, joins):
    info = log()
    result = evaluate(info.model_uri, evaluators=evaluators, evaluator_config=config)
    assert (AGREEMENT in result.metrics, status(info) == "complete") == (joins, joins)


def test_a_function_is_a_black_box(store):
    with mlflow.start_run() as run:
        evaluate(lambda rows: rows["b"].to_numpy())
    assert leader(run.info.run_id) == "b"


def test_a_fault_is_tagged_and_fails_the_gate(store, warned):
    info = log()
    result = evaluate(info.model_uri, LABELLED.drop(columns=X.columns[1]))
    assert "'b'" in reason(info)
    assert len(warned) == 1
    with pytest.raises(ModelValidationFailedException):
        gate(result, 0)


def test_a_misspelt_setting_is_an_error(store):
    with pytest.raises(ShapAlignError, match="Did you mean 'top_k'"):
        evaluate(log().model_uri, evaluator_config={"topk": 2})
