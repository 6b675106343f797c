"""How a registered model's scores, importances and verdicts went from version to version."""

from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
from mlflow import MlflowClient

from mlflow_shapalign.comparison.compare import compare
from mlflow_shapalign.errors import ShapAlignError
from mlflow_shapalign.results.analysis import Analysis, Score
from mlflow_shapalign.results.names import Outcome
from mlflow_shapalign.tracking.compat.transport import wrap_store_errors
from mlflow_shapalign.tracking.lookup.search import versions_named
from mlflow_shapalign.tracking.storage import many, tags


@dataclass(frozen=True)
class Entry:
    """One version. Its `outcome` is against the last analysed version before it."""

    version: str
    aliases: list[str]
    status: str
    reason: str | None = None  # why there is no analysis, or why the gate did not pass it
    perturbation: str | None = None
    verdict: str | None = None
    sample_size: int | None = None
    score: Score | None = None  # without its replicates
    outcome: Outcome | None = None
    changed: bool | None = None
    suspects: list[str] = field(default_factory=list)
    movers: list[str] = field(default_factory=list)
    shares: dict[str, float] = field(default_factory=dict)  # of interventional importance


def history(name: str, score_tolerance: float | None = None) -> list[Entry]:
    """Every version of a registered model, oldest first. No model is loaded."""
    client, entries = MlflowClient(), []
    before: Analysis | None = None
    with wrap_store_errors(f"read the versions of {name!r}"):
        aliases = client.get_registered_model(name).aliases
        versions = versions_named(name, client)
        found = many.read_each(many.of_versions(versions, client), Analysis, client)
        for version, (status, analysis) in zip(versions, found, strict=True):
            number = str(version.version)
            entry = Entry(
                number,
                sorted(alias for alias, at in aliases.items() if str(at) == number),
                status.get(tags.STATUS, "not analysed"),
                status.get(tags.REASON),
            )
            entries.append(
                _described(entry, analysis, before, score_tolerance) if analysis else entry
            )
            before = analysis or before
    return entries


def by_version(entries: list[Entry]) -> dict[str, Any]:
    """The analysed versions as rows, as the arguments of `plot_history`."""
    analysed = [entry for entry in entries if entry.verdict]
    versions = pd.Index([entry.version for entry in analysed], name="version")
    return {"shares": pd.DataFrame([entry.shares for entry in analysed], index=versions)} | {
        f"{name}s": pd.Series([getattr(entry, name) for entry in analysed], versions, object)
        for name in ("verdict", "score", "outcome")
    }


def _described(
    entry: Entry, analysis: Analysis, before: Analysis | None, score_tolerance: float | None
) -> Entry:
    advice = analysis.recommendation
    entry = replace(
        entry,
        perturbation=advice.perturbation,
        verdict=advice.verdict,
        sample_size=advice.sample_size,
        score=analysis.score and analysis.score.model_copy(update={"replicates": []}),
        shares=analysis.shares.fillna(0).sort_values(ascending=False).to_dict(),
    )
    if before is None:
        return entry
    try:
        comparison = compare(before, analysis, score_tolerance=score_tolerance)
    except ShapAlignError as error:
        return replace(entry, outcome="undecided", changed=True, reason=str(error))
    return replace(
        entry,
        outcome=comparison.outcome,
        changed=comparison.changed,
        reason=comparison.summary if comparison.changed else None,
        suspects=comparison.suspects,
        movers=list(comparison.movers.index),
    )
