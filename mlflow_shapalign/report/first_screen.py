"""What the top of the page and the summary picture both say."""

from typing import NamedTuple

from mlflow_shapalign.report import wording
from mlflow_shapalign.report.drawing.labels import labels_of
from mlflow_shapalign.results.analysis import Analysis, Check, Score
from mlflow_shapalign.results.identity import GateOutcome, Identity
from mlflow_shapalign.results.text import number

NOT_COMPARED = "Not compared with another version."
MOST_VERSIONS = 3
_LABEL_LENGTH = 31


class Leader(NamedTuple):
    name: str
    share: float  # of the recommended setting's importance
    direction: str


def feature_labels(analysis: Analysis) -> dict[str, str]:
    """A short label for every feature, the same wherever the page has no room for its name."""
    return labels_of(analysis.importance.index, _LABEL_LENGTH)


def title(analysis: Analysis, identity: Identity) -> str:
    if identity.versions:
        return identity.versions[0]
    model = identity.logged_name or analysis.scope.model
    return f"{model} of run {identity.run_name}" if identity.run_name else model


def origin(identity: Identity) -> str:
    """The run, the logged model and its further versions. Empty for a model that is not logged."""
    others = identity.versions[1:MOST_VERSIONS]
    if rest := identity.versions[MOST_VERSIONS:]:
        others.append(f"{len(rest):,} more")
    parts = [
        identity.run_name and f"Run {identity.run_name} ({(identity.run_id or '')[:8]})",
        identity.logged_name and f"logged as {identity.logged_name}{_short_id(identity.logged_id)}",
        others and f"also {', '.join(others)}",
    ]
    return " · ".join(str(part) for part in parts if part)


def _short_id(model_id: str | None) -> str:
    return f" ({model_id[:10]})" if model_id else ""


def score(analysis: Analysis) -> tuple[str, str]:
    """The score, and what to know about it."""
    found: Score | None = analysis.score
    if found is None:
        stored = "The release that made this analysis stored none."
        return "No score", stored if analysis.schema_version == 1 else "No row was scored."
    interval = found.interval_text + " for this fitted model" * (found.low is not None)
    headline = f"{found.name[:1].upper()}{found.name[1:]} {found.text(found.value)}"
    if found.metric == "neg_mean_squared_error":  # its root is in the target's own unit
        headline += f" (root {number(abs(found.value) ** 0.5)})"
    return (
        headline,
        f"{'Lower' if found.sign < 0 else 'Higher'} is better. "
        f"On {wording.counted(found.rows, 'row')}; {interval}.",
    )


def outcome_title(gate: GateOutcome, identity: Identity) -> str:
    verb = "Undecided against" if gate.outcome == "undecided" else f"{gate.outcome.title()} from"
    whose = f"{gate.candidate}: " * (len(identity.versions) > 1 or len(identity.outcomes) > 1)
    return f"{whose}{verb} {gate.baseline}"


def outcome_tone(gate: GateOutcome, analysis: Analysis) -> str:
    """The outcome's colour. Beside an alert, "unchanged" is not shown as good."""
    if gate.outcome == "unchanged":
        return "plain" if analysis.alerts else "good"
    return "caution" if gate.outcome == "changed" else "unsure"


def checks(analysis: Analysis, identity: Identity) -> list[Check]:
    """The checks to show. After a change, passed ones are left out: they might seem to clear it."""
    changed = any(gate.outcome == "changed" for gate in identity.outcomes)
    return [check for check in analysis.checks if not (changed and check.passed)]


def leaders(analysis: Analysis, top: int) -> list[Leader]:
    values = analysis.importance[analysis.recommendation.perturbation]
    first = values[values > 0].head(top)
    worded = analysis.directions[analysis.directions["brief"] != ""].drop_duplicates("feature")
    several = len(analysis.scope.outputs) > 1
    words = {
        row.feature: f"{row.output}: " * several + str(row.brief) for row in worded.itertuples()
    }
    return [
        Leader(str(name), value / values.sum(), words.get(name, ""))
        for name, value in first.items()
    ]


def leaders_note(analysis: Analysis) -> str:
    if analysis.directions.empty:
        return "Share of mean |SHAP|."
    return f"Share of mean |SHAP|, and how {wording.explained(analysis)} responds."


def advice(analysis: Analysis) -> str:
    return f"Use {analysis.recommendation.perturbation} SHAP on {analysis.recommendation.rows_text}"
