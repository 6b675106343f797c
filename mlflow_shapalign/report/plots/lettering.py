"""Fitting any text into a picture: a font for each character, and widths without a layout pass."""

import unicodedata
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import matplotlib
from matplotlib.font_manager import FontProperties, fontManager, get_font

FAMILY = "DejaVu Sans"  # ships with matplotlib
_BUNDLED = Path(matplotlib.get_data_path())
_ELLIPSIS = "…"


class _Glyph(NamedTuple):
    family: str
    width: float  # in ems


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


@cache
def _glyph(character: str) -> _Glyph | None:
    if unicodedata.category(character) in ("Cc", "Cs", "Co", "Cn"):
        return None
    for family, file in _font_files().items():
        if get_font(file).get_char_index(ord(character)):
            return _Glyph(family, advance(file, character))
    return None


def advance(file: str, character: str) -> float:
    """A character's width in ems."""
    font = get_font(file)
    font.set_size(100, 72)
    return font.load_char(ord(character)).linearHoriAdvance / 65536 / 100  # 16.16 fixed point


def can_draw(text: str) -> bool:
    """Whether the installed fonts have every character."""
    return all(map(_glyph, "".join(text.split())))


def drawable(text: str) -> str:
    """The text on one line, with Python's escape for each character that no font has."""
    return "".join(char if _glyph(char) else ascii(char)[1:-1] for char in " ".join(text.split()))


def font_for(text: str, size: float, bold: bool) -> FontProperties:
    """A font for drawable text, `size` points high. Nothing is left to rcParams."""
    others = {glyph.family for glyph in map(_glyph, text) if glyph} - {FAMILY}
    return FontProperties(
        family=[FAMILY, *sorted(others)],
        style="normal",
        variant="normal",
        weight="bold" if bold and not others else "normal",
        stretch="normal",
        size=size,
        math_fontfamily="dejavusans",
    )


def _widths(text: str, size: float) -> list[float]:
    return [glyph.width * size for glyph in map(_glyph, text) if glyph]


def width_of(text: str, size: float) -> float:
    return sum(_widths(drawable(text), size))


def shortened(text: str, size: float, room: float) -> str:
    """Drawable text at most `room` wide. The middle goes, as names often differ at the end."""
    text = drawable(text)
    widths = _widths(text, size)
    if sum(widths) <= room:
        return text
    room -= width_of(_ELLIPSIS, size)
    head = sum(reach <= 0.55 * room for reach in accumulate(widths))
    tail = sum(reach <= room - sum(widths[:head]) for reach in accumulate(reversed(widths)))
    return text[:head] + _ELLIPSIS + text[len(text) - tail :]


def wrapped(text: str, size: float, room: float, most: int) -> list[str]:
    """At most `most` lines, each at most `room` wide."""
    lines: list[str] = []
    for word in text.split():
        if lines and (len(lines) == most or width_of(f"{lines[-1]} {word}", size) <= room):
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return [shortened(line, size, room) for line in lines]
