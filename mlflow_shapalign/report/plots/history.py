"""Scores, outcomes, importances and verdicts across the versions of a model."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mlflow_shapalign.errors import DataError
from mlflow_shapalign.report import wording
from mlflow_shapalign.report.arguments import positive
from mlflow_shapalign.report.drawing import marks
from mlflow_shapalign.report.drawing.figure import HEADING, MARGIN, Margins, figure_of, single_panel
from mlflow_shapalign.report.drawing.style import (
    add_colour_bar,
    add_legend,
    label_width,
    name_rows,
    size_of,
    swatch,
)
from mlflow_shapalign.report.drawing.text import NORMAL, SMALL, shortened, text_style
from mlflow_shapalign.report.palette import (
    FAINT,
    INK,
    MUTED,
    OUTCOME_COLOURS,
    PAPER,
    VERDICT_COLOURS,
)

_WIDTH = 540  # wider than the report's pictures, for the versions and the legend
_ROW = 18
_WIDEST_CELL = 68
_SCORE_ROWS = 4
_LEGEND_ROW = 17
_OUTCOMES = {
    "unchanged": ("✓", "Unchanged from the version before"),
    "changed": ("!", "Changed"),
    "undecided": ("?", "Undecided"),
}


def plot_history(
    shares: pd.DataFrame,
    verdicts: pd.Series,
    *,
    scores: pd.Series | None = None,
    outcomes: pd.Series | None = None,
    top: int = 15,
    ax: Axes | None = None,
) -> Figure:
    """Each leading feature's share of importance in each version, under its score and verdict.

    Parameters
    ----------
    shares
        A row per version, oldest first, and a column per feature, NaN where it is absent.
    verdicts
        Each version's verdict, with the index of `shares`.
    scores
        Each version's `Analysis.score`, or None. Only the newest metric is shown.
    outcomes
        Each version's `Comparison.outcome` against the one before, or None.
    top
        How many features to show.
    ax
        An Axes to draw on, in place of a new Figure.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> shares = pd.DataFrame({"age": [0.7, 0.4], "income": [0.3, 0.6]}, index=["1", "2"])
    >>> figure = plot_history(shares, pd.Series("no_difference", index=shares.index))
    """
    if shares.isna().all(axis=None):
        raise DataError("No version has importances to plot. Analyse one first.")
    # By their peak, so that a feature which led only one version shows.
    table = shares[shares.max().nlargest(positive(top)).index].T
    labels = ["Verdict", *shortened(map(str, table.index), 150)]
    scores, metric = _comparable(scores, shares.index)
    # The gate and the scores are above the row of verdicts, at negative row numbers.
    gate_rows, score_rows = int(outcomes is not None), _SCORE_ROWS * bool(metric)
    pad = label_width([*labels, "Version", metric, "better is up" * bool(metric)]) + 9
    subtitle = (
        "Share of interventional importance: "
        f"{wording.part_of(len(table), shares.shape[1], 'feature')} "
        f"in {wording.counted(len(shares), 'version')}."
    )
    margins = Margins(MARGIN + pad, HEADING + _ROW, MARGIN + 8, 56 + _LEGEND_ROW * gate_rows)
    all_rows = len(labels) + gate_rows + score_rows
    ax = single_panel(ax, "What each version relies on", subtitle, _ROW * all_rows, margins, _WIDTH)

    width, height = size_of(ax)
    cell_width = min(_WIDEST_CELL, width / len(shares))
    values, peak = table.to_numpy(float), float(table.max(axis=None)) or 1
    under_verdicts = np.vstack([np.full(len(shares), np.nan), values])
    gap, number_format = 1.5 if cell_width > 6 else 0, ".0%" if cell_width >= 27 else ""
    cells = marks.heatmap(ax, under_verdicts, peak, gap, number_format)
    name_rows(ax, labels, pad)
    ax.yaxis.majorTicks[0].label1.set_color(MUTED)
    ax.set_ylim(top=-0.5 - gate_rows - score_rows)
    if metric:
        _draw_scores(ax, scores, metric, -gate_rows - score_rows, cell_width, pad)
    if outcomes is not None:
        _draw_outcomes(ax, outcomes.reindex(shares.index), cell_width, pad)
    drop = _LEGEND_ROW * gate_rows
    _version_axis(ax, list(map(str, table.columns)), cell_width, pad)
    _draw_verdicts(ax, verdicts.reindex(shares.index), 11 + drop, pad)
    add_colour_bar(ax, cells, "Share", f"{peak:.0%}", 30 + drop)
    rows, columns = np.nonzero(np.isnan(values))
    if len(rows):
        marks.segments(ax, (columns - 0.1, columns + 0.1), (rows + 1, rows + 1), FAINT)
        key = "A dash: absent, or not analysed"
        marks.note(
            ax,
            -pad / width,
            -(33 + drop) / height,
            key,
            colour=MUTED,
            ha="left",
            transform=ax.transAxes,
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


def _draw_verdicts(ax: Axes, verdicts: pd.Series, drop: float, pad: float) -> None:
    x = np.arange(len(verdicts))
    colours = [VERDICT_COLOURS.get(verdict, PAPER) for verdict in verdicts]
    marks.boxes(ax, (x - 0.5, x + 0.5), (-0.25, 0.2), colours)
    entries = [
        (wording.VERDICT_NAMES[verdict], swatch(colour))
        for verdict, colour in VERDICT_COLOURS.items()
        if colour in colours
    ]
    add_legend(ax, entries, drop, left=pad)


def _draw_outcomes(ax: Axes, outcomes: pd.Series, cell_width: float, pad: float) -> None:
    """A badge per compared version, with a sign where there is room."""
    _name_row(ax, "Gate", -1, pad)
    entries, diameter = [], min(12, max(2, cell_width))
    for outcome, (sign, name) in _OUTCOMES.items():
        if len(x := np.flatnonzero(outcomes == outcome)):
            colour = OUTCOME_COLOURS[outcome]
            marks.dots(ax, x, np.full(len(x), -1), diameter, colour)
            entries.append((name, swatch(colour)))
            for column in x.tolist() if cell_width >= 12 else ():
                marks.note(ax, column, -1, sign, colour=PAPER, zorder=4)
    add_legend(ax, entries, 11, left=pad)
    if legend := ax.get_legend():  # an Axes keeps only its last legend
        ax.add_artist(legend).set_clip_on(False)


def _comparable(scores: pd.Series | None, versions: pd.Index) -> tuple[pd.Series, str]:
    """The scores by the newest one's metric, indexed by column, and that metric's name."""
    known = pd.Series() if scores is None else scores.reindex(versions)
    known = known.reset_index(drop=True).dropna()
    if known.empty:
        return known, ""
    newest = known.iloc[-1]
    (name,) = shortened([newest.name[:1].upper() + newest.name[1:]], 150)
    return known[[score.metric == newest.metric for score in known]], name


def _draw_scores(
    ax: Axes, scores: pd.Series, metric: str, first_row: int, cell_width: float, pad: float
) -> None:
    """Dots with their intervals. Better is always up."""
    value, low, high = np.array([(s.value, s.low, s.high) for s in scores], float).T
    best, worst = np.nanmax([value, high]), np.nanmin([value, low])
    x, room = scores.index.to_numpy(), _SCORE_ROWS - 1.6

    def y(values: np.ndarray) -> np.ndarray:
        return first_row - 0.2 + room * (best - values) / (best - worst or 1)

    marks.lines(ax, [np.column_stack([x, y(value)])], FAINT)
    marks.segments(ax, (x, x), (y(low), y(high)), MUTED, min(1.2, cell_width / 3))
    marks.dots(ax, x, y(value), min(5, max(2, cell_width)), INK, label="Score")
    texts = [score.text(score.value) for score in scores]
    stride = math.ceil((label_width(texts, SMALL) + 6) / cell_width)
    for column, text in list(zip(x, texts, strict=True))[::-stride]:
        marks.note(ax, column, first_row + _SCORE_ROWS - 1.1, text)
    _name_row(ax, metric, first_row + 0.6, pad)
    _name_row(ax, "better is up", first_row + 1.3, pad, SMALL)


def _name_row(ax: Axes, name: str, row: float, pad: float, size: float = NORMAL) -> None:
    beside = ax.get_yaxis_transform()
    marks.note(ax, -pad / size_of(ax)[0], row, name, size, MUTED, ha="left", transform=beside)
