"""The candidate is worse on its hold-out."""

from mlflow_shapalign.comparison.evidence import Evidence
from mlflow_shapalign.comparison.rules.result import RuleResult
from mlflow_shapalign.comparison.score_change import ScoreChange

# Retraining on a resample of a small table can cost over 10% of the loss with nothing wrong.
DEFAULT_TOLERANCE = 0.2
_ERRORS = 3.0  # standard errors
_HALF_INTERVAL = 1.96


def score_fell(evidence: Evidence) -> RuleResult:
    if evidence.score is None:
        return RuleResult(None, _why_not_scored(evidence))
    rows = "a larger hold-out" if evidence.same_rows else "one hold-out (eval_data or --data)"
    return judge_score(evidence.score, evidence.score_tolerance, f"Compare both models on {rows}.")


def judge_score(score: ScoreChange, given: float | None, remedy: str) -> RuleResult:
    """`given` is the user's tolerance. `remedy` says what to do if the rows are too few for it."""
    tolerance = DEFAULT_TOLERANCE if given is None else given
    margin = _HALF_INTERVAL * score.error
    figures = {"baseline": score.old.value, "candidate": score.new.value, "fall": score.fall}
    figures |= {"low": score.fall - margin, "high": score.fall + margin, "tolerance": tolerance}
    said, limit = f"The {score}.", f"the tolerance of {100 * tolerance:g}%"
    if score.is_beyond(tolerance, _ERRORS):
        return RuleResult(True, f"{said} That is over {limit}.", figures=figures)
    if score.fall > tolerance:
        unsure = f"{said} That is over {limit}, but these rows cannot tell it from noise."
        if given is None:
            return RuleResult(False, unsure, figures=figures)
        return RuleResult(None, f"{unsure} {remedy}", figures=figures)
    if score.fall > margin:
        said += f" The fall is real, but within {limit}."
    if score.fall + margin > tolerance:
        said += f" These rows cannot rule out a fall of {score.fall + margin:.0%}."
    return RuleResult(False, said, figures=figures)


def _why_not_scored(evidence: Evidence) -> str:
    old, new = evidence.baseline.score, evidence.candidate.score
    if old and new:
        return (
            f"The baseline is scored by {old.name} and the candidate by {new.name}, so their "
            "scores cannot be compared. Compare both afresh (eval_data or --data) with one metric."
        )
    lacking = "The candidate has no" if old else "The baseline has no" if new else "Neither has a"
    return (
        f"{lacking} score, so quality was not checked. Analyse with labels, and name a metric "
        "if the model has no default one."
    )
