"""Inputs beyond what the model saw in training, where trees cannot extrapolate."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from mlflow_shapalign.analysis.alerts.context import AlertContext
from mlflow_shapalign.analysis.ranking.sample_size import FEWEST_ROWS
from mlflow_shapalign.data import Table
from mlflow_shapalign.data.numeric import as_numbers
from mlflow_shapalign.errors import listed
from mlflow_shapalign.results.analysis import Alert
from mlflow_shapalign.results.names import INTERVENTIONAL, PATH_DEPENDENT

_MOST_ROWS = 5000
_LEAST_SHARE = 0.03
_OUTSIDE = 0.2  # the share of the rows, beyond that expected of any new rows
_LEAST_SHARE_BY_TREES = 0.05
_COLLAPSED = 0.1  # a lower ratio of interventional to path-dependent importance is suspect


def out_of_range(context: AlertContext) -> Iterator[Alert]:
    problem = context.problem
    if len(problem.rows) < FEWEST_ROWS:
        return
    if problem.background is not None and len(problem.background) >= FEWEST_ROWS:
        outside = _outside_the_background(context, problem.background)
        features = list(outside.index)
        evidence = (
            f"in up to {outside.max():.0%} of the rows, the values lie outside the background's"
        )
    else:
        features = _beyond_the_splits(context)
        evidence = "nearly all rows lie on the same side of the trees' splits"
    if features:
        text = (
            f"Inputs are outside the training range in {listed(features)}: {evidence}. The model "
            "has learnt nothing there. Check for other units or codes, or a date that has moved on."
        )
        yield Alert(kind="out_of_range", features=features, text=text)


def _outside_the_background(context: AlertContext, background: Table) -> pd.Series:
    """The share of rows outside the background's range or categories, where that is large."""
    problem, leading = context.problem, list(context.shares.index[context.shares >= _LEAST_SHARE])
    if not leading:
        return pd.Series(dtype=float)
    rows = problem.rows.take(problem.resampling.order[:_MOST_ROWS]).select(leading)
    known = background.sample(_MOST_ROWS, np.random.default_rng(0)).select(leading)
    values, categorical = as_numbers(rows.followed_by(known).frame())
    outside = {}
    for name, column, is_category in zip(leading, values.T, categorical, strict=True):
        new, old = column[: len(rows)], column[len(rows) :]
        if not len(old := old[~np.isnan(old)]):
            continue
        if is_category:
            # Good-Turing: the chance of an unseen category is the share of those seen once.
            expected = (np.unique(old, return_counts=True)[1] == 1).sum() / len(old)
            share = (~np.isin(new, old) & ~np.isnan(new)).mean()
        else:
            expected, share = 4 / len(old), ((new < old.min()) | (new > old.max())).mean()
        if share >= _OUTSIDE + expected:
            outside[name] = share
    return pd.Series(outside, dtype=float)


def _beyond_the_splits(context: AlertContext) -> list[str]:
    """Features with path-dependent importance (from training covers), but little interventional."""
    importance = context.importance
    by_trees = importance[PATH_DEPENDENT]
    if context.problem.background is not None or len(context.values) < FEWEST_ROWS:
        return []
    matters = by_trees >= _LEAST_SHARE_BY_TREES * by_trees.sum()
    collapsed = importance[INTERVENTIONAL] < _COLLAPSED * by_trees
    varies = ~importance.index.isin(context.grouping.sample.constant)
    return list(importance.index[matters & collapsed & varies])
