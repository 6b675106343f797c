"""The status tags of a run, a logged model and its registered versions.

No tag is ever deleted, as that needs MANAGE on a server with logins. A stale one is emptied.
"""

import logging
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import RunTag
from mlflow.exceptions import MlflowException

from mlflow_shapalign.errors import ShapAlignError, UnsupportedModelError, describe, storable
from mlflow_shapalign.results.analysis import Analysis
from mlflow_shapalign.tracking.compat.internals import registry_uri, set_model_tags, set_version_tag
from mlflow_shapalign.tracking.compat.stores import keeps_version_tags
from mlflow_shapalign.tracking.compat.transport import is_refusal, retry_conflict, unless_missing
from mlflow_shapalign.tracking.lookup.paths import ANALYSIS_TAG, MODEL_TAG, STATUS_TAG, RunFolder
from mlflow_shapalign.tracking.lookup.uris import version_uri
from mlflow_shapalign.tracking.storage import outcome_tags

logger = logging.getLogger("mlflow.shapalign")

PERTURBATION = "shapalign_perturbation"
VERDICT = "shapalign_verdict"
ALERTS = "shapalign_alerts"
DOUBT = "shapalign_doubt"
TOP_FEATURE = "shapalign_top_feature"
SCORE_METRIC = "shapalign_score_metric"
MODEL = MODEL_TAG  # only on a run
ANALYSIS = ANALYSIS_TAG
REVISION = "shapalign_revision"
REASON = "shapalign_reason"
STATUS = STATUS_TAG
# In the order written.
NAMES = (
    *(PERTURBATION, VERDICT, ALERTS, DOUBT, TOP_FEATURE, SCORE_METRIC),
    *(MODEL, ANALYSIS, REVISION, REASON, STATUS),
)

_LONGEST_NAME = 200


class TagHolder(ABC):
    """A run, a logged model or a version. It knows its tags, so it writes only what changes."""

    def __init__(self, client: MlflowClient, tags: Mapping[str, str]) -> None:
        self.client, self.tags = client, dict(tags)

    @property
    def has_outcome(self) -> bool:
        return outcome_tags.has_outcome(self.tags)

    def write(self, status: Mapping[str, str], outcome: Mapping[str, str]) -> None:
        """Replace the status tags and the outcome's tags. An empty mapping replaces nothing."""
        new = {}
        if status:
            names = [name for name in NAMES if name in status or self.tags.get(name)]
            new = {name: status.get(name, "") for name in names}
        if outcome:
            new |= outcome_tags.replacing(self.tags, outcome)
        self.update(new)

    def update(self, tags: Mapping[str, str]) -> None:
        if changed := {name: value for name, value in tags.items() if self.tags.get(name) != value}:
            self._send(changed)
            self.tags |= changed

    def withdraw_outcome(self, why: str) -> None:
        """Turn the outcome of a comparison, if there is one, to unknown."""
        if self.has_outcome:
            self.write({}, outcome_tags.undecided(why))

    @abstractmethod
    def reload(self) -> None:
        """Read the tags again, as another writer may have changed them."""

    @abstractmethod
    def _send(self, tags: dict[str, str]) -> None: ...


class RunTags(TagHolder):
    def __init__(self, client: MlflowClient, run: Any) -> None:
        super().__init__(client, run.data.tags)
        self.run_id = run.info.run_id

    def reload(self) -> None:
        self.tags = dict(self.client.get_run(self.run_id).data.tags)

    def _send(self, tags: dict[str, str]) -> None:
        batch = [RunTag(*tag) for tag in tags.items()]
        self.client.log_batch(self.run_id, tags=batch, synchronous=True)


class ModelTags(TagHolder):
    def __init__(self, client: MlflowClient, model_id: str, tags: Mapping[str, str]) -> None:
        super().__init__(client, tags)
        self.model_id = model_id

    def reload(self) -> None:
        self.tags = dict(self.client.get_logged_model(self.model_id).tags)

    def _send(self, tags: dict[str, str]) -> None:
        retry_conflict(set_model_tags, self.client, self.model_id, tags)


class VersionTags(TagHolder):
    """A version, with the client of its registry. Each of its tags takes a request."""

    def __init__(self, client: MlflowClient, version: Any) -> None:
        super().__init__(client, version.tags)
        self.entity, self.uri = version, version_uri(version)
        self.key = registry_uri(client), self.uri
        self._is_writable = keeps_version_tags(client)

    def reload(self) -> None:
        address = self.entity.name, str(self.entity.version)
        if version := unless_missing(self.client.get_model_version, *address):
            self.tags = dict(version.tags)

    def _send(self, tags: dict[str, str]) -> None:
        try:
            for tag in tags.items() if self._is_writable else ():
                retry_conflict(set_version_tag, self.client, self.entity, *tag)
        except MlflowException as error:
            if not is_refusal(error):
                raise
            self._is_writable = False
            logger.warning(
                "Could not tag %s, so its tags may be out of date. %s", self.uri, describe(error)
            )


def status_tags(tags: Mapping[str, str]) -> dict[str, str]:
    """The status tags among these, without the emptied ones."""
    return {name: tags[name] for name in NAMES if tags.get(name)}


def locate(tags: Mapping[str, str]) -> RunFolder | None:
    """The folder of the analysis with these tags, if it is complete."""
    return RunFolder.parse(tags.get(ANALYSIS, "")) if tags.get(STATUS) == "complete" else None


def revision_in(tags: Mapping[str, str]) -> RunFolder | None:
    """The folder to read the analysis from. Releases before 0.3 wrote no revisions."""
    folder, revision = locate(tags), RunFolder.parse(tags.get(REVISION, ""))
    return revision if folder and revision and revision.is_revision_of(folder) else folder


def of_analysis(analysis: Analysis, folder: RunFolder, revision: RunFolder) -> dict[str, str]:
    advice, kinds = analysis.recommendation, dict.fromkeys(alert.kind for alert in analysis.alerts)
    importance = analysis.importance[advice.perturbation]
    return {
        PERTURBATION: advice.perturbation,
        VERDICT: advice.verdict,
        ALERTS: ",".join(kinds) or ("none" if analysis.scope.alerts_checked else "unchecked"),
        **({DOUBT: advice.doubt[: outcome_tags.LONGEST]} if advice.doubt else {}),
        TOP_FEATURE: importance.index[0][:_LONGEST_NAME] if importance.iloc[0] > 0 else "none",
        SCORE_METRIC: analysis.score.metric[:_LONGEST_NAME] if analysis.score else "none",
        ANALYSIS: folder.uri,
        REVISION: revision.uri,
        STATUS: "complete",
    }


def of_error(error: BaseException) -> dict[str, str]:
    """The tags of an analysis that this error ended."""
    status = "skipped" if isinstance(error, UnsupportedModelError) else "failed"
    reason = storable(error)
    if isinstance(error, Exception) and not isinstance(error, ShapAlignError):
        reason = f"The analysis raised {reason}. For its message, run: shapalign analyze"
    return {REASON: reason[: outcome_tags.LONGEST], STATUS: status}
