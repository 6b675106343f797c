"""Where a feature's levels go along an axis, and the Axes for its effect curve."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator
from numpy.typing import ArrayLike

from mlflow_shapalign.report.drawing.style import (
    ROUND_STEPS,
    add_grid,
    label_width,
    limits_around,
    size_of,
)
from mlflow_shapalign.report.drawing.text import SMALL, text_style, width_of
from mlflow_shapalign.report.palette import MUTED
from mlflow_shapalign.results.text import number

_DATE = r"\d{4}-\d\d-\d\d"


class Ruler(NamedTuple):
    """Bins are evenly spaced, which gives a quantile scale. Missing values stand apart."""

    knots: np.ndarray  # the values at the places 0, 1, ...
    names: list[tuple[float, str]]  # by place
    missing_at: float
    limits: tuple[float, float]

    @classmethod
    def of(cls, curves: Sequence[pd.DataFrame]) -> Self:
        """From one feature's rows of `Analysis.effects`. The finest curve sets the ticks."""
        bins = [curve[curve["kind"] == "bin"] for curve in curves]
        finest, medians = max(bins, key=len), np.concatenate([some["median"] for some in bins])
        knots = np.unique([*finest["median"], medians.min(), medians.max()])
        places = np.searchsorted(knots, finest["median"]).tolist()
        names = list(zip(places, _bin_names(finest), strict=True))
        last = max(len(knots) - 1, 1.0)
        missing_at = last + max(0.22 * last, 1)
        if any((curve["kind"] == "missing").any() for curve in curves):
            names.append((last := missing_at, "missing"))
        return cls(knots, names, missing_at, (-0.05 * last, 1.05 * last))

    def places(self, curve: pd.DataFrame) -> np.ndarray:
        along = np.interp(curve["median"].to_numpy(float), self.knots, np.arange(len(self.knots)))
        return np.where(curve["kind"] == "missing", self.missing_at, along)

    def ticks(self, width: float, size: float = SMALL) -> dict[float, str]:
        """As many names as have room on an axis of this width, from the last one back."""
        shown, free_up_to = {}, np.inf
        for place, name in reversed(self.names):
            half = (width_of(name, size) / 2 + 3) * np.ptp(self.limits) / width
            if place + half <= free_up_to:
                shown[place], free_up_to = name, place - half
        return shown


def _bin_names(bins: pd.DataFrame) -> list[str]:
    """A bin is named by its median, or by its label if it holds a single value."""
    medians = bins["median"].to_numpy(float)
    if bins["level"].str.contains(_DATE).any():  # these count in days from 1970
        return list(map(str, np.floor(medians).astype("int64").astype("M8[D]")))
    return [
        label if is_single else _plain(median)
        for label, median, is_single in zip(
            bins["level"], medians, bins["start"] == bins["end"], strict=True
        )
    ]


def _plain(value: float) -> str:
    """Four digits get no comma, as they may be a year."""
    return number(value, 4).replace(",", "") if abs(value) < 10_000 else number(value, 4)


def effect_ticks(values: ArrayLike, most: int = 6) -> list[float]:
    low, high = limits_around(values)
    ticks = MaxNLocator(most, steps=ROUND_STEPS).tick_values(low, high)
    return [tick for tick in ticks if low <= tick <= high]


def tick_room(values: ArrayLike) -> float:
    """The width that the y axis of `curve_axes` needs."""
    return label_width([number(tick) for tick in effect_ticks(values)], SMALL) + 6


def curve_axes(ax: Axes, ruler: Ruler, values: ArrayLike) -> None:
    """The levels along x, and a y axis that spans zero and `values`."""
    ticks = ruler.ticks(size_of(ax)[0])
    ax.set_xticks(list(ticks), list(ticks.values()), **text_style("", SMALL, MUTED))
    ax.set_yticks(effect_ticks(values))
    ax.yaxis.set_major_formatter(FuncFormatter(lambda y, _: number(y)))
    ax.set(xlim=ruler.limits, ylim=limits_around(values))
    add_grid(ax.yaxis)
