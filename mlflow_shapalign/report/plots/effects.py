"""How the leading features move the output, level by level."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from mlflow_shapalign.errors import DataError, SettingsError, listed
from mlflow_shapalign.report import wording
from mlflow_shapalign.report.arguments import known_output, positive
from mlflow_shapalign.report.drawing import marks
from mlflow_shapalign.report.drawing.curves import Ruler, curve_axes, tick_room
from mlflow_shapalign.report.drawing.figure import (
    HEADING,
    MARGIN,
    Area,
    Margins,
    add_heading,
    add_panels,
    figure_of,
    new_figure,
    single_panel,
    split,
    write,
)
from mlflow_shapalign.report.drawing.style import PLAIN, label_width, name_rows, size_of, value_axis
from mlflow_shapalign.report.drawing.text import SMALL, shortened, wrapped
from mlflow_shapalign.report.effect_panels import Panel, leading_features, panels_of
from mlflow_shapalign.report.palette import FAINT, METHOD_COLOURS, MUTED
from mlflow_shapalign.results.analysis import Analysis
from mlflow_shapalign.results.names import INTERVENTIONAL
from mlflow_shapalign.results.text import number

_CELL = 160
_LABEL_ROOM = 76
_SHARE_HEIGHT = 0.1  # of the Axes, for the bar of the level with most rows
_COLOUR = METHOD_COLOURS[INTERVENTIONAL]
_PALE = to_rgba(_COLOUR, 0.2)


def plot_effects(
    analysis: Analysis,
    feature: str | None = None,
    *,
    output: object = None,
    top: int = 6,
    ax: Axes | None = None,
) -> Figure:
    """Each feature's mean SHAP value by level, with the spread and the share of rows.

    Parameters
    ----------
    analysis
        The result of `analyze` or `load_analysis`.
    feature
        The one feature to show. By default, the leading ones are shown.
    output
        A class or target. By default, each feature has the one that it moves most.
    top
        How many features to show.
    ax
        An Axes to draw on, in place of a new Figure. It holds one feature.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> plot_effects(analysis, "income").savefig("income.png")  # doctest: +SKIP
    """
    features = _features(analysis, feature, positive(top))
    known = list(analysis.effects["output"].unique())
    outputs = [] if output is None else [known_output(output, known)]
    panels = [panels_of(analysis, name, outputs)[-1] for name in features]
    scale = f"Mean SHAP value; scale: {analysis.scope.scale}."
    if len(panels) == 1:
        (panel,) = panels
        subtitle = f"{panel.caption}. {scale}" if panel.caption else scale
        title = f"Effect of {panel.feature}"
        ax = single_panel(ax, title, subtitle, 170, _margins(panel, HEADING))
        _draw(ax, panel)
        return figure_of(ax)
    if ax is not None:
        raise SettingsError(
            f"ax holds one feature. Pass feature= with one of {listed(features)}, or leave out ax."
        )
    rows = -(-len(panels) // 2)
    figure = new_figure(HEADING + rows * _CELL)
    heading, body = split(figure, heights=(HEADING, rows * _CELL))
    key = "Lines are 95% intervals, pale bands the spread of the rows, and grey their share."
    add_heading(heading, f"How {wording.explained(analysis)} responds", f"{scale} {key}")
    cells = split(body, heights=[1] * rows, widths=[1, 1])
    titles = shortened(features, size_of(cells[0])[0] - 2 * MARGIN, bold=True)
    for cell, panel, title in zip(cells, panels, titles, strict=False):
        _draw_cell(cell, panel, title)
    return figure


def _features(analysis: Analysis, feature: str | None, top: int) -> list[str]:
    if feature is None:
        if leading := leading_features(analysis, top):
            return leading
        raise DataError(
            "This analysis has no effects: the model uses no feature, under 10 rows were "
            "explained, or release 0.1 made it. Analyse the model again."
        )
    if feature not in (known := list(analysis.effects.dropna(subset="effect")["feature"].unique())):
        raise SettingsError(f"There is no effect of {feature!r}. Give one of {listed(known)}.")
    return [feature]


def _draw_cell(cell: Area, panel: Panel, title: str) -> None:
    write(cell, MARGIN, 12, title, bold=True)
    lines = wrapped(panel.caption, size_of(cell)[0] - 2 * MARGIN, SMALL, 2)
    for row, line in enumerate(lines):
        write(cell, MARGIN, 23 + 10 * row, line, SMALL, MUTED)
    _draw(add_panels(cell, _margins(panel, 22 + 10 * max(1, len(lines))))[0], panel)


def _margins(panel: Panel, top: float) -> Margins:
    if panel.is_curve:
        return Margins(MARGIN + tick_room(panel.extent), top, MARGIN + 14, 24)
    return Margins(MARGIN + label_width(_level_names(panel)) + 8, top, MARGIN + 26, 24)


def _level_names(panel: Panel) -> list[str]:
    return shortened(panel.levels["level"], _LABEL_ROOM)


def _draw(ax: Axes, panel: Panel) -> None:
    (_draw_curve if panel.is_curve else _draw_levels)(ax, panel)


def _draw_curve(ax: Axes, panel: Panel) -> None:
    levels, (below, above), ruler = panel.levels, panel.band, Ruler.of([panel.levels])
    floor = min(0, panel.extent.min()) - 1.5 * _SHARE_HEIGHT * np.ptp([0, *panel.extent])
    curve_axes(ax, ruler, panel.extent)
    ax.set_ylim(bottom=floor)
    x, effect = ruler.places(levels), levels["effect"].to_numpy()
    bins, half = (levels["kind"] == "bin").to_numpy(), 0.025 * np.ptp(ruler.limits)
    ax.fill_between(x[bins], below[bins], above[bins], facecolor=_PALE, edgecolor="none", **PLAIN)
    marks.boxes(ax, (x[~bins] - half, x[~bins] + half), (below[~bins], above[~bins]), _PALE)
    marks.lines(ax, [np.column_stack([x, effect])[bins]], _COLOUR, 1.4)
    marks.segments(ax, (x, x), (levels["low"], levels["high"]), _COLOUR, 1)
    marks.dots(ax, x, effect, 4, _COLOUR, label="Effect")
    heights = _SHARE_HEIGHT * levels["share"] / levels["share"].max()
    on_floor = ax.get_xaxis_transform()
    marks.boxes(ax, (x - half, x + half), (0, heights), FAINT, transform=on_floor, label="Rows")


def _draw_levels(ax: Axes, panel: Panel) -> None:
    levels, y, names = panel.levels, np.arange(len(panel.levels)), _level_names(panel)
    name_rows(ax, names, label_width(names) + 8)
    value_axis(ax, panel.extent, number)
    marks.segments(ax, (0, 0), ax.get_ylim(), MUTED)
    marks.segments(ax, panel.band, (y, y), _PALE, 8)
    marks.segments(ax, (levels["low"], levels["high"]), (y, y), _COLOUR, 1)
    marks.dots(ax, levels["effect"], y, 4.5, _COLOUR, label="Effect")
    marks.row_notes(ax, list(map(wording.whole_percent, levels["share"])), after=True)
