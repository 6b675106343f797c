"""Lines, boxes, dots and notes in data coordinates. Many shapes are one collection, for speed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.transforms import blended_transform_factory, offset_copy

from mlflow_shapalign.report.drawing.style import PLAIN, colour_map, size_of
from mlflow_shapalign.report.drawing.text import SMALL, text_style
from mlflow_shapalign.report.palette import INK, MUTED, PAPER, SHADES, WASH

_STYLE: dict[str, Any] = {"antialiased": True, "clip_on": False, **PLAIN}


def lines(ax: Axes, paths: Any, colour: Any, width: float = 0.75, **properties: Any) -> None:
    """A line through the points of each path."""
    style: dict[str, Any] = (
        _STYLE | {"colors": colour, "linewidths": width, "zorder": 2} | properties
    )
    ax.add_collection(LineCollection(paths, **style), autolim=False)


def segments(ax: Axes, x: Any, y: Any, colour: Any, width: float = 0.75, **properties: Any) -> None:
    """Straight lines. `x` and `y` are each a pair (start, end) of numbers or arrays."""
    lines(ax, _shapes(x, y), colour, width, **properties)


def boxes(ax: Axes, x: Any, y: Any, colour: Any, **properties: Any) -> None:
    """Rectangles. `x` and `y` are each a pair (start, end) of numbers or arrays."""
    corners = _shapes((x[0], x[1], x[1], x[0]), (y[0], y[0], y[1], y[1]))
    style: dict[str, Any] = (
        _STYLE | {"facecolors": colour, "edgecolors": "none", "linewidths": 0} | properties
    )
    ax.add_collection(PolyCollection(list(corners), **style), autolim=False)


def dots(ax: Axes, x: Any, y: Any, diameter: float, colour: Any, **properties: Any) -> Any:
    style: dict[str, Any] = (
        _STYLE | {"edgecolors": "none", "linewidths": 0, "zorder": 3} | properties
    )
    return ax.scatter(x, y, diameter**2, marker="o", facecolors=colour, **style)


def stripes(ax: Axes, rows: Any) -> None:
    """A pale band behind each of these rows, across the whole figure or subfigure."""
    across = blended_transform_factory(ax.figure.transSubfigure, ax.transData)
    inset = 7 / size_of(ax.figure)[0]
    boxes(ax, (inset, 1 - inset), (rows - 0.5, rows + 0.5), WASH, transform=across, zorder=0)


def row_notes(ax: Axes, notes: Sequence[str], colours: Any = MUTED, *, after: bool = False) -> None:
    """A short text beside each row, just before the Axes or just `after` it."""
    edge, shift, ha = (1, 8, "left") if after else (0, -5, "right")
    beside = offset_copy(ax.get_yaxis_transform(), ax.figure.figure, x=shift, units="points")
    for row, (text, colour) in enumerate(
        zip(notes, np.broadcast_to(colours, len(notes)), strict=True)
    ):
        if text:
            note(ax, edge, row, text, colour=colour, ha=ha, transform=beside)


def note(
    ax: Axes, x: float, y: float, text: str, size: float = SMALL, colour: str = INK, **props: Any
) -> None:
    """Drawable text, centred on a point unless `ha` or `va` says otherwise."""
    style: dict[str, Any] = text_style(text, size, colour) | {
        "ha": "center",
        "va": "center_baseline",
    }
    ax.text(x, y, text, **style | props)


def heatmap(ax: Axes, values: np.ndarray, peak: float, gap: float, number_format: str = "") -> Any:
    """A cell centred on each (column, row), shaded from 0 to `peak`. NaN leaves it empty."""
    y, x = (np.arange(count + 1) - 0.5 for count in values.shape)
    cells = ax.pcolormesh(
        x, y, values, cmap=colour_map(SHADES), vmin=0, vmax=peak, shading="flat", snap=True, **PLAIN
    )
    if gap:
        segments(ax, (x, x), (y[0], y[-1]), PAPER, gap)
        segments(ax, (x[0], x[-1]), (y, y), PAPER, gap)
    if number_format:
        for row, column in np.argwhere(~np.isnan(values)):
            value = values[row, column]
            colour = PAPER if value > peak / 2 else INK
            note(ax, column, row, format(value, number_format), colour=colour)
    return cells


def _shapes(x: Sequence[Any], y: Sequence[Any]) -> np.ndarray:
    """An array (shapes, corners, 2) from each corner's x and y. A shape with a NaN is not drawn."""
    columns = np.array(np.broadcast_arrays(*map(np.atleast_1d, (*x, *y))), dtype=float)
    return np.stack([columns[: len(x)].T, columns[len(x) :].T], axis=-1)
