"""The paper's figure 4, with a second row for the exact group value."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from projects.charts import GREY
from projects.grouped_simulation.simulation import G1_SIZES, GROUPS

_COLORS = dict(zip(G1_SIZES, ["#a63603", "#fd8d3c", GREY, "#6baed6", "#08519c"], strict=True))
_TITLES = {"summed": "Summed SHAP", "exact": "Exact group value"}


def importance(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(11, 6.5), layout="constrained")
    grid = figure.subplots(len(_TITLES), len(GROUPS), sharex=True, sharey=True)
    for row, (method, title) in zip(grid, _TITLES.items(), strict=True):
        for axes, group in zip(row, GROUPS, strict=True):
            _panel(axes, table[table["group"] == group], method)
            axes.set_title(f"{title}: {group}")
        row[0].set_ylabel("Mean |value|, in probability")
    figure.supxlabel("Share of rows with noise. Bands: 95% intervals over runs", size="medium")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=6)
    return figure


def _panel(axes: Axes, cells: pd.DataFrame, method: str) -> None:
    for size, line in cells.groupby("g1_size"):
        _curve(axes, line, method, color=_COLORS[size], marker="o", label=f"|G1| = {size}")
    _curve(axes, line, "prototype", color="black", linestyle="--", label="Prototype alone")
    axes.spines[["top", "right"]].set_visible(False)


def _curve(axes: Axes, line: pd.DataFrame, column: str, color: str, **style: str) -> None:
    axes.plot(line["noise"], line[column], color=color, markersize=3, **style)  # type: ignore[arg-type]
    low, high = line[f"{column}_low"], line[f"{column}_high"]
    axes.fill_between(line["noise"], low, high, color=color, alpha=0.15, linewidth=0)
