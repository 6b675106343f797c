"""Rankings side by side, of features and of groups."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from mlflow_shapalign.errors import SettingsError, listed
from mlflow_shapalign.report import wording
from mlflow_shapalign.report.palette import INK, METHOD_COLOURS, MUTED, WASH
from mlflow_shapalign.report.plots.layer import SMALL
from mlflow_shapalign.report.plots.sheet import HEADER, MARGIN, Box, Sheet, label_room, row_panel
from mlflow_shapalign.results.analysis import Analysis
from mlflow_shapalign.results.names import METHOD_LABELS

ROW = 22
# Above the rows are the methods' names, and below them the scales.
_ABOVE, _BELOW = 38, 22
_MEMBERS_SHOWN = 5
_GROUP_ROWS = 26
_INDENT = 14


def plot_importance(analysis: Analysis, *, top: int = 20, output: object = None) -> Figure:
    """The leading features by each method, pooled over classes or for one `output`.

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
    sheet = Sheet(HEADER + rankings_height(len(table)) + 8)
    shown = wording.part_of(len(table), len(analysis.importance), "feature")
    parts = "; numbers are ranks, lines are 95% intervals" * (f"{methods[0]}_rank" in table)
    sheet.heading(title, f"{shown}{parts}. SHAP scale: {analysis.scope.scale}.")
    box = Box(MARGIN, HEADER, sheet.room, rankings_height(len(table)))
    draw_rankings(sheet, box, table, feature_units(methods))
    return sheet


def plot_groups(analysis: Analysis, *, top: int = 12) -> Figure:
    """The leading groups, each with its members beneath it.

    >>> plot_groups(analysis).savefig("groups.png")  # doctest: +SKIP
    """
    table = _groups_with_members(analysis, positive(top))
    units = {
        analysis.recommendation.perturbation: "SHAP summed",
        "group_shapley": "groups as players",
        "permutation": "shuffled as one",
    }
    sheet = Sheet(HEADER + rankings_height(len(table)) + 8)
    sheet.heading(
        "Importance of groups, with their members",
        f"{wording.part_of((~table['member']).sum(), len(analysis.groups), 'group')}; "
        "numbers are ranks, lines are 95% intervals, pale bars are members on their own.",
    )
    box = Box(MARGIN, HEADER, sheet.room, rankings_height(len(table)))
    methods = wording.group_methods(analysis)
    draw_rankings(
        sheet, box, table, {name: unit for name, unit in units.items() if name in methods}
    )
    return sheet


def known_output(output: object, outputs: Sequence[str]) -> str:
    if str(output) not in outputs:
        raise SettingsError(
            f"There is no output {output!r} to plot. Give one of {listed(outputs)}."
        )
    return str(output)


def positive(top: int) -> int:
    if top < 1:
        raise SettingsError(f"top cannot be {top!r}. Give 1 or more.")
    return top


def feature_units(methods: Sequence[str]) -> dict[str, str]:
    return {
        name: "score lost if shuffled" if name == "permutation" else "mean |SHAP|"
        for name in methods
    }


def rankings_height(rows: int) -> float:
    return _ABOVE + rows * ROW + _BELOW


def draw_rankings(
    sheet: Sheet, box: Box, table: pd.DataFrame, units: dict[str, str], most_room: float = 220
) -> None:
    """One row per name and one column of bars per method. Rows marked `member` are indented."""
    member = table["member"].to_numpy() if "member" in table else np.zeros(len(table), bool)
    room = label_room(table.index, most_room - _INDENT) + _INDENT * member.any()
    rows = Box(box.left + room + 14, box.top + _ABOVE, box.width - room - 20, len(table) * ROW)
    middles = rows.top + ROW * (np.arange(len(table)) + 0.5)
    banded = middles[np.cumsum(~member) % 2 == 1]
    sheet.page.boxes(box.left - 6, banded - ROW / 2, box.right + 6, banded + ROW / 2, WASH)
    for name, y, inside in zip(table.index, middles, member, strict=True):
        if inside:
            sheet.page.text(box.left + _INDENT, y, name, SMALL, MUTED, room=room - _INDENT)
        else:
            sheet.page.text(box.left, y, name, room=room)
    for (method, unit), column in zip(units.items(), rows.columns(len(units), 12), strict=True):
        sheet.key(column.left, box.top + 8, [(METHOD_LABELS[method], METHOD_COLOURS[method])], INK)
        sheet.page.text(column.left + 15, box.top + 24, unit, SMALL, MUTED)
        _draw_bars(sheet, column, table, method, member)


def _draw_bars(
    sheet: Sheet, box: Box, table: pd.DataFrame, method: str, member: np.ndarray
) -> None:
    parts = table.reindex(columns=[method + part for part in ("", "_low", "_high", "_rank")])
    value, low, high, rank = parts.to_numpy(float).T
    gutter = 12 + 7 * len(f"{np.nanmax([0, *rank[~member]]):.0f}")
    bars = box.after(gutter)
    panel = row_panel(sheet, bars, len(table), [value, low, high], wording.number)
    y, half = np.arange(len(table)), np.where(member, 0.18, 0.29)
    colours = [to_rgba(METHOD_COLOURS[method], 0.45 if inside else 1) for inside in member]
    panel.boxes(0, y - half, value, y + half, colours)
    panel.segments(low[~member], y[~member], high[~member], y[~member], INK, 1.2)
    for row in y[~member & np.isfinite(rank)]:
        middle = box.top + ROW * (row + 0.5)
        sheet.page.text(bars.left - 7, middle, f"{rank[row]:.0f}", SMALL, MUTED, align="right")


def _groups_with_members(analysis: Analysis, top: int) -> pd.DataFrame:
    features, parts = analysis.importance.assign(member=True), []
    groups = analysis.group_importance.head(top).assign(member=False)
    # Large groups show fewer members, so that the picture stays about a screen high.
    sizes = groups["size"][groups["size"] > 1]
    fitting = (n for n in range(_MEMBERS_SHOWN, 2, -1) if sizes.clip(upper=n).sum() <= _GROUP_ROWS)
    most = next(fitting, 2)
    for name, size in groups["size"].items():
        members = features[features["group"] == name].head(most)
        parts.append(groups.loc[[name]].set_axis([wording.group_label(analysis, name)]))
        if size > most:
            last = members.index[-1]
            members = members.rename({last: f"{last}  ({size - most:,.0f} not shown)"})
        if list(members.index) != [name]:
            parts.append(members)
    return pd.concat([part.select_dtypes(["number", "bool"]) for part in parts])
