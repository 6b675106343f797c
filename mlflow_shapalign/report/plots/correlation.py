"""The clustered map of associations between features, with the groups marked."""

from itertools import groupby

import numpy as np
from matplotlib.figure import Figure

from mlflow_shapalign.report import wording
from mlflow_shapalign.report.palette import INK, MUTED, PAPER, RULE, SHADES
from mlflow_shapalign.report.plots.layer import NORMAL, SMALL
from mlflow_shapalign.report.plots.sheet import HEADER, MARGIN, Box, Sheet, label_room, shade
from mlflow_shapalign.results.analysis import Analysis

_MOST_WITH_NUMBERS = 10


def plot_correlation(analysis: Analysis) -> Figure:
    """Associations (0 to 1) between the features of the leading groups, each group outlined.

    >>> plot_correlation(analysis).savefig("correlation.png")  # doctest: +SKIP
    """
    names = list(analysis.association.columns)
    count = max(1, len(names))
    runs = _group_runs(analysis, names)
    height = float(np.clip(440 // count, 13, 40))
    size = NORMAL if height > 15 else SMALL - 0.5
    sheet = Sheet(HEADER + count * height + 42)
    sheet.heading(
        "Which features move together",
        f"{wording.part_of(len(names), len(analysis.importance), 'feature')}. "
        "Each name labels its row and its column." + " Groups are outlined." * bool(runs),
    )
    group_room = label_room([name for name, _, _ in runs], 175, SMALL)
    name_room = label_room(names, 180, size)
    left = MARGIN + (group_room + 14) * bool(runs)
    width = min(1.4 * height, (MARGIN + sheet.room - left - name_room - 6) / count)
    box = Box(left, HEADER, width * count, height * count)
    panel = sheet.panel(box, (0, count), (count, 0))

    rows, columns = np.tril_indices(len(names), -1)
    values = analysis.association.to_numpy(float)[rows, columns]
    panel.boxes(columns, rows, columns + 1, rows + 1, shade(values, SHADES))
    diagonal = np.arange(len(names))
    panel.boxes(diagonal, diagonal, diagonal + 1, diagonal + 1, RULE)
    panel.segments(0, diagonal, diagonal, diagonal, PAPER, 0.5)
    panel.segments(diagonal, diagonal, diagonal, count, PAPER, 0.5)
    if count <= _MOST_WITH_NUMBERS:
        for x, y, value in zip(columns + 0.5, rows + 0.5, values, strict=True):
            panel.text(x, y, f"{value:.2f}", SMALL, PAPER if value > 0.5 else INK, align="center")
    grouped = {row for _, start, stop in runs for row in range(start, stop)}
    for row, name in enumerate(names):
        colour = INK if row in grouped or not runs else MUTED
        room = sheet.room + MARGIN - left - width * (row + 1) - 6
        panel.text(row + 1 + 6 / width, row + 0.5, name, size, colour, room=min(room, 300))
    panel.lines([_outline(start, stop) for _, start, stop in runs], INK, 1.5)
    for name, start, stop in runs:
        top, bottom = box.top + start * height, box.top + stop * height
        sheet.page.segments(left - 6, top + 2, left - 6, bottom - 2, INK, 1.5)
        sheet.page.text(left - 13, (top + bottom) / 2, name, SMALL, align="right", room=group_room)
    sheet.ramp(MARGIN + sheet.room, box.bottom + 22, SHADES, "Association: 0", "1")
    return sheet


def _group_runs(analysis: Analysis, names: list[str]) -> list[tuple[str, int, int]]:
    """Each group of several features, with the positions where it starts and stops."""
    group_of = list(analysis.importance["group"].loc[names])
    runs = [(group, list(run)) for group, run in groupby(range(len(names)), group_of.__getitem__)]
    return [
        (wording.group_label(analysis, group, 24), run[0], run[-1] + 1)
        for group, run in runs
        if len(analysis.groups[group]) > 1
    ]


def _outline(start: int, stop: int) -> list[tuple[int, int]]:
    stairs = [corner for i in range(start, stop) for corner in ((i, i), (i + 1, i))]
    return [*stairs, (stop, stop), (start, stop), (start, start)]
