"""How each SHAP setting's top set settles as more rows are explained."""

import math

import numpy as np
import pandas as pd
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from mlflow_shapalign.report import wording
from mlflow_shapalign.report.palette import INK, METHOD_COLOURS, MUTED, RULE
from mlflow_shapalign.report.plots.layer import SMALL, Layer
from mlflow_shapalign.report.plots.lettering import width_of
from mlflow_shapalign.report.plots.sheet import MARGIN, Box, Sheet, round_ticks
from mlflow_shapalign.results.analysis import Analysis
from mlflow_shapalign.results.names import METHOD_LABELS


def plot_overlap(analysis: Analysis) -> Figure:
    """Overlap with PFI's top set, and the top set's stability, by the number of rows explained.

    >>> plot_overlap(analysis).savefig("overlap.svg")  # doctest: +SKIP
    """
    sheet = Sheet(340)
    measures = curve_measures(analysis)
    boxes = Box(MARGIN, 12, sheet.room, 294).columns(len(measures), 28)
    for measure, box in zip(measures, boxes, strict=True):
        draw_curves(sheet, box, analysis, measure)
    sheet.key(MARGIN, 324, curve_key(analysis))
    return sheet


def curve_measures(analysis: Analysis) -> list[str]:
    return ["overlap", "stability"] if analysis.overlap["overlap"].notna().any() else ["stability"]


def curve_key(analysis: Analysis) -> list[tuple[str, str]]:
    names = METHOD_LABELS | {"permutation": "PFI with itself"}
    return [(names[method], METHOD_COLOURS[method]) for method in wording.methods_run(analysis)]


def draw_curves(sheet: Sheet, box: Box, analysis: Analysis, measure: str) -> None:
    """A titled chart of the column `overlap` or `stability`. Its x is log10 of the rows."""
    top = analysis.agreement.top_k
    title, subtitle = {
        "overlap": ("Overlap with PFI", f"Share of PFI's top {top} found, with 90% ranges"),
        "stability": ("Stability", f"Share of its own top {top} that a fresh sample finds"),
    }[measure]
    sheet.page.text(box.left, box.top + 8, title, 14, bold=True)
    sheet.page.text(box.left, box.top + 28, subtitle, SMALL, MUTED)
    sheet.page.text(
        box.left + 20 + box.width / 2,
        box.bottom - 6,
        "Rows explained",
        SMALL,
        MUTED,
        align="center",
    )
    chart = Box(box.left + 38, box.top + 62, box.width - 42, box.height - 100)
    panel = _grid(sheet, chart, analysis, measure)
    curves = {
        setting: curve.sort_values("sample_size")
        for setting in wording.methods_run(analysis)
        if len(curve := analysis.overlap[analysis.overlap["perturbation"] == setting])
    }
    if measure == "overlap":
        _draw_ranges(panel, curves)
        _draw_ceiling(panel, analysis)
    if size := analysis.recommendation.sample_size:
        _mark_size(panel, size)
    # The second curve is dashed and has smaller dots, so that both show where they coincide.
    for second, (setting, curve) in enumerate(curves.items()):
        x, colour = np.log10(curve["sample_size"].to_numpy(float)), METHOD_COLOURS[setting]
        panel.lines([np.column_stack([x, curve[measure]])], colour, 2.2, dashed=bool(second))
        panel.dots(x, curve[measure], 6 if second else 10, colour)


def _draw_ranges(panel: Layer, curves: dict[str, pd.DataFrame]) -> None:
    """A band for the first curve and bars for the second: two bands would blend into grey."""
    for second, (setting, curve) in enumerate(curves.items()):
        x, low, high = np.log10(curve["sample_size"].to_numpy(float)), curve["low"], curve["high"]
        colour = to_rgba(METHOD_COLOURS[setting], 0.4 if second else 0.2)
        if second or len(curve) == 1:
            panel.segments(x, low, x, high, colour, 3.5 if second else 16)
        else:
            panel.areas([np.column_stack([[*x, *x[::-1]], [*low, *high.iloc[::-1]]])], colour)


def _grid(sheet: Sheet, box: Box, analysis: Analysis, measure: str) -> Layer:
    sizes = sorted({int(size) for size in analysis.overlap["sample_size"]}) or [1]
    first, last = math.log10(sizes[0]), math.log10(sizes[-1])
    pad = 0.08 * (last - first) or 1
    left, right = first - pad, last + pad
    drawn = [*analysis.overlap[measure], 0.85]
    if measure == "overlap":
        drawn += [*analysis.overlap["low"], analysis.agreement.ceiling_low]
    floor = max(0, math.floor(10 * np.nanmin(np.array(drawn, float)) - 0.5) / 10)
    panel = sheet.panel(box, (left, right), (floor, 1))
    ticks = round_ticks(floor - 1e-9, 1 + 1e-9, 6)
    panel.segments(left, [floor, *ticks], right, [floor, *ticks], RULE)
    for tick in ticks:
        y = box.bottom - box.height * (tick - floor) / (1 - floor)
        sheet.page.text(box.left - 6, y, f"{tick:.0%}", SMALL, MUTED, align="right")
    free_below = math.inf
    for size in reversed(sizes):
        x, half = (
            math.log10(size),
            (width_of(f"{size:,}", SMALL) / 2 + 3) * (right - left) / box.width,
        )
        if x + half <= free_below:
            panel.text(x, floor, f"{size:,}", SMALL, MUTED, align="center", down=13)
            free_below = x - half
    return panel


def _draw_ceiling(panel: Layer, analysis: Analysis) -> None:
    agreement, colour = analysis.agreement, METHOD_COLOURS["permutation"]
    if agreement.ceiling is not None:
        left, right = panel.x_limits
        low, high = agreement.ceiling_low, agreement.ceiling_high
        panel.segments(right, low, right, high, to_rgba(colour, 0.4), 3.5)
        panel.segments(left, agreement.ceiling, right, agreement.ceiling, colour, 2)


def _mark_size(panel: Layer, size: int) -> None:
    (left, right), x = panel.x_limits, math.log10(size)
    panel.segments(x, panel.y_limits[0], x, 1, INK)
    align = "right" if right - x < 0.2 * (right - left) else "center"
    panel.text(x, 1, f"use {size:,}", SMALL, bold=True, align=align, down=-13)
