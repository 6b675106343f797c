"""`shapalign backfill`."""

from collections import Counter
from typing import Any

import click

from mlflow_shapalign.cli import options
from mlflow_shapalign.cli.command import ERROR, Reply, command, progress


@command
@click.option("--experiment", metavar="NAME", help="Every model of this experiment (name or id).")
@click.option("--model", metavar="NAME", help="Every version of this registered model.")
@click.option("--dask-scheduler", metavar="ADDRESS", help="Spread the models over this cluster.")
@click.option("--force", is_flag=True, help="Also analyse the models that are complete.")
@options.data_and_settings(required=True)
@options.tracking_uri
def backfill(
    experiment: str | None,
    model: str | None,
    dask_scheduler: str | None,
    force: bool,
    tracking_uri: str | None,
    **chosen: Any,
) -> Reply:
    """Analyse all the models of an experiment or a registered model.

    Models that are complete are left alone, so the same command resumes after an interruption. A
    model that fails does not stop the others, but makes the exit code 2.

    \b
    Example:
      shapalign backfill --model churn --data holdout.csv --target churned
    """
    if bool(experiment) == bool(model):
        raise click.UsageError("Give either --experiment or --model.")
    settings, files = options.settings_of(chosen), options.open_files(chosen)
    from mlflow_shapalign.tracking.compat.connection import connect
    from mlflow_shapalign.tracking.registry.backfill import STATUSES, backfill, find_models

    connect(tracking_uri)
    uris, found = find_models(experiment, model), {}
    progress(f"Models found: {len(uris):,}")
    for outcome in backfill(uris, files, settings, force=force, dask_scheduler=dask_scheduler):
        found[outcome.uri] = outcome
        progress(f"[{len(found)}/{len(uris)}] {outcome.uri}: {outcome.status}")
    outcomes = [found[uri] for uri in uris]
    tally = Counter(outcome.status for outcome in outcomes)
    counts = {status: tally[status] for status in STATUSES}
    lines = [f"{one.uri}  {one.status}: {one.verdict or one.reason}" for one in outcomes]
    lines.append(", ".join(f"{count:,} {status}" for status, count in counts.items()) + ".")
    data = {"counts": counts, "models": outcomes}
    return Reply("\n".join(lines), data, ERROR if counts["failed"] else 0)
