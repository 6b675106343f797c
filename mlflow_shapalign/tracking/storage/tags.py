"""The status tags of a run, a logged model and its registered versions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from mlflow import MlflowClient
from mlflow.entities import RunTag
from mlflow.exceptions import MlflowException

from mlflow_shapalign.errors import ShapAlignError, UnsupportedModelError, storable
from mlflow_shapalign.tracking.lookup.paths import ANALYSIS_TAG, MODEL_TAG
from mlflow_shapalign.tracking.lookup.uris import ModelRef
from mlflow_shapalign.tracking.storage import outcome_tags

PERTURBATION = "shapalign_perturbation"
VERDICT = "shapalign_verdict"
ALERTS = "shapalign_alerts"
DOUBT = "shapalign_doubt"
TOP_FEATURE = "shapalign_top_feature"
SCORE_METRIC = "shapalign_score_metric"
MODEL = MODEL_TAG  # only on a run
ANALYSIS = ANALYSIS_TAG
REASON = "shapalign_reason"
STATUS = "shapalign_status"
# In the order written.
NAMES = (
    *(PERTURBATION, VERDICT, ALERTS, DOUBT, TOP_FEATURE, SCORE_METRIC),
    *(MODEL, ANALYSIS, REASON, STATUS),
)

# Set before the files are written, so that a killed process or a lost server leaves it behind.
UNFINISHED = {
    REASON: "The results were not written in full. Run the analysis again.",
    STATUS: "failed",
}

_REASON_LENGTH = 1_000
_NO_REGISTRY_SEARCH = (
    "ENDPOINT_NOT_FOUND",
    "FEATURE_DISABLED",
    "INVALID_PARAMETER_VALUE",
    "PERMISSION_DENIED",
)


@dataclass
class TagHolder:
    """A run, a logged model or a version. It knows its tags, so it writes only what changes."""

    tags: dict[str, str]
    set_tags: Callable[[dict[str, str]], object]
    delete_tag: Callable[[str], object]
    has_outcome: bool = False  # of a comparison

    @classmethod
    def _of(cls, tags: Mapping[str, str], set_tags: Any, delete_tag: Any) -> Self:
        has_outcome = tags.get(outcome_tags.COMPARISON, "none") != "none"
        has_outcome |= tags.get(outcome_tags.CHANGED, "unknown") != "unknown"
        return cls(status_tags(tags), set_tags, delete_tag, has_outcome)

    @classmethod
    def run(cls, client: MlflowClient, run: Any) -> Self:
        def set_tags(tags: dict[str, str]) -> None:
            batch = [RunTag(*tag) for tag in tags.items()]
            client.log_batch(run.info.run_id, tags=batch, synchronous=True)

        return cls._of(run.data.tags, set_tags, partial(client.delete_tag, run.info.run_id))

    @classmethod
    def model(cls, client: MlflowClient, model: Any) -> Self:
        return cls._of(
            model.tags,
            partial(client.set_logged_model_tags, model.model_id),
            partial(client.delete_logged_model_tag, model.model_id),
        )

    @classmethod
    def version(cls, client: MlflowClient, version: Any) -> Self:
        address = version.name, str(version.version)

        def set_tags(tags: dict[str, str]) -> None:
            for name, value in tags.items():
                client.set_model_version_tag(*address, name, value)

        return cls._of(version.tags, set_tags, partial(client.delete_model_version_tag, *address))

    @property
    def is_complete(self) -> bool:
        return self.tags.get(STATUS) == "complete"

    def write(self, tags: Mapping[str, str]) -> None:
        """Replace the status tags, in an order that never shows `complete` beside stale tags."""
        changed = {
            name: value for name, value in status_tags(tags).items() if self.tags.get(name) != value
        }
        stale = [name for name in self.tags if name not in tags]
        if changed or stale:
            self.withdraw_outcome(outcome_tags.ANALYSED_AGAIN)
        if changed and self.is_complete:
            self.set_tags(changed)
            changed = {}
        for name in stale:
            self._delete(name)
        if changed:
            self.set_tags(changed)
        self.tags = status_tags(tags)

    def withdraw_outcome(self, why: str) -> None:
        """Turn the outcome of a comparison, if there is one, to unknown."""
        if self.has_outcome:
            self.mark_undecided(why)

    def mark_undecided(self, why: str) -> None:
        self.set_tags(outcome_tags.undecided(why, over_outcome=self.has_outcome))
        self.has_outcome = False

    def _delete(self, name: str) -> None:
        try:
            self.delete_tag(name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":  # another writer was faster
                raise


def status_tags(tags: Mapping[str, str]) -> dict[str, str]:
    """The status tags among these."""
    return {name: tags[name] for name in NAMES if name in tags}


def versions_of(ref: ModelRef, client: MlflowClient) -> list[TagHolder]:
    return [TagHolder.version(client, version) for version in registered(ref, client)]


def registered(ref: ModelRef, client: MlflowClient) -> list[Any]:
    """The registered versions of a model."""
    source = f"models:/{ref.model_id}"
    found = _search_versions(f"source_path = '{source}'", client) if ref.model_id else []
    versions = {(version.name, str(version.version)): version for version in found}
    if ref.registered_name and ref.version:
        address = ref.registered_name, ref.version
        versions[address] = versions.get(address) or client.get_model_version(*address)
    return list(versions.values())


def analysed_in(uri: str, client: MlflowClient) -> list[Any]:
    """The versions whose tags point to this `analysis.json`, which copies of a version do too."""
    return _search_versions(f"tags.{ANALYSIS} = '{uri}'", client)


def _search_versions(condition: str, client: MlflowClient) -> list[Any]:
    try:
        return client.search_model_versions(condition)
    except MlflowException as error:
        if error.error_code not in _NO_REGISTRY_SEARCH:
            raise
        return []


def of_error(error: BaseException) -> dict[str, str]:
    """The tags of an analysis that this error ended."""
    status = "skipped" if isinstance(error, UnsupportedModelError) else "failed"
    reason = storable(error)[:_REASON_LENGTH]
    if isinstance(error, Exception) and not isinstance(error, ShapAlignError):
        reason = f"The analysis raised {reason}. For its message, run: shapalign analyze"
    return {REASON: reason, STATUS: status}
