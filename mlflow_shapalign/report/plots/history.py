"""Importances and verdicts across the versions of a model."""

import math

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
    Margins,
    figure_of,
    single_panel,
)
from mlflow_shapalign.report.drawing.style import (
    add_colour_bar,
    add_legend,
    label_width,
    name_rows,
    size_of,
    swatch,
)
from mlflow_shapalign.report.drawing.text import shortened, text_style
from mlflow_shapalign.report.palette import FAINT, MUTED, PAPER, VERDICT_COLOURS

_ROW = 18
_WIDEST_CELL = 68


def plot_history(
    shares: pd.DataFrame, verdicts: pd.Series, *, top: int = 15, ax: Axes | None = None
) -> Figure:
    """Each leading feature's share of importance in each version, under the version's verdict.

    Args:
        shares: A row per version, oldest first, and a column per feature, NaN where it is absent.
        verdicts: Each version's verdict, with the index of `shares`.
        top: How many features to show.
        ax: An Axes to draw on, in place of a new Figure.

    >>> shares = pd.DataFrame({"age": [0.7, 0.4], "income": [0.3, 0.6]}, index=["1", "2"])
    >>> figure = plot_history(shares, pd.Series("no_difference", index=shares.index))
    """
    if shares.isna().all(axis=None):
        raise DataError("No version has importances to plot. Analyse one first.")
    # By their peak, so that a feature which led only one version shows.
    table = shares[shares.max().nlargest(positive(top)).index].T
    labels = ["Verdict", *shortened(map(str, table.index), 150)]
    pad = label_width([*labels, "Version"]) + 9
    subtitle = (
        "Share of interventional importance: "
        f"{wording.part_of(len(table), shares.shape[1], 'feature')} "
        f"in {wording.counted(len(shares), 'version')}."
    )
    margins = Margins(MARGIN + pad, HEADING + _ROW, MARGIN + 8, 56)
    ax = single_panel(ax, "What each version relies on", subtitle, _ROW * len(labels), margins)

    width, height = size_of(ax)
    cell_width = min(_WIDEST_CELL, width / len(shares))
    values, peak = table.to_numpy(float), float(table.max(axis=None)) or 1
    under_verdicts = np.vstack([np.full(len(shares), np.nan), values])
    gap, number_format = 1.5 if cell_width > 6 else 0, ".0%" if cell_width >= 27 else ""
    cells = marks.heatmap(ax, under_verdicts, peak, gap, number_format)
    name_rows(ax, labels, pad)
    ax.yaxis.majorTicks[0].label1.set_color(MUTED)
    _version_axis(ax, list(map(str, table.columns)), cell_width, pad)
    _draw_verdicts(ax, verdicts.reindex(shares.index), pad)
    add_colour_bar(ax, cells, "Share", f"{peak:.0%}", 30)
    rows, columns = np.nonzero(np.isnan(values))
    if len(rows):
        marks.segments(ax, (columns - 0.1, columns + 0.1), (rows + 1, rows + 1), FAINT)
        key = "A dash: absent, or not analysed"
        marks.note(
            ax, -pad / width, -33 / height, key, colour=MUTED, ha="left", transform=ax.transAxes
        )
    return figure_of(ax)


def _version_axis(ax: Axes, versions: list[str], cell_width: float, pad: float) -> None:
    """Versions along the top: the newest, and as many others as have room."""
    width, height = size_of(ax)
    labels = shortened(versions, 40)
    stride = math.ceil((label_width(labels) + 8) / cell_width)
    shown = range(len(versions) - 1, -1, -stride)[::-1]
    ax.tick_params(axis="x", labelbottom=False, labeltop=True)
    style = text_style("".join(labels))
    ax.set_xticks(shown, [labels[column] for column in shown], ha="center", va="bottom", **style)
    ax.set_xlim(-0.5, width / cell_width - 0.5)
    ax.set_xlabel("Version", loc="left", va="bottom", **text_style(colour=MUTED))
    ax.xaxis.set_label_coords(-pad / width, 1 + 4 / height)


def _draw_verdicts(ax: Axes, verdicts: pd.Series, pad: float) -> None:
    x = np.arange(len(verdicts))
    colours = [VERDICT_COLOURS.get(verdict, PAPER) for verdict in verdicts]
    marks.boxes(ax, (x - 0.5, x + 0.5), (-0.25, 0.2), colours)
    entries = [
        (wording.VERDICT_NAMES[verdict], swatch(colour))
        for verdict, colour in VERDICT_COLOURS.items()
        if colour in colours
    ]
    add_legend(ax, entries, 11, left=pad)
