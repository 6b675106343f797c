"""Beeswarms, rebuilt from the histograms that an analysis stores."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from mlflow_shapalign.errors import SettingsError, listed
from mlflow_shapalign.report import wording
from mlflow_shapalign.report.arguments import known_output, positive
from mlflow_shapalign.report.drawing import marks
from mlflow_shapalign.report.drawing.figure import (
    HEADING,
    MARGIN,
    WIDTH,
    Margins,
    add_heading,
    add_panels,
    figure_of,
    new_figure,
    single_panel,
)
from mlflow_shapalign.report.drawing.style import (
    add_legend,
    colour_map,
    label_width,
    name_rows,
    size_of,
    swatch,
    value_axis,
)
from mlflow_shapalign.report.drawing.text import SMALL, shortened, text_style, width_of
from mlflow_shapalign.report.palette import FAINT, LEVELS
from mlflow_shapalign.results.analysis import Analysis
from mlflow_shapalign.results.names import METHOD_LABELS
from mlflow_shapalign.results.text import number

_ROW = 21
_DOT = 3
_MOST_CATEGORIES = 6
_DOTS_PER_POINT = 0.6  # of a row's width
_TITLE, _TICKS, _LEGEND = 18, 24, 20  # heights


def plot_beeswarm(
    analysis: Analysis,
    *,
    groups: bool = False,
    output: object = None,
    top: int | None = None,
    ax: Axes | None = None,
) -> Figure:
    """The spread of the leading features' SHAP values, with one Axes per output.

    Parameters
    ----------
    analysis
        The result of `analyze` or `load_analysis`.
    groups
        Show groups, with their members' values summed, in place of features.
    output
        The one class or target to show. By default, up to 12 are shown.
    top
        How many rows each Axes has, at most 20. By default 15, or fewer with many outputs.
    ax
        An Axes to draw on, in place of a new Figure. It holds one output.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> plot_beeswarm(analysis, groups=True).savefig("swarm.png")  # doctest: +SKIP
    """
    swarm = analysis.group_swarm if groups else analysis.swarm
    outputs = list(swarm["output"].unique())
    if output is not None:
        outputs = [known_output(output, outputs)]
    if ax is not None and len(outputs) > 1:
        raise SettingsError(
            f"ax holds one output, and this analysis has {len(analysis.scope.outputs):,}. "
            f"Pass output= with one of {listed(outputs)}, or leave out ax."
        )
    top = max(4, 15 // len(outputs)) if top is None else positive(top)
    bins = [swarm[swarm["output"] == name] for name in outputs]
    names = [_leading(analysis, own, groups)[:top] for own in bins]
    bins = [own[own["name"].isin(rows)] for own, rows in zip(bins, names, strict=True)]
    labels = _labels(analysis, names, groups)
    pad = label_width(list(labels.values())) + 10
    panels = _panels(analysis, outputs, groups, _ROW * len(names[0]), pad, ax)

    shown = pd.concat(bins)
    for panel, output_name, own, rows in zip(panels, outputs, bins, names, strict=True):
        # Classes share a scale. Targets may each have their own unit.
        values = (shown if analysis.scope.task == "multiclass" else own)["value"]
        value_axis(panel, values, number)
        name_rows(panel, [labels[name] for name in rows], pad)
        named = _category_names(analysis, output_name, rows)
        _draw_swarm(panel, own, rows, named)
    add_legend(panels[-1], _legend(shown["level"]), _TICKS + 2, left=pad, handle_length=3)
    return figure_of(panels[0])


def _leading(analysis: Analysis, bins: pd.DataFrame, groups: bool) -> list[str]:
    """The names in one output's bins, the most important for that output first."""
    ranking = (analysis.group_importance if groups else analysis.importance).index
    names = list(ranking[ranking.isin(bins["name"].unique())])
    if len(analysis.scope.outputs) == 1:
        return names
    mass = (bins["value"].abs() * bins["count"]).groupby(bins["name"]).sum()
    return sorted(names, key=lambda name: -mass[name])


def _labels(analysis: Analysis, names: list[list[str]], groups: bool) -> dict[str, str]:
    """A label for each name in any panel."""
    every = [name for rows in names for name in rows]
    labels = [wording.group_label(analysis, name, 30) if groups else name for name in every]
    return dict(zip(every, shortened(labels, 150), strict=True))


def _panels(
    analysis: Analysis, outputs: list[str], groups: bool, height: float, pad: float, ax: Axes | None
) -> list[Axes]:
    """A titled Axes for each output, one under the other."""
    title = f"How each {'group' if groups else 'feature'} moves the output"
    subtitle, noun = _subtitle(analysis, outputs, groups), wording.output_noun(analysis)
    margins = Margins(MARGIN + pad, HEADING, MARGIN + 6, _TICKS + _LEGEND)
    if len(outputs) == 1:
        if len(analysis.scope.outputs) > 1:
            title += f" for {noun} {outputs[0]}"
        return [single_panel(ax, title, subtitle, height, margins)]
    lines, step = len(outputs), _TITLE + height + _TICKS
    figure = new_figure(HEADING + lines * step + _LEGEND)
    add_heading(figure, title, subtitle)
    panels = []
    for line in range(lines):
        top, bottom = HEADING + line * step + _TITLE, margins.bottom + (lines - line - 1) * step
        panels += add_panels(figure, margins._replace(top=top, bottom=bottom))
    titles = shortened(
        [f"{noun.title()}: {name}" for name in outputs], WIDTH - 2 * MARGIN, bold=True
    )
    for panel, text in zip(panels, titles, strict=True):
        x = -pad / size_of(panel)[0]
        panel.set_title(text, loc="left", x=x, y=1, pad=6, **text_style(text, bold=True))
    return panels


