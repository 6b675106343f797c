"""Beeswarms, rebuilt from the histograms that an analysis stores."""

import numpy as np
import pandas as pd
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from mlflow_shapalign.alignment.results import Analysis
from mlflow_shapalign.data import blocks
from mlflow_shapalign.report import wording
from mlflow_shapalign.report.palette import FAINT, LEVELS, MUTED
from mlflow_shapalign.report.plots.importance import known_output, positive
from mlflow_shapalign.report.plots.sheet import (
    HEADER,
    MARGIN,
    Box,
    Sheet,
    label_room,
    padded,
    row_panel,
    shade,
)

_ROW = 26
_ROWS = 15  # in all, where the outputs take several lines of panels
_DOT = 4
_DOTS_PER_PIXEL = 0.5  # of a row's width
_ACROSS = 4


def plot_beeswarm(
    analysis: Analysis, *, groups: bool = False, output: object = None, top: int | None = None
) -> Figure:
    """The spread of SHAP values of the leading features or `groups`, for each output or for one.

    >>> plot_beeswarm(analysis, groups=True).savefig("swarm.png")  # doctest: +SKIP
    """
    swarm = analysis.group_swarm if groups else analysis.swarm
    outputs = list(swarm["output"].unique())
    if output is not None:
        outputs = [known_output(output, outputs)]
    lines = blocks(len(outputs), _ACROSS)
    ranking = (analysis.group_importance if groups else analysis.importance).index
    top = max(6, _ROWS // max(1, len(lines))) if top is None else positive(top)
    names = list(ranking[ranking.isin(swarm["name"])][:top])
    swarm = swarm[swarm["output"].isin(outputs) & swarm["name"].isin(names)]

    several = len(analysis.scope.outputs) > 1
    line_height = 24 * several + len(names) * _ROW + 28
    sheet = Sheet(HEADER + len(lines) * line_height + 28)
    _annotate(sheet, analysis, swarm, groups, HEADER + len(lines) * line_height + 10)
    room = label_room(names, 170 if several else 220)
    for position, line in enumerate(lines):
        y = HEADER + position * line_height + 24 * several
        for row, name in enumerate(names):
            sheet.page.text(MARGIN, y + _ROW * (row + 0.5), name, room=room)
        area = Box(MARGIN + room + 14, y, sheet.room - room - 20, len(names) * _ROW)
        across = max(line.stop - line.start for line in lines)
        for name, box in zip(outputs[line], area.columns(across, 18), strict=False):
            if several:
                sheet.page.text(
                    box.left + box.width / 2,
                    y - 14,
                    name,
                    bold=True,
                    align="center",
                    room=box.width / 1.15,
                )
            _draw_swarm(sheet, box, swarm[swarm["output"] == name], names, padded(swarm["value"]))
    return sheet


def _annotate(
    sheet: Sheet, analysis: Analysis, swarm: pd.DataFrame, groups: bool, y: float
) -> None:
    scope, shown = analysis.scope, swarm["output"].nunique()
    setting = wording.METHOD_NAMES[analysis.recommendation.perturbation]
    subtitle = f"{setting} SHAP values{', summed per group' * groups}. Scale: {scope.scale}."
    if len(scope.outputs) > shown:
        subtitle += f" Outputs shown: {shown} of {len(scope.outputs):,}."
    elif scope.task == "binary":
        subtitle += f" To the right: towards {scope.classes[0][-1]}."
    sheet.heading(f"How each {'group' if groups else 'feature'} moves the output", subtitle)
    if swarm["level"].notna().any():
        sheet.ramp(MARGIN + sheet.room, y, LEVELS, "Feature value: low", "high")
    if swarm["level"].isna().any():
        sheet.key(MARGIN, y, [("No order (a category, or missing)", FAINT)])


def _draw_swarm(
    sheet: Sheet, box: Box, bins: pd.DataFrame, names: list[str], limits: tuple[float, float]
) -> None:
    panel = row_panel(sheet, box, len(names), limits, wording.number)
    panel.segments(0, -0.5, 0, len(names) - 0.5, MUTED)
    rng, pixel = np.random.default_rng(0), (limits[1] - limits[0]) / box.width
    rows = pd.Index(names).get_indexer(bins["name"])
    columns = bins[["value", "count", "level"]].to_numpy(float)
    dots = []
    for row in np.unique(rows):
        value, count, level = columns[rows == row].T
        # Every bin keeps a dot, so that rare and extreme values show.
        copies = np.ceil(count * min(1, _DOTS_PER_PIXEL * box.width / count.sum())).astype(int)
        picks = rng.permutation(np.repeat(np.arange(len(value)), copies))
        steps = np.diff(np.unique(value))
        spread = min(steps.min(), 3 * _DOT * pixel) if len(steps) else 0
        x = value[picks] + spread * rng.uniform(-0.5, 0.5, len(picks))
        dots.append((x, row + _stacked(x / pixel), level[picks]))
    if dots:
        x, y, level = np.concatenate(dots, axis=1)
        colours = np.where(np.isnan(level)[:, None], to_rgba(FAINT), shade(level, LEVELS))
        panel.dots(x, y, _DOT, colours)


def _stacked(pixels: np.ndarray) -> np.ndarray:
    """Offsets within a row that pile dots of about the same x to either side in turn."""
    piles = np.round(pixels / _DOT)
    order = np.argsort(piles, kind="stable")
    place = np.empty(len(piles))
    place[order] = np.arange(len(piles)) - np.searchsorted(piles[order], piles[order])
    height = np.ceil(place / 2)
    return height * (-1) ** place * min(0.6 * _DOT / _ROW, 0.36 / max(1, height.max()))
