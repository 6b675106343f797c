"""The run, the versions and the outcomes that a stored report shows. They follow the tags."""

import logging
import posixpath
from collections.abc import Iterator, Mapping
from typing import Any

from mlflow import MlflowClient

from mlflow_shapalign.errors import describe
from mlflow_shapalign.results.identity import GateOutcome, Identity
from mlflow_shapalign.tracking.lookup.paths import RunFolder
from mlflow_shapalign.tracking.lookup.uris import ModelRef
from mlflow_shapalign.tracking.storage import artifacts, outcome_tags, tags

logger = logging.getLogger("mlflow.shapalign")


def before_comparison(ref: ModelRef, client: MlflowClient) -> Identity:
    """The identity for a new analysis. It has no outcomes, as analysing withdraws them."""
    run = client.get_run(ref.run_id) if ref.run_id else None
    return _identity(ref, run, tags.registered(ref, client), [])


def update_report(ref: ModelRef, folder: RunFolder, client: MlflowClient) -> None:
    """Make the page and the summary picture say what the tags say. The gate does not need them."""
    try:
        run = client.get_run(folder.run_id)
        versions = [*tags.registered(ref, client), *tags.analysed_in(folder.uri, client)]
        tagged = run.data.tags.get(tags.ANALYSIS)  # absent while an analysis is being replaced
        describes_run = tagged == folder.uri if tagged else folder.is_root
        # A copy of a version comes with its original's outcome, which is not its own.
        holders = [
            version.tags
            for version in _newest_first(versions)
            if version.tags.get(outcome_tags.CANDIDATE) == _uri(version)
        ]
        if ref.model_id:
            holders.append(client.get_logged_model(ref.model_id).tags)
        elif describes_run:
            holders.append(run.data.tags)
        outcomes = {gate.page: gate for held in holders for gate in _outcome(held, folder)}
        identity = _identity(ref, run, versions, list(outcomes.values()))
        artifacts.update_identity(client, run, folder, identity, describes_run=describes_run)
    except Exception as error:
        logger.warning(
            "Could not update the report of %s, so trust its tags over it. %s",
            ref.uri,
            describe(error),
        )
        logger.debug("Traceback:", exc_info=True)


def _identity(
    ref: ModelRef, run: Any, versions: list[Any], outcomes: list[GateOutcome]
) -> Identity:
    names = (_spoken(_uri(version)) for version in _newest_first(versions))
    is_model = ref.uri != f"runs:/{ref.run_id}"
    return Identity(
        run_name=run.info.run_name if run else None,
        run_id=run.info.run_id if run else None,
        logged_name=ref.name if is_model else None,
        logged_id=ref.model_id,
        versions=list(dict.fromkeys(names)),
        outcomes=outcomes,
    )


def _outcome(held: Mapping[str, str], folder: RunFolder) -> Iterator[GateOutcome]:
    """The outcome in these tags, unless there is none or it was withdrawn."""
    uri, start = held.get(outcome_tags.COMPARISON, ""), f"runs:/{folder.run_id}/"
    outcome = outcome_tags.OUTCOME_OF_VALUE.get(held.get(outcome_tags.CHANGED, ""))
    if outcome and uri.startswith(start):
        page = posixpath.join(posixpath.dirname(uri.removeprefix(start)), "comparison.html")
        yield GateOutcome(
            outcome=outcome,
            candidate=_spoken(held.get(outcome_tags.CANDIDATE, "this model")),
            baseline=_spoken(held.get(outcome_tags.BASELINE, "its baseline")),
            summary=held.get(outcome_tags.GATE, ""),
            page=page,
            link=posixpath.relpath(f"/{page}", f"/{folder.path}"),
        )


def _newest_first(versions: list[Any]) -> list[Any]:
    return sorted(versions, key=lambda version: -version.creation_timestamp)


def _uri(version: Any) -> str:
    return f"models:/{version.name}/{version.version}"


def _spoken(uri: str) -> str:
    """Such as "churn version 3" for models:/churn/3. Any other URI stays as it is."""
    name, _, version = uri.removeprefix("models:/").rpartition("/")
    return f"{name} version {version}" if uri.startswith("models:/") and name else uri
