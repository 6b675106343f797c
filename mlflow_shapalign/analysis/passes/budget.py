"""How the time limit is shared out."""

from mlflow_shapalign.importance.prepare import Problem

PREDICTION_SHARE = 0.1  # for the unshuffled predictions
PERMUTATION_SHARE = 0.35  # SHAP gets the rest
# Seconds kept back for the statistics after the passes.
_BASE_RESERVE = 0.08
_RESERVE_PER_FEATURE = 1e-4
_RESERVE_PER_USED_FEATURE = 9e-4


def deadline(problem: Problem, share: float = 1.0) -> float:
    """The clock time at which this share of the time left for the passes is used up."""
    reserve = (
        _BASE_RESERVE
        + _RESERVE_PER_FEATURE * len(problem.features)
        + _RESERVE_PER_USED_FEATURE * len(problem.compiled.used_features)
    )
    return problem.stopwatch.deadline(share, reserve)
