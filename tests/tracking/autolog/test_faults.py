import multiprocessing
import os
import signal
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path
from types import FunctionType

import mlflow
import pytest
from mlflow.environment_variables import MLFLOW_HTTP_REQUEST_MAX_RETRIES

import mlflow_shapalign as shapalign
from mlflow_shapalign import ShapAlignError, load_analysis
from mlflow_shapalign.data import Dataset
from mlflow_shapalign.settings import Settings
from mlflow_shapalign.tracking.analyze import analyze_loaded
from mlflow_shapalign.tracking.autolog.session import Session
from mlflow_shapalign.tracking.compat import internals, transport
from mlflow_shapalign.tracking.loading.loaded import LoadedModel
from mlflow_shapalign.tracking.lookup.uris import resolve
from mlflow_shapalign.tracking.storage import artifacts, run_metrics
from mlflow_shapalign.tracking.storage.store import tag_failure
from tests.tracking.cases import (
    QUICK,
    X,
    files_of,
    leader,
    log,
    log_into,
    log_pyfunc,
    model_tags,
    reason,
    relying_on,
    run_tags,
    status,
    y,
)

ANALYZE = "mlflow_shapalign.analysis.analyze.analyze_dataset"


def raising(error):
    def fail(*args, **kwargs):
        raise error

    return fail


def assert_still_logged(info):
    assert mlflow.get_logged_model(info.model_id).status == "READY"
    assert len(mlflow.lightgbm.load_model(info.model_uri).predict(X)) == len(X)


@pytest.mark.parametrize("error", [RuntimeError("boom at http://me:secret@host/"), MemoryError()])
def test_a_failing_analysis_is_a_warning_and_a_tag(hook, monkeypatch, warned, error):
    monkeypatch.setattr(ANALYZE, raising(error))
    with mlflow.start_run():
        info = log(registered_model_name="churn")
    assert_still_logged(info)
    for tags in (model_tags(info), run_tags(info), hook.get_model_version("churn", "1").tags):
        assert tags["shapalign_status"] == "failed"
        assert type(error).__name__ in tags["shapalign_reason"]
        assert "secret" not in tags["shapalign_reason"]
    assert len(warned) == 1


def test_a_hold_out_that_does_not_fit_is_named_in_the_tag(store):
    shapalign.autolog(eval_data=(X.drop(columns="b"), y))
    assert "'b'" in reason(log())


def test_a_second_analysis_that_fails_early_keeps_the_first(hook):
    info = log()
    with pytest.raises(ShapAlignError), tag_failure(resolve(info.model_uri, hook)):
        analyze_loaded(LoadedModel(relying_on("a")), Dataset.of(X[["a"]], y), Settings())
    assert leader(info.model_uri) == "a"


def test_an_artifact_store_that_cannot_be_written_fails_only_the_analysis(hook):
    with mlflow.start_run() as run:
        blocker = Path(run.info.artifact_uri, "shapalign")
        blocker.parent.mkdir(parents=True, exist_ok=True)
        blocker.write_text("a file where the folder should go")
        info = log()
        assert (status(info), run_tags(info)["shapalign_status"]) == ("failed", "failed")
        blocker.unlink()
        log(relying_on("b"))
    assert_still_logged(info)
    assert leader(run.info.run_id) == "b"


def test_a_temporary_folder_that_cannot_be_written_fails_only_the_analysis(hook, monkeypatch):
    serialised = artifacts.serialised

    def without_a_folder(analysis):
        patch.setattr(tempfile, "tempdir", os.devnull)
        return serialised(analysis)

    monkeypatch.setattr(artifacts, "serialised", without_a_folder)
    with monkeypatch.context() as patch, mlflow.start_run():
        info = log()
    assert (status(info), files_of(info.run_id)) == ("failed", set())
    assert_still_logged(info)


@pytest.mark.parametrize(
    "where", [ANALYZE, "mlflow_shapalign.tracking.storage.run_metrics.log_metrics"]
)
def test_ctrl_c_stops_the_script_and_leaves_the_model_logged(hook, monkeypatch, where):
    with monkeypatch.context() as patch:
        patch.setattr(where, lambda *args, **kwargs: signal.raise_signal(signal.SIGINT))
        with pytest.raises(KeyboardInterrupt), mlflow.start_run():
            log()
    info = mlflow.last_logged_model()
    assert_still_logged(info)
    assert (status(info), reason(info)) == ("failed", "KeyboardInterrupt")
    assert status(log()) == "complete"


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_running_again_mends_the_run_of_a_killed_process(hook, analyses):
    def killed_midway():
        run_metrics.log_metrics = lambda *args, **kwargs: signal.raise_signal(signal.SIGKILL)
        log_into(run.info.run_id, "a")

    with mlflow.start_run() as run:
        worker = multiprocessing.get_context("fork").Process(target=killed_midway)
        worker.start()
        worker.join()
        assert worker.exitcode == -signal.SIGKILL
        with pytest.raises(ShapAlignError, match="has no analysis"):
            load_analysis(run.info.run_id)
        info = log(relying_on("b"))
    assert leader(run.info.run_id) == "b"
    assert run_tags(info)["shapalign_analysis"] == model_tags(info)["shapalign_analysis"]
    assert resolve(run.info.run_id, hook).model_id == info.model_id
    assert "shapalign_summary.png" in files_of(run.info.run_id)
    assert "shapalign_reason" not in run_tags(info)


