"""The interaction values of all pairs, against every peer that has them."""

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import shap
import shapiq
import xgboost
from woodelf import WoodelfExplainer

import mlflow_shapalign as shapalign
from projects.benchmarks.cells import EXACT, explain_rows, race
from projects.benchmarks.contenders import Background, setting, shapiq_options
from projects.benchmarks.timing import timed
from projects.benchmarks.workloads import toy, workload

_SIZES = [8, 32, 125, 500, 2000]  # rows; slow peers are scaled up to the last


def _ours(model: Any, X: pd.DataFrame, background: Background) -> Any:
    return shapalign.interactions(
        model, X, perturbation=setting(background), background=background, n_jobs=1
    ).values


def _with_xgboost(model: Any, X: pd.DataFrame, background: Background) -> Any:
    if background is not None or not isinstance(model, xgboost.XGBModel):
        raise NotImplementedError
    return model.get_booster().predict(xgboost.DMatrix(X), pred_interactions=True)[:, :-1, :-1]


def _with_shapiq(model: Any, X: pd.DataFrame, background: Background) -> Any:
    explainer = shapiq.TreeExplainer(model, max_order=2, index="SII", **shapiq_options(background))
    matrices = []
    for found in map(explainer.explain, X.to_numpy(float)):
        halves = found.get_n_order_values(2) / 2
        matrices.append(halves + np.diag(found.get_n_order_values(1) - halves.sum(axis=1)))
    return matrices


def _with_woodelf(model: Any, X: pd.DataFrame, background: Background) -> Any:
    return WoodelfExplainer(model, background).shap_interaction_values(X, verbose=False)


def _with_shap(model: Any, X: pd.DataFrame, background: Background) -> Any:
    if background is not None:  # it would return zeros
        raise NotImplementedError
    return shap.TreeExplainer(model).shap_interaction_values(X)


_PEERS: dict[str, Callable[..., Any]] = {
    "library": _with_xgboost,
    "shapiq": _with_shapiq,
    "woodelf": _with_woodelf,
    "shap": _with_shap,
}


def against_peers() -> Iterator[dict[str, Any]]:
    small = toy()
    for background in (None, small.train):
        for tool in (_ours, *_PEERS.values()):
            with suppress(NotImplementedError):  # a first call may compile
                tool(small.model, small.X[:5], background)
    for name in ("A", "B"):
        work = workload(name)
        for background in (None, work.train[:1000]):
            peers = {
                peer: partial(explain_rows, tool, work, background) for peer, tool in _PEERS.items()
            }
            ours = timed(partial(explain_rows, _ours, work, background, _SIZES[-1]))
            row: dict[str, Any] = {"workload": name, "cell": setting(background)}
            # Most of woodelf's time is per leaf, not per row, so it cannot be scaled up.
            row |= race(ours, peers, _SIZES, EXACT, unscaled=["woodelf"])
            print(f"{name}, {row['cell']}: {row.pop('remarks')}", file=sys.stderr)
            yield row | {"ratio": row.get("seconds", np.nan) / ours.seconds}
