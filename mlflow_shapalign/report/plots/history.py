"""Importances and verdicts across the versions of a model."""

import math

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mlflow_shapalign.errors import DataError
from mlflow_shapalign.report import wording
from mlflow_shapalign.report.palette import FAINT, INK, METHOD_COLOURS, MUTED, PAPER, SHADES
from mlflow_shapalign.report.plots.importance import positive
from mlflow_shapalign.report.plots.layer import SMALL, Layer
from mlflow_shapalign.report.plots.sheet import HEADER, MARGIN, Box, Sheet, label_room, shade

_ROW = 24
_VERDICT_COLOURS = {
    "interventional_better": METHOD_COLOURS["interventional"],
    "path_dependent_better": METHOD_COLOURS["tree_path_dependent"],
    "no_difference": MUTED,
    "inconclusive": "#d3d8de",
    "interventional_only": "#8ecbf0",
}


def plot_history(shares: pd.DataFrame, verdicts: pd.Series, *, top: int = 15) -> Figure:
    """Each leading feature's share of importance in each version, under the version's verdict.

    `shares` has a row per version, oldest first, and a column per feature, NaN where it is absent.

    >>> shares = pd.DataFrame({"age": [0.7, 0.4], "income": [0.3, 0.6]}, index=["1", "2"])
    >>> figure = plot_history(shares, pd.Series("no_difference", index=shares.index))
    """
    if shares.isna().all(axis=None):
        raise DataError("No version has importances to plot. Analyse one first.")
    # By their peak, so that a feature which led only one version shows.
    table = shares[shares.max().nlargest(positive(top)).index].T
    names, versions = list(map(str, table.index)), list(map(str, table.columns))
    sheet = Sheet(HEADER + _ROW * (len(names) + 2) + 64)
    sheet.heading(
        "What each version relies on",
        f"Share of interventional importance: "
        f"{wording.part_of(len(names), shares.shape[1], 'feature')} "
        f"in {wording.counted(len(shares), 'version')}.",
    )
    room = label_room([*names, "Version"])
    width = min(90, (sheet.room - room - 12) / len(versions))
    box = Box(MARGIN + room + 12, HEADER, width * len(versions), _ROW * (len(names) + 2))
    for row, name in enumerate(["Version", "Verdict", *names]):
        y = box.top + _ROW * (row + 0.5)
        sheet.page.text(MARGIN, y, name, colour=MUTED if row < 2 else INK, room=room)
    panel = sheet.panel(box, (-0.5, len(versions) - 0.5), (len(names) - 0.5, -2.5))
    stride = math.ceil((label_room(versions, 70) + 10) / width)
    for column in range(len(versions) - 1, -1, -stride):
        panel.text(column, -2, versions[column], align="center", room=70)

    half = 0.5 - (width > 8) / width  # of a cell, with a gap where there is room for one
    _draw_verdicts(sheet, panel, verdicts.reindex(shares.index), half, box.bottom + 22)
    peak = float(table.max(axis=None)) or 1
    _draw_shares(panel, table.to_numpy(float), peak, half, with_numbers=width >= 36)
    sheet.ramp(MARGIN + sheet.room, box.bottom + 46, SHADES, "Share: 0%", f"{peak:.0%}")
    if table.isna().any(axis=None):
        sheet.page.text(MARGIN, box.bottom + 46, "A dash: absent, or not analysed", SMALL, MUTED)
    return sheet


def _draw_verdicts(
    sheet: Sheet, panel: Layer, verdicts: pd.Series, half: float, key_y: float
) -> None:
    x = np.arange(len(verdicts))
    colours = [_VERDICT_COLOURS.get(verdict, PAPER) for verdict in verdicts]
    panel.boxes(x - half, -1.25, x + half, -0.8, colours)
    seen = [(verdict, colour) for verdict, colour in _VERDICT_COLOURS.items() if colour in colours]
    sheet.key(MARGIN, key_y, [(wording.VERDICT_NAMES[verdict], colour) for verdict, colour in seen])


def _draw_shares(
    panel: Layer, grid: np.ndarray, peak: float, half: float, *, with_numbers: bool
) -> None:
    y, x = np.nonzero(np.isnan(grid))
    panel.segments(x - 0.1, y, x + 0.1, y, FAINT)
    y, x = np.nonzero(~np.isnan(grid))
    panel.boxes(x - half, y - 0.46, x + half, y + 0.46, shade(grid[y, x] / peak, SHADES))
    if with_numbers:
        for column, row, share in zip(x.tolist(), y.tolist(), grid[y, x], strict=True):
            colour = PAPER if share > 0.5 * peak else INK
            panel.text(column, row, f"{share:.0%}", SMALL, colour, align="center")
