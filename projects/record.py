"""Log a study's results to MLflow, and print them."""

from collections.abc import Iterator
from contextlib import contextmanager

import click
import mlflow
import pandas as pd
from matplotlib.figure import Figure

import mlflow_shapalign as shapalign

seed_option = click.option(
    "--seed", type=click.IntRange(0, 2**31 - 1), default=0, help="Of every split, model and draw."
)


@contextmanager
def study(name: str) -> Iterator[None]:
    """A run, with the command's options as its params. Under `mlflow run`, that command's run."""
    with mlflow.start_run(run_name=name) as run:
        # `mlflow run` has logged its own spelling of them, and a param cannot change.
        options = click.get_current_context().params
        mlflow.log_params({k: v for k, v in options.items() if k not in run.data.params})
        try:
            yield
        except shapalign.ShapAlignError as error:
            raise click.ClickException(str(error)) from None
        click.echo(f"\nLogged to run {run.info.run_id}")


def table(name: str, title: str, rows: pd.DataFrame, *, show: bool = True) -> None:
    """The index is left out, so a table names its rows in columns."""
    mlflow.log_text(rows.to_csv(index=False, lineterminator="\n"), f"tables/{name}.csv")
    click.echo(f"\n{title} (tables/{name}.csv)")
    if show:
        click.echo(rows.to_string(index=False, float_format="{:.4f}".format))


def figure(name: str, picture: Figure) -> None:
    mlflow.log_figure(picture, f"figures/{name}.png", save_kwargs={"dpi": 120})
    click.echo(f"\nFigure: {mlflow.get_artifact_uri(f'figures/{name}.png')}")


def metrics(**values: float) -> None:
    mlflow.log_metrics(values)
    click.echo("\n" + "\n".join(f"{name}: {value:.4g}" for name, value in values.items()))


def analysis(name: str, result: shapalign.Analysis) -> None:
    """Each analysis gets a child run, with its own report, plots, curves and tags."""
    with mlflow.start_run(run_name=name, nested=True):
        shapalign.log_analysis(result)
    click.echo(f"\n== {name} ==\n{result}")
