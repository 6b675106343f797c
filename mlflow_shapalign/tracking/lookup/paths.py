"""Which folder of a run holds a model's results.

The first analysed model gets `shapalign/`, and each further one `shapalign/NAME-ID/`. Writers that
share a run settle who is first with two run tags, by Lamport's splitter ("A fast mutual exclusion
algorithm", 1987): at most one wins, and none waits.
"""

import re
from dataclasses import dataclass
from typing import Any, Self
from uuid import uuid4

from mlflow import MlflowClient
from mlflow.entities import RunTag

ROOT = "shapalign"
ANALYSIS_FILE = "analysis.json"
ANALYSIS_TAG = "shapalign_analysis"
STATUS_TAG = "shapalign_status"
MODEL_TAG = "shapalign_model"  # the key of the model that the run's tags describe

_CLAIM_TAGS = ("shapalign_claim_1", "shapalign_claim_2")
_FOLDER_TAG = "shapalign_folder_"  # release 0.1.0 wrote one for each model, with its key appended


@dataclass(frozen=True)
class RunFolder:
    """A folder among a run's artifacts."""

    run_id: str
    path: str

    @classmethod
    def parse(cls, uri: str) -> Self | None:
        """The reverse of `uri`."""
        found = re.fullmatch(rf"runs:/([^/]+)/(.+)/{re.escape(ANALYSIS_FILE)}", uri)
        return cls(found[1], found[2]) if found else None

    @property
    def uri(self) -> str:
        """The URI of the folder's `analysis.json`."""
        return f"runs:/{self.run_id}/{self.path}/{ANALYSIS_FILE}"

    @property
    def is_root(self) -> bool:
        return self.path == ROOT

    def new_revision(self) -> "RunFolder":
        """A folder within this one that no other writer uses."""
        return RunFolder(self.run_id, f"{self.path}/revisions/{uuid4().hex[:12]}")

    def is_revision_of(self, folder: "RunFolder") -> bool:
        return self.run_id == folder.run_id and self.path.startswith(f"{folder.path}/revisions/")


def assign_folder(client: MlflowClient, run: Any, key: str, name: str) -> RunFolder:
    """The model's folder in this run. The first model to ask gets the root."""
    run_id, (first, second) = run.info.run_id, _CLAIM_TAGS

    def claim(tag: str) -> Any:
        client.log_batch(run_id, tags=[RunTag(tag, key)], synchronous=True)
        return client.get_run(run_id).data.tags

    is_open = second not in run.data.tags and not _recorded_folders(run)
    if is_open and second not in claim(first) and claim(second)[first] == key:
        return RunFolder(run_id, ROOT)
    return folder_of(run, key, name)


def folder_of(run: Any, key: str, name: str) -> RunFolder:
    """Where this model's files are, if it has any in the run."""
    # The path is also a part of metric keys, which allow few characters.
    own = f"{ROOT}/{re.sub(r'[^A-Za-z0-9_-]+', '_', name)[:40]}-{key[-8:]}"
    return _recorded_folders(run).get(key) or RunFolder(run.info.run_id, own)


def main_model_key(run: Any) -> str | None:
    """The key of the model that the run's tags describe.

    That is the model in `shapalign/`, unless its results were never completed and another's were.
    """
    folders = _recorded_folders(run)
    tagged = (key for key, one in folders.items() if one.uri == run.data.tags.get(ANALYSIS_TAG))
    in_root = (key for key, one in folders.items() if one.is_root)
    return next(tagged, None) or next(in_root, None)


def may_tag_run(run: Any, key: str) -> bool:
    """Whether the run's tags describe this model, or no other model yet."""
    return main_model_key(run) in (key, None)


def _recorded_folders(run: Any) -> dict[str, RunFolder]:
    """The folders that the run's tags give, by the keys of their models."""
    tags, run_id = run.data.tags, run.info.run_id
    found = {
        tag.removeprefix(_FOLDER_TAG): RunFolder(run_id, path)
        for tag, path in tags.items()
        # It holds other text if its writer was killed.
        if tag.startswith(_FOLDER_TAG) and path.startswith(ROOT)
    }
    first, second = map(tags.get, _CLAIM_TAGS)
    if first and first == second:
        found[first] = RunFolder(run_id, ROOT)
    if MODEL_TAG in tags and (described := RunFolder.parse(tags.get(ANALYSIS_TAG, ""))):
        found[tags[MODEL_TAG]] = described
    return found
