import gc
import logging
import multiprocessing
import os
import random
import sys
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from pathlib import Path
from threading import Barrier

import matplotlib
import mlflow
import numpy as np
import pytest

import mlflow_shapalign as shapalign
from mlflow_shapalign import ShapAlignError, load_analysis
from mlflow_shapalign.tracking.lookup import paths
from tests.tracking.cases import (
    LABELLED,
    QUICK,
    X,
    files_of,
    leader,
    log,
    log_input,
    log_into,
    model_tags,
    relying_on,
    run_tags,
    status,
    y,
)

TAGS = ("shapalign_status", "shapalign_verdict", "shapalign_perturbation")


def test_a_logged_model_gets_tags_metrics_and_files(hook):
    with mlflow.start_run():
        info = log(registered_model_name="churn")
    analysis, run = load_analysis(info.run_id), hook.get_run(info.run_id)
    advice = analysis.recommendation
    for tags in (run.data.tags, model_tags(info), hook.get_model_version("churn", "1").tags):
        assert [tags[name] for name in TAGS] == ["complete", advice.verdict, advice.perturbation]
        assert "shapalign_reason" not in tags
    for perturbation, curve in analysis.overlap.groupby("perturbation"):
        history = hook.get_metric_history(info.run_id, f"shapalign/overlap_{perturbation}")
        assert {metric.step: metric.value for metric in history} == dict(
            zip(curve.sample_size, curve.overlap, strict=True)
        )
    model = mlflow.get_logged_model(info.model_id)
    summary = {metric.key: metric.value for metric in model.metrics}
    assert summary["shapalign/sample_size"] == advice.sample_size
    assert summary["shapalign/agreement_permutation"] == analysis.agreement.permutation
    assert [key for key in summary if "seconds" in key] == ["shapalign/seconds_total"]
    assert not any("overlap" in key for key in summary)
    assert all(
        m.step for key in run.data.metrics for m in hook.get_metric_history(info.run_id, key)
    )
    assert not run.data.params
    assert files_of(info.run_id) >= {
        *("shapalign/report.html", "shapalign/analysis.json", "shapalign/importance.csv"),
        "shapalign_summary.png",
    }
    assert not list(Path(model.artifact_location).rglob("*shapalign*"))


def test_runs_models_and_versions_can_be_searched_by_verdict(hook):
    with mlflow.start_run():
        info = log(registered_model_name="churn")
    with mlflow.start_run():
        shapalign.autolog(disable=True)
        log(registered_model_name="churn")
    verdict = f"tags.shapalign_verdict = '{model_tags(info)['shapalign_verdict']}'"
    for query in (verdict, "metrics.`shapalign/sample_size` <= 500"):
        assert mlflow.search_runs(filter_string=query).run_id.tolist() == [info.run_id]
        assert mlflow.search_logged_models(filter_string=query).model_id.tolist() == [info.model_id]
    assert [int(one.version) for one in mlflow.search_model_versions(filter_string=verdict)] == [1]


def test_further_models_of_a_run_overwrite_and_inherit_nothing(hook):
    with mlflow.start_run():
        infos = [log(relying_on("a")), log(relying_on("b"), step=50), log(relying_on("c"), step=1)]
    run_id = infos[0].run_id
    assert [leader(info.model_uri) for info in infos] == ["a", "b", "c"]
    assert (leader(run_id), leader(f"runs:/{run_id}/model")) == ("a", "c")
    assert sum(name.endswith("report.html") for name in files_of(run_id)) == 3
    latest = hook.get_run(run_id).data.metrics
    curves = [key for key in latest if key.endswith("/overlap_interventional")]
    assert len(curves) == 3
    steps = [m.step for m in hook.get_metric_history(run_id, "shapalign/overlap_interventional")]
    assert len(steps) == len(set(steps))
    totals = [load_analysis(info.model_uri).scope.seconds["total"] for info in infos]
    assert latest["shapalign/seconds_total"] == totals[0]
    for info, total in zip(infos, totals, strict=True):
        metrics = mlflow.get_logged_model(info.model_id).metrics
        assert [m.value for m in metrics if m.key == "shapalign/seconds_total"] == [total]
        assert not any("overlap" in metric.key for metric in metrics)


