"""The tags that give the outcome of a model's latest comparison."""

import json
from collections.abc import Iterable, Mapping

from mlflow_shapalign.results.comparison import Comparison
from mlflow_shapalign.results.names import Outcome

BASELINE = "shapalign_baseline"
CANDIDATE = "shapalign_candidate"
MOVERS = "shapalign_movers"
SUSPECTS = "shapalign_suspects"
COMPARISON = "shapalign_comparison"
GATE = "shapalign_gate"
CHANGED = "shapalign_changed"

ANALYSED_AGAIN = "The model was analysed again after its last comparison. Compare it again."
NOT_ANALYSED = "This version's model has no analysis. Run shapalign analyze, then compare it."
LONGEST = 1_000  # Databricks takes no longer value

OUTCOME_OF_VALUE: dict[str, Outcome] = {
    "false": "unchanged",
    "true": "changed",
    "unknown": "undecided",
}
_VALUE_OF_OUTCOME = {outcome: value for value, outcome in OUTCOME_OF_VALUE.items()}
_FEATURES_TAGGED = 10
_BLANKS = {BASELINE: "none", CANDIDATE: "none", COMPARISON: "none", MOVERS: "[]", SUSPECTS: "[]"}


def of_comparison(comparison: Comparison, uri: str) -> dict[str, str]:
    """`CHANGED` is written last, so it never stands beside the tags of another comparison."""
    return {
        BASELINE: comparison.baseline_name,
        CANDIDATE: comparison.candidate_name,
        MOVERS: _as_json(comparison.movers.index),
        SUSPECTS: _as_json(comparison.suspects),
        COMPARISON: uri,
        GATE: comparison.summary[:LONGEST],
        CHANGED: _VALUE_OF_OUTCOME[comparison.outcome],
    }


def undecided(why: str) -> dict[str, str]:
    """`CHANGED` is written first, so a fault midway leaves no pass behind."""
    return {CHANGED: "unknown", GATE: why[:LONGEST]}


def has_outcome(tags: Mapping[str, str]) -> bool:
    """Whether these tags come from a comparison."""
    return tags.get(COMPARISON, "none") != "none" or tags.get(CHANGED, "unknown") != "unknown"


def replacing(old: Mapping[str, str], outcome: Mapping[str, str]) -> dict[str, str]:
    """The outcome's tags, and blanks for those that only the old one had."""
    return {**outcome, **{name: _BLANKS[name] for name in _BLANKS if name in old.keys() - outcome}}


def _as_json(features: Iterable[str]) -> str:
    names = [name[:200] for name in list(features)[:_FEATURES_TAGGED]]
    while len(text := json.dumps(names, ensure_ascii=False)) > LONGEST:
        names.pop()
    return text
