"""What permutation importance scores."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlflow_shapalign.data import Floats, Indices
from mlflow_shapalign.errors import SettingsError
from mlflow_shapalign.models.inputs.labels import Labels
from mlflow_shapalign.models.model import Model
from mlflow_shapalign.settings import metric_name

# Takes responses (rows, ..., outputs) and labels (rows, ..., targets); gives losses (rows, ...).
RowLoss = Callable[[Floats, Floats], Floats]
_EPSILON = np.finfo("f8").eps  # where scikit-learn clips probabilities


@dataclass(frozen=True)
class Metric:
    """A metric that is a mean over rows has a `row_loss`. Any other goes through its scorer."""

    name: str
    row_loss: RowLoss | None
    scorer: Any


def choose_metric(
    model: Model, labels: Labels, metric: str | Callable[..., float] | None
) -> Metric:
    if metric is None and model.task == "ranking":
        raise SettingsError(
            "A ranker has no default metric. Pass metric=scorer, where scorer(model, X, y) "
            "scores model.predict(X) within your query groups."
        )
    metric = metric or default_metric(model)
    loss = _row_losses(model, labels).get(metric) if isinstance(metric, str) else None
    return Metric(metric_name(metric), loss, metric)


def default_metric(model: Model) -> str:
    if not model.classes:
        return "neg_mean_squared_error"
    return "neg_log_loss" if model.has_probabilities else "accuracy"


def responses(model: Model, outputs: Floats) -> Floats:
    # The kernels add leaves in their own order. Rounding restores a forest's exact ties and zeros.
    return model.respond(outputs if model.task == "regression" else outputs.round(12))


def per_target(model: Model, response: Floats) -> Iterator[Floats]:
    start = 0
    for classes in model.classes:
        width = 1 if len(classes) == 2 else len(classes)
        yield response[..., start : start + width]
        start += width


def predicted_classes(model: Model, response: Floats) -> Indices:
    """(..., targets) class indices."""
    chosen = [
        part[..., 0] > model.threshold if len(classes) == 2 else part.argmax(axis=-1)
        for classes, part in zip(model.classes, per_target(model, response), strict=True)
    ]
    return np.stack(chosen, axis=-1).astype(int)


def _row_losses(model: Model, labels: Labels) -> dict[str, RowLoss]:
    def over_outputs(losses: Floats) -> Floats:
        return losses[..., 0] if losses.shape[-1] == 1 else losses.mean(axis=-1)

    def squared_error(response: Floats, y: Floats) -> Floats:
        error = response - y
        return over_outputs(np.square(error, out=error))

    def unexplained_share(response: Floats, y: Floats) -> Floats:
        return over_outputs(np.square(response - y) / variance)

    def log_loss(response: Floats, y: Floats) -> Floats:
        likelihoods = [
            np.abs(part - (1 - y[..., target, None]))
            if len(model.classes[target]) == 2
            else np.take_along_axis(part, y[..., target, None].astype(int), axis=-1)
            for target, part in enumerate(per_target(model, response))
        ]
        likelihood = np.concatenate(likelihoods, axis=-1).clip(_EPSILON, 1 - _EPSILON)
        return -over_outputs(np.log(likelihood, out=likelihood))

    if model.classes:
        losses: dict[str, RowLoss] = {
            "accuracy": lambda response, y: (predicted_classes(model, response) != y).any(-1) * 1.0
        }
        if model.has_probabilities:
            losses["neg_log_loss"] = log_loss
        if model.has_probabilities and model.task == "binary":
            losses["neg_brier_score"] = squared_error
        return losses

    known = ~np.isnan(labels.values).any(axis=1)
    y, weights = labels.values[known], labels.weights[known] / (labels.weights[known].sum() or 1)
    variance = weights @ np.square(y - weights @ y)
    return {
        "neg_mean_squared_error": squared_error,
        "neg_mean_absolute_error": lambda response, y: over_outputs(np.abs(response - y)),
        **({"r2": unexplained_share} if variance.all() else {}),
    }
