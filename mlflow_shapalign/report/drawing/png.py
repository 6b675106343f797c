"""Figures as PNG. Unlike `savefig`, these functions ignore the `savefig.*` rcParams."""

from functools import cache
from io import BytesIO

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from PIL import Image

from mlflow_shapalign.report import palette
from mlflow_shapalign.report.drawing.style import colour_map


def to_png(figure: Figure) -> bytes:
    """In full colour."""
    return _encoded(_pixels(figure))


def to_small_png(figure: Figure) -> bytes:
    """In the report's own colours only, which takes a third of the bytes and of the time."""
    return _encoded(_pixels(figure).quantize(palette=_colour_table(), dither=Image.Dither.NONE))


def _pixels(figure: Figure) -> Image.Image:
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def _encoded(image: Image.Image) -> bytes:
    file = BytesIO()
    image.save(file, "png", compress_level=3)
    return file.getvalue()


@cache
def _colour_table() -> Image.Image:
    """The palette's colours and scales, and their tints for smooth edges. At most 256."""
    flat = [palette.PAPER, palette.WASH, palette.RULE, palette.FAINT]
    tinted = [palette.INK, palette.MUTED, palette.GOOD, palette.CAUTION, *palette.LEVELS]
    tinted += palette.METHOD_COLOURS.values()
    colours = np.vstack(
        [
            to_rgba_array([*flat, *palette.VERDICT_COLOURS.values()]),
            colour_map(palette.SHADES)(np.linspace(0, 1, 64)),
            colour_map(palette.LEVELS)(np.linspace(0, 1, 32)),
            *(colour_map([palette.PAPER, tint])(np.linspace(0.1, 1, 10)) for tint in tinted),
        ]
    )
    table = Image.new("P", (1, 1))
    table.putpalette(np.rint(255 * colours[:, :3]).astype(np.uint8).tobytes())
    return table
