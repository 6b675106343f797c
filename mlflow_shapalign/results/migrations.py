"""What a result in an earlier format needs in order to open today."""

from typing import Any

from mlflow_shapalign.results.names import PERMUTATION
from mlflow_shapalign.results.text import counted


def migrate(stored: dict[str, Any]) -> dict[str, Any]:
    """Add the fields that the stored format version lacks. No stored value is changed."""
    if stored.get("schema_version") != 1 or "checks" in stored:
        return stored
    try:
        return stored | {"package_version": "0.1.0", "checks": _checks_of_format_1(stored)}
    except (KeyError, TypeError) as error:
        raise ValueError(f"a field of format version 1 is missing or damaged: {error}") from None


def migrate_comparison(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 compared only shares, so its "no change" is too little to pass a candidate."""
    if "outcome" in stored or "changed" not in stored:
        return stored
    if stored["changed"]:
        outcome, rule, text = "changed", "reliance_moved", "Shares of importance moved."
    else:
        outcome, rule = "undecided", "old_analysis"
        text = "Release 0.1 compared only shares of importance. Analyse and compare both again."
    return stored | {"outcome": outcome, "reasons": [{"rule": rule, "text": text}]}


def _checks_of_format_1(stored: dict[str, Any]) -> list[dict[str, Any]]:
    """Format 1 left these to the report. Its rules are frozen here, so its meaning cannot drift."""
    advice, agreement, scope = stored["recommendation"], stored["agreement"], stored["scope"]
    shap, own, top_k = agreement[advice["perturbation"]], agreement[PERMUTATION], agreement["top_k"]
    if not scope["rows_scored"]:
        pfi = False, "Not checked against PFI", "No labelled rows were scored."
    elif len(stored["importance"]["index"]) == 1:
        pfi = True, "Only one feature", "There is no order to disagree about."
    elif advice["doubt"]:
        pfi = False, "PFI cannot confirm it", "PFI could not rank the features."
    else:
        backed = shap >= max(own - 0.15, 0.8 * own)
        title = "PFI backs the ranking" if backed else "PFI ranks differently"
        pfi = backed, title, f"{shap:.0%} agreement. PFI with itself has {own:.0%}."

    explained, size = counted(scope["rows_explained"], "row"), advice["sample_size"]
    if scope["stopped"] == "time_limit":
        rows = False, "Cut short by the time limit", f"It explained {explained}."
    elif size:
        rows = True, "Enough rows", f"A fresh sample of {size:,} finds nearly the same top {top_k}."
    else:
        rows = False, "More rows needed", f"With {explained}, the top {top_k} has not settled."

    if scope["exact"]:
        exact = True, "Exact SHAP values", "Computed, not estimated by sampling."
    else:
        exact = False, "Estimated SHAP values", "The interventional values are approximate."
    return [dict(zip(("passed", "title", "detail"), c, strict=True)) for c in (pfi, rows, exact)]