def _subtitle(analysis: Analysis, outputs: list[str], groups: bool) -> str:
    scope, setting = analysis.scope, METHOD_LABELS[analysis.recommendation.perturbation]
    text = f"{setting} SHAP values{', summed per group' if groups else ''}. Scale: {scope.scale}."
    if len(scope.outputs) > len(outputs):
        return f"{text} Outputs shown: {len(outputs)} of {len(scope.outputs):,}."
    if scope.task == "binary":
        return f"{text} To the right: towards {scope.classes[0][-1]}."
    return text


def _legend(levels: pd.Series) -> list[tuple[str, Any]]:
    entries: list[tuple[str, Any]] = []
    if levels.notna().any():
        scale = colour_map(LEVELS)(np.linspace(0, 1, 6))
        entries.append(("Feature value, low to high", tuple(map(swatch, scale))))
    if levels.isna().any():
        entries.append(("Categories, or missing values", swatch(FAINT)))
    return entries


def _category_names(analysis: Analysis, output: str, names: list[str]) -> dict[int, pd.Series]:
    """By row: the mean SHAP value of each category of a feature, the most influential first."""
    effects = analysis.effects
    shown = effects[(effects["output"] == output) & (effects["kind"] == "category")]
    shown = shown[shown["feature"].isin(names)]
    shown = shown.iloc[np.argsort(-(shown["effect"] ** 2 * shown["rows"]).to_numpy(float))]
    return {
        names.index(str(name)): levels.set_index("level")["effect"]
        for name, levels in shown.groupby("feature")
    }


def _name_categories(ax: Axes, row: int, effects: pd.Series) -> None:
    """Above its dots, the name of each category that has room."""
    (left, right), width = ax.get_xlim(), size_of(ax)[0]
    taken: list[tuple[float, float]] = []
    effects = effects.head(_MOST_CATEGORIES)
    for label, effect in zip(shortened(effects.index, 0.45 * width, SMALL), effects, strict=True):
        half = (width_of(label, SMALL) / 2 + 2) * (right - left) / width
        x = float(np.clip(effect, left + half, right - half))
        if all(abs(x - other) > half + other_half for other, other_half in taken):
            taken.append((x, half))
            marks.note(ax, x, row - 0.27, label, zorder=4)


def _draw_swarm(
    ax: Axes, bins: pd.DataFrame, names: list[str], categories: dict[int, pd.Series]
) -> None:
    for row, effects in categories.items():
        _name_categories(ax, row, effects)
    marks.segments(ax, (0, 0), ax.get_ylim(), FAINT)
    rng, width = np.random.default_rng(0), size_of(ax)[0]
    dot_width = _DOT * np.ptp(ax.get_xlim()) / width  # in SHAP units
    rows = pd.Index(names).get_indexer(bins["name"])
    columns = bins[["value", "count", "level"]].to_numpy(float)
    # Dots are scattered over their bin's width, which is the smallest step between bins.
    spread = np.diff(np.unique(bins["value"])).min(initial=3 * dot_width)
    dots = []
    for row in np.unique(rows):
        value, count, level = columns[rows == row].T
        # Every bin keeps a dot, so that rare and extreme values show.
        copies = np.ceil(count * min(1, _DOTS_PER_POINT * width / count.sum())).astype(int)
        picks = rng.permutation(np.repeat(np.arange(len(value)), copies))
        x = value[picks] + spread * rng.uniform(-0.5, 0.5, len(picks))
        offsets = _stacked(np.round(x / dot_width))
        if row in categories:  # the upper half of the row is for their names
            offsets = 0.18 + offsets / 2
        dots.append((x, row + offsets, level[picks]))
    x, y, level = np.concatenate(dots, axis=1)
    colours = np.where(np.isnan(level)[:, None], to_rgba(FAINT), colour_map(LEVELS)(level))
    marks.dots(ax, x, y, _DOT, colours)


def _stacked(piles: np.ndarray) -> np.ndarray:
    """Offsets within a row that put the dots of each pile above and below its middle in turn."""
    order = np.argsort(piles, kind="stable")
    place = np.empty(len(piles))
    place[order] = np.arange(len(piles)) - np.searchsorted(piles[order], piles[order])
    height = np.ceil(place / 2)
    return height * (-1) ** place * min(0.6 * _DOT / _ROW, 0.36 / max(1, height.max()))