def test_the_users_active_model_gets_no_metrics_of_another(hook):
    with mlflow.start_run():
        active = mlflow.set_active_model(name="agent")
        log()
        assert mlflow.get_active_model_id() == active.model_id
    assert not mlflow.get_logged_model(active.model_id).metrics


def test_a_model_without_a_run_is_analysed_and_no_run_becomes_active(hook):
    last = mlflow.tracking.fluent._last_active_run_id.get()
    info = log()
    assert (mlflow.active_run(), mlflow.tracking.fluent._last_active_run_id.get()) == (None, last)
    assert leader(info.model_uri) == "a"
    assert mlflow.search_runs().status.tolist() == ["FINISHED"]


def _write_together(monkeypatch, barrier):
    assign_folder = paths.assign_folder

    def together(*args):
        barrier.wait(120)
        return assign_folder(*args)

    monkeypatch.setattr(paths, "assign_folder", together)


def _assert_each_has_its_own(run_id, features):
    models = mlflow.search_logged_models(output_format="list")
    assert sorted(leader(model.model_uri) for model in models) == list(features)
    assert sum(name.endswith("report.html") for name in files_of(run_id)) == len(features)
    assert leader(run_id) in features


def test_threads_that_log_to_one_run_each_get_their_own_folder(hook, monkeypatch):
    _write_together(monkeypatch, Barrier(3))
    with mlflow.start_run() as run, ThreadPoolExecutor(3) as pool:
        list(pool.map(log_into, [run.info.run_id] * 3, "abc"))
    _assert_each_has_its_own(run.info.run_id, "abc")


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_workers_that_log_to_one_run_each_get_their_own_folder(hook, monkeypatch, analyses):
    fork = multiprocessing.get_context("fork")
    _write_together(monkeypatch, fork.Barrier(2))
    with mlflow.start_run() as run:
        workers = [fork.Process(target=log_into, args=(run.info.run_id, name)) for name in "ab"]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join(120)
    assert [worker.exitcode for worker in workers] == [0, 0]
    _assert_each_has_its_own(run.info.run_id, "ab")


def test_each_trial_of_a_search_gets_its_own_analysis(hook):
    with mlflow.start_run() as parent:
        trials = []
        for feature in "abcda" * 10:
            with mlflow.start_run(nested=True):
                trials.append(log(relying_on(feature)))
    assert "".join(leader(info.run_id) for info in trials) == "abcda" * 10
    assert not files_of(parent.info.run_id)
    assert "shapalign_status" not in hook.get_run(parent.info.run_id).data.tags


def test_autolog_twice_analyses_once_and_disable_restores_mlflow(store, analysed):
    before = dict(vars(mlflow.models.Model)), dict(vars(mlflow.MlflowClient))
    shapalign.autolog(eval_data=(X, y), **QUICK)
    shapalign.autolog(eval_data=(X[:90], y[:90]), **QUICK)
    assert load_analysis(log().model_uri).scope.rows_available == 90
    shapalign.autolog(disable=True)
    shapalign.autolog(disable=True)
    assert status(log()) is None
    assert len(analysed) == 1
    assert before == (dict(vars(mlflow.models.Model)), dict(vars(mlflow.MlflowClient)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"topk": 3}, "Did you mean 'top_k'"),
        ({"top_k": 0}, "top_k cannot be 0"),
        ({"eval_data": X}, "must be a pair"),
        ({"eval_data": "test.csv"}, "must be a pair"),
        ({"eval_data": (X, y, y)}, "tuple of 3"),
        ({"eval_data": [(X, y)]}, "list of 1"),
        ({"eval_data": (y, X)}, "must be a table"),
        ({"eval_data": (X, y[:5])}, "240"),
        ({"eval_data": (X, "label")}, "one value for each row"),
        ({"eval_data": (X, y), "sample_weight": [1]}, "sample_weight"),
        ({"background": y}, "background must be a table"),
    ],
)
def test_bad_arguments_raise_at_once_and_switch_nothing_on(arguments, message):
    before = vars(mlflow.models.Model)["log"]
    with pytest.raises(ShapAlignError, match=message):
        shapalign.autolog(**arguments)
    assert vars(mlflow.models.Model)["log"] is before


