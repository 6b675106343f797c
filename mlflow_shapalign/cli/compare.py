"""`shapalign compare`."""

from typing import Any

import click

from mlflow_shapalign.cli import options
from mlflow_shapalign.cli.command import CHANGED, Reply, command, progress


@command
@click.argument("baseline_uri")
@click.argument("candidate_uri")
@click.option("--fail-on-change", is_flag=True, help="Exit with 1 if changed or undecided.")
@options.gate
@options.data_and_settings(required=False)
@options.output
@options.no_log
@options.tracking_uri
def compare(
    baseline_uri: str,
    candidate_uri: str,
    fail_on_change: bool,
    score_tolerance: str | None,
    accept: tuple[str, ...],
    output: str | None,
    no_log: bool,
    tracking_uri: str | None,
    **chosen: Any,
) -> Reply:
    """Tell whether a candidate behaves like a baseline, and if not, why.

    Each URI is a run, a logged model, a version or an alias. Their stored analyses are compared.
    With --data, both models are loaded and analysed afresh on the same rows.

    \b
    Example:
      shapalign compare models:/churn@champion models:/churn/7 --fail-on-change
    """
    settings, files = options.gate_settings(score_tolerance, accept), None
    if options.given(chosen):  # each of these options only makes sense with --data
        settings = options.settings_of(chosen).model_copy(update=settings.of_the_gate)
        files = options.open_files(chosen)
    folder = options.output_folder(output)
    progress(f"Comparing {candidate_uri} with {baseline_uri}")
    from mlflow_shapalign.tracking.compat.connection import connect
    from mlflow_shapalign.tracking.registry.versions import compare_logged
    from mlflow_shapalign.tracking.storage.artifacts import save

    connect(tracking_uri)
    comparison = compare_logged(baseline_uri, candidate_uri, files, settings, log=not no_log)
    if folder:
        save(comparison, folder)
    return Reply(str(comparison), comparison, CHANGED * (fail_on_change and comparison.changed))
