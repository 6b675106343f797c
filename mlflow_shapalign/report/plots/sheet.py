"""A Figure laid out by hand, in pixels.

Grids and labels are plain collections and texts, as matplotlib's own ticks and layout passes take
several times as long.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.transforms import Affine2D
from numpy.typing import ArrayLike

from mlflow_shapalign.report.palette import MUTED, PAPER, RULE
from mlflow_shapalign.report.plots.layer import NORMAL, PER_INCH, SMALL, Layer, plain
from mlflow_shapalign.report.plots.lettering import width_of
from mlflow_shapalign.report.plots.png import to_png

WIDTH = 720
MARGIN = 16
HEADER = 62


class Box(NamedTuple):
    left: float
    top: float
    width: float
    height: float

    @property
    def right(self) -> float:
        return self.left + self.width

    @property
    def bottom(self) -> float:
        return self.top + self.height

    def after(self, width: float) -> "Box":
        """What is left once this much is taken from the left."""
        return self._replace(left=self.left + width, width=self.width - width)

    def columns(self, count: int, gap: float) -> list["Box"]:
        step = (self.width + gap) / count
        return [self._replace(left=self.left + i * step, width=step - gap) for i in range(count)]


class Sheet(Figure):
    """A white Figure whose `page` counts pixels from the top left corner."""

    def __init__(self, height: float, width: float = WIDTH) -> None:
        super().__init__(
            figsize=(width / PER_INCH, height / PER_INCH),
            dpi=2 * PER_INCH,
            facecolor=PAPER,
            edgecolor=PAPER,
            frameon=True,
            layout="none",  # type: ignore[arg-type]  # valid, but missing from the stubs
        )
        plain(self.patch)
        # One Axes holds every panel, as each takes as long to make as ten labels.
        axes = self.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
        axes.set_axis_off()
        axes.xaxis.set_visible(False)
        axes.yaxis.set_visible(False)
        self.page = Layer(axes, axes.transData, (0, width), (height, 0))
        self.room = width - 2 * MARGIN

    def heading(self, title: str, subtitle: str) -> None:
        self.page.text(MARGIN, 20, title, 14, bold=True, room=self.room / 1.15)
        self.page.text(MARGIN, 40, subtitle, SMALL, MUTED, room=self.room)

    def panel(self, box: Box, x: tuple[float, float], y: tuple[float, float]) -> Layer:
        """A chart over `box`. The limits run from left to right and from bottom to top."""
        to_page = Affine2D().translate(-x[0], -y[0])
        to_page.scale(box.width / (x[1] - x[0]), -box.height / (y[1] - y[0]))
        to_page.translate(box.left, box.bottom)
        return Layer(self.page.axes, to_page + self.page.transform, x, y)

    def key(
        self, left: float, y: float, entries: Iterable[tuple[str, str]], ink: str = MUTED
    ) -> None:
        """A legend on one line, from labels and their colours."""
        for label, colour in entries:
            self.page.boxes(left, y - 5, left + 10, y + 5, colour)
            self.page.text(left + 15, y, label, SMALL, ink)
            left += width_of(label, SMALL) + 28

    def ramp(self, right: float, y: float, colours: Sequence[str], low: str, high: str) -> None:
        """A colour scale that ends at `right`, with a label at each end."""
        end = right - width_of(high, SMALL) - 6
        steps = np.arange(end - 72, end, 3).round()
        self.page.boxes(steps, y - 4, steps + 3, y + 4, shade(np.linspace(0, 1, 24), colours))
        self.page.text(end - 78, y, low, SMALL, MUTED, align="right")
        self.page.text(right, y, high, SMALL, MUTED, align="right")

    def _repr_png_(self) -> bytes:
        """Shows in a notebook that has not imported pyplot."""
        return to_png(self)


def shade(values: ArrayLike, colours: Sequence[str]) -> Any:
    """RGBA for values from 0 to 1."""
    return LinearSegmentedColormap.from_list("", list(colours))(np.asarray(values, dtype=float))


def label_room(names: Iterable[str], most: float = 200, size: float = NORMAL) -> float:
    """The width of a column for these names."""
    return min(most, max((width_of(name, size) for name in names), default=0) + 1)


def padded(values: ArrayLike) -> tuple[float, float]:
    """Limits around zero and all finite values."""
    values = np.asarray(values, dtype=float)
    finite = np.append(values[np.isfinite(values)], 0)
    low, high = finite.min(), finite.max()
    return (1.03 * low, 1.03 * high) if high > low else (0, 1)


def round_ticks(low: float, high: float, most: float) -> list[float]:
    """Multiples of a round step, which is at least 1/`most` of the range."""
    least = (high - low) / most
    unit = 10.0 ** math.floor(math.log10(least))
    step = next(unit * factor for factor in (1, 2, 5, 10, 20) if unit * factor >= least)
    return [i * step for i in range(math.ceil(low / step), math.floor(high / step) + 1)]


def row_panel(sheet: Sheet, box: Box, rows: int, values: ArrayLike, label: Any) -> Layer:
    """A panel with rows 0, 1, ... from the top, over a labelled grid that spans `values`."""
    low, high = padded(values)
    panel = sheet.panel(box, (low, high), (rows - 0.5, -0.5))
    longest = max(width_of(label(tick), SMALL) for tick in round_ticks(low, high, 5))
    ticks = round_ticks(low, high, min(7, max(1, box.width / (longest + 10))))
    panel.segments(ticks, -0.5, ticks, rows - 0.5, RULE)
    for tick in ticks:
        panel.text(tick, rows - 0.5, label(tick), SMALL, MUTED, align="center", down=11)
    return panel