def test_keywords_win_over_settings_from_the_environment(store, monkeypatch):
    monkeypatch.setenv("MLFLOW_SHAPALIGN_TOP_K", "1")
    monkeypatch.setenv("MLFLOW_SHAPALIGN_N_REPEATS", "7")
    shapalign.autolog(eval_data=(X, y), **QUICK)
    settings = load_analysis(log().model_uri).scope.settings
    assert (settings["top_k"], settings["n_repeats"]) == (1, 2)


def test_the_script_finds_everything_as_it_left_it(store):
    def state():
        root, run = logging.getLogger(), store.get_run(mlflow.active_run().info.run_id)
        return (
            *(random.getstate(), str(np.random.get_state()), list(warnings.filters)),  # noqa: NPY002
            *(dict.copy(matplotlib.rcParams), root.level, list(root.handlers)),
            *(mlflow.get_tracking_uri(), dict(os.environ), list(sys.path), os.getcwd()),  # noqa: PTH109
            *(run.info.run_id, run.data.params, run.data.tags["mlflow.note.content"]),
            mlflow.utils.autologging_utils._AUTOLOGGING_GLOBALLY_DISABLED,
        )

    rows, labels = X.copy(), y.copy()
    shapalign.autolog(eval_data=(rows, labels), **QUICK)
    with mlflow.start_run(description="mine"):
        log()  # the first imports of other libraries add warning filters
        mlflow.log_param("depth", 3)
        before = state()
        assert status(log()) == "complete"
        assert state() == before
    assert rows.equals(X)
    assert labels.equals(y)


def test_no_model_or_data_is_held_after_its_run(store):
    shapalign.autolog(**QUICK)
    held = [deepcopy(relying_on("a")), LABELLED.copy(), LABELLED.copy()]
    with mlflow.start_run():
        early = log(held[0])
        log_input(held[1], "train")
        log_input(held[2], "eval")
        late = log(held[0])
    watched = [weakref.ref(thing) for thing in held]
    held.clear()
    gc.collect()
    assert (status(early), status(late)) == ("complete", "complete")
    assert [reference() for reference in watched] == [None] * 3


def test_disable_lets_go_of_eval_data(store):
    rows = X.copy()
    watched = weakref.ref(rows)
    shapalign.autolog(eval_data=(rows, y))
    del rows
    shapalign.autolog(disable=True)
    gc.collect()
    assert watched() is None


def test_new_versions_are_tagged_and_compared_whenever_they_are_registered(hook):
    with mlflow.start_run():
        log(registered_model_name="churn")
    with mlflow.start_run():
        later = log(relying_on("b"))
    mlflow.register_model(later.model_uri, "churn")
    with mlflow.start_run():
        log(relying_on("b"), registered_model_name="churn")
    tags = [hook.get_model_version("churn", version).tags for version in "123"]
    assert [one["shapalign_status"] for one in tags] == ["complete"] * 3
    assert [one.get("shapalign_changed") for one in tags] == ["unknown", "true", "false"]
    assert run_tags(later)["shapalign_status"] == "complete"


def test_a_version_registered_before_the_hold_out_is_compared_after_it(store):
    shapalign.autolog(compare_to="champion", **QUICK)
    for feature in "abb":
        with mlflow.start_run():
            mlflow.register_model(log(relying_on(feature)).model_uri, "churn")
            log_input()
        store.set_registered_model_alias("churn", "champion", "1")
    assert store.get_model_version("churn", "3").tags["shapalign_changed"] == "true"


def test_a_fault_of_the_users_own_call_reaches_the_user(hook):
    with pytest.raises(ValueError, match="Only one of"):
        log(conda_env={})
    assert status(log()) == "complete"
