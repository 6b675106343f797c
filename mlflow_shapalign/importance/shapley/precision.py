"""How many walks a row needs, measured on a few rows."""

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
FOR_MEANS = Precision(0.15, 4, 24)


def with_enough_walks(sampler: Sampler, explainer: Explainer, precision: Precision) -> Sampler:
    """Measure the error of the fewest walks, with a new explainer. It falls with their root."""
    problem, size, fewest = sampler.problem, len(sampler.background), precision.fewest_pairs
    if not problem.compiled.exact:  # a black box's walks cost too much to add more
        return sampler
    order = random_order(len(problem.rows), problem.settings.random_state)
    rows, positions = problem.rows.take(np.resize(order, REPEATED_ROWS)), np.arange(REPEATED_ROWS)
    sample = replace(sampler, pairs=fewest).sample(rows, positions)
    explainer.explain(RowBlock(rows), positions, sample)
    # The error of a few rows varies more around its mean, so they get up to four times the walks.
    margin = np.sqrt(max(1, REPEATED_ROWS / len(problem.rows)))
    needed = margin * fewest * (explainer.sampling_error / precision.error) ** 2
    pairs = int(np.clip(needed, fewest, precision.most_pairs))
    # Walking from every background row equally often leaves only the noise of the orders.
    return replace(sampler, pairs=pairs if 2 * pairs < size else size * -(-pairs // size))
