"""A model's batches: each in a folder beside its analysis, and as one step of a few metrics."""

import math
import re
from hashlib import sha256

from mlflow import MlflowClient

from mlflow_shapalign.results.comparison import Comparison
from mlflow_shapalign.tracking.lookup.paths import RunFolder
from mlflow_shapalign.tracking.storage import artifacts, run_metrics

_CHANGED = {"unchanged": 0.0, "undecided": 0.5, "changed": 1.0}


def write(
    found: Comparison, model_folder: RunFolder, model_id: str | None, client: MlflowClient
) -> RunFolder:
    """Replace the batch of this name, or add it as the next step. Gives its folder."""
    run_id, parent = model_folder.run_id, f"{model_folder.path}/batches"
    name = _folder_name(found.candidate_name)
    # A folder is called STEP-NAME, so the listing alone gives every batch's step.
    listed = (
        re.fullmatch(r".*/(\d+)-([^/]+)", one.path) for one in client.list_artifacts(run_id, parent)
    )
    steps = {match[2]: int(match[1]) for match in listed if match}
    step = steps.get(name, max(steps.values(), default=0) + 1)
    folder = RunFolder(run_id, f"{parent}/{step:03}-{name}")
    artifacts.upload_comparison(client, found, folder)
    values = _metrics(found)
    if name not in steps:  # NaN is only needed to stand over the point of an earlier try
        values = {key: value for key, value in values.items() if not math.isnan(value)}
    points = {(f"{parent}/{key}", step): value for key, value in values.items()}
    run_metrics.log_curves(client, run_id, points, model_id)
    return folder


def _folder_name(name: str) -> str:
    """Safe in any store. A name that had to change gets a checksum, so that no two collide."""
    safe = re.sub(r"[^a-z0-9_-]+", "_", name.lower())[:40]
    return safe if safe == name else f"{safe}-{sha256(name.encode()).hexdigest()[:8]}"


def _metrics(found: Comparison) -> dict[str, float]:
    batch, score = found.batch, found.candidate_score
    return {
        "changed": _CHANGED[found.outcome],
        "score": score.value if score else math.nan,
        "mean_output": batch.outputs["batch"].iloc[0] if batch else math.nan,
        "largest_impact": batch.inputs["impact"].max() if batch else math.nan,
    }
