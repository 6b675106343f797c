"""Everything that carries one model's tags: the logged model, its run and its versions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from mlflow import MlflowClient

from mlflow_shapalign.tracking.compat.transport import unless_missing
from mlflow_shapalign.tracking.lookup import paths
from mlflow_shapalign.tracking.lookup.uris import ModelRef
from mlflow_shapalign.tracking.lookup.versions import versions_of
from mlflow_shapalign.tracking.storage import outcome_tags, tags
from mlflow_shapalign.tracking.storage.tags import ModelTags, RunTags, TagHolder, VersionTags


@dataclass
class Holders:
    ref: ModelRef
    client: MlflowClient
    model: ModelTags | None  # None if it was deleted, or if MLflow 2 logged it
    run: RunTags | None = None  # only if the run's tags describe this model
    versions: list[VersionTags] = field(default_factory=list)

    @classmethod
    def of(cls, ref: ModelRef, client: MlflowClient) -> Self:
        """Only the logged model, with its tags as they are now."""
        model = ref.model_id and unless_missing(client.get_logged_model, ref.model_id)
        return cls(ref, client, ModelTags(client, model.model_id, model.tags) if model else None)

    def add_versions(self, known: Sequence[VersionTags] = ()) -> None:
        """Add the known versions, which may be in other registries, and search for more."""
        held = self.model.tags if self.model else {}
        found = [VersionTags(self.client, one) for one in versions_of(self.ref, held, self.client)]
        self.versions = list({version.key: version for version in [*found, *known]}.values())

    def add_run(self, status: Mapping[str, str]) -> None:
        """Add the run that holds the model's results, unless its tags describe another model."""
        folder = tags.locate(status)
        if run_id := folder.run_id if folder else self.ref.run_id:
            run = self.client.get_run(run_id)
            if run.info.lifecycle_stage == "active" and (
                run.data.tags.get(tags.ANALYSIS) == folder.uri
                if folder
                else paths.may_tag_run(run, self.ref.key)
            ):
                self.run = RunTags(self.client, run)

    def __iter__(self) -> Iterator[TagHolder]:
        return filter(None, [self.model, self.run, *self.versions])

    def write(
        self, status: Mapping[str, str], outcomes: Mapping[VersionTags, Mapping[str, str]]
    ) -> None:
        """Give each the status, and the versions their outcomes. The last is the model's too."""
        self.write_own(status, [*outcomes.values()][-1] if outcomes else {})
        for version in self.versions:
            self.write_version(version, status, outcomes.get(version, {}))

    def write_version(
        self, version: VersionTags, status: Mapping[str, str], outcome: Mapping[str, str]
    ) -> None:
        # A version is read through its logged model, so it can do without this tag's request.
        copied = {name: status[name] for name in status if name != tags.REVISION or not self.model}
        version.write(copied, outcome)

    def write_own(self, status: Mapping[str, str], outcome: Mapping[str, str]) -> None:
        """Tag the logged model and the run, in one request each."""
        named = {**status, tags.MODEL: self.ref.key} if tags.locate(status) else status
        for holder, own_status in ((self.model, status), (self.run, named)):
            if holder:
                # A new version that cannot be compared leaves the model's last comparison standing.
                is_kept = holder.has_outcome and not outcome_tags.has_outcome(outcome)
                holder.write(own_status, {} if is_kept else outcome)
