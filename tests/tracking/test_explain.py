import html
import re
import subprocess
import sys

import lightgbm
import mlflow
import numpy as np
import pytest
from mlflow.models import infer_signature

import mlflow_shapalign as shapalign
from tests.tracking.cases import X, log, relying_on


def test_a_uri_is_explained_as_its_model_is(store):
    model = relying_on("a")
    with mlflow.start_run():
        info = log(model)
    expected = shapalign.explain(model, X[:5], background=X)
    for uri in (info.model_uri, f"runs:/{info.run_id}/model"):
        found = shapalign.explain(uri, X[:5], background=X)
        assert found.exact
        np.testing.assert_array_equal(found.values, expected.values)
    with pytest.raises(shapalign.ShapAlignError, match="nobody"):
        shapalign.explain("models:/nobody/1", X)


def test_a_model_without_names_takes_the_columns_of_its_signature(store):
    model = lightgbm.LGBMRegressor(n_estimators=3, verbose=-1).fit(X.to_numpy(), X["a"])
    info, turned = log(model, signature=infer_signature(X)), X.iloc[:, ::-1].assign(more=1)
    found = shapalign.explain(info.model_uri, turned[:5], background=turned)
    np.testing.assert_allclose(
        found.values.sum(axis=1) + found.base_values, model.booster_.predict(X[:5].values)
    )


def test_explain_alone_does_not_import_mlflow():
    code = "import sys; from mlflow_shapalign import explain; print('mlflow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_the_snippet_of_a_stored_report_runs_as_pasted(store):
    with mlflow.start_run():
        info = log(relying_on("a"))
    analysis = shapalign.analyze(relying_on("a"), X, X["a"], background=X, n_repeats=1)
    shapalign.log_analysis(analysis, info.model_uri)
    page = mlflow.artifacts.load_text(f"runs:/{info.run_id}/shapalign/report.html")
    variables = {"X": X, "X_train": X}
    exec(html.unescape(re.search(r'id="snippet">(.*?)</code>', page, re.DOTALL)[1]), variables)
    assert variables["model"] == f"models:/{info.model_id}"
    assert variables["values"].feature_names == list(X)
