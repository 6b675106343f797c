"""Importances and verdicts across the versions of a model."""

import math

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mlflow_shapalign.errors import DataError
from mlflow_shapalign.report import wording
from mlflow_shapalign.report.palette import FAINT, INK, METHOD_COLOURS, MUTED, PAPER, SHADES
from mlflow_shapalign.report.plots.importance import positive
from mlflow_shapalign.report.plots.layer import SMALL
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

    half = 0.5 - (width > 8) / width
    x, verdicts = np.arange(len(versions)), verdicts.reindex(shares.index)
    panel.boxes(x - half, -1.25, x + half, -0.8, [_VERDICT_COLOURS.get(v, PAPER) for v in verdicts])
    values = table.to_numpy(float)
    (y, x), values, peak = (
        np.indices(values.shape).reshape(2, -1),
        values.ravel(),
        np.nanmax(values) or 1,
    )
    panel.boxes(x - half, y - 0.46, x + half, y + 0.46, shade(values / peak, SHADES))
    absent = np.isnan(values)
    panel.segments(x[absent] - 0.1, y[absent], x[absent] + 0.1, y[absent], FAINT)
    if width >= 36:
        for column, row, share in zip(x[~absent], y[~absent], values[~absent], strict=True):
            colour = PAPER if share > 0.5 * peak else INK
            panel.text(column, row, f"{share:.0%}", SMALL, colour, align="center")

    seen = [verdict for verdict in _VERDICT_COLOURS if verdict in set(verdicts)]
    key = [(wording.VERDICT_NAMES[verdict], _VERDICT_COLOURS[verdict]) for verdict in seen]
    sheet.key(MARGIN, box.bottom + 22, key)
    sheet.ramp(MARGIN + sheet.room, box.bottom + 46, SHADES, "Share: 0%", f"{peak:.0%}")
    if absent.any():
        sheet.page.text(MARGIN, box.bottom + 46, "A dash: not in that version", SMALL, MUTED)
    return sheet
