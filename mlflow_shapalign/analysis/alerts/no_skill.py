"""Whether the predictions go with the labels at all.

The test is on ranks: Mann and Whitney's for classes, and Spearman's for numbers. Unlike a test on
the loss, it finds the skill in rare events, and in a model that is badly calibrated.
"""

import numpy as np
from scipy.stats import rankdata

from mlflow_shapalign.analysis.alerts.label_signal import label_signal
from mlflow_shapalign.data import Floats
from mlflow_shapalign.importance.permutation.metrics import responses
from mlflow_shapalign.importance.permutation.predictions import Predictions
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.results.analysis import Alert

_SKILL_Z = 2.33  # one-sided, at 1%


def no_skill(problem: Problem, predictions: Predictions) -> Alert | None:
    z = _rank_test(problem, predictions)
    if z > _SKILL_Z:
        return None
    if z < -_SKILL_Z:
        text = (
            "The model does worse than chance on these rows: its predictions fall where the "
            "labels rise. Check whether the labels were inverted, in training or here."
        )
    else:
        text = (
            f"The model shows no skill: on these {len(predictions.rows):,} labelled rows, its "
            "predictions cannot be told from chance. Check that the labels match the rows."
        )
    return Alert(kind="no_skill", features=[], text=text)


def _rank_test(problem: Problem, predictions: Predictions) -> float:
    """The z score of the rank covariance between predictions and labels, over all outputs."""
    model = problem.model
    predicted = _centred_ranks(responses(model, predictions.outputs))
    observed = _centred_ranks(label_signal(model, predictions.y))
    if problem.offsets is not None:  # what the offset alone predicts is not the model's skill
        offset = _centred_ranks(problem.offsets[predictions.rows, None])
        predicted, observed = (_residuals(ranks, offset) for ranks in (predicted, observed))
    products = (predicted * observed).sum(axis=1)
    # The variance of their sum if the labels were randomly permuted.
    variance = np.sum((predicted.T @ predicted) * (observed.T @ observed)) / (len(products) - 1)
    if variance < 1e-9:
        return 0.0
    if problem.clusters is not None:
        centred = products - products.mean()
        by_bucket = np.bincount(problem.resampling.bucket_of(predictions.positions), centred)
        variance *= max(1.0, np.square(by_bucket).sum() / (np.square(centred).sum() or 1))
    return float(products.sum() / np.sqrt(variance))


def _centred_ranks(values: Floats) -> Floats:
    return rankdata(values, axis=0) - (len(values) + 1) / 2


def _residuals(columns: Floats, regressor: Floats) -> Floats:
    return columns - regressor * (regressor.T @ columns) / (np.square(regressor).sum() or 1)
