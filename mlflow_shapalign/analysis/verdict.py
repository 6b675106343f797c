"""Which setting to use, and why."""

import numpy as np
import pandas as pd

from mlflow_shapalign.analysis.agreement import Evidence
from mlflow_shapalign.analysis.sample_size import rows_needed, sufficient_size
from mlflow_shapalign.analysis.study import Study
from mlflow_shapalign.data import Floats
from mlflow_shapalign.importance.permutation.metrics import choose_metric, default_metric, responses
from mlflow_shapalign.importance.permutation.scoring import Permuted
from mlflow_shapalign.importance.resampling import interval
from mlflow_shapalign.models.inputs.labels import Labels
from mlflow_shapalign.models.model import Model
from mlflow_shapalign.results.analysis import Recommendation
from mlflow_shapalign.results.names import Perturbation, Verdict

_FEWEST_LABELS = 30
_SKILL_Z = 2.33  # one model in a hundred that was fitted to noise passes
_MISMATCHES = 10
_SETTLED_WIDTH = 0.05  # of agreement: a difference known this closely is too small to matter


def doubt_about(permuted: Permuted | None, study: Study) -> str | None:
    """Why PFI cannot serve as the benchmark, as a clause. None where it can."""
    model, labels = study.checked.model, study.hold_out.labels
    if labels and not study.metric:
        return "a ranker needs a metric that knows its query groups"
    scored = len(permuted.scored) if permuted else 0
    if permuted is None or labels is None or scored < _FEWEST_LABELS:
        return f"only {scored} labelled rows were scored, and it needs {_FEWEST_LABELS}"
    if not _has_skill(permuted, model, labels):
        return "the model scores no better on these rows than with their labels mixed up"
    if not any((interval(tally.replicates())[0] > 0).any() for tally in permuted.tallies):
        return "no feature's importance stands out from zero on these rows"
    return None


def _has_skill(permuted: Permuted, model: Model, labels: Labels) -> bool:
    """Whether the model does worse with all features shuffled at once.

    Beating the best constant would ask too much: an overconfident model can still rank features.
    """
    row_loss = choose_metric(model, labels, default_metric(model)).row_loss
    assert row_loss

    def loss(response: Floats, y: Floats) -> Floats:
        # Bounded for classes, or one of a forest's zero probabilities would drown the rest.
        found = row_loss(response, y)
        return -np.expm1(-found) if model.classes else found

    y, weights = labels.values[permuted.scored], labels.weights[permuted.scored]
    response = responses(model, permuted.outputs)
    own = weights * loss(response, y)
    # Each row's share of the change, once as the label and once as the prediction.
    shares = np.zeros(len(y))
    for shift in range(1, _MISMATCHES + 1):
        change = weights * loss(np.roll(response, shift, axis=0), y) - own
        shares += (change + np.roll(change, -shift)) / _MISMATCHES
    return bool(shares.mean() / 2 > _SKILL_Z * shares.std() / np.sqrt(len(y)))


def recommend(evidence: Evidence, curves: pd.DataFrame, doubt: str | None) -> Recommendation:
    perturbation, verdict, reason = decide(evidence, doubt)
    size = sufficient_size(curves, perturbation)
    return Recommendation(
        perturbation=perturbation,
        verdict=verdict,
        reason=reason,
        doubt=doubt,
        sample_size=size,
        rows_needed=None if size else rows_needed(evidence, perturbation),
    )


def is_settled(evidence: Evidence, doubt: str | None) -> bool:
    """Whether more rows could hardly change the verdict."""
    low, high = evidence.agreement.difference_low, evidence.agreement.difference_high
    if doubt or low is None or high is None:
        return True
    return low > 0 or high < 0 or max(-low, high) <= _SETTLED_WIDTH


def decide(evidence: Evidence, doubt: str | None) -> tuple[Perturbation, Verdict, str]:
    if "tree_path_dependent" not in evidence.estimates:
        reason = (
            "Path-dependent SHAP needs trees over these columns, "
            "so interventional is the only setting for this model."
        )
        return "interventional", "interventional_only", reason
    found = evidence.agreement
    if doubt or found.difference_low is None or found.difference_high is None:
        reason = (
            f"Permutation importance cannot rank the features ({doubt}), so path-dependent SHAP "
            "is only the default that needs no background, with no evidence that it is better."
        )
        return "tree_path_dependent", "inconclusive", reason
    interventional, by_path = f"{found.interventional:.0%}", f"{found.tree_path_dependent:.0%}"
    if found.difference_low > 0:
        reason = (
            "Interventional SHAP agrees with permutation importance more than path-dependent SHAP "
            f"does ({interventional} against {by_path}), by more than noise."
        )
        return "interventional", "interventional_better", reason
    if found.difference_high < 0:
        reason = (
            "Path-dependent SHAP agrees with permutation importance more than interventional SHAP "
            f"does ({by_path} against {interventional}), by more than noise."
        )
        return "tree_path_dependent", "path_dependent_better", reason
    reason = (
        f"Path-dependent and interventional SHAP agree with permutation importance alike within "
        f"noise ({by_path} and {interventional}), and path-dependent needs no background."
    )
    return "tree_path_dependent", "no_difference", reason
