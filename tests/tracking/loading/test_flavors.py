import threading

import lightgbm
import mlflow
import numpy as np
import pandas as pd
import pytest
from mlflow.models import infer_signature
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import mlflow_shapalign as shapalign
from mlflow_shapalign import ShapAlignError, load_analysis
from mlflow_shapalign.tracking.compat.internals import autologgers_muted
from mlflow_shapalign.tracking.loading.flavors import load_model
from tests.tracking.cases import (
    LABELLED,
    QUICK,
    X,
    files_of,
    leader,
    log,
    log_input,
    log_pyfunc,
    log_sklearn,
    reason,
    run_tags,
    status,
    y,
)


@pytest.fixture
def autologgers(monkeypatch):
    """MLflow's own autologgers, without their slow look for requirements."""
    monkeypatch.setattr("mlflow.models.infer_pip_requirements", lambda *args, **kwargs: [])
    for flavor in (mlflow.sklearn, mlflow.lightgbm):
        flavor.autolog(silent=True)
    yield
    for flavor in (mlflow.sklearn, mlflow.lightgbm):
        flavor.autolog(disable=True)


def python_model(predict):
    """A class that is made in a function is pickled whole, as one in a script is."""

    class Wrapper(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input, params=None):
            return predict(model_input)

    return Wrapper()


@pytest.mark.parametrize("flavor", ["sklearn", "lightgbm", "xgboost", "catboost"])
def test_each_flavor_is_analysed_live_and_loads_as_its_own_object(hook, analysed, flavor):
    if flavor == "sklearn":
        model = DecisionTreeRegressor(max_depth=3).fit(X, y)
    elif flavor == "lightgbm":
        model = lightgbm.train({"verbose": -1}, lightgbm.Dataset(X, y), 5)
    elif flavor == "xgboost":
        model = pytest.importorskip("xgboost").XGBRegressor(n_estimators=5).fit(X, y)
    else:
        catboost = pytest.importorskip("catboost")
        model = catboost.CatBoostRegressor(5, verbose=0, allow_writing_files=False).fit(X, y)
    keywords = {"serialization_format": "cloudpickle"} if flavor == "sklearn" else {}
    info = getattr(mlflow, flavor).log_model(model, name="m", pip_requirements=[], **keywords)
    assert len(analysed) == 1
    assert analysed[0] is model
    assert load_analysis(info.model_uri).scope.exact
    assert type(load_model(info.model_uri).model) is type(model)


def test_xgboosts_missing_marker_holds_before_and_after_the_hold_out(store):
    xgboost = pytest.importorskip("xgboost")
    rows = X.mask(X > 0.5, -999)
    model = xgboost.XGBRegressor(n_estimators=5, missing=-999).fit(rows, y)
    shapalign.autolog(**QUICK)
    with mlflow.start_run():
        infos = [mlflow.xgboost.log_model(model, name="reloaded", pip_requirements=[])]
        log_input(rows.assign(label=y))
        infos.append(mlflow.xgboost.log_model(model, name="live", pip_requirements=[]))
    expected = shapalign.analyze(model, rows, y, **QUICK).importance.interventional
    assert (
        mlflow.xgboost.load_model(infos[0].model_uri).predict(rows) != model.predict(rows)
    ).any()
    for info in infos:
        analysis = load_analysis(info.model_uri)
        assert analysis.importance.interventional.tolist() == pytest.approx(expected.tolist())
        assert "missing=-999" in " ".join(analysis.findings)


@pytest.mark.parametrize("hold_out_first", [True, False])
def test_a_search_and_its_best_estimator_are_analysed_once(
    store, autologgers, analysed, hold_out_first
):
    shapalign.autolog(eval_data=(X, y) if hold_out_first else None, **QUICK)
    with mlflow.start_run() as run:
        GridSearchCV(DecisionTreeRegressor(), {"max_depth": [2, 3]}, cv=2).fit(X, y)
        if not hold_out_first:
            log_input()
    assert len(analysed) == 1
    for name in ("model", "best_estimator"):
        assert leader(f"runs:/{run.info.run_id}/{name}") == "a"
    for model in mlflow.search_logged_models(output_format="list"):
        assert "shapalign/seconds_total" in {metric.key for metric in model.metrics}


