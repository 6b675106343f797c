"""An analysis leaves the user's process as it was, and works on either side of a fork."""

import os
import random
import sqlite3
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import lightgbm
import numpy as np
import pytest
import sklearn
from joblib import parallel_config
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import r2_score
from threadpoolctl import threadpool_info, threadpool_limits

import mlflow_shapalign as shapalign
from tests.cases import independent_features

X, Y = independent_features(0, rows=60, columns=5)
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="the system cannot fork")

IN_A_CHILD = """
import os, signal, threading, time
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import mlflow_shapalign as shapalign

X = np.random.default_rng(0).normal(size=(1100, 3))
y = X[:, 0]

def in_a_child(work):
    if not (child := os.fork()):
        signal.alarm(120)
        work()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0, work.__name__
"""
OPENMP = """
import catboost, lightgbm, xgboost
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor

def train():
    models = [
        HistGradientBoostingRegressor(max_iter=3),
        RandomForestRegressor(3, max_depth=3, n_jobs=2),
        lightgbm.LGBMRegressor(n_estimators=3, n_jobs=2, verbose=-1),
        xgboost.XGBRegressor(n_estimators=3, n_jobs=2),
    ]
    return [model.fit(X, y) for model in models]

def analyse():
    for model in models:
        assert shapalign.analyze(model, X[:99], y[:99]).scope.exact
        shapalign.explain(lambda rows: model.predict(rows) ** 2, X[:9], background=X[:9])

with ThreadPoolExecutor(1) as pool:  # so that this thread has not used OpenMP yet
    models = pool.submit(train).result()
cat = catboost.CatBoostRegressor(3, thread_count=2, verbose=0, allow_writing_files=False)
models.append(cat.fit(X, y))
analyse()
in_a_child(train)
train()
in_a_child(analyse)
"""
LOCKS = """
from numba.core.compiler_lock import global_compiler_lock
from mlflow_shapalign.importance.batching import ProgressBar
from mlflow_shapalign.kernels import compiling
from mlflow_shapalign.models.safe_call import ONE_AT_A_TIME

def hold():
    with lock:
        held.set()
        time.sleep(0.2)

def take():
    with lock:
        pass

for lock in (global_compiler_lock, ProgressBar.get_lock(), ONE_AT_A_TIME):
    held = threading.Event()
    threading.Thread(target=hold).start()
    held.wait()
    in_a_child(take)
"""


def run(script, folder=None):
    threads = {"OMP_NUM_THREADS": "2", "OMP_THREAD_LIMIT": "2", "OMP_WAIT_POLICY": "passive"}
    command = [sys.executable, "-c", script]
    subprocess.run(command, env=os.environ | threads, cwd=folder, check=True, timeout=300)


@needs_fork
@pytest.mark.parametrize("script", [OPENMP, LOCKS], ids=["OpenMP", "locks"])
def test_neither_side_of_a_fork_hangs(script):
    run(IN_A_CHILD + script)


def test_a_model_may_import_the_module_that_is_analysing_it(tmp_path):
    (tmp_path / "training.py").write_text(
        "import numpy, mlflow_shapalign\n"
        "def predict(rows):\n"
        "    import training\n"
        "    return rows[:, 0]\n"
        "mlflow_shapalign.explain(predict, numpy.eye(3))\n"
    )
    run("import training", tmp_path)


def test_a_model_that_is_tied_to_the_callers_thread_works():
    database = sqlite3.connect(":memory:")
    found = shapalign.analyze(lambda X: X.x1 * database.execute("select 2").fetchone()[0], X, Y)
    database.close()
    assert found.importance.index[0] == "x1"


def test_the_model_runs_with_the_callers_settings():
    def settings():
        openmp = [one["num_threads"] for one in threadpool_info() if one["user_api"] == "openmp"]
        return sklearn.get_config()["working_memory"], *openmp

    seen = set()
    with sklearn.config_context(working_memory=7), threadpool_limits(3, "openmp"):
        shapalign.explain(lambda rows: seen.add(settings()) or rows.x0, X[:2])
        assert seen == {settings()}


def test_lightgbm_trains_on_with_as_many_threads():
    booster = lightgbm.LGBMRegressor(n_estimators=2, n_jobs=1, verbose=-1).fit(X, Y).booster_
    threads = getattr(lightgbm.basic._LIB, "OMP_NUM_THREADS", None) or pytest.skip("not exported")
    booster.predict(X[:1], num_threads=3)  # sets the count, as training does
    shapalign.analyze(booster, X, Y)
    assert threads() == 3


def draws():
    return np.random.random(), random.random()  # noqa: NPY002


def random_model(rows):
    return rows.x0 + sum(draws()) / 1000


@pytest.mark.parametrize(
    "call",
    [
        lambda: shapalign.analyze(random_model, X, Y),
        lambda: shapalign.explain(random_model, X[:3]),
        lambda: shapalign.permutation_importance(
            lambda rows: rows.x0,
            X,
            Y,
            metric=lambda model, X, y: r2_score(y, model.predict(X)) + 0 * sum(draws()),
            n_repeats=1,
        ),
    ],
)
def test_the_global_random_state_is_as_it_was(call):
    def after(work):
        np.random.seed(0)  # noqa: NPY002
        random.seed(0)
        work()
        return draws()

    assert after(call) == after(lambda: None)


def test_another_threads_draws_are_not_repeated():
    drawn, done = [], threading.Event()

    def train():
        while not done.wait(0.0002):
            drawn.extend(draws())

    thread = threading.Thread(target=train)
    thread.start()
    shapalign.analyze(lambda rows: rows.x0, X, Y)
    done.set()
    thread.join()
    drawn.extend(draws())
    assert len(set(drawn)) == len(drawn)


def test_only_the_models_own_warnings_are_silenced():
    def noisy(rows):
        warnings.warn("the model's", stacklevel=1)
        other.submit(warnings.warn, "the user's").result()
        return rows.x0

    with ThreadPoolExecutor(1) as other, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        other.submit(int).result()
        shapalign.analyze(lambda rows: rows.x0, X, Y)  # its imports may add filters
        before, environment = list(warnings.filters), dict(os.environ)
        shapalign.analyze(noisy, X, Y)
        assert (warnings.filters, dict(os.environ)) == (before, environment)
    assert {str(warning.message) for warning in caught} == {"the user's"}


def test_a_models_own_warning_filters_are_undone(monkeypatch):
    # Other tests may have left threads.
    monkeypatch.setattr(threading, "enumerate", lambda: [threading.current_thread()])
    shapalign.analyze(lambda rows: warnings.filterwarnings("ignore", "mine") or rows.x0, X, Y)
    with pytest.raises(UserWarning):
        warnings.warn("mine", stacklevel=1)


@needs_fork
@pytest.mark.filterwarnings("ignore:.*is multi-threaded:DeprecationWarning")
def test_the_multiprocessing_backend_takes_closures():
    forest = RandomForestClassifier(2, random_state=0)
    for model in (CalibratedClassifierCV(forest, cv=2).fit(X, Y > 0), lambda rows: rows.x0 > 0):
        local = shapalign.permutation_importance(model, X, Y > 0)
        with parallel_config("multiprocessing", n_jobs=2):
            assert shapalign.permutation_importance(model, X, Y > 0).equals(local)
