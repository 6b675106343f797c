"""`shapalign history`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from mlflow_shapalign.cli import options
from mlflow_shapalign.cli.command import Reply, command, progress
from mlflow_shapalign.errors import ShapAlignError, listed
from mlflow_shapalign.settings import Settings

if TYPE_CHECKING:
    from mlflow_shapalign.tracking.registry.history import Entry

_FEATURES_SHOWN = 6
_SUSPECTS_SHOWN = 2


@command
@click.argument("model_name")
@click.option(
    "--plot",
    metavar="FILE",
    default="shapalign_history.png",
    show_default=True,
    help="Where the plot goes: a PNG, SVG or PDF file.",
)
@click.option("--no-plot", is_flag=True, help="Write no file.")
@options.tracking_uri
def history(model_name: str, plot: str, no_plot: bool, tracking_uri: str | None) -> Reply:
    """Show scores, the gate's outcomes and importances across a registered model's versions.

    \b
    Example:
      shapalign history churn --plot churn.png
    """
    if not plot.lower().endswith((".png", ".svg", ".pdf")):
        raise ShapAlignError(f"--plot must name a PNG, SVG or PDF file, but is {plot!r}.")
    progress(f"Reading the versions of {model_name}")
    from mlflow_shapalign.tracking.compat.connection import connect
    from mlflow_shapalign.tracking.registry.history import by_version, history

    connect(tracking_uri)
    entries = history(
        model_name.removeprefix("models:/"), Settings.from_environment().score_tolerance
    )
    tables = by_version(entries)
    shares = tables["shares"]
    paragraphs = [_verdicts(entries) if entries else f"{model_name} has no versions."]
    if len(shares):
        leading = shares.max().nlargest(_FEATURES_SHOWN).index
        table = shares[leading].reset_index(allow_duplicates=True)
        text = table.to_string(index=False, float_format="{:.1%}".format, na_rep="-")
        paragraphs.append(f"Share of interventional importance:\n{text}")
    notes = [f"Version {entry.version}: {entry.reason}" for entry in entries if entry.reason]
    if len(shares) < len(entries):
        notes.append("`shapalign backfill --model` analyses the versions that lack an analysis.")
    drawn = bool(len(shares)) and not no_plot
    if drawn:
        from mlflow_shapalign.report.plots import plot_history

        plot_history(**tables).savefig(plot)
        notes.append(f"Plot: {plot}")
    return Reply(
        "\n\n".join(filter(None, [*paragraphs, "\n".join(notes)])),
        {"name": model_name, "versions": entries, "plot": plot if drawn else None},
    )


def _verdicts(entries: list[Entry]) -> str:
    import pandas as pd

    return pd.DataFrame(map(_row, entries)).to_string(index=False)


def _row(entry: Entry) -> dict[str, str]:
    score, suspects = entry.score, listed(entry.suspects, _SUSPECTS_SHOWN)
    return {
        "version": " @".join([entry.version, *entry.aliases]),
        "score": f"{score.name} {score.text(score.value)}" if score else "-",
        "gate": ": ".join(filter(None, [entry.outcome or "-", suspects])),
        "verdict": entry.verdict or f"({entry.status})",
        "use": entry.perturbation or "-",
        "rows": f"{entry.sample_size:,}" if entry.sample_size else "-",
    }
