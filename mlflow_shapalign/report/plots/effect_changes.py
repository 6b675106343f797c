"""How the effects of the suspects differ between two models."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mlflow_shapalign.errors import DataError
from mlflow_shapalign.report.arguments import positive
from mlflow_shapalign.report.drawing import marks
from mlflow_shapalign.report.drawing.curves import Ruler, curve_axes, tick_room
from mlflow_shapalign.report.drawing.figure import (
    HEADING,
    MARGIN,
    WIDTH,
    Area,
    Margins,
    add_heading,
    add_panels,
    new_figure,
    split,
    write,
)
from mlflow_shapalign.report.drawing.style import label_width, name_rows, size_of, value_axis
from mlflow_shapalign.report.drawing.text import NORMAL, SMALL, shortened, width_of
from mlflow_shapalign.report.palette import CAUTION, FAINT, INK, MUTED, PAPER
from mlflow_shapalign.results.comparison import Comparison
from mlflow_shapalign.results.text import number

_PANEL = 160
_MOST_CATEGORIES = 8


def plot_effect_changes(comparison: Comparison, *, top: int = 4) -> Figure:
    """The effect curves of the suspects, before and after; or else of those that changed most.

    Parameters
    ----------
    comparison
        The result of `compare`.
    top
        How many features to show. A comparison keeps the curves of six.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> plot_effect_changes(comparison).savefig("effects.png")  # doctest: +SKIP
    """
    if comparison.effects.empty:
        raise DataError("This comparison has no effects to plot. Its reasons say why.")
    features = comparison.effects["feature"].unique()[: positive(top)]
    columns = min(2, len(features))
    rows = -(-len(features) // columns)
    figure = new_figure(HEADING + rows * _PANEL)
    heading, body = split(figure, heights=(HEADING, rows * _PANEL))
    whose = "The suspects' effects" if comparison.suspects else "The effects that changed most"
    rescaled = comparison.baseline_scale != comparison.candidate_scale
    add_heading(
        heading,
        f"{whose}, before and after",
        f"Mean SHAP value, centred; scale: {comparison.baseline_scale}."
        + " The candidate's is converted to that." * rescaled,
    )
    colour = CAUTION if comparison.suspects else INK
    after = "● After"
    write(heading, WIDTH - MARGIN, 19, after, NORMAL, colour, ha="right")
    write(heading, WIDTH - MARGIN - width_of(after) - 12, 19, "○ Before", NORMAL, MUTED, ha="right")
    cells = split(body, heights=[1] * rows, widths=[1] * columns)
    for cell, feature in zip(cells, features, strict=False):
        table = _centred(comparison, feature, comparison.scale_factor if rescaled else 1)
        _draw_feature(cell, table, colour, comparison.effects["output"].nunique() > 1)
    return figure


def _centred(comparison: Comparison, feature: str, factor: float) -> pd.DataFrame:
    """The feature's rows for the output that changed most. Another background shifts a curve."""
    table = comparison.effects[comparison.effects["feature"] == feature]
    curve = [table["side"], table["output"]]
    weights = table["rows"] / table["rows"].groupby(curve).transform("sum")
    effect = table["effect"] - (weights * table["effect"]).groupby(curve).transform("sum")
    table = table.assign(effect=effect / np.where(table["side"] == "candidate", factor, 1))
    # Levels are paired by their place, which is near enough to choose by.
    place = table.groupby(["side", "output"]).cumcount()
    signed = table["effect"] * weights * np.where(table["side"] == "candidate", 1, -1)
    gaps = signed.groupby([table["output"], place]).sum().abs()
    return table[table["output"] == gaps.groupby(level=0).sum().idxmax()]


def _draw_feature(cell: Area, table: pd.DataFrame, colour: str, name_output: bool) -> None:
    sides = [table[table["side"] == side] for side in ("baseline", "candidate")]
    feature, output = table.iloc[0][["feature", "output"]]
    notes = [f"for the output {output!r}"] * name_output
    notes += [
        f"not used {when}"
        for when, side in zip(("before", "after"), sides, strict=True)
        if not side["spread"].any() and not side["effect"].any()
    ]
    room = size_of(cell)[0] - 2 * MARGIN
    write(cell, MARGIN, 14, shortened([feature], room, bold=True)[0], bold=True)
    is_curve = all((side["kind"] == "bin").any() for side in sides if len(side))
    if not is_curve and (levels := table["level"].nunique()) > _MOST_CATEGORIES:
        notes.append(f"{_MOST_CATEGORIES} of {levels} levels")
    if notes:
        write(cell, MARGIN, 25, shortened(["; ".join(notes)], room, SMALL)[0], SMALL, MUTED)
    (_draw_curves if is_curve else _draw_categories)(cell, table, sides, colour)


def _draw_curves(cell: Area, table: pd.DataFrame, sides: list[pd.DataFrame], colour: str) -> None:
    ruler = Ruler.of(sides)
    (ax,) = add_panels(cell, Margins(MARGIN + tick_room(table["effect"]), 34, MARGIN + 18, 26))
    curve_axes(ax, ruler, table["effect"])
    for side, tone in zip(sides, (None, colour), strict=True):
        levels = side[side["kind"].isin(["bin", "missing"])]
        points = np.column_stack([ruler.places(levels), levels["effect"]])
        marks.lines(ax, [points[levels["kind"] == "bin"]], tone or FAINT, 1.5)
        _dots(ax, points[:, 0], points[:, 1], tone)


def _draw_categories(
    cell: Area, table: pd.DataFrame, sides: list[pd.DataFrame], colour: str
) -> None:
    levels = pd.Index(table["level"].unique())
    before, after = (
        side.drop_duplicates("level").set_index("level")["effect"].reindex(levels) for side in sides
    )
    moved = (after.fillna(0) - before.fillna(0)).abs()
    shown = levels[levels.isin(moved.nlargest(_MOST_CATEGORIES).index)]
    before, after, y = before[shown], after[shown], np.arange(len(shown))
    labels = shortened(shown, 90)
    pad = label_width(labels) + 10
    (ax,) = add_panels(cell, Margins(MARGIN + pad, 32, MARGIN + 18, 26))
    name_rows(ax, labels, pad)
    value_axis(ax, [before, after], number)
    marks.segments(ax, (before, after), (y, y), FAINT, 1.5)
    _dots(ax, before, y, None)
    _dots(ax, after, y, colour)


def _dots(ax: Axes, x: Any, y: Any, colour: str | None) -> None:
    """Rings for the baseline, which has no colour, and dots for the candidate."""
    if colour is None:
        marks.dots(ax, x, y, 5.75, PAPER, edgecolors=MUTED, linewidths=1.1, label="Before")
    else:
        marks.dots(ax, x, y, 4.75, colour, label="After")