def test_a_best_estimator_that_was_refitted_is_analysed_anew(hook):
    search = GridSearchCV(DecisionTreeRegressor(), {"max_depth": [2]}, cv=2).fit(X, y)
    with mlflow.start_run():
        infos = [log_sklearn(search), log_sklearn(search.best_estimator_.fit(X, X.d))]
    assert [leader(info.model_uri) for info in infos] == ["a", "d"]


def test_an_autologged_model_is_analysed_in_its_own_run(hook, autologgers):
    lightgbm.LGBMRegressor(n_estimators=5, verbose=-1).fit(X, y)
    (run_id,) = mlflow.search_runs().run_id
    assert leader(run_id) == "a"


def test_the_analysis_sets_off_no_autologger(store, autologgers):
    def logged():
        now = store.get_run(run.info.run_id)
        own = {key for key in now.data.metrics if not key.startswith("shapalign/")}
        return own, len(now.inputs.dataset_inputs), len(mlflow.search_runs())

    with mlflow.start_run() as run:
        model = DecisionTreeRegressor(max_depth=3).fit(X, y)
        before = logged()
        shapalign.autolog(eval_data=(X[:99], y[:99]), metric="r2", n_jobs=2, **QUICK)
        assert status(log_sklearn(model)) == "complete"
        assert logged() == before
        model.score(X[:9], y[:9])
        assert logged()[0] > before[0]


def test_another_thread_keeps_its_autologging_during_an_analysis(store, autologgers):
    with autologgers_muted():
        thread = threading.Thread(target=DecisionTreeRegressor(max_depth=1).fit, args=(X, y))
        thread.start()
        thread.join()
    assert len(mlflow.search_logged_models()) == 1


@pytest.mark.parametrize("signature", ["none", "columns", "tensor"])
def test_a_pyfunc_is_a_black_box(store, signature):
    rows = X.assign(d=X.d.round().astype(int))
    example = {"columns": X[["d", "a"]], "tensor": X.to_numpy("float32")}.get(signature)
    model = python_model(lambda given: given[:, 0] if signature == "tensor" else given["a"])
    shapalign.autolog(eval_data=(rows, y), **QUICK)
    info = log_pyfunc(model, signature=None if example is None else infer_signature(example))
    analysis = load_analysis(info.model_uri)
    assert analysis.recommendation.verdict == "interventional_only"
    assert analysis.importance.index[0] == "a"
    assert len(analysis.importance) == (2 if signature == "columns" else 4)


def test_a_signature_takes_categories_for_strings_and_lacks_optional_columns(store):
    rows = X.assign(kind=pd.Categorical(np.where(X.a > 0, "high", "low")))
    shapalign.autolog(eval_data=(rows, y), **QUICK)
    model = python_model(lambda given: (given["kind"] == "high") * 4.0)
    example = rows.astype({"kind": object}).assign(optional=X.a.mask(X.a > 0))
    info = log_pyfunc(model, signature=infer_signature(example))
    assert leader(info.model_uri) == "kind"


def test_rows_that_miss_the_signature_are_not_quoted_in_the_tag(store):
    shapalign.autolog(eval_data=(X.assign(b="text", c=0.4711), y), **QUICK)
    info = log_pyfunc(python_model(lambda given: given["a"]), signature=infer_signature(X))
    assert status(info) == "failed"
    assert "'b'" in reason(info)
    assert "4711" not in reason(info)
    assert "text" not in reason(info)


@pytest.mark.parametrize(
    "example", [np.zeros((2, 8, 8)), ["a text"], {"messages": [{"role": "user"}]}]
)
def test_a_model_that_is_not_tabular_is_skipped_quietly_and_never_called(hook, warned, example):
    info = log_pyfunc(python_model(lambda given: 1 / 0), signature=infer_signature(example))
    assert (status(info), warned) == ("skipped", [])
    assert "not tabular" in reason(info)


