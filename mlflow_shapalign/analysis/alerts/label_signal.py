"""Any model's labels as numbers that its outputs should rise with."""

import numpy as np

from mlflow_shapalign.data import Floats
from mlflow_shapalign.importance.permutation.concordance import risk_sign
from mlflow_shapalign.models.model import Model


def label_signal(model: Model, y: Floats) -> Floats:
    """(rows, outputs): a number as it is, or 1 where the row has the output's class."""
    if model.loss.is_survival:
        return risk_sign(model) * _log_rank_scores(y[:, 0])[:, None]
    if not model.classes:
        return y
    indicators = [
        y[:, target, None] == np.arange(len(known) == 2, len(known))
        for target, known in enumerate(model.classes)
    ]
    return np.hstack(indicators).astype("f8")


def _log_rank_scores(signed_times: Floats) -> Floats:
    """1 for an event, minus the Nelson-Aalen hazard up to the row's time: high for early events."""
    _, step, leaving = np.unique(np.abs(signed_times), return_inverse=True, return_counts=True)
    happened = signed_times > 0
    at_risk = leaving[::-1].cumsum()[::-1]
    return happened - (np.bincount(step, happened) / at_risk).cumsum()[step]
