"""The `shapalign` command: arguments in, text out.

Each command imports what it needs when it runs, so that `--help` answers at once.
"""

import atexit
import gc

import click

from mlflow_shapalign.cli.analyze import analyze
from mlflow_shapalign.cli.backfill import backfill
from mlflow_shapalign.cli.compare import compare
from mlflow_shapalign.cli.demo import demo
from mlflow_shapalign.cli.history import history
from mlflow_shapalign.cli.monitor import monitor
from mlflow_shapalign.cli.overview import overview


@click.group(
    "shapalign",
    commands=[demo, analyze, compare, monitor, overview, history, backfill],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="mlflow-shapalign")
def main() -> None:
    """Check SHAP against permutation importance for the models in MLflow.

    Start with `shapalign demo`. The exit code is 0, or 2 for an error. Under --fail-on-change, it
    is 1 for a comparison that is changed or undecided.
    """


def run() -> None:
    """`main` in a process of its own.

    Most objects there belong to the imported libraries and never die. Searching them for garbage,
    while importing and again at the exit, would take a quarter of a short command's time.
    """
    gc.set_threshold(200_000, 1, 2)
    atexit.register(gc.freeze)
    main(prog_name="shapalign")
