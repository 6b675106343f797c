"""A real Dask cluster on loopback: a scheduler and two worker processes."""

import os
import socket
from contextlib import contextmanager
from pathlib import Path

import pytest
from distributed import Client, LocalCluster, WorkerPlugin, get_task_stream
from joblib import parallel_config
from pandas.testing import assert_frame_equal

from mlflow_shapalign import analyze, load_analysis
from mlflow_shapalign.tracking.registry import backfill
from tests.cli.cases import QUICK, X, Y, as_json, booster, data_options, log, shapalign

pytestmark = pytest.mark.xdist_group("cluster")

UNHURRIED = {**QUICK, "time_limit": None}


@pytest.fixture(scope="module")
def running_cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": None, "host": "127.0.0.1"}
    # Without a dashboard the scheduler still opens a port for its health check.
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(dashboard_address=None, scheduler_kwargs=scheduler, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def cluster(running_cluster):
    running_cluster.wait_for_workers(2)
    return running_cluster


class DieOnce(WorkerPlugin):
    """The first worker to start a second task ends there, as when it runs out of memory."""

    def __init__(self, witness):
        self.witness, self.started = witness, 0

    def transition(self, key, start, finish, **_):
        self.started += finish == "executing"
        if self.started == 2 and not self.witness.exists():
            self.witness.touch(exist_ok=False)
            os._exit(1)


@contextmanager
def a_worker_dies(cluster, folder):
    witness = Path(folder, "died")
    cluster.register_plugin(DieOnce(witness), name="die once")
    try:
        yield
    finally:
        cluster.unregister_worker_plugin("die once")
    assert witness.exists()


def assert_same(analysis, local):
    assert_frame_equal(analysis.importance, local.importance, check_exact=True)
    assert_frame_equal(analysis.group_importance, local.group_importance, check_exact=True)
    assert analysis.recommendation == local.recommendation


def test_the_blocks_of_one_analysis_run_on_the_workers_and_give_the_local_result(cluster):
    with get_task_stream(cluster) as stream, parallel_config(backend="dask", client=cluster):
        spread = analyze(booster(), X, Y, **UNHURRIED)
    assert len({task["worker"] for task in stream.data}) == 2
    assert_same(spread, analyze(booster(), X, Y, **UNHURRIED))


def test_an_analysis_survives_the_death_of_a_worker(cluster, tmp_path):
    with a_worker_dies(cluster, tmp_path), parallel_config(backend="dask", client=cluster):
        spread = analyze(booster(), X, Y, **UNHURRIED)
    assert_same(spread, analyze(booster(), X, Y, **UNHURRIED))


def test_backfill_runs_on_the_workers_and_survives_the_death_of_one(cluster, store, tmp_path):
    models = [booster(trees=trees) for trees in (5, 6, 7)]
    logged = [log(model) for model in models]
    command = ["backfill", "--experiment=test", "--time-limit=none", *data_options(tmp_path)]
    command += ["--dask-scheduler", cluster.scheduler.address]
    with a_worker_dies(cluster, tmp_path):
        assert as_json(*command)["counts"]["complete"] == 3
    for model, one in zip(models, logged, strict=True):
        assert_same(load_analysis(one.model_uri), analyze(model, X, Y, **UNHURRIED))
    assert as_json(*command)["counts"]["already complete"] == 3


def test_a_scheduler_that_is_down_is_named(store, tmp_path, monkeypatch):
    monkeypatch.setattr(backfill, "_CONNECT_SECONDS", 0.2)
    log(booster())
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        options = ["--experiment=test", "--dask-scheduler", address, *data_options(tmp_path)]
        result = shapalign("backfill", *options, exit_code=2)
    assert f"No Dask scheduler answers at '{address}'" in result.stderr
