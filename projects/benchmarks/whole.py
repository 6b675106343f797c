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
from typing import Any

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
        job = Path(folder, "job.pickle")
        job.write_bytes(pickle.dumps((work.model, work.X, work.y, work.train)))
        command = [sys.executable, "-m", "projects.benchmarks.hook_cost", str(job)]
        environment = os.environ | {"NUMBA_CACHE_DIR": folder}
        cold, cached = (
            list(
                map(
                    float,
                    subprocess.check_output(command, env=environment).splitlines()[-1].split(),
                )
            )
            for _ in range(2)
        )
    for what, seconds in {
        "analyze": timed(partial(_analyze, work)).seconds,
        "hook, later models of a process": statistics.median(cached[1:]),
        "hook, first model of a process": cached[0],
        "hook, first model, empty numba cache": cold[0],
    }.items():
        yield {"what": what, "ours": seconds, "stock": stock, "ratio": stock / seconds}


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
    for name in ("B", "C", "D", "wide", "black-box"):
        work, row = workload(name), {"workload": name}
        X, y = features(200_000 if name != "wide" else 20_000, work.X.shape[1], seed=1)
        for limit in (2, 10):
            call = partial(
                shapalign.analyze, work.model, X, y, sample_sizes=[len(X)], time_limit=limit
            )
            row[f"seconds under a limit of {limit}"] = timed(call, 1).seconds
        yield row
