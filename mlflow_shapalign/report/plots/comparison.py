"""How the shares of importance moved between two models."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mlflow_shapalign.errors import DataError
from mlflow_shapalign.report import wording
from mlflow_shapalign.report.arguments import positive
from mlflow_shapalign.report.drawing import marks
from mlflow_shapalign.report.drawing.figure import (
    HEADING,
    MARGIN,
    WIDTH,
    Margins,
    add_heading,
    add_panels,
    new_figure,
)
from mlflow_shapalign.report.drawing.style import add_legend, label_width, name_rows, value_axis
from mlflow_shapalign.report.drawing.text import SMALL, shortened, text_style
from mlflow_shapalign.report.palette import CAUTION, FAINT, INK, MUTED, PAPER
from mlflow_shapalign.report.plots.importance import ROW
from mlflow_shapalign.results.comparison import Comparison

_ABOVE, _BELOW = HEADING + 20, 44


def plot_comparison(comparison: Comparison, *, top: int = 15) -> Figure:
    """Both models' shares of importance on one Axes, and their shifts on another.

    Parameters
    ----------
    comparison
        The result of `compare`.
    top
        How many features to show: the movers, then the largest other shifts.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> plot_comparison(comparison).savefig("comparison.png")  # doctest: +SKIP
    """
    if comparison.shifts.empty:
        raise DataError("This comparison had no baseline, so it has no shares to plot.")
    table = wording.shifts_by_status(comparison).head(positive(top))
    figure = new_figure(_ABOVE + len(table) * ROW + _BELOW)
    counts = {
        "moved far": comparison.movers,
        "added": comparison.added,
        "removed": comparison.removed,
    }
    add_heading(
        figure,
        "Shares of importance, before and after",
        "Showing "
        f"{wording.part_of(len(table), len(comparison.shifts), 'feature')}; "
        + ", ".join(f"{len(some):,} {verb}" for verb, some in counts.items())
        + ".",
    )
    labels = shortened(table.index, 142)
    pad, status_room = label_width(labels) + 14, label_width(list(table["status"]), SMALL) + 10
    margins = Margins(MARGIN + pad, _ABOVE, MARGIN + status_room, _BELOW)
    shares, shifts = add_panels(figure, margins, 2, gap=28)
    name_rows(shares, labels, pad)
    shifts.set_ylim(shares.get_ylim())
    shifts.yaxis.set_visible(False)
    marks.stripes(shares, np.arange(0, len(table), 2))
    handles = _draw_shares(shares, table)
    _draw_shifts(shifts, table)
    names = [f"Before: {comparison.baseline_name}", f"After: {comparison.candidate_name}"]
    entries = zip(shortened(names, WIDTH / 2 - 34, SMALL), handles, strict=True)
    add_legend(shares, list(entries), 26, left=pad)
    return figure


def _draw_shares(ax: Axes, table: pd.DataFrame) -> list[Any]:
    """A line from each old share to the new one. Returns the two kinds of dots, for the legend."""
    before, after = table[["baseline", "candidate"]].fillna(0).to_numpy(float).T
    y = np.arange(len(table))
    ax.set_title("Share of importance", loc="left", y=1, pad=7, **text_style("", SMALL))
    value_axis(ax, [before, after], lambda share: f"{100 * share:g}%")
    marks.segments(ax, (before, after), (y, y), FAINT, 1.5)
    return [
        marks.dots(ax, before, y, 6.75, PAPER, edgecolors=MUTED, linewidths=1.1, label="Before"),
        marks.dots(ax, after, y, 6, INK, label="After"),
    ]


def _draw_shifts(ax: Axes, table: pd.DataFrame) -> None:
    shift, low, high = table[["shift", "low", "high"]].to_numpy(float).T
    y, colours = np.arange(len(table)), [CAUTION if mover else MUTED for mover in table["mover"]]
    ax.set_title("Shift in points, with interval", loc="left", y=1, pad=7, **text_style("", SMALL))
    value_axis(ax, [shift, low, high], lambda x: f"{100 * x:+g}" if x else "0")
    marks.segments(ax, (0, 0), ax.get_ylim(), MUTED)
    marks.segments(ax, (low, high), (y, y), colours, 1.5)
    marks.dots(ax, shift, y, 6, colours, label="Shift")
    marks.row_notes(ax, list(table["status"]), colours, after=True)
