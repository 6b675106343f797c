import logging

import mlflow
import pytest
from sklearn.linear_model import Ridge

import mlflow_shapalign as shapalign
from tests.cases import booster
from tests.tracking.cases import QUICK, X, log_sklearn, model_tags, run_tags, y

TRAIN, TEST = slice(120), slice(120, None)
NOISY = y + 2 * X.d.to_numpy()[::-1]


def logged(model, labels, caplog):
    shapalign.autolog(eval_data=(X[TEST], labels), **QUICK)
    logger = logging.getLogger("mlflow.shapalign")
    logger.addHandler(caplog.handler)
    with mlflow.start_run(), caplog.at_level(logging.INFO, "mlflow.shapalign"):
        info = log_sklearn(model)
    logger.removeHandler(caplog.handler)
    return info, next(record for record in caplog.records if " SHAP for " in record.getMessage())


@pytest.mark.parametrize("fit", [booster, Ridge().fit])
def test_inverted_labels_show_in_the_tags_and_the_log(hook, caplog, fit):
    info, line = logged(fit(X[TRAIN], -NOISY[TRAIN]), NOISY[TEST], caplog)
    for tags in (run_tags(info), model_tags(info)):
        assert tags["shapalign_alerts"] == "no_skill"
        assert tags["shapalign_doubt"] in line.getMessage()
    assert line.levelname == "WARNING"
    assert line.getMessage().startswith("ALERT: The model does worse than chance")


def test_a_healthy_model_has_no_alert_and_no_doubt(hook, caplog):
    info, line = logged(booster(X[TRAIN], NOISY[TRAIN]), NOISY[TEST], caplog)
    assert model_tags(info)["shapalign_alerts"] == "none"
    assert "shapalign_doubt" not in model_tags(info)
    assert line.levelname == "INFO"


def test_few_labels_leave_the_alerts_unchecked(hook, caplog):
    few = NOISY[TEST].where(NOISY[TEST].index < 130)
    info, _ = logged(booster(X[TRAIN], NOISY[TRAIN]), few, caplog)
    assert model_tags(info)["shapalign_alerts"] == "unchecked"
