"""Figures with fixed margins, and their headings.

Margins are fixed because matplotlib's layout engines draw a figure twice. rcParams are shared by
all threads, so the plots give each property explicitly and never open an `rc_context`.
"""

from typing import Any, NamedTuple, cast

from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.transforms import offset_copy

from mlflow_shapalign.report.drawing.png import to_png
from mlflow_shapalign.report.drawing.style import PLAIN, size_of, style_axes
from mlflow_shapalign.report.drawing.text import (
    LARGE,
    NORMAL,
    SMALL,
    shortened,
    text_style,
    wrapped,
)
from mlflow_shapalign.report.palette import INK, MUTED, PAPER

WIDTH = 420  # in MLflow's pane of 514 pixels, the smallest text is then about 10 pixels high
MARGIN = 12
HEADING = 52  # the height of a title and two lines of subtitle
_DPI = 144

Area = Figure | SubFigure


class Margins(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float


class ReportFigure(Figure):
    """A Figure that shows in a notebook which has not imported pyplot."""

    def _repr_png_(self) -> bytes:
        return to_png(self)


def new_figure(height: float, width: float = WIDTH) -> Figure:
    figure = ReportFigure(
        figsize=(width / 72, height / 72),
        dpi=_DPI,
        facecolor=PAPER,
        edgecolor=PAPER,
        frameon=True,
        layout="none",  # type: ignore[arg-type]  # valid, but missing from the stubs
    )
    figure.patch.set(**PLAIN)
    return figure


def figure_of(ax: Axes) -> Figure:
    """The whole Figure, also of an Axes in a SubFigure."""
    return cast(Figure, ax.figure.figure)


def split(area: Area, *, heights: Any = (1,), widths: Any = (1,)) -> list[SubFigure]:
    """SubFigures with these relative sizes, row by row."""
    grid = area.add_gridspec(len(heights), len(widths), height_ratios=heights, width_ratios=widths)
    cells = range(len(heights) * len(widths))
    return [area.add_subfigure(grid[cell], frameon=False) for cell in cells]


def add_panels(area: Area, margins: Margins, columns: int = 1, gap: float = 0) -> list[Axes]:
    """Equally wide Axes side by side, in the report's style."""
    width, height = size_of(area)
    panel_width = (width - margins.left - margins.right - gap * (columns - 1)) / columns
    grid = area.add_gridspec(
        1,
        columns,
        left=margins.left / width,
        right=1 - margins.right / width,
        top=1 - margins.top / height,
        bottom=margins.bottom / height,
        wspace=gap / panel_width,
    )
    return [style_axes(area.add_subplot(grid[column])) for column in range(columns)]


def single_panel(
    ax: Axes | None,
    title: str,
    subtitle: str,
    height: float,
    margins: Margins,
    width: float = WIDTH,
) -> Axes:
    """The user's `ax` with a title, or else an Axes of that height on a new, titled Figure."""
    if ax is None:
        figure = new_figure(margins.top + height + margins.bottom, width)
        add_heading(figure, title, subtitle)
        return add_panels(figure, margins)[0]
    width, raised = size_of(ax)[0], margins.top - HEADING + 8
    for line in reversed(wrapped(subtitle, width, SMALL, 3)):
        above = offset_copy(ax.transAxes, figure_of(ax), y=raised, units="points")
        ax.text(0, 1, line, transform=above, **text_style(line, SMALL, MUTED))
        raised += 11
    (title,) = shortened([title], width, LARGE, bold=True)
    ax.set_title(title, loc="left", y=1, pad=raised + 3, **text_style(title, LARGE, bold=True))
    return style_axes(ax)


def add_heading(area: Area, title: str, subtitle: str, left: float = MARGIN) -> None:
    width, height = size_of(area)
    (title,) = shortened([title], width - left - MARGIN, LARGE, bold=True)
    style = text_style(title, LARGE, bold=True)
    area.suptitle(title, x=left / width, y=1 - 19 / height, ha="left", va="baseline", **style)
    for row, line in enumerate(wrapped(subtitle, width - left - MARGIN, SMALL, 2)):
        write(area, left, 32 + 10.5 * row, line, SMALL, MUTED)


def write(
    area: Area,
    left: float,
    top: float,
    line: str,
    size: float = NORMAL,
    colour: str = INK,
    *,
    bold: bool = False,
    ha: str = "left",
) -> None:
    """One line of drawable text, with its baseline `top` points below the area's top."""
    width, height = size_of(area)
    style = text_style(line, size, colour, bold=bold)
    area.text(left / width, 1 - top / height, line, ha=ha, **style)
