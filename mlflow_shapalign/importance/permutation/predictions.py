"""The model's outputs on the labelled rows as they are, with no shuffle."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from mlflow_shapalign import deadlines
from mlflow_shapalign.data import Floats, Indices
from mlflow_shapalign.importance.batching import BLOCK_CELLS, FIRST_ROWS, BatchScheduler
from mlflow_shapalign.importance.compiled import RowBlock
from mlflow_shapalign.importance.permutation.metrics import responses
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.models.links import IDENTITY
from mlflow_shapalign.models.model import Model

_MOST_BLOCK_ROWS = 4096
_LOG_LINK_LOSSES = ("poisson", "gamma", "tweedie")


@dataclass(frozen=True)
class Predictions:
    positions: Indices  # in `Resampling.order`
    rows: Indices  # the same rows, numbered as in X
    outputs: Floats  # (rows, outputs) on the explained scale, with the offset
    y: Floats  # (rows, targets)
    weights: Floats

    def only(self, kept: Indices) -> "Predictions":
        return Predictions(*(part[kept] for part in vars(self).values()))


def predict_labelled(problem: Problem, deadline: float, most: int | None) -> Predictions:
    """Predict the first `most` labelled rows, or as many as time allows."""
    assert problem.labels
    compiled, positions = problem.compiled, problem.labelled_positions[:most]
    rows, parts = problem.resampling.order[positions], []
    largest = min(_MOST_BLOCK_ROWS, BLOCK_CELLS // compiled.width)
    with BatchScheduler("Predicting", len(rows), FIRST_ROWS, largest, deadline) as scheduler:
        for span in scheduler.up_to(len(rows)):
            parts.append(compiled.output(RowBlock(problem.rows.take(rows[span]))))
    if scheduler.done < len(rows):
        deadlines.note_cut("fewer rows for the score and PFI")
    positions, rows, outputs = positions[: scheduler.done], rows[: scheduler.done], np.vstack(parts)
    if problem.offsets is not None:
        outputs = with_offsets(problem.model, outputs, problem.offsets[rows])
    return Predictions(positions, rows, outputs, problem.labels.values[rows], problem.weights[rows])


def responses_of(problem: Problem, rows: Indices, outputs: Floats) -> Floats:
    """The predictions or probabilities of these rows of X, with their offsets."""
    if problem.offsets is not None:
        outputs = with_offsets(problem.model, outputs, problem.offsets[rows])
    return responses(problem.model, outputs)


def with_offsets(model: Model, outputs: Floats, offsets: Floats) -> Floats:
    """Add each row's offset to its outputs (rows, ...), on the scale that the model was fitted on.

    That is the raw margin. A model that is explained after its link has the link undone first.
    """
    offsets = offsets.reshape(-1, *[1] * (outputs.ndim - 1))
    if model.respond is IDENTITY and model.classes and model.has_probabilities:
        return expit(logit(outputs.clip(0, 1)) + offsets)
    if model.respond is IDENTITY and model.loss.name in _LOG_LINK_LOSSES:
        return outputs * np.exp(offsets)
    return outputs + offsets
