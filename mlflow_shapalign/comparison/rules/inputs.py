"""A feature's values are not those of before, so its two curves have little to be compared on."""

from mlflow_shapalign.comparison.evidence import Evidence, Finding
from mlflow_shapalign.errors import listed

_MOSTLY = 0.5


def inputs_moved(evidence: Evidence) -> Finding:
    if evidence.same_rows:
        return Finding(False, "")
    distances = evidence.relied_on["input_distance"].sort_values(ascending=False, kind="stable")
    found = tuple(distances.index[distances >= _MOSTLY])
    if not found:
        return Finding(False, "The leading features take mostly the same values in both hold-outs.")
    text = (
        f"The values of {found[0]!r} differ between the two hold-outs in at least "
        f"{distances.iloc[0]:.0%} of the rows."
    )
    if found[0] in evidence.candidate.scope.constant_features:
        text = f"{found[0]!r} has a single value in the candidate's hold-out, but varied before."
    if found[1:]:
        text += f" Likewise {listed(found[1:], 3)}."
    return Finding(True, text, found, {"distance": distances.iloc[0]})
