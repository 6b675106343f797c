"""Beeswarms, rebuilt from the histograms that an analysis stores."""

import math
from itertools import chain

import numpy as np
import pandas as pd
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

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
from mlflow_shapalign.results.analysis import Analysis
from mlflow_shapalign.results.names import METHOD_LABELS

_ROW = 26
_DOT = 4
_DOTS_PER_PIXEL = 0.5  # of a row's width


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
    bins = {name: swarm[swarm["output"] == name] for name in outputs}
    across = min(2, len(outputs))
    lines = math.ceil(len(outputs) / across)
    top = max(4, 15 // lines) if top is None else positive(top)
    names = {name: _leading(analysis, bins[name], groups)[:top] for name in outputs}
    labels = {
        name: wording.group_label(analysis, name, 34 // across) if groups else name
        for name in chain(*names.values())
    }
    shown = pd.concat(bins[name][bins[name]["name"].isin(names[name])] for name in outputs)

    title_height = 24 * (len(analysis.scope.outputs) > 1)
    rows_height = _ROW * len(names[outputs[0]])
    line_height = title_height + rows_height + 32
    sheet = Sheet(HEADER + lines * line_height + 24)
    _annotate(sheet, analysis, shown, groups, HEADER + lines * line_height + 6)
    room = label_room(labels.values(), 220 if across == 1 else 150)
    for position, name in enumerate(outputs):
        y = HEADER + position // across * line_height + title_height
        box = Box(MARGIN, y, sheet.room - 6, rows_height).columns(across, 24)[position % across]
        if title_height:
            title = f"{wording.output_noun(analysis).title()}: {name}"
            sheet.page.text(box.left, y - 12, title, bold=True, room=box.width / 1.15)
        for row, player in enumerate(names[name]):
            sheet.page.text(box.left, y + _ROW * (row + 0.5), labels[player], room=room)
        own = shown[shown["output"] == name]
        # Classes share a scale. Targets may each have their own unit.
        limits = padded((shown if analysis.scope.task == "multiclass" else own)["value"])
        _draw_swarm(sheet, box.after(room + 14), own, names[name], limits)
    return sheet


def _leading(analysis: Analysis, bins: pd.DataFrame, groups: bool) -> list[str]:
    """The names in one output's bins, the most important for that output first."""
    ranking = (analysis.group_importance if groups else analysis.importance).index
    names = list(ranking[ranking.isin(bins["name"])])
    if len(analysis.scope.outputs) == 1:
        return names
    mass = (bins["value"].abs() * bins["count"]).groupby(bins["name"]).sum()
    return sorted(names, key=lambda name: -mass[name])


def _annotate(
    sheet: Sheet, analysis: Analysis, swarm: pd.DataFrame, groups: bool, y: float
) -> None:
    scope, shown = analysis.scope, swarm["output"].nunique()
    setting = METHOD_LABELS[analysis.recommendation.perturbation]
    subtitle = f"{setting} SHAP values{', summed per group' * groups}. Scale: {scope.scale}."
    if len(scope.outputs) > shown:
        subtitle += f" Outputs shown: {shown} of {len(scope.outputs):,}."
    elif scope.task == "binary":
        subtitle += f" To the right: towards {scope.classes[0][-1]}."
    sheet.heading(f"How each {'group' if groups else 'feature'} moves the output", subtitle)
    if swarm["level"].notna().any():
        sheet.ramp(MARGIN + sheet.room, y, LEVELS, "Feature value: low", "high")
    if swarm["level"].isna().any():
        sheet.key(MARGIN, y, [("Categories, or missing values", FAINT)])


def _draw_swarm(
    sheet: Sheet, box: Box, bins: pd.DataFrame, names: list[str], limits: tuple[float, float]
) -> None:
    panel = row_panel(sheet, box, len(names), limits, wording.number)
    panel.segments(0, -0.5, 0, len(names) - 0.5, MUTED)
    rng, pixel = np.random.default_rng(0), (limits[1] - limits[0]) / box.width
    rows = pd.Index(names).get_indexer(bins["name"])
    columns = bins[["value", "count", "level"]].to_numpy(float)
    # A bin's width, of which an output has one.
    spread = np.diff(np.unique(bins["value"])).min(initial=3 * _DOT * pixel)
    dots = []
    for row in np.unique(rows):
        value, count, level = columns[rows == row].T
        # Every bin keeps a dot, so that rare and extreme values show.
        copies = np.ceil(count * min(1, _DOTS_PER_PIXEL * box.width / count.sum())).astype(int)
        picks = rng.permutation(np.repeat(np.arange(len(value)), copies))
        x = value[picks] + spread * rng.uniform(-0.5, 0.5, len(picks))
        dots.append((x, row + _stacked(x / pixel), level[picks]))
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
