"""Owen values, against our own plain values and shap's two explainers for groups."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import shap
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import pdist
from sklearn.base import is_classifier

import mlflow_shapalign as shapalign
from projects.benchmarks.cells import RANDOM, explain_rows, race
from projects.benchmarks.contenders import our_shap
from projects.benchmarks.timing import timed
from projects.benchmarks.workloads import BLOCK, HEADLINE, toy, workload

_BACKGROUND_ROWS = 100


def _groups(X: pd.DataFrame) -> dict[str, list[str]]:
    return {f"from {at}": list(X.columns[at : at + BLOCK]) for at in range(0, X.shape[1], BLOCK)}


def _margin(model: Any, X: pd.DataFrame) -> Callable[..., Any]:
    options = {"raw_score": True} if is_classifier(model) else {}
    return lambda rows: model.predict(pd.DataFrame(rows, columns=X.columns), **options)


def _ours(model: Any, X: pd.DataFrame, background: pd.DataFrame) -> Any:
    options: dict[str, Any] = {"groups": _groups(X), "owen": True, "n_jobs": 1}
    return shapalign.explain(model, X, background=background, **options).values


def _with_partition(model: Any, X: pd.DataFrame, background: pd.DataFrame) -> Any:
    """It needs a binary tree over the groups, and stops at 500 coalitions, so it only estimates."""
    block = np.arange(X.shape[1])[:, None] // BLOCK
    tree = linkage(1 + pdist(block, "hamming"), "complete")
    masker = shap.maskers.Partition(background, len(background), clustering=tree)
    return shap.PartitionExplainer(_margin(model, X), masker)(X, silent=True).values


def _with_coalition(model: Any, X: pd.DataFrame, background: pd.DataFrame) -> Any:
    masker = shap.maskers.Partition(background, len(background))
    masker.feature_names = list(X)
    explainer = shap.CoalitionExplainer(_margin(model, X), masker, partition_tree=_groups(X))
    return explainer(X, silent=True).values


_PEERS = {"PartitionExplainer": _with_partition, "CoalitionExplainer": _with_coalition}


def against_peers() -> Iterator[dict[str, Any]]:
    small = toy()
    for tool in (_ours, *_PEERS.values()):  # a first call may compile
        tool(small.model, small.X[:1], small.train[:10])
    for name in HEADLINE:
        work = workload(name)
        background = work.train[:_BACKGROUND_ROWS]
        ours = timed(partial(_ours, work.model, work.X, background))
        plain = timed(partial(our_shap, work.model, work.X, background))
        peers = {
            peer: partial(explain_rows, tool, work, background) for peer, tool in _PEERS.items()
        }
        row = {"workload": name, "over plain": ours.seconds / plain.seconds}
        row |= race(ours, peers, [1, 4, 16, 64, len(work.X)], RANDOM)
        print(f"{name}, Owen values: {row.pop('remarks')}", file=sys.stderr)
        yield row | {"ratio": row.get("seconds", np.nan) / ours.seconds}
