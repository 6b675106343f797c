"""How the shares of importance moved between two models."""

import numpy as np
from matplotlib.figure import Figure

from mlflow_shapalign.report import wording
from mlflow_shapalign.report.palette import CAUTION, FAINT, INK, MUTED, PAPER, WASH
from mlflow_shapalign.report.plots.importance import ROW, positive
from mlflow_shapalign.report.plots.layer import SMALL
from mlflow_shapalign.report.plots.sheet import HEADER, MARGIN, Box, Sheet, label_room, row_panel
from mlflow_shapalign.results.comparison import Comparison


def plot_comparison(comparison: Comparison, *, top: int = 15) -> Figure:
    """Both models' shares of importance and their shift, for the movers and the next largest.

    >>> plot_comparison(comparison).savefig("comparison.png")  # doctest: +SKIP
    """
    table = wording.shifts_by_status(comparison).head(positive(top))
    room, status_room = label_room(table.index, 190), label_room(table["status"], size=SMALL)
    sheet = Sheet(HEADER + 26 + len(table) * ROW + 56)
    counts = {"moved": comparison.movers, "added": comparison.added, "removed": comparison.removed}
    sheet.heading(
        wording.comparison_headline(comparison),
        f"{wording.comparison_basis(comparison)}. Showing "
        f"{wording.part_of(len(table), len(comparison.shifts), 'feature')}; "
        + ", ".join(f"{len(some):,} {verb}" for verb, some in counts.items())
        + ".",
    )
    area = Box(
        MARGIN + room + 18, HEADER + 26, sheet.room - room - status_room - 32, len(table) * ROW
    )
    y = np.arange(len(table))
    middles = area.top + ROW * (y + 0.5)
    right = MARGIN + sheet.room
    sheet.page.boxes(MARGIN - 6, middles[::2] - ROW / 2, right + 6, middles[::2] + ROW / 2, WASH)
    colours = [CAUTION if mover else MUTED for mover in table["mover"]]
    for name, status, middle, colour in zip(
        table.index, table["status"], middles, colours, strict=True
    ):
        sheet.page.text(MARGIN, middle, name, room=room)
        sheet.page.text(right, middle, status, SMALL, colour, align="right")

    first, second = area.columns(2, 32)
    before, after = table[["baseline", "candidate"]].fillna(0).to_numpy(float).T
    sheet.page.text(first.left, area.top - 14, "Share of importance", SMALL)
    shares = row_panel(sheet, first, len(table), [before, after], lambda x: f"{100 * x:g}%")
    shares.segments(before, y, after, y, FAINT, 2)
    shares.dots(before, y, 9, PAPER, MUTED)
    shares.dots(after, y, 8, INK)

    sheet.page.text(second.left, area.top - 14, "Shift in points, with interval", SMALL)
    spans = table[["shift", "low", "high"]]
    shifts = row_panel(sheet, second, len(table), spans, lambda x: f"{100 * x:+g}" if x else "0")
    shifts.segments(0, -0.5, 0, len(table) - 0.5, MUTED)
    shifts.segments(table["low"], y, table["high"], y, colours, 2)
    shifts.dots(table["shift"], y, 8, colours)
    _draw_key(sheet, area.bottom + 40, comparison)
    return sheet


def _draw_key(sheet: Sheet, y: float, comparison: Comparison) -> None:
    first, second = Box(MARGIN, y, sheet.room, 0).columns(2, 16)
    sheet.page.dots(first.left + 5, y, 9, PAPER, MUTED)
    sheet.page.dots(second.left + 5, y, 8, INK)
    labels = (f"Before: {comparison.baseline_name}", f"After: {comparison.candidate_name}")
    for label, box in zip(labels, (first, second), strict=True):
        sheet.page.text(box.left + 16, y, label, SMALL, MUTED, room=box.width - 16)
