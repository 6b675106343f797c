"""The tags that give the outcome of a model's latest comparison."""

import json
from collections.abc import Iterable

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

OUTCOME_OF_VALUE: dict[str, Outcome] = {
    "false": "unchanged",
    "true": "changed",
    "unknown": "undecided",
}
_VALUE_OF_OUTCOME = {outcome: value for value, outcome in OUTCOME_OF_VALUE.items()}
_FEATURES_TAGGED = 10
_LONGEST = 1_000


def of_comparison(comparison: Comparison, uri: str) -> dict[str, str]:
    """`CHANGED` is written last, so it never stands beside the tags of another comparison."""
    return {
        BASELINE: comparison.baseline_name,
        CANDIDATE: comparison.candidate_name,
        MOVERS: _as_json(comparison.movers.index),
        SUSPECTS: _as_json(comparison.suspects),
        COMPARISON: uri,
        GATE: comparison.summary[:_LONGEST],
        CHANGED: _VALUE_OF_OUTCOME[comparison.outcome],
    }


def undecided(why: str, *, over_outcome: bool) -> dict[str, str]:
    """Tags for "unknown". Old ones are overwritten, as deleting may need more permissions."""
    blanks = dict.fromkeys((BASELINE, CANDIDATE, COMPARISON), "none") | {
        MOVERS: "[]",
        SUSPECTS: "[]",
    }
    return {CHANGED: "unknown", GATE: why[:_LONGEST]} | (blanks if over_outcome else {})


def _as_json(features: Iterable[str]) -> str:
    names = [name[:200] for name in list(features)[:_FEATURES_TAGGED]]
    return json.dumps(names, ensure_ascii=False)
