"""The chart that the studies share."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

BLUE, ORANGE, GREY = "#0072b2", "#e69f00", "#777777"


def estimate(importance: pd.DataFrame, method: str) -> pd.DataFrame:
    """One method of an analysis's table, under column names that do not name the method."""
    parts = ("low", "high", "rank", "rank_low", "rank_high")
    columns = {method: "importance"} | {f"{method}_{part}": part for part in parts}
    return importance[list(columns)].rename(columns=columns)


def bars(axes: Axes, series: dict[str, pd.DataFrame], colors: list[str], label: str) -> None:
    """Bars with intervals, side by side, in the row order of the first series."""
    names = next(iter(series.values())).index
    height = 0.8 / len(series)
    for place, (name, rows) in enumerate(series.items()):
        rows = rows.loc[names]
        level = np.arange(len(names)) - 0.4 + (place + 0.5) * height
        axes.barh(level, rows["importance"], height, color=colors[place], label=name)
        axes.hlines(level, rows["low"], rows["high"], color="black", linewidth=1)
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel=label, ylim=(len(names) - 0.4, -0.6))
    axes.spines[["top", "right"]].set_visible(False)
    if len(series) > 1:
        axes.legend(loc="lower right", frameon=False)
