"""A feature's values differ so much between the hold-outs that its curves barely overlap."""

from mlflow_shapalign.comparison.evidence import Evidence
from mlflow_shapalign.comparison.rules.result import NOT_APPLICABLE, RuleResult, leading, likewise

_MOSTLY = 0.5  # share of the rows


def inputs_moved(evidence: Evidence) -> RuleResult:
    if evidence.same_rows:
        return NOT_APPLICABLE
    distances = evidence.relied_on["input_distance"]
    found = leading(distances[distances >= _MOSTLY])
    if not found:
        return RuleResult(
            False, "The leading features take mostly the same values in both hold-outs."
        )
    text = (
        f"The values of {found[0]!r} differ between the two hold-outs in at least "
        f"{distances.max():.0%} of the rows."
    )
    if found[0] in evidence.candidate.scope.constant_features:
        text = f"{found[0]!r} has a single value in the candidate's hold-out, but varied before."
    return RuleResult(True, text + likewise(found), found, {"distance": distances.max()})