def test_a_huge_model_is_not_loaded_into_the_job(hook, monkeypatch):
    monkeypatch.setattr("mlflow_shapalign.tracking.loading.flavors.MAX_RELOAD_BYTES", 10)
    info = log_pyfunc(python_model(lambda given: given["a"]))
    assert status(info) == "failed"
    assert "shapalign analyze" in reason(info)


def test_a_skipped_model_leaves_the_run_to_the_first_analysed_one(hook, warned):
    scaler = StandardScaler().fit(X)
    with mlflow.start_run():
        infos = [log_sklearn(scaler), log(), log_sklearn(scaler)]
    assert [status(info) for info in infos] == ["skipped", "complete", "skipped"]
    assert run_tags(infos[0])["shapalign_status"] == "complete"
    assert "shapalign/report.html" in files_of(infos[0].run_id)
    assert not warned


@pytest.mark.parametrize(
    "switch", ["MLFLOW_ALLOW_MODEL_CODE_EXECUTION", "MLFLOW_ALLOW_PICKLE_DESERIALIZATION"]
)
def test_switches_against_pickles_hold_for_those_among_the_artifacts(
    store, tmp_path, monkeypatch, switch
):
    (tmp_path / "predictor.pkl").write_bytes(b"")
    (tmp_path / "code.py").write_text(
        "import mlflow\nmlflow.models.set_model(lambda model_input: model_input['a'])"
    )
    signature = infer_signature(X)
    keywords = {"artifacts": {"predictor": str(tmp_path / "predictor.pkl")}, "signature": signature}
    shapalign.autolog(**QUICK)
    with mlflow.start_run():
        info = log_pyfunc(str(tmp_path / "code.py"), **keywords)
        monkeypatch.setenv(switch, "false")
        log_input()
    with mlflow.start_run():
        log_input()
        live = log_sklearn(DecisionTreeRegressor(max_depth=2).fit(X, y))
    assert (status(info), status(live)) == ("skipped", "complete")
    assert switch in reason(info)
    with pytest.raises(ShapAlignError, match=switch):
        load_model(info.model_uri)


@pytest.fixture(scope="module")
def predictor(tmp_path_factory):
    autogluon = pytest.importorskip("autogluon.tabular")
    folder = str(tmp_path_factory.mktemp("autogluon") / "predictor")
    return autogluon.TabularPredictor("label", path=folder, verbosity=0).fit(
        LABELLED, hyperparameters={"GBM": {"num_boost_round": 8}}, num_cpus=1
    )


@pytest.mark.parametrize(
    "wrapper", ["keeps it", "signed", "loads it per call", "changes the rows", "adds a column"]
)
def test_a_predictor_is_taken_out_of_a_wrapper_that_predicts_as_it_does(hook, predictor, wrapper):
    kind = type(predictor)

    class Wrapper(mlflow.pyfunc.PythonModel):
        def load_context(self, context):
            if wrapper != "loads it per call":
                self.inner = kind.load(context.artifacts["predictor"])

        def predict(self, context, model_input, params=None):
            if wrapper == "changes the rows":
                model_input = model_input.assign(a=model_input.d)
            inner = getattr(self, "inner", None) or kind.load(context.artifacts["predictor"])
            own = inner.predict(model_input)
            if wrapper == "adds a column":
                return own.to_frame("raw").assign(prediction=1.01 * own)
            return own

    signature = infer_signature(X[list("dcba")]) if wrapper == "signed" else None
    info = log_pyfunc(Wrapper(), artifacts={"predictor": predictor.path}, signature=signature)
    analysis = load_analysis(info.model_uri)
    if wrapper in ("changes the rows", "adds a column"):
        assert analysis.recommendation.verdict == "interventional_only"
        assert leader(info.model_uri) == ("d" if wrapper == "changes the rows" else "a")
    else:
        assert analysis.importance.tree_path_dependent.idxmax() == "a"
        assert load_model(info.model_uri).model.predict(X).equals(predictor.predict(X))
