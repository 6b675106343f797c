"""Text, lines, boxes and dots, with every property given.

rcParams are shared by all threads, so they are neither changed nor relied on.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.collections import CircleCollection, LineCollection, PolyCollection
from matplotlib.text import Text
from matplotlib.transforms import ScaledTranslation, Transform

from mlflow_shapalign.report.palette import INK
from mlflow_shapalign.report.plots.lettering import drawable, font_for, shortened

# Lengths are CSS pixels.
PER_INCH = 96
SMALL = 11.0
NORMAL = 12.0
_POINT = 72 / PER_INCH


@dataclass(frozen=True)
class Layer:
    """Draws in one system of coordinates: the page's pixels, or a panel's data."""

    axes: Any
    transform: Transform
    x_limits: tuple[float, float]
    y_limits: tuple[float, float]

    def text(
        self,
        x: float,
        y: float,
        text: str,
        size: float = NORMAL,
        colour: str = INK,
        *,
        align: Any = "left",
        bold: bool = False,
        room: float | None = None,
        down: float = 0,
    ) -> None:
        """One line, centred on `y` and then moved `down` pixels, at most `room` pixels wide."""
        text = drawable(text) if room is None else shortened(text, size, room)
        drop = ScaledTranslation(
            0, -(down + 0.35 * size) / PER_INCH, self.axes.figure.dpi_scale_trans
        )
        self._add(
            Text(
                x,
                y,
                text,
                color=colour,
                fontproperties=font_for(text, size * _POINT, bold),
                horizontalalignment=align,
                usetex=False,
                parse_math=False,
                antialiased=True,
                transform=self.transform + drop,
            )
        )

    def lines(self, paths: Any, colour: Any, width: float = 1, dashed: bool = False) -> None:
        """Lines through the points of each path."""
        style = (0, (3, 2.5)) if dashed else "solid"
        self._add(LineCollection(paths, linestyles=style, **self._style("none", colour, width)))

    def areas(self, outlines: Any, colour: Any) -> None:
        self._add(PolyCollection(outlines, **self._style(colour, "none", 0)))

    def boxes(self, x0: Any, y0: Any, x1: Any, y1: Any, colour: Any) -> None:
        """Rectangles between opposite corners, given as numbers or arrays."""
        self.areas(_points(x0, y0, x1, y0, x1, y1, x0, y1), colour)

    def segments(self, x0: Any, y0: Any, x1: Any, y1: Any, colour: Any, width: float = 1) -> None:
        """Straight lines between two ends, given as numbers or arrays."""
        self.lines(_points(x0, y0, x1, y1), colour, width)

    def dots(self, x: Any, y: Any, size: float, colour: Any, edge: Any = "none") -> None:
        style = self._style(colour, edge, 1.5)
        style["offset_transform"] = style.pop("transform")
        self._add(
            CircleCollection(
                [math.pi * (size * _POINT / 2) ** 2], offsets=_points(x, y)[:, 0], **style
            )
        )

    def _style(self, fill: Any, edge: Any, width: float) -> dict[str, Any]:
        return {
            "facecolors": fill,
            "edgecolors": edge,
            "linewidths": width * _POINT,
            "antialiaseds": True,
            "transform": self.transform,
        }

    def _add(self, artist: Artist) -> None:
        plain(artist).set_zorder(1)  # so that they are drawn in the order given
        artist.set_clip_on(False)
        self.axes.add_artist(artist)


def _points(*coordinates: Any) -> Any:
    """(shapes, points, 2) from x, y, x, y, ... A shape with a NaN is not drawn."""
    flat = np.column_stack(np.broadcast_arrays(*map(np.atleast_1d, coordinates))).astype(float)
    return flat.reshape(len(flat), len(coordinates) // 2, 2)


def plain(artist: Artist) -> Artist:
    artist.set_path_effects([])
    artist.set_sketch_params(None)
    return artist
