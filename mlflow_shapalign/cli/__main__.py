"""Run the command line as `python -m mlflow_shapalign.cli`."""

from mlflow_shapalign.cli import run

run()
