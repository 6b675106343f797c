"""Rankings side by side, of features and of groups."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from mlflow_shapalign.report import wording
from mlflow_shapalign.report.arguments import known_output, positive
from mlflow_shapalign.report.drawing import marks
from mlflow_shapalign.report.drawing.figure import (
    HEADING,
    MARGIN,
    Area,
    Margins,
    add_heading,
    add_panels,
    new_figure,
)
from mlflow_shapalign.report.drawing.style import label_width, name_rows, size_of, value_axis
from mlflow_shapalign.report.drawing.text import SMALL, shortened, text_style
from mlflow_shapalign.report.palette import INK, METHOD_COLOURS, MUTED
from mlflow_shapalign.results.analysis import Analysis
from mlflow_shapalign.results.names import GROUP_SHAPLEY, METHOD_LABELS, OWEN, PERMUTATION
from mlflow_shapalign.results.text import number

ROW = 16.5
_ABOVE, _BELOW = HEADING + 28, 22  # room for the methods' names, and for the tick labels
_MOST_MEMBERS = 5
_MOST_MEMBER_ROWS = 26
_INDENT = "    "


def plot_importance(analysis: Analysis, *, top: int = 20, output: object = None) -> Figure:
    """The leading features, with one Axes of bars per method.

    Parameters
    ----------
    analysis
        The result of `analyze` or `load_analysis`.
    top
        How many features to show.
    output
        A class or target to rank for. By default, all outputs are pooled.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> plot_importance(analysis, top=10).savefig("importance.pdf")  # doctest: +SKIP
    """
    table, title = analysis.importance, "What the model relies on"
    if output is not None:
        name, long = known_output(output, analysis.scope.outputs), analysis.output_importance
        title += f" for {name}"
        if len(analysis.scope.outputs) > 1:
            of_output = long[long["output"] == name].set_index("feature")
            table = of_output.sort_values(analysis.recommendation.perturbation, ascending=False)
    methods = [method for method in wording.methods_run(analysis) if method in table]
    table = table.head(positive(top))
    figure = new_figure(rankings_height(len(table)))
    shown = wording.part_of(len(table), len(analysis.importance), "feature")
    if f"{methods[0]}_rank" in table:
        shown += "; numbers are ranks, lines are 95% intervals"
    add_heading(figure, title, f"{shown}. SHAP scale: {analysis.scope.scale}.")
    draw_rankings(figure, table, feature_units(methods))
    return figure


def plot_groups(analysis: Analysis, *, top: int = 12) -> Figure:
    """The leading groups, each with its members beneath it, with one Axes of bars per method.

    Parameters
    ----------
    analysis
        The result of `analyze` or `load_analysis`.
    top
        How many groups to show.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> plot_groups(analysis).savefig("groups.png")  # doctest: +SKIP
    """
    table = _groups_with_members(analysis, positive(top))
    units = {GROUP_SHAPLEY: "members: Owen", PERMUTATION: "shuffled as one"}
    figure = new_figure(rankings_height(len(table)))
    add_heading(
        figure,
        "Importance of groups, with their members",
        f"{wording.part_of((~table['member']).sum(), len(analysis.groups), 'group')}; "
        "numbers are ranks, lines are 95% intervals, pale bars are members, "
        "and (+N) counts those not shown.",
    )
    methods = wording.group_methods(analysis)
    draw_rankings(figure, table, {method: units.get(method, "SHAP summed") for method in methods})
    return figure


def feature_units(methods: Sequence[str]) -> dict[str, str]:
    return {name: "score lost" if name == PERMUTATION else "mean |SHAP|" for name in methods}


def rankings_height(rows: int) -> float:
    """The height of an area for a heading and `draw_rankings`."""
    return _ABOVE + rows * ROW + _BELOW


def draw_rankings(
    area: Area, table: pd.DataFrame, units: dict[str, str], left: float = MARGIN
) -> None:
    """A row per name and an Axes per method in `units`. Rows marked `member` are indented."""
    member = table["member"].to_numpy() if "member" in table else np.zeros(len(table), bool)
    more = [f" (+{count:,})" if count else "" for count in table.get("hidden", [0] * len(table))]
    names = shortened(table.index, 0.36 * size_of(area)[0] - label_width(more, SMALL))
    labels = [
        _INDENT * int(inside) + name + end
        for name, inside, end in zip(names, member, more, strict=True)
    ]
    ranks = {method: _rank_labels(table, method, member) for method in units}
    rank_room = 12 + 5.25 * max(len(rank) for column in ranks.values() for rank in column)
    pad = label_width(labels) + rank_room + 4
    bottom = size_of(area)[1] - _ABOVE - len(table) * ROW
    margins = Margins(left + pad, _ABOVE, MARGIN + 8, bottom)
    panels = add_panels(area, margins, len(units), gap=rank_room + 6)

    name_rows(panels[0], labels, pad)
    for tick, inside in zip(panels[0].yaxis.get_major_ticks(), member, strict=True):
        if inside:
            tick.label1.set(color=MUTED, size=SMALL)
    marks.stripes(panels[0], np.flatnonzero(np.cumsum(~member) % 2))
    for ax, (method, unit) in zip(panels, units.items(), strict=True):
        ax.set_ylim(panels[0].get_ylim())
        ax.yaxis.set_visible(ax is panels[0])
        _draw_bars(ax, table, method, member)
        marks.row_notes(ax, ranks[method])
        _name_method(ax, method, unit, rank_room - 6)


def _rank_labels(table: pd.DataFrame, method: str, member: np.ndarray) -> list[str]:
    ranks = np.where(member, np.nan, table.get(f"{method}_rank", np.nan))
    return ["" if np.isnan(rank) else f"{rank:.0f}" for rank in ranks]


def _draw_bars(ax: Axes, table: pd.DataFrame, method: str, member: np.ndarray) -> None:
    parts = table.reindex(columns=[method, f"{method}_low", f"{method}_high"])
    value, low, high = parts.to_numpy(float).T
    value_axis(ax, [value, low, high], number)
    y, half = np.arange(len(table)), np.where(member, 0.18, 0.29)
    colours = [to_rgba(METHOD_COLOURS[method], 0.45 if inside else 1) for inside in member]
    marks.boxes(ax, (0, value), (y - half, y + half), colours, label=METHOD_LABELS[method])
    marks.segments(ax, (low[~member], high[~member]), (y[~member], y[~member]), INK, 0.9)


def _name_method(ax: Axes, method: str, unit: str, overhang: float) -> None:
    """The method's colour, name and unit above the Axes, from `overhang` before its start."""
    width, height = size_of(ax)
    key, x = -overhang / width, (11 - overhang) / width
    ax.set_title(METHOD_LABELS[method], loc="left", x=x, y=1, pad=19, **text_style("", SMALL))
    place: dict[str, Any] = {"transform": ax.transAxes, "ha": "left", "va": "baseline"}
    marks.note(ax, key, 1 + 19.5 / height, "■", 9.5, METHOD_COLOURS[method], **place)
    marks.note(ax, x, 1 + 7 / height, unit, colour=MUTED, **place)


