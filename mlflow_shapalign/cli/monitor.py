"""`shapalign monitor`."""

from functools import partial
from typing import Any

import click

from mlflow_shapalign.cli import options
from mlflow_shapalign.cli.command import CHANGED, Reply, command, progress


@command
@click.argument("model_uri")
@click.option(
    "--batch", metavar="NAME", required=True, help="Such as 2027-01. It replaces its namesake."
)
@click.option("--fail-on-change", is_flag=True, help="Exit with 1 if changed or undecided.")
@options.gate
@options.batch_file_and_settings
@options.output
@options.no_log
@options.tracking_uri
def monitor(
    model_uri: str,
    batch: str,
    fail_on_change: bool,
    score_tolerance: str | None,
    accept: tuple[str, ...],
    output: str | None,
    no_log: bool,
    tracking_uri: str | None,
    **chosen: Any,
) -> Reply:
    """Check a batch of production rows against a model's stored analysis.

    With --target, the score is checked too.

    \b
    Example:
      shapalign monitor models:/churn@champion --data january.csv --batch 2027-01
    """
    settings = options.settings_of(chosen).model_copy(
        update=options.gate_settings(score_tolerance, accept).of_the_gate
    )
    folder = options.output_folder(output)
    progress(f"Checking the batch {batch} of {model_uri}")
    from mlflow_shapalign.tracking.compat.connection import connect
    from mlflow_shapalign.tracking.monitor import monitor_logged
    from mlflow_shapalign.tracking.storage.artifacts import save

    connect(tracking_uri)
    rows = partial(options.open_batch, chosen)
    found = monitor_logged(model_uri, rows, batch, settings, log=not no_log)
    if folder:
        save(found, folder)
    return Reply(str(found), found, CHANGED * (fail_on_change and found.changed))
