"""How each SHAP setting's top set settles as more rows are explained."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from mlflow_shapalign.report import wording
from mlflow_shapalign.report.drawing import marks
from mlflow_shapalign.report.drawing.figure import (
    HEADING,
    MARGIN,
    Area,
    Margins,
    add_heading,
    add_panels,
    new_figure,
    split,
)
from mlflow_shapalign.report.drawing.style import (
    PLAIN,
    ROUND_STEPS,
    add_grid,
    add_legend,
    size_of,
    swatch,
)
from mlflow_shapalign.report.drawing.text import SMALL, text_style, width_of
from mlflow_shapalign.report.palette import INK, METHOD_COLOURS, MUTED
from mlflow_shapalign.results.analysis import Analysis
from mlflow_shapalign.results.names import METHOD_LABELS, PERMUTATION

_TICK_ROOM = 30


def plot_overlap(analysis: Analysis) -> Figure:
    """Overlap with PFI's top set, and the top set's stability, by the number of rows explained.

    Parameters
    ----------
    analysis
        The result of `analyze` or `load_analysis`. Without PFI, only stability is shown.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> plot_overlap(analysis).savefig("overlap.svg")  # doctest: +SKIP
    """
    figure, measures = new_figure(240), _measures(analysis)
    for area, measure in zip(split(figure, widths=[1] * len(measures)), measures, strict=True):
        _draw_curves(area, analysis, measure, legend=measure == measures[0])
    return figure


def _measures(analysis: Analysis) -> list[str]:
    return ["overlap", "stability"] if analysis.overlap["overlap"].notna().any() else ["stability"]


def _draw_curves(area: Area, analysis: Analysis, measure: str, *, legend: bool) -> None:
    """A titled chart of the column `overlap` or `stability`, with a curve per SHAP setting."""
    top = analysis.agreement.top_k
    title, subtitle = {
        "overlap": ("Overlap with PFI", f"Share of PFI's top {top} found, with 90% ranges"),
        "stability": ("Stability", f"Share of its top {top} in a fresh sample"),
    }[measure]
    add_heading(area, title, subtitle)
    (ax,) = add_panels(area, Margins(MARGIN + _TICK_ROOM, HEADING + 12, MARGIN + 6, 54))
    _rows_axis(ax, sorted({int(size) for size in analysis.overlap["sample_size"]}) or [1])
    _share_axis(ax, analysis, measure)
    methods, table = wording.methods_run(analysis), analysis.overlap.sort_values("sample_size")
    curves = {m: curve for m in methods if len(curve := table[table["perturbation"] == m])}
    for position, (setting, curve) in enumerate(curves.items()):
        if measure == "overlap":
            _draw_range(ax, curve, METHOD_COLOURS[setting], first=position == 0)
        _draw_curve(ax, curve["sample_size"], curve[measure], setting, first=position == 0)
    if measure == "overlap":
        _draw_ceiling(ax, analysis)
    if size := analysis.recommendation.sample_size:
        _mark_size(ax, size)
    if legend:
        names = METHOD_LABELS | {PERMUTATION: "PFI on resampled rows"}
        entries = [(names[method], swatch(METHOD_COLOURS[method])) for method in methods]
        add_legend(ax, entries, 37, left=_TICK_ROOM)


def _rows_axis(ax: Axes, sizes: list[int]) -> None:
    """A logarithmic x axis with a tick at each sample size whose label has room."""
    pad = (sizes[-1] / sizes[0]) ** 0.08 if len(sizes) > 1 else 10
    ax.set_xscale("log")
    left, right = ax.set_xlim(sizes[0] / pad, sizes[-1] * pad)
    width, height = size_of(ax)
    ticks: list[int] = []
    taken_from = math.inf
    for size in reversed(sizes):
        x, half = width * math.log(size / left, right / left), width_of(f"{size:,}", SMALL) / 2 + 2
        if x + half <= taken_from:
            ticks.insert(0, size)
            taken_from = x - half
    ax.xaxis.set_major_formatter(FuncFormatter(lambda size, _: f"{size:,.0f}"))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.set_xticks(ticks)
    ax.set_xlabel("Rows explained", loc="center", **text_style("", SMALL, MUTED))
    ax.xaxis.set_label_coords(0.5, -19 / height)


def _share_axis(ax: Axes, analysis: Analysis, measure: str) -> None:
    """A y axis up to 100%, from a round share below all that is drawn."""
    drawn = [*analysis.overlap[measure], 0.85]
    if measure == "overlap":
        drawn += [*analysis.overlap["low"], analysis.agreement.ceiling_low]
    ax.set_ylim(max(0, math.floor(10 * np.nanmin(np.array(drawn, float)) - 0.5) / 10), 1)
    ax.yaxis.set_major_locator(MaxNLocator(6, steps=ROUND_STEPS))
    ax.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{share:.0%}"))
    add_grid(ax.yaxis)


def _draw_curve(ax: Axes, x: pd.Series, y: pd.Series, setting: str, *, first: bool) -> None:
    """The second curve is dashed and has smaller dots, so that both show where they coincide."""
    colour, style = METHOD_COLOURS[setting], "solid" if first else (0, (3, 2.5))
    marks.lines(ax, [np.column_stack([x, y])], colour, 1.65, linestyles=style, zorder=3)
    marks.dots(ax, x, y, 7.5 if first else 4.5, colour, label=METHOD_LABELS[setting])


def _draw_range(ax: Axes, curve: pd.DataFrame, colour: str, *, first: bool) -> None:
    """A band for the first curve and bars for the second: two bands would blend into grey."""
    x, low, high = curve[["sample_size", "low", "high"]].to_numpy(float).T
    pale = to_rgba(colour, 0.2 if first else 0.4)
    if first and len(curve) > 1:
        ax.fill_between(x, low, high, facecolor=pale, edgecolor="none", antialiased=True, **PLAIN)
    else:
        marks.segments(ax, (x, x), (low, high), pale, 12 if first else 2.6)


def _draw_ceiling(ax: Axes, analysis: Analysis) -> None:
    agreement, colour = analysis.agreement, METHOD_COLOURS[PERMUTATION]
    if agreement.ceiling is not None:
        left, right = ax.get_xlim()
        span = (agreement.ceiling_low, agreement.ceiling_high)
        marks.segments(ax, (right, right), span, to_rgba(colour, 0.4), 2.6)
        marks.segments(ax, (left, right), (agreement.ceiling, agreement.ceiling), colour, 1.5)


def _mark_size(ax: Axes, size: int) -> None:
    left, right = ax.get_xlim()
    marks.segments(ax, (size, size), ax.get_ylim(), INK)
    ha = "right" if math.log(size / left, right / left) > 0.8 else "center"
    y, style = 1 + 7 / size_of(ax)[1], text_style("", SMALL, bold=True)
    ax.text(size, y, f"use {size:,}", ha=ha, transform=ax.get_xaxis_transform(), **style)
