"""The clustered map of associations between features, with the groups marked."""

from itertools import groupby
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mlflow_shapalign.report import wording
from mlflow_shapalign.report.drawing import marks
from mlflow_shapalign.report.drawing.figure import HEADING, MARGIN, Margins, figure_of, single_panel
from mlflow_shapalign.report.drawing.style import add_colour_bar, label_width, size_of
from mlflow_shapalign.report.drawing.text import NORMAL, SMALL, shortened, text_style
from mlflow_shapalign.report.palette import INK, MUTED, RULE
from mlflow_shapalign.results.analysis import Analysis


class _Block(NamedTuple):
    """A group of several features, and the rows that it takes."""

    name: str
    rows: list[int]


def plot_correlation(analysis: Analysis, *, ax: Axes | None = None) -> Figure:
    """Associations (0 to 1) between the features of the leading groups, each group outlined.

    Parameters
    ----------
    analysis
        The result of `analyze` or `load_analysis`.
    ax
        An Axes to draw on, in place of a new Figure.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> plot_correlation(analysis).savefig("correlation.png")  # doctest: +SKIP
    """
    names = list(analysis.association.columns)
    count, blocks = max(1, len(names)), _blocks(analysis, names)
    group_labels = shortened([block.name for block in blocks], 110, SMALL)
    left = MARGIN + (label_width(group_labels, SMALL) + 12 if blocks else 0)
    subtitle = (
        f"{wording.part_of(len(names), len(analysis.importance), 'feature')}. "
        f"Each name labels its row and its column.{' Groups are outlined.' if blocks else ''}"
    )
    height = count * float(np.clip(330 / count, 10, 30))
    margins = Margins(left, HEADING, MARGIN, 36)
    ax = single_panel(ax, "Which features move together", subtitle, height, margins)

    width, height = size_of(ax)
    size = min(NORMAL, 0.8 * height / count)
    labels = shortened(names, 0.45 * width, size)
    # The x axis runs on past the last column, to leave room for the names on the diagonal.
    cell_width = min(1.4 * height / count, (width - label_width(labels, size) - 6) / count)
    values = analysis.association.to_numpy(float)
    values = np.where(np.tri(len(names), k=-1, dtype=bool), values, np.nan)
    roomy = cell_width >= 21 and count <= 10
    cells = marks.heatmap(ax, values, 1, 0.4, ".2f" if roomy else "")
    ax.set(xlim=(-0.5, width / cell_width - 0.5), ylim=(count - 0.5, -0.5), xticks=[])

    diagonal = (np.arange(len(names)) - 0.5, np.arange(len(names)) + 0.5)
    marks.boxes(ax, diagonal, diagonal, RULE)
    grouped = {row for block in blocks for row in block.rows}
    for row, label in enumerate(labels):
        colour = INK if row in grouped or not blocks else MUTED
        marks.note(ax, row + 0.5 + 4.5 / cell_width, row, label, size, colour, ha="left")
    _mark_groups(ax, blocks, group_labels, -0.5 - 4.5 / cell_width)
    add_colour_bar(ax, cells, "Association", "1", 10)
    return figure_of(ax)


def _blocks(analysis: Analysis, names: list[str]) -> list[_Block]:
    group_of = list(analysis.importance["group"].loc[names])
    return [
        _Block(wording.group_label(analysis, group, 24), list(rows))
        for group, rows in groupby(range(len(names)), group_of.__getitem__)
        if len(analysis.groups[group]) > 1
    ]


def _mark_groups(ax: Axes, blocks: list[_Block], labels: list[str], bracket_x: float) -> None:
    """An outline around each group's cells, and a bracket with its name on the y axis."""
    ax.tick_params(axis="y", pad=10)
    middles = [float(np.mean(block.rows)) for block in blocks]
    ax.set_yticks(middles, labels, **text_style("".join(labels), SMALL))
    brackets = [[(bracket_x, b.rows[0] - 0.35), (bracket_x, b.rows[-1] + 0.35)] for b in blocks]
    marks.lines(ax, [*brackets, *(_outline(block.rows) for block in blocks)], INK, 1.1)


def _outline(rows: list[int]) -> np.ndarray:
    start, stop = rows[0], rows[-1] + 1
    stairs = [corner for row in rows for corner in ((row, row), (row + 1, row))]
    return np.array([*stairs, (stop, stop), (start, stop), (start, start)]) - 0.5
