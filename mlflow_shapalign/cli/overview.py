"""`shapalign overview`."""

import click

from mlflow_shapalign.cli import options
from mlflow_shapalign.cli.command import Reply, command, progress


@command
@click.option("--experiment", metavar="NAME", help="An experiment's name or id.")
@click.option("--parent-run", metavar="ID", help="A run whose child runs are meant.")
@click.option("--model", metavar="NAME", help="A registered model.")
@click.option(
    "--filter", "wanted", metavar="TEXT", help="An MLflow filter on the runs or versions."
)
@options.output
@options.no_log
@options.tracking_uri
def overview(
    experiment: str | None,
    parent_run: str | None,
    model: str | None,
    wanted: str | None,
    output: str | None,
    no_log: bool,
    tracking_uri: str | None,
) -> Reply:
    """Put many models side by side: scores, ties, alerts and ranks.

    The page is stored in a new run, "shapalign overview".

    \b
    Example:
      shapalign overview --experiment churn --filter "params.depth = '6'" --output overview
    """
    scope = options.given({"experiment": experiment, "parent_run": parent_run, "model": model})
    if len(scope) != 1:
        raise click.UsageError("Give exactly one of --experiment, --parent-run and --model.")
    folder = options.output_folder(output)
    progress("Reading the stored analyses")
    from mlflow_shapalign.report.bundle import write_bundle
    from mlflow_shapalign.tracking.compat.connection import connect
    from mlflow_shapalign.tracking.overview import log_overview, overview

    connect(tracking_uri)
    found = overview(**scope, filter_string=wanted or "")
    if folder:
        write_bundle(found, folder)
    if not no_log:
        progress(f"Stored as {log_overview(found)}")
    return Reply(str(found), found)
