"""How the time limit is shared out."""

import numpy as np

from mlflow_shapalign import deadlines
from mlflow_shapalign.analysis.ranking.agreement import Estimate
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.importance.running_mean import RunningMean

# Each is a share of the time that is left when the step starts.
PREDICTION_SHARE = 0.1  # for the unshuffled predictions
PERMUTATION_SHARE = 0.35
DROPPABLE_SHARE = 0.15
WALK_TRIAL_SHARE = 0.1  # for measuring how many walks a row needs
SHAP_SHARE = 0.92  # where interactions follow; otherwise SHAP gets the rest
CONDITIONAL_SHARE = 0.8
# The statistics after the passes take about as long as this many bootstraps of the features.
_BOOTSTRAPS = 28
_TIMED_FEATURES = 256


def deadline(problem: Problem, share: float = 1.0) -> float:
    """The clock time at which this share of the time left for the passes is used up."""
    return problem.stopwatch.deadline(share)


def keep_time_for_statistics(problem: Problem) -> None:
    """Time the bootstrap of a few features, and keep back what all of them will need."""
    features, resampling = len(problem.compiled.used_features), problem.resampling
    if limit := problem.settings.time_limit:
        positions, columns = np.arange(resampling.buckets), min(features + 1, _TIMED_FEATURES)
        values = np.random.default_rng(0).random((len(positions), columns))
        mean = RunningMean(resampling, columns)
        mean.add_rows(positions, values, np.ones(len(positions)))
        times = _BOOTSTRAPS * (features + 1) / columns
        seconds = deadlines.seconds_of(lambda: Estimate(mean, 0.0), enough=limit / 20 / times)
        problem.stopwatch.reserve = times * seconds
