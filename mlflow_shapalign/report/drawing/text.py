"""Users' text in pictures: a font for each character, no math, and names that fit."""

import textwrap
import unicodedata
from collections.abc import Callable, Iterable
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.font_manager import FontProperties, fontManager, get_font
from matplotlib.textpath import text_to_path

from mlflow_shapalign.report.drawing.labels import distinct
from mlflow_shapalign.report.palette import INK

FAMILY = "DejaVu Sans"  # ships with matplotlib
# Font sizes. These and all other lengths in the plots are in points.
SMALL, NORMAL, LARGE = 8.0, 9.0, 10.5
_BUNDLED = Path(matplotlib.get_data_path())
_FEWEST_CHARACTERS = 6


def text_style(
    text: str = "", size: float = NORMAL, colour: str = INK, *, bold: bool = False
) -> dict[str, Any]:
    """Properties of a matplotlib Text that shows drawable `text` literally, in any rcParams."""
    return {
        "fontproperties": _font(text, size, bold),
        "color": colour,
        "usetex": False,
        "parse_math": False,
        "antialiased": True,
        "path_effects": [],
        "sketch_params": None,
    }


def can_draw(text: str) -> bool:
    """Whether the installed fonts have every character."""
    return all(map(_family_with, "".join(text.split())))


def drawable(text: str) -> str:
    """The text on one line, with Python's escape for each character that no font has."""
    return "".join(c if _family_with(c) else ascii(c)[1:-1] for c in " ".join(text.split()))


@lru_cache(maxsize=1024)
def width_of(text: str, size: float = NORMAL, bold: bool = False) -> float:
    return text_to_path.get_text_width_height_descent(text, _font(text, size, bold), False)[0]


def shortened(
    names: Iterable[str], room: float, size: float = NORMAL, *, bold: bool = False
) -> list[str]:
    """A drawable label for each name, at most `room` wide. Different names get different labels."""
    names = list(names)
    unique = list(dict.fromkeys(names))
    labels = _fitted(partial(distinct, list(map(drawable, unique))), room, size, bold)
    return list(map(dict(zip(unique, labels, strict=True)).__getitem__, names))


def wrapped(text: str, room: float, size: float, max_lines: int) -> list[str]:
    """Drawable lines, each at most `room` wide."""
    wrap = partial(textwrap.wrap, drawable(text), max_lines=max_lines, placeholder=" …")
    return _fitted(wrap, room, size, False)


def _fitted(cut: Callable[[int], list[str]], room: float, size: float, bold: bool) -> list[str]:
    """`cut(characters)`, with fewer characters until the widest of its texts fits."""
    characters = max(_FEWEST_CHARACTERS, int(room / (0.48 * size)))  # a generous guess
    while True:
        texts = cut(characters)
        widest = max(texts, key=lambda text: width_of(text, size, bold), default="")
        width = width_of(widest, size, bold)
        if width <= room or characters == _FEWEST_CHARACTERS:
            return texts
        characters = max(_FEWEST_CHARACTERS, int(min(characters, len(widest)) * room / width))


def _font(text: str, size: float, bold: bool) -> FontProperties:
    fallbacks = {family for family in map(_family_with, text) if family} - {FAMILY}
    return FontProperties(
        family=[FAMILY, *sorted(fallbacks)],
        style="normal",
        variant="normal",
        weight="bold" if bold and not fallbacks else "normal",  # a fallback may have no bold
        stretch="normal",
        size=size,
        math_fontfamily="dejavusans",
    )


@cache
def _family_with(character: str) -> str | None:
    """The first font family that has the character. Control and unassigned codes have none."""
    if unicodedata.category(character) in ("Cc", "Cs", "Co", "Cn"):
        return None
    files = _font_files().items()
    return next((name for name, f in files if get_font(f).get_char_index(ord(character))), None)


@cache
def _font_files() -> dict[str, str]:
    """One upright, regular file per family, in the order in which they are tried."""
    installed = [
        font
        for font in fontManager.ttflist
        if (font.style, font.weight) == ("normal", 400) and _BUNDLED not in Path(font.fname).parents
    ]
    files = {FAMILY: str(_BUNDLED / "fonts" / "ttf" / "DejaVuSans.ttf")}
    for font in sorted(installed, key=lambda font: ("Sans" not in font.name, font.name)):
        # A "last resort" font claims every character and draws a box for it.
        if "lastresort" not in font.name.casefold().replace(" ", "") and Path(font.fname).exists():
            files.setdefault(font.name, font.fname)
    return files
