"""The whole analysis against stock tools, on two threads, and at scale."""

import os
import pickle
import statistics
import subprocess
import sys
import tracemalloc
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, sleep
from typing import Any

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.metrics import r2_score
from sklearn.svm import SVC

import mlflow_shapalign as shapalign
from projects.benchmarks.contenders import our_pfi, our_shap, with_shap, with_sklearn
from projects.benchmarks.timing import timed
from projects.benchmarks.workloads import HEADLINE, Workload, features, workload

Row = dict[str, Any]


def _analyze(work: Workload, n_jobs: int = 1) -> Any:
    return shapalign.analyze(work.model, work.X, work.y, background=work.train, n_jobs=n_jobs)


def against_stock() -> Iterator[Row]:
    work = workload("A")
    stock = timed(
        lambda: (
            with_sklearn(work),
            with_shap(work.model, work.X, None),
            with_shap(work.model, work.X, work.train[:100]),
        )
    ).seconds
    with TemporaryDirectory() as folder:
        cold, cached = (_hook_cost(work, folder) for _ in range(2))
    for what, seconds in {
        "analyze": timed(partial(_analyze, work)).seconds,
        "hook, later models of a process": statistics.median(cached[1:]),
        "hook, first model of a process": cached[0],
        "hook, first model, empty caches, no training": cold[0],
    }.items():
        yield {"what": what, "ours": seconds, "stock": stock, "ratio": stock / seconds}


def fresh_container() -> Iterator[Row]:
    """`log_model` after 15 s of training on one thread, with empty caches and then full ones."""
    with TemporaryDirectory() as folder:
        for caches in ("empty", "full"):
            first, *later, slowed = _hook_cost(workload("A"), folder, "15")
            yield {
                "caches": caches,
                "first log_model": first,
                "later ones": statistics.median(later),
                "ratio": first / statistics.median(later),
                "added to training": slowed,
            }


def _hook_cost(work: Workload, folder: str, *arguments: str) -> list[float]:
    """Run `hook_cost` in a new process, with numba's and matplotlib's caches in this folder."""
    job = Path(folder, "job.pickle")
    job.write_bytes(pickle.dumps((work.model, work.X, work.y, work.train)))
    command = [sys.executable, "-m", "projects.benchmarks.hook_cost", str(job), *arguments]
    environment = os.environ | {"NUMBA_CACHE_DIR": folder, "MPLCONFIGDIR": folder}
    printed = subprocess.check_output(command, env=environment)
    return list(map(float, printed.splitlines()[-1].split()))


def two_threads() -> Iterator[Row]:
    for name in HEADLINE:
        work, row = workload(name), {"workload": name}
        calls = {
            "path-dependent": partial(our_shap, work.model, work.X, None),
            "interventional, 1,000": partial(our_shap, work.model, work.X, work.train[:1000]),
            "PFI": partial(our_pfi, work),
            "analyze": partial(_analyze, work),
        }
        for cell, call in calls.items():
            one, two = (timed(partial(call, n_jobs=n_jobs), 5).seconds for n_jobs in (1, 2))
            row[cell] = one / two
        yield row


def at_scale() -> Iterator[Row]:
    """`analyze` over every row, on all cores, with workload B's model."""
    model = workload("B").model
    for rows in (100_000, 1_000_000):
        X, y = features(rows, 100, seed=1)
        tracemalloc.start()
        found = timed(
            partial(shapalign.analyze, model, X, y, sample_sizes=[rows], time_limit=None), 1
        )
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        explained = found.result.scope.rows_explained
        yield {"rows": explained, "seconds": found.seconds, "MB beyond the input": peak / 1e6}


def time_limits() -> Iterator[Row]:
    """Seconds of `analyze` under each limit, and what the longer one cost."""
    for name, (model, X, y, settings) in _slow_cases():
        row = {"workload": name}
        for limit in (2, 10):
            started = perf_counter()
            try:
                scope = shapalign.analyze(
                    model, X, y, sample_sizes=[len(X)], time_limit=limit, **settings
                ).scope
                compiling, left = scope.seconds["compiling"], "; ".join(scope.cut_short)
            except shapalign.LimitError:
                compiling, left = 0.0, "no result"
            row[f"seconds under a limit of {limit}"] = perf_counter() - started - compiling
        yield row | {"the limit left": left}


def _slow_cases() -> Iterator[tuple[str, tuple[Any, Any, Any, dict[str, Any]]]]:
    def slow_scorer(model: Any, X: Any, y: Any) -> float:
        sleep(0.2)
        return r2_score(y, model.predict(X))

    for name in ("B", "C", "D", "wide", "black-box"):
        work = workload(name)
        X, y = features(200_000 if name != "wide" else 20_000, work.X.shape[1], seed=1)
        yield name, (work.model, X, y, {})
    work = workload("C")
    yield "C, a scorer of 0.2 s", (work.model, work.X, work.y, {"metric": slow_scorer})
    X, y = features(3000, 1000, seed=1)
    classes = np.digitize(y, np.quantile(y, [1 / 3, 2 / 3]))
    booster = LGBMClassifier(n_estimators=30, verbose=-1).fit(X[:1000], classes[:1000])
    yield (
        "1,000 features, roc_auc_ovr",
        (booster, X[1000:], classes[1000:], {"metric": "roc_auc_ovr"}),
    )
    X, y = features(2500, 785, seed=1)
    yield "SVC, 785 features", (SVC().fit(X[:1500], y[:1500] > 0), X[1500:], y[1500:] > 0, {})
