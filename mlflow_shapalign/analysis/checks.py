"""The checks on a report's first screen: can the ranking be trusted?"""

from mlflow_shapalign.errors import listed
from mlflow_shapalign.results.analysis import Agreement, Alert, Check, Recommendation, Scope
from mlflow_shapalign.results.names import ALERT_LABELS
from mlflow_shapalign.results.text import counted

# PFI backs a ranking whose agreement with it is close to PFI's agreement with its own resamples.
FAR_BELOW = 0.15
_CONFIRMING_SHARE = 0.8


def checks(
    alerts: list[Alert],
    advice: Recommendation,
    agreement: Agreement,
    scope: Scope,
    features: int,
) -> list[Check]:
    found = [
        _no_alerts(alerts, advice, scope),
        _backed_by_pfi(advice, agreement, features),
        _enough_rows(advice, agreement.top_k, scope),
        _exact_values(scope),
    ]
    if scope.cut_short and scope.stopped != "time_limit":
        found.append(_failed("Some parts were cut", f"{scope.cut_text} Raise time_limit."))
    # Beside an alert, passed checks are dropped, so that they do not seem to vouch for the model.
    return [check for check in found if not (alerts and check.passed)]


def _no_alerts(alerts: list[Alert], advice: Recommendation, scope: Scope) -> Check:
    if alerts:
        kinds = dict.fromkeys(ALERT_LABELS.get(alert.kind, alert.kind) for alert in alerts)
        return _failed(counted(len(alerts), "alert"), f"{'; '.join(kinds)}.")
    if not scope.alerts_checked:
        return _failed(
            "Not fully checked", "These rows and labels allow no test of skill or leaks."
        )
    detail = "It beats chance, and no leak or ID was found."
    # Only trees remember their training rows.
    if advice.verdict == "interventional_only" and scope.background_source != "given":
        detail += " Give a background to have the rows checked too."
    return _passed("No alert", detail)


def _passed(title: str, detail: str) -> Check:
    return Check(passed=True, title=title, detail=detail)


def _failed(title: str, detail: str) -> Check:
    return Check(passed=False, title=title, detail=detail)


def _backed_by_pfi(advice: Recommendation, agreement: Agreement, features: int) -> Check:
    shap, own = getattr(agreement, advice.perturbation), agreement.permutation
    if own is None:
        return _failed("Not checked against PFI", f"PFI did not run: {advice.doubt}.")
    if advice.doubt:
        return _failed("PFI cannot confirm it", f"It cannot rank: {advice.doubt}.")
    if features == 1:
        return _passed("Only one feature", "There is no order to disagree about.")
    detail = (
        f"{shap:.0%} agreement, averaged over the top 1 to {agreement.top_k}. "
        f"PFI with itself has {own:.0%}."
    )
    if shap >= max(own - FAR_BELOW, _CONFIRMING_SHARE * own):
        return _passed("PFI backs the ranking", detail)
    return _failed("PFI ranks differently", detail)


def _enough_rows(advice: Recommendation, top_k: int, scope: Scope) -> Check:
    explained = counted(scope.rows_explained, "row")
    if scope.stopped == "time_limit":
        detail = f"It explained {explained} of {scope.rows_available:,}. {scope.cut_text}"
        return _failed("Cut short by the time limit", f"{detail} Raise time_limit.")
    if advice.sample_size:
        sample = counted(advice.sample_size, "row")
        detail = f"A fresh sample of {sample} finds nearly the same top {top_k}."
        return _passed("Enough rows", detail)
    if advice.tied:
        detail = (
            f"{listed(advice.tied, 4)} are too close to order on {explained}, so any of them may "
            f"be in the top {top_k}. Treat them as equal, unless you can add many more rows."
        )
        return _failed(f"A tie at rank {top_k}", detail)
    return _failed("More rows needed", f"With {explained}, the top {top_k} has not settled.")


def _exact_values(scope: Scope) -> Check:
    if scope.exact:
        return _passed("Exact SHAP values", "Computed, not estimated by sampling.")
    error = f"A row's values are off by about {scope.sampling_error or 0:.1%}, and means by less."
    return _failed("Estimated SHAP values", error)
