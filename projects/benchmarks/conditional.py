"""Conditional PFI, against hidimstat's CFI. Both are estimates, so they agree only up to noise."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import hidimstat
import numpy as np
import pandas as pd

import mlflow_shapalign as shapalign
from projects.benchmarks.contenders import with_hidimstat
from projects.benchmarks.timing import timed
from projects.benchmarks.workloads import HEADLINE, Workload, toy, workload

_REPEATS = 10


def _ours(work: Workload) -> pd.DataFrame:
    return shapalign.permutation_importance(
        work.model,
        work.X,
        work.y,
        metric=work.metric,
        n_repeats=_REPEATS,
        conditional=True,
        n_jobs=1,
    )


def against_hidimstat() -> Iterator[dict[str, Any]]:
    _ours(toy())  # a first call may compile
    for name in HEADLINE:
        work = workload(name)
        ours = timed(partial(_ours, work))
        theirs = timed(partial(with_hidimstat, work, _REPEATS, hidimstat.CFI))
        table, values = ours.result, np.ravel(theirs.result)
        yield {
            "workload": name,
            "ours": ours.seconds,
            "hidimstat": theirs.seconds,
            "ratio": theirs.seconds / ours.seconds,
            "correlation": np.corrcoef(table["importance"], values)[0, 1],
            "sum, ours over theirs": table["importance"].sum() / values.sum(),
            "inside our intervals": (table["low"].le(values) & table["high"].ge(values)).mean(),
        }
