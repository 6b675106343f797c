"""How many walks a row needs, measured on a few rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mlflow_shapalign.importance.compiled import RowBlock
from mlflow_shapalign.importance.resampling import random_order
from mlflow_shapalign.importance.shapley.explainer import Explainer
from mlflow_shapalign.importance.shapley.sampled.sampler import REPEATED_ROWS, Sampler


class Precision(NamedTuple):
    error: float  # aimed at, as `Explainer.sampling_error`
    fewest_pairs: int  # of walks per row
    most_pairs: int


# The aim leaves room below 5% for the trial's own noise.
FOR_EACH_ROW = Precision(0.035, 32, 4096)
# Noise raises mean |SHAP| by about half of the squared error, so this adds about 1%.
FOR_MEANS = Precision(0.15, 8, 32)
_ROWS_FOR_A_SECOND_TRIAL = 4 * REPEATED_ROWS


def with_enough_walks(
    sampler: Sampler, new_explainer: Callable[[], Explainer], precision: Precision
) -> Sampler:
    """Measure the error of the fewest walks. It falls with the root of their number."""
    problem, size = sampler.problem, len(sampler.background)
    if sampler.is_slow:
        return sampler
    order = random_order(len(problem.rows), problem.settings.random_state)
    rows, positions = problem.rows.take(np.resize(order, REPEATED_ROWS)), np.arange(REPEATED_ROWS)
    # The error of a few rows varies more around its mean, so they get up to four times the walks.
    margin = np.sqrt(max(1, REPEATED_ROWS / len(problem.rows)))

    def needed(tried: int) -> int:
        explainer, sample = new_explainer(), replace(sampler, pairs=tried).sample(rows, positions)
        explainer.explain(RowBlock(rows), positions, sample)
        pairs = margin * tried * (explainer.sampling_error / precision.error) ** 2
        return int(np.clip(pairs, precision.fewest_pairs, precision.most_pairs))

    pairs = needed(precision.fewest_pairs)
    if 2 * pairs < size:
        return replace(sampler, pairs=pairs)
    # Walking from every background row equally often leaves only the noise of the orders.
    if pairs > size > precision.fewest_pairs and len(problem.rows) >= _ROWS_FOR_A_SECOND_TRIAL:
        pairs = needed(size)
    return replace(sampler, pairs=size * -(-pairs // size))
