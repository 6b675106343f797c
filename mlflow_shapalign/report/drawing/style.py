"""The look of an Axes: its ticks, grid, legend and colour bar."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, LinearSegmentedColormap
from matplotlib.legend_handler import HandlerTuple
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator
from numpy.typing import ArrayLike

from mlflow_shapalign.report.drawing.text import NORMAL, SMALL, text_style, width_of
from mlflow_shapalign.report.palette import INK, MUTED, RULE

# Switches off the effects that rcParams can put on any artist.
PLAIN: dict[str, Any] = {"path_effects": [], "sketch_params": None}
ROUND_STEPS = [1, 2, 5, 10]


def size_of(part: Any) -> tuple[float, float]:
    """The width and height of a Figure, SubFigure or Axes, in points."""
    width, height = part.bbox.size * 72 / part.figure.dpi
    return width, height


def style_axes(ax: Axes) -> Axes:
    """No frame, tick marks or grid, and small grey tick labels."""
    ax.set_frame_on(False)
    ax.set_axisbelow(True)
    ax.tick_params(bottom=False, top=False, left=False, right=False, length=0, pad=4, gridOn=False)
    ax.tick_params(labelbottom=True, labeltop=False, labelleft=True, labelright=False)
    for axis, ha, va in ((ax.xaxis, "center", "top"), (ax.yaxis, "right", "center_baseline")):
        axis.set_minor_locator(NullLocator())
        # matplotlib copies these properties to the ticks that it makes later.
        for tick in axis.majorTicks:
            tick.label1.set(ha=ha, va=va, **text_style("", SMALL, MUTED))
        # Placing an axis label automatically lays out all the tick labels a second time.
        axis.set_label_coords(*((0.5, -0.15) if axis is ax.xaxis else (-0.15, 0.5)))
    return ax


def add_grid(axis: Axis) -> None:
    axis.grid(True, color=RULE, linestyle="-", linewidth=1, alpha=1, solid_capstyle="butt")
    for tick in axis.majorTicks:
        tick.gridline.set(antialiased=True, clip_on=False, **PLAIN)


def limits_around(values: ArrayLike) -> tuple[float, float]:
    """Limits around zero and all finite values."""
    values = np.asarray(values, dtype=float)
    finite = np.append(values[np.isfinite(values)], 0)
    low, high = finite.min(), finite.max()
    return (1.03 * low, 1.03 * high) if high > low else (0, 1)


def value_axis(ax: Axes, values: ArrayLike, label: Callable[[float], str]) -> None:
    """An x axis that spans zero and `values`, with a grid and as many ticks as have room."""
    limits = ax.set_xlim(limits_around(values))
    longest = max(len(label(x)) for x in MaxNLocator(4, steps=ROUND_STEPS).tick_values(*limits))
    bins = int(np.clip(size_of(ax)[0] / (0.6 * SMALL * longest + 6), 1, 7))
    fewest = 2 if bins > 2 or longest < 6 else 1  # two long labels may not fit
    ax.xaxis.set_major_locator(MaxNLocator(bins, steps=ROUND_STEPS, min_n_ticks=fewest))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda x, _: label(x)))
    add_grid(ax.xaxis)


def label_width(labels: Sequence[str], size: float = NORMAL) -> float:
    return max((width_of(label, size) for label in labels), default=0)


def name_rows(ax: Axes, labels: Sequence[str], pad: float) -> None:
    """Rows 0, 1, ... from the top, with drawable labels that start `pad` left of the Axes."""
    ax.tick_params(axis="y", pad=pad)
    ax.set_yticks(range(len(labels)), labels, ha="left", **text_style("".join(labels)))
    ax.set_ylim(len(labels) - 0.5, -0.5)


def swatch(colour: Any) -> Patch:
    return Patch(facecolor=colour, edgecolor="none", linewidth=0, antialiased=True, **PLAIN)


def add_legend(
    ax: Axes,
    entries: Sequence[tuple[str, Any]],
    drop: float,
    *,
    left: float = 0,
    handle_length: float = 0.9,
) -> None:
    """A one-line legend that starts `drop` points below the Axes and `left` points left of it.

    A tuple of swatches makes one handle, for a colour scale.
    """
    if not entries:
        return
    labels, handles = zip(*entries, strict=True)
    width, height = size_of(ax)
    legend = ax.legend(
        handles,
        labels,
        loc="upper left",
        bbox_to_anchor=(-left / width, -drop / height),
        ncols=len(labels),
        prop=text_style("", SMALL)["fontproperties"],
        frameon=False,
        shadow=False,
        borderpad=0,
        borderaxespad=0,
        labelspacing=0,
        columnspacing=1.1,
        handlelength=handle_length,
        handleheight=0.9,
        handletextpad=0.45,
        scatterpoints=1,
        scatteryoffsets=[0.5],
        markerscale=1,
        handler_map={tuple: HandlerTuple(ndivide=None, pad=0)},
    )
    for text in legend.get_texts():
        text.set(**text_style(text.get_text(), SMALL, MUTED))


def colour_map(colours: Sequence[str]) -> Colormap:
    return LinearSegmentedColormap.from_list("", list(colours), N=256)


def add_colour_bar(ax: Axes, cells: ScalarMappable, title: str, peak: str, drop: float) -> None:
    """A small colour bar from 0 to `peak`, `drop` below the right end of the Axes."""
    width, height = size_of(ax)
    bar = ax.inset_axes((1 - 72 / width, -(drop + 6) / height, 60 / width, 6 / height))
    scale = ax.figure.colorbar(cells, cax=bar, orientation="horizontal", drawedges=False)
    if scale.solids:
        scale.solids.set(**PLAIN)
    style_axes(bar).set_xticks(cells.get_clim(), ["0", peak])
    style = text_style(title, SMALL, INK)
    bar.text(-0.12, 0.5, title, transform=bar.transAxes, ha="right", va="center_baseline", **style)