def _groups_with_members(analysis: Analysis, top: int) -> pd.DataFrame:
    """The leading groups' rows, each followed by its members' rows, indexed by their labels."""
    features, groups = analysis.importance, analysis.group_importance.head(top)
    # Large groups show fewer members, so that the picture stays about a screen high.
    sizes = groups["size"].to_numpy()
    fitting = (
        most
        for most in range(_MOST_MEMBERS, 2, -1)
        if sizes[sizes > 1].clip(max=most).sum() <= _MOST_MEMBER_ROWS
    )
    most = next(fitting, 2)
    rows, labels, hidden = [], [], {}
    for row, (name, size) in enumerate(zip(groups.index, sizes, strict=True)):
        rows.append(row)
        labels.append(wording.group_label(analysis, name))
        members = np.flatnonzero(features["group"].to_numpy() == name)[:most]
        if list(features.index[members]) != [name]:
            rows.extend(len(groups) + members)
            labels.extend(features.index[members])
        hidden[len(rows) - 1] = max(0, int(size) - most)
    features = features.rename(columns={OWEN: GROUP_SHAPLEY})
    both = pd.concat([table.select_dtypes("number") for table in (groups, features)])
    member, unshown = np.array(rows) >= len(groups), [hidden.get(at, 0) for at in range(len(rows))]
    return both.iloc[rows].set_axis(labels).assign(member=member, hidden=unshown)
