"""What goes over the wire to a real server: how much, and what is left when a request fails."""

import time
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from itertools import count
from threading import Event
from uuid import uuid4

import mlflow
import numpy as np
import pandas as pd
import pytest
from mlflow.tracking._tracking_service.utils import _artifact_repos_cache
from xgboost import XGBClassifier

import mlflow_shapalign as shapalign
from mlflow_shapalign import ShapAlignError, load_analysis, log_analysis
from mlflow_shapalign.tracking.compat import transport
from tests.tracking.cases import QUICK, X, leader, log_pyfunc, model_tags, run_tags, status, y
from tests.tracking.servers.journey import log_version, stored_file, version_tags

RETRIES = "MLFLOW_HTTP_REQUEST_MAX_RETRIES"


def requests_of(proxy, action, *arguments):
    proxy.requests.clear()
    _artifact_repos_cache.clear()  # as in a new process
    action(*arguments)
    # MLflow asks for the server's features whenever its own note of them has expired.
    return sum(not path.endswith("server-info") for _, path, _ in proxy.requests)


def test_the_hooks_requests_do_not_grow_with_the_versions_or_the_runs(proxy, server_database):
    direct, costs = mlflow.MlflowClient(uri := f"sqlite:///{server_database}", uri), []
    unanalysed = log_version(name := uuid4().hex, "a")
    experiment_id = direct.get_run(unanalysed.run_id).info.experiment_id
    location = direct.get_logged_model(unanalysed.model_id).artifact_location
    plain = requests_of(proxy, log_version, name, "a")
    for between in (1, 200):
        shapalign.autolog(eval_data=(X, y), **QUICK)
        baseline = log_version(name, "a").registered_model_version
        shapalign.autolog(disable=True)
        for _ in range(between):
            direct.create_run(experiment_id)
            direct.create_model_version(name, location, await_creation_for=0)
        shapalign.autolog(eval_data=(X, y), **QUICK)
        costs.append(requests_of(proxy, log_version, name, "b") - plain)
        tags = version_tags(name, int(baseline) + between + 1)
        assert tags["shapalign_baseline"] == f"models:/{name}/{baseline}"
    assert costs[0] == costs[1] <= 50


def test_a_version_with_every_default_file_costs_at_most_50_requests(proxy):
    rows = X.assign(twin=X.a + X.c / 10)
    labels = pd.Series(np.digitize(y, [-2, 2]))

    def log_classifier(depth):
        model = XGBClassifier(n_estimators=4, max_depth=depth).fit(rows, labels)
        with mlflow.start_run():
            mlflow.xgboost.log_model(
                model, name="model", registered_model_name=name, pip_requirements=[]
            )

    name = uuid4().hex
    log_classifier(2)
    plain = requests_of(proxy, log_classifier, 2)
    shapalign.autolog(eval_data=(rows, labels), **QUICK)
    log_classifier(2)
    cost = requests_of(proxy, log_classifier, 3) - plain
    assert cost <= 50
    assert version_tags(name, 4)["shapalign_baseline"] == f"models:/{name}/3"
    assert requests_of(proxy, load_analysis, mlflow.last_logged_model().model_uri) <= 4


def test_a_second_analysis_that_fails_at_any_request_leaves_one_whole(proxy, analyses):
    info = log_version(name := uuid4().hex, "a")
    log_analysis(analyses["a"], info.model_uri)
    held, other = "a", {"a": "b", "b": "a"}
    for failing in count():
        seen, page = count(), stored_file(info.run_id, "shapalign/report.html")
        mlflow.MlflowClient().set_model_version_tag(name, "1", "shapalign_changed", "false")
        proxy.refused.clear()
        proxy.fault = lambda path: 500 if next(seen) == failing else None  # noqa: B023
        try:
            with transport.retry_limits(transport.FEW_RETRIES | {RETRIES: 0}):
                log_analysis(analyses[other[held]], info.model_uri)
        except ShapAlignError:
            assert proxy.refused
        proxy.fault = lambda path: None
        tags, on_run, on_version = model_tags(info), run_tags(info), version_tags(name, 1)
        assert {one["shapalign_status"] for one in (tags, on_run, on_version)} == {"complete"}
        before, held = held, tags["shapalign_top_feature"]
        assert load_analysis(info.model_uri) == analyses[held]
        assert load_analysis(info.run_id) == analyses[on_run["shapalign_top_feature"]]
        if held == before:
            assert stored_file(info.run_id, "shapalign/report.html") == page
        else:
            assert on_version["shapalign_changed"] == "unknown"
        if not proxy.refused:
            break
    assert failing > 20
    assert load_analysis(tags["shapalign_analysis"]) == analyses[held]
    assert on_run["shapalign_top_feature"] == on_version["shapalign_top_feature"] == held


@pytest.mark.parametrize(
    ("overtaken_at", "is_first"),
    [
        ("revisions", False),
        ("shapalign_summary.png", True),
        ("set-tag", True),
        ("importance.csv", False),
    ],
)
def test_two_writers_both_succeed_and_all_tells_of_one(proxy, analyses, overtaken_at, is_first):
    info = log_version(name := uuid4().hex, "a")
    if not is_first:
        log_analysis(analyses["a"], info.model_uri)
    is_waiting, may_go_on = Event(), Event()

    def hold_up(path):
        if overtaken_at in path and not is_waiting.is_set():
            is_waiting.set()
            may_go_on.wait(120)

    proxy.fault = hold_up
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(log_analysis, analyses["a"], info.model_uri)
        assert is_waiting.wait(120)
        try:
            uri = log_analysis(analyses["b"], info.model_uri)
        finally:
            may_go_on.set()
        assert slow.result() == uri == f"runs:/{info.run_id}/shapalign/analysis.json"
    winner = leader(info.model_uri)
    assert [leader(uri), leader(info.run_id)] == [winner] * 2
    table = pd.read_csv(BytesIO(stored_file(info.run_id, "shapalign/importance.csv")))
    assert table.iloc[0, 0] == winner
    for tags in (model_tags(info), run_tags(info), version_tags(name, 1)):
        assert tags["shapalign_top_feature"] == winner
    score = mlflow.get_run(info.run_id).data.metrics["shapalign/score"]
    assert score == pytest.approx(analyses[winner].score.value)


@pytest.fixture
def impatient(proxy, monkeypatch):
    """The hook, with its limit of 10 s cut down to 1 s. Gives a function that delays some paths."""
    monkeypatch.setitem(transport.FEW_RETRIES, transport.TIMEOUT, 1)
    shapalign.autolog(eval_data=(X, y), **QUICK)

    def delay(name):
        proxy.fault = lambda path: time.sleep(1.3) if path.endswith(name) else None

    return delay


def test_a_slow_model_download_finishes(impatient):
    impatient("python_model.pkl")
    assert status(log_pyfunc(lambda model_input: model_input["a"])) == "complete"


def test_the_users_own_timeout_wins(impatient, monkeypatch):
    monkeypatch.setenv(transport.TIMEOUT, "30")
    impatient("report.html")
    assert status(log_version(None, "a")) == "complete"
