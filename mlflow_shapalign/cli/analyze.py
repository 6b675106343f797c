"""`shapalign analyze`."""

from typing import Any

import click

from mlflow_shapalign.cli import options
from mlflow_shapalign.cli.command import Reply, command, progress


@command
@click.argument("model_uri")
@options.data_and_settings(required=True)
@options.output
@options.no_log
@options.tracking_uri
def analyze(
    model_uri: str, output: str | None, no_log: bool, tracking_uri: str | None, **chosen: Any
) -> Reply:
    """Analyse a logged model, and store the result with it.

    MODEL_URI is models:/NAME/VERSION, models:/NAME@ALIAS, models:/MODEL_ID, runs:/RUN_ID/NAME or a
    run id.

    \b
    Example:
      shapalign analyze models:/churn/3 --data holdout.csv --target churned
    """
    settings, files = options.settings_of(chosen), options.open_files(chosen)
    folder = options.output_folder(output)
    progress(f"Analysing {model_uri}")
    from mlflow_shapalign.tracking.analyze import analyze_and_store, analyze_logged
    from mlflow_shapalign.tracking.compat.connection import connect
    from mlflow_shapalign.tracking.storage.artifacts import save

    connect(tracking_uri)
    if no_log:
        [analysis] = analyze_logged([model_uri], files, settings)
    else:
        analysis, stored = analyze_and_store(model_uri, files, settings)
        progress(f"Stored as {stored}, beside report.html")
    if folder:
        save(analysis, folder)
    return Reply(str(analysis), analysis)
