"""The predictions as a whole moved. They are probabilities for a classifier, on any library."""

import numpy as np
import pandas as pd

from mlflow_shapalign.comparison.evidence import NOTABLE_COST, Evidence
from mlflow_shapalign.comparison.rules.result import RuleResult
from mlflow_shapalign.results.analysis import Scope
from mlflow_shapalign.results.text import number

_ERRORS = 3.5  # standard errors
# Limits on the ratio of the predictions' standard deviations. More rows or deeper trees raise it,
# and noise in the labels lowers it.
_NARROWER, _WIDER = 0.8, 1.6
_NARROWER_IF_WORSE = 0.87
_NARROWER_IF_OTHER_KIND = 0.7  # a forest's predictions vary less than a booster's
_RESCALED_IN_DRIFT = 2.5


def output_shifted(evidence: Evidence) -> RuleResult:
    old, new = evidence.predictions
    shift, noise = new["mean"] - old["mean"], np.hypot(old["mean_se"], new["mean_se"])
    # Subtracting the labels' shift cancels sampling noise, and any drift of the inputs.
    bias = shift - (new["label_mean"] - old["label_mean"])
    bias_noise = np.hypot(_residual_error(old), _residual_error(new))
    if evidence.same_rows:
        fired = _is_notable(shift, 0 * noise, evidence)
    elif _is_notable(bias, bias_noise, evidence):
        fired, shift = True, bias
    else:
        explained = evidence.relied_on["inputs_drifted"].any() and bias.notna().all()
        fired = _is_notable(shift, noise, evidence) and not explained
    output = shift.abs().idxmax()
    was, now = old.loc[output], new.loc[output]
    text = (
        f"The mean {quantity(evidence.baseline.scope, output)} {from_to(was['mean'], now['mean'])}"
    )
    if not evidence.same_rows and bias.notna().all():
        text += f", and that of the labels {from_to(was['label_mean'], now['label_mean'])}"
    return RuleResult(
        fired, f"{text}.", figures={"baseline": was["mean"], "candidate": now["mean"]}
    )


def output_rescaled(evidence: Evidence) -> RuleResult:
    old, new = evidence.predictions
    before, after = (float(np.linalg.norm(side["spread"])) for side in (old, new))
    narrower, wider = _NARROWER_IF_WORSE if evidence.scores_worse else _NARROWER, _WIDER
    if evidence.baseline.scope.scale != evidence.candidate.scope.scale:
        narrower = _NARROWER_IF_OTHER_KIND
    if evidence.relied_on["inputs_drifted"].any():  # other inputs give another spread
        narrower, wider = 1 / _RESCALED_IN_DRIFT, _RESCALED_IN_DRIFT
    if evidence.accepted and evidence.score and not evidence.scores_worse:
        narrower, wider = 0, np.inf  # a feature that was added or dropped on purpose does that
    noise = np.hypot(old["spread_se"], new["spread_se"]) * (not evidence.same_rows)
    cost = NOTABLE_COST / (8 if evidence.scores_worse else 2)
    fired = not narrower * before <= after <= wider * before and _is_notable(
        new["spread"] - old["spread"], noise, evidence, cost, errors=2.5
    )
    plural = "probabilities" if evidence.baseline.scope.classes else "predictions"
    text = f"The standard deviation of the {plural} {from_to(before, after)}."
    return RuleResult(fired, text, figures={"baseline": before, "candidate": after})


def _is_notable(
    gaps: pd.Series,
    noise: pd.Series,
    evidence: Evidence,
    cost: float = NOTABLE_COST,
    errors: float = _ERRORS,
) -> bool:
    is_large = (gaps**2).sum() >= cost * evidence.residual_variance
    return bool(is_large and (gaps.abs() > errors * noise).any())


def _residual_error(side: pd.DataFrame) -> pd.Series:
    """The standard error of the mean residual, at the predictions' effective sample size."""
    return (side["rms_residual"] * side["mean_se"] / side["spread"]).fillna(side["label_mean_se"])


def quantity(scope: Scope, output: str) -> str:
    if scope.classes:
        return f"probability of {output!r}"
    return "prediction" if len(scope.outputs) == 1 else f"prediction of {output!r}"


def from_to(old: float, new: float) -> str:
    was, now = number(old), number(new)
    return f"is still {was}" if was == now else f"went from {was} to {now}"
