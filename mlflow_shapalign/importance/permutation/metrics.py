"""What permutation importance scores."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from mlflow_shapalign.data import Floats, Indices
from mlflow_shapalign.importance.compiled import CompiledModel
from mlflow_shapalign.importance.permutation import regression_losses as losses
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.models.checks.other_rows import noise_between_calls
from mlflow_shapalign.models.inputs.labels import Labels
from mlflow_shapalign.models.model import Model
from mlflow_shapalign.settings import metric_name

# Takes responses (rows, ..., outputs) and labels (rows, ..., targets); gives losses (rows, ...).
RowLoss = Callable[[Floats, Floats], Floats]
# Prefixes of the metrics that read only probabilities or scores, never predicted classes.
_OF_SCORES = ("average_precision", "d2_", "neg_brier", "neg_log_loss", "roc_auc", "top_k")
_EPSILON = np.finfo("f8").eps  # where scikit-learn clips probabilities


@dataclass(frozen=True)
class Metric:
    """A metric that is a mean over rows has a `row_loss`. Any other goes through its scorer."""

    name: str
    row_loss: RowLoss | None
    scorer: Any
    scale_noise: Floats | float = 0.0  # of a metric that was fitted to the rows; see RunningMean


def named_metric(model: Model, labels: Labels, metric: str | Callable[..., float]) -> Metric:
    loss = _row_losses(model, labels).get(metric) if isinstance(metric, str) else None
    return Metric(metric_name(metric), loss, metric)


def model_to_score(problem: Problem, metric: Metric) -> CompiledModel:
    """The model, with its own `predict` beside its outputs if the metric may read classes."""
    compiled = problem.compiled
    if not compiled.model.own_classes or problem.offsets is not None:  # `predict` takes no offset
        return compiled
    if isinstance(metric.scorer, str) and metric.scorer.startswith(_OF_SCORES):
        return compiled
    if metric.scorer is None:
        return compiled
    # Raises if a row's class depends on the other rows, as "the riskiest tenth of the batch" does.
    noise_between_calls(compiled.model.own_classes, problem.rows)
    return compiled.with_own_classes()


def over_outputs(loss: losses.Loss, response: Floats, y: Floats) -> Floats:
    """A row's loss, as the mean of its outputs' losses."""
    each = loss(response, y)
    return each[..., 0] if each.shape[-1] == 1 else each.mean(axis=-1)


def responses(model: Model, outputs: Floats) -> Floats:
    if (own := len(model.outputs)) < outputs.shape[-1]:  # the predicted classes follow, as they are
        return np.concatenate([responses(model, outputs[..., :own]), outputs[..., own:]], axis=-1)
    # The kernels add leaves in their own order. Rounding restores a forest's exact ties and zeros.
    return model.respond(outputs if model.task == "regression" else outputs.round(12))


def per_target(model: Model, response: Floats) -> Iterator[Floats]:
    start = 0
    for classes in model.classes:
        width = 1 if len(classes) == 2 else len(classes)
        yield response[..., start : start + width]
        start += width


def predicted_classes(model: Model, response: Floats) -> Indices:
    """(..., targets) class indices. Those of the model's own `predict` follow its outputs."""
    if response.shape[-1] > len(model.outputs):
        return response[..., len(model.outputs) :].astype(int)
    chosen = [
        part[..., 0] > model.threshold if len(classes) == 2 else part.argmax(axis=-1)
        for classes, part in zip(model.classes, per_target(model, response), strict=True)
    ]
    return np.stack(chosen, axis=-1).astype(int)


def _row_losses(model: Model, labels: Labels) -> dict[str, RowLoss]:
    """The scikit-learn metrics that are means over rows, and fit this model."""
    found: dict[str, losses.Loss] = {}
    if model.classes and model.has_probabilities:
        found["neg_log_loss"] = partial(_log_loss, model)
        if model.task == "binary":
            found["neg_brier_score"] = losses.squared_error
    if model.classes:
        found["accuracy"] = partial(_miss, model)
    else:
        found["neg_mean_squared_error"] = losses.squared_error
        found["neg_mean_absolute_error"] = losses.absolute_error
        if (variance := _label_variance(labels)).all():
            found["r2"] = partial(_unexplained_share, variance)
    return {name: partial(over_outputs, loss) for name, loss in found.items()}


def _miss(model: Model, response: Floats, y: Floats) -> Floats:
    return (predicted_classes(model, response) != y).any(axis=-1, keepdims=True) * 1.0


def _log_loss(model: Model, response: Floats, y: Floats) -> Floats:
    likelihoods = [
        np.abs(part - (1 - y[..., target, None]))
        if len(model.classes[target]) == 2
        else np.take_along_axis(part, y[..., target, None].astype(int), axis=-1)
        for target, part in enumerate(per_target(model, response))
    ]
    likelihood = np.concatenate(likelihoods, axis=-1).clip(_EPSILON, 1 - _EPSILON)
    return np.negative(np.log(likelihood, out=likelihood), out=likelihood)


def _unexplained_share(variance: Floats, response: Floats, y: Floats) -> Floats:
    return np.square(response - y) / variance


def _label_variance(labels: Labels) -> Floats:
    known = ~np.isnan(labels.values).any(axis=1)
    y, weights = labels.values[known], labels.weights[known] / (labels.weights[known].sum() or 1)
    return weights @ np.square(y - weights @ y)
