"""Run the gate and its rivals on the cases, and count."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

import mlflow_shapalign as shapalign
from projects.gate_study.cases import Case

GATES = ["gate", "ndcg", "loss_5", "loss_20"]
_LEAST_NDCG = 0.9  # SageMaker Clarify's rule
_HARMFUL_RATIO, _HARMFUL_Z = 1.05, 2.0


def judge(baseline: shapalign.Analysis, cases: list[Case]) -> Iterator[dict[str, Any]]:
    """A row per case and hold-out. Each of `GATES` says whether it stopped the candidate."""
    for case in cases:
        is_harmful = case.loss_ratio > _HARMFUL_RATIO and case.z > _HARMFUL_Z
        for rows, candidate in case.candidates.items():
            found = shapalign.compare(baseline, candidate)
            suspect = next(iter(found.suspects), None)
            measured_ratio = candidate.score.value / baseline.score.value
            yield {
                "change": case.change,
                "rows": rows,
                "kind": "retrain"
                if case.is_retrain
                else "harmful"
                if is_harmful
                else "other break",
                "loss_ratio": case.loss_ratio,
                "gate": found.changed,
                "ndcg": found.ndcg < _LEAST_NDCG,
                "loss_5": measured_ratio > 1.05,
                "loss_20": measured_ratio > 1.2,
                "has_culprit": bool(case.culprits),
                "named": suspect in case.culprits,
                "suspect": suspect,
                "rules": " ".join(reason.rule for reason in found.reasons),
            }


def summary(judged: pd.DataFrame) -> pd.DataFrame:
    """How many candidates each gate stopped. The last rows count the right first suspects."""
    harmful, retrains = (judged[judged["kind"] == kind] for kind in ("harmful", "retrain"))
    sets = {
        "harmful breaks": harmful,
        **{f"harmful breaks, {rows} rows": some for rows, some in harmful.groupby("rows")},
        "breaks that double the loss": harmful[harmful["loss_ratio"] >= 2],
        "other breaks": judged[judged["kind"] == "other break"],
        "plain retrains": retrains,
        **{f"plain retrains, {rows} rows": some for rows, some in retrains.groupby("rows")},
    }
    counts = [{"cases": name, "of": len(some), **some[GATES].sum()} for name, some in sets.items()]
    of_features = harmful[harmful["has_culprit"]]
    for name, some in (("", of_features), (", if stopped", of_features[of_features["gate"]])):
        cases = f"broken feature named first{name}"
        counts.append({"cases": cases, "of": len(some), "gate": some["named"].sum()})
    return pd.DataFrame(counts).convert_dtypes()


def by_change(judged: pd.DataFrame) -> pd.DataFrame:
    groups = judged.groupby(["kind", "change"])
    return groups[[*GATES, "named"]].sum().assign(of=groups.size()).reset_index()