@pytest.fixture
def proxy(proxy):
    shapalign.autolog(eval_data=(X, y), **QUICK)
    return proxy


def fail_after_logging(proxy, monkeypatch, fault, requests):
    """Let so many of the plugin's requests through, and then none."""
    seen = count()

    original = Session.model_logged

    def armed(*args):
        proxy.fault = lambda path: fault if next(seen) >= requests else None
        try:
            original(*args)
        finally:
            proxy.fault = lambda path: None

    monkeypatch.setattr(Session, "model_logged", armed)


def test_a_server_that_fails_at_any_point_never_leaves_complete_over_a_part(proxy, monkeypatch):
    for requests in count():
        proxy.refused.clear()
        proxy.waits.clear()
        with monkeypatch.context() as patch, mlflow.start_run():
            fail_after_logging(proxy, patch, ("down", 429, 500)[requests % 3], requests)
            info = log()
        assert len(proxy.refused) <= 5
        assert sum(proxy.waits) <= 2
        for uri, tags in ((info.run_id, run_tags(info)), (info.model_uri, model_tags(info))):
            if tags.get("shapalign_status") == "complete":
                assert leader(uri) == "a"
                assert "shapalign/seconds_total" in mlflow.get_run(info.run_id).data.metrics
        if not proxy.refused:
            break
    assert 10 < requests < 35
    assert (status(info), run_tags(info)["shapalign_status"]) == ("complete", "complete")


def test_a_server_that_never_answers_is_given_up(proxy, monkeypatch, warned):
    for caps in (transport.FEW_RETRIES, transport.NO_RETRIES):
        monkeypatch.setitem(caps, "MLFLOW_HTTP_REQUEST_TIMEOUT", 0.2)
    fail_after_logging(proxy, monkeypatch, "silent", 0)
    info = log()
    assert len(proxy.refused) == 4
    assert "Could not store" in warned[0]
    assert_still_logged(info)


def test_a_passing_fault_is_retried(proxy):
    faults = [429, 500]
    proxy.fault = lambda path: faults.pop() if faults and "report.html" in path else None
    assert status(log()) == "complete"
    assert not faults


def test_fetching_a_model_has_as_few_retries(proxy):
    proxy.fault = lambda path: 500 if "MLmodel" in path and next(seen) else None
    seen = count()
    info = log_pyfunc(lambda model_input: model_input["a"])
    assert (status(info), len(proxy.refused)) == ("failed", 3)


def test_the_users_own_calls_keep_their_retries(proxy, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "6")
    with transport.retry_limits(transport.FEW_RETRIES), ThreadPoolExecutor(1) as other_thread:
        assert other_thread.submit(MLFLOW_HTTP_REQUEST_MAX_RETRIES.get).result() == 6
    with mlflow.start_run():
        log()
        proxy.fault = lambda path: 500 if len(proxy.refused) < 6 else None
        mlflow.log_metric("loss", 1)
    assert len(proxy.refused) == 6


PRIVATE_NAMES = [
    name for name in vars(internals).values() if isinstance(name, internals.MlflowName)
]


@pytest.mark.parametrize("name", PRIVATE_NAMES, ids=lambda name: name.attribute)
def test_a_private_name_exists_and_is_named_if_it_goes(name, monkeypatch):
    monkeypatch.delattr(name.owner(), name.attribute)
    with pytest.raises(ShapAlignError, match=f"has no .*{name.attribute}.*Upgrade"):
        name.get()


def test_autolog_wraps_nothing_where_a_private_name_is_gone(monkeypatch):
    monkeypatch.delattr(mlflow.MlflowClient, "_create_model_version")
    before = vars(mlflow.models.Model)["log"]
    with pytest.raises(ShapAlignError, match="_create_model_version"):
        shapalign.autolog()
    assert vars(mlflow.models.Model)["log"] is before


def test_switching_off_undoes_every_patch(store):
    def patched():
        """The attributes of MLflow's modules, classes and settings that are the plugin's."""
        modules = [
            module for name, module in list(sys.modules.items()) if name.split(".")[0] == "mlflow"
        ]
        owners = [*modules, *vars(mlflow.environment_variables).values()]
        owners += [one for module in modules for one in vars(module).values() if type(one) is type]
        owners += [mlflow.MlflowClient, mlflow.models.Model]
        found = set()
        for owner in owners:
            for name, value in getattr(owner, "__dict__", {}).items():
                if type(value) in (partial, classmethod):
                    value = value.func if type(value) is partial else value.__func__
                if type(value) is FunctionType and "mlflow_shapalign" in value.__code__.co_filename:
                    found.add(name)
        return found

    shapalign.autolog((X, y), **QUICK)
    with mlflow.start_run():
        assert status(log()) == "complete"
    assert "log" in patched()
    shapalign.autolog(disable=True)
    assert patched() == set()
