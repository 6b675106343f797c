"""The status tags of a run, a logged model and its registered versions."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from mlflow import MlflowClient
from mlflow.entities import RunTag
from mlflow.exceptions import MlflowException

from mlflow_shapalign.errors import CellError, ShapAlignError, UnsupportedModelError
from mlflow_shapalign.tracking.registry.uris import Target

PERTURBATION = "shapalign_perturbation"
VERDICT = "shapalign_verdict"
ANALYSIS = "shapalign_analysis"
REASON = "shapalign_reason"
STATUS = "shapalign_status"
NAMES = (PERTURBATION, VERDICT, ANALYSIS, REASON, STATUS)  # in the order written

# What a killed process or a lost server leaves behind.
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
class Tagged:
    """A run, a logged model or a version. It knows its tags, so it writes only what changes."""

    tags: dict[str, str]
    set_tags: Callable[[dict[str, str]], object]
    delete_tag: Callable[[str], object]

    @classmethod
    def run(cls, client: MlflowClient, run: Any) -> Self:
        def set_tags(tags: dict[str, str]) -> None:
            batch = [RunTag(*tag) for tag in tags.items()]
            client.log_batch(run.info.run_id, tags=batch, synchronous=True)

        return cls(own(run.data.tags), set_tags, partial(client.delete_tag, run.info.run_id))

    @classmethod
    def model(cls, client: MlflowClient, model: Any) -> Self:
        return cls(
            own(model.tags),
            partial(client.set_logged_model_tags, model.model_id),
            partial(client.delete_logged_model_tag, model.model_id),
        )

    @classmethod
    def version(cls, client: MlflowClient, version: Any) -> Self:
        address = version.name, str(version.version)

        def set_tags(tags: dict[str, str]) -> None:
            for name, value in tags.items():
                client.set_model_version_tag(*address, name, value)

        return cls(own(version.tags), set_tags, partial(client.delete_model_version_tag, *address))

    @property
    def is_complete(self) -> bool:
        return self.tags.get(STATUS) == "complete"

    def write(self, tags: Mapping[str, str]) -> None:
        """Replace the status tags. `complete` is the first thing to go and the last to come."""
        changed = {name: value for name, value in own(tags).items() if self.tags.get(name) != value}
        stale = [name for name in self.tags if name not in tags]
        if changed and self.is_complete:
            self.set_tags(changed)
            changed = {}
        for name in stale:
            self.delete_tag(name)
        if changed:
            self.set_tags(changed)
        self.tags = own(tags)


def own(tags: Mapping[str, str]) -> dict[str, str]:
    """The status tags among these."""
    return {name: tags[name] for name in NAMES if name in tags}


def versions_of(target: Target, client: MlflowClient) -> list[Tagged]:
    """The registered versions of a model."""
    source = f"models:/{target.model_id}"
    try:
        found = client.search_model_versions(f"source_path = '{source}'") if target.model_id else []
    except MlflowException as error:
        if error.error_code not in _NO_REGISTRY_SEARCH:
            raise
        found = []
    versions = {(version.name, str(version.version)): version for version in found}
    if target.registered_name and target.version:
        address = target.registered_name, target.version
        versions[address] = versions.get(address) or client.get_model_version(*address)
    return [Tagged.version(client, version) for version in versions.values()]


def of_error(error: BaseException) -> dict[str, str]:
    """The tags of an analysis that this error ended."""
    status = "skipped" if isinstance(error, UnsupportedModelError) else "failed"
    reason = reason_for(error)
    if isinstance(error, CellError):
        reason = error.without_values(reason)
    return {REASON: reason, STATUS: status}


def reason_for(error: BaseException) -> str:
    """One line that others may read: later lines tend to quote data, and URLs hold passwords."""
    line = str(error).strip().partition("\n")[0]
    if not isinstance(error, ShapAlignError):
        line = f"{type(error).__name__}: {line}".removesuffix(": ")
    return without_password(line)[:_REASON_LENGTH]


def without_password(text: str) -> str:
    return re.sub(r"://[^/\s]*@", "://", text)
