"""A Sheet's pixels, quickly and whatever the `savefig` rcParams say."""

import re
from functools import cache
from io import BytesIO
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from matplotlib.transforms import Affine2D
from PIL import Image

from mlflow_shapalign.report.plots.lettering import advance, font_for

# Characters that can be set one after another, with no shaping and no other font.
_LATIN = re.compile("[ -~\u00a1-\u017f…]+")


def to_png(figure: Figure) -> bytes:
    width, height = np.rint(figure.bbox.size).astype(int).tolist()
    renderer = _OutlineRenderer(width, height, figure.dpi)
    figure.draw(renderer)
    image = Image.fromarray(np.asarray(renderer.buffer_rgba())).convert("RGB")
    # 256 colours take a third of the bytes. The faster octree would merge the pale bands.
    image = image.quantize(method=Image.Quantize.MAXCOVERAGE)
    file = BytesIO()
    image.save(file, "png", compress_level=3)
    return file.getvalue()


class _OutlineRenderer(RendererAgg):
    """Fills level Latin text from cached outlines.

    Agg loads each character from its font three times over, which was half of a report's time.
    """

    def get_text_width_height_descent(self, s: str, prop: Any, ismath: Any) -> Any:
        if not _LATIN.fullmatch(s):
            return super().get_text_width_height_descent(s, prop, ismath)
        em = self.points_to_pixels(prop.get_size_in_points())
        return em * sum(_letter(char, prop.get_weight())[1] for char in s), em, 0.2 * em

    def draw_text(
        self,
        gc: Any,
        x: float,
        y: float,
        s: str,
        prop: Any,
        angle: float,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        if angle or not _LATIN.fullmatch(s):
            return super().draw_text(gc, x, y, s, prop, angle, *args, **kwargs)
        outlines, widths = zip(*(_letter(char, prop.get_weight()) for char in s), strict=True)
        codes = np.concatenate([outline.codes for outline in outlines])
        points = np.concatenate([outline.vertices for outline in outlines])
        points[:, 0] += np.repeat(np.cumsum([0, *widths[:-1]]), list(map(len, outlines)))
        em = self.points_to_pixels(prop.get_size_in_points())
        gc.set_linewidth(0)
        gc.set_snap(False)
        place = Affine2D().scale(em).translate(x, round(self.height - y))
        return self.draw_path(gc, Path(points, codes), place, gc.get_rgb())


@cache
def _letter(character: str, weight: str) -> tuple[Path, float]:
    """A character's outline and width, in ems."""
    font = font_for(character, 1, bold=weight == "bold")
    width = advance(findfont(font), character)
    if character == " ":
        return Path([(0, 0)], [Path.MOVETO]), width
    return TextPath((0, 0), character, prop=font, usetex=False), width
