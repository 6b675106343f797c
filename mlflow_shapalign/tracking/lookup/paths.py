"""Which folder of a run holds a model's results.

The first analysed model gets `shapalign/`, and each further one `shapalign/NAME-ID/`. One run tag
for each model records its folder.
"""

import re
from dataclasses import dataclass
from typing import Any, Self

from mlflow import MlflowClient
from mlflow.entities import RunTag

ROOT = "shapalign"
ANALYSIS_FILE = "analysis.json"
ANALYSIS_TAG = "shapalign_analysis"

_FOLDER_TAG = "shapalign_folder_"  # followed by the model's key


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


def assign_folder(client: MlflowClient, run: Any, key: str, name: str) -> RunFolder:
    """The model's folder in this run, which is chosen and recorded on the first call."""
    if folder := folder_of(run, key):
        return folder
    run_id = run.info.run_id

    def record(path: str) -> RunFolder:
        client.log_batch(run_id, tags=[RunTag(_FOLDER_TAG + key, path)], synchronous=True)
        return RunFolder(run_id, path)

    # The path is also a part of metric keys, which allow few characters.
    folder = record(f"{ROOT}/{re.sub(r'[^A-Za-z0-9_-]+', '_', name)[:40]}-{key[-8:]}")
    # Each writer sets its tag before it looks for others, so two never both find themselves alone.
    is_alone = _folders(client.get_run(run_id)).keys() == {key}
    return record(ROOT) if is_alone else folder


def folder_of(run: Any, key: str) -> RunFolder | None:
    """The folder that this model already has in the run."""
    return _folders(run).get(key)


def main_model_key(run: Any) -> str | None:
    """The key of the model that the run's tags describe.

    That is the model in `shapalign/`, unless its results were never completed and another's were.
    """
    folders = _folders(run)
    tagged = (key for key, one in folders.items() if one.uri == run.data.tags.get(ANALYSIS_TAG))
    in_root = (key for key, one in folders.items() if one.is_root)
    return next(tagged, None) or next(in_root, None)


def may_tag_run(run: Any, key: str) -> bool:
    """Whether the run's tags describe this model, or no other model yet."""
    return main_model_key(run) in (key, None)


def _folders(run: Any) -> dict[str, RunFolder]:
    return {
        tag.removeprefix(_FOLDER_TAG): RunFolder(run.info.run_id, path)
        for tag, path in run.data.tags.items()
        # An earlier release could leave other text in this tag when it was killed.
        if tag.startswith(_FOLDER_TAG) and path.startswith(ROOT)
    }
