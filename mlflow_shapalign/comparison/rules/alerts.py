"""The candidate's analysis has an alert that the baseline's has not."""

from mlflow_shapalign.comparison.evidence import Evidence
from mlflow_shapalign.comparison.rules.result import RuleResult
from mlflow_shapalign.results.analysis import Alert


def new_alert(evidence: Evidence) -> RuleResult:
    """Accepting a feature does not accept an alert about it: a new feature may well be a leak."""
    known = evidence.baseline.alerts
    found = [
        new for new in evidence.candidate.alerts if not any(_covers(old, new) for old in known)
    ]
    if not found:
        kept = bool(evidence.candidate.alerts)
        return RuleResult(
            False, "The baseline had the same alerts." if kept else "There is no alert."
        )
    features = tuple(dict.fromkeys(name for alert in found for name in alert.features))
    text = " ".join(f"New alert: {alert.text}" for alert in found)
    return RuleResult(True, text, features, {"alerts": len(found)})


def _covers(old: Alert, new: Alert) -> bool:
    return old.kind == new.kind and set(new.features) <= set(old.features)
