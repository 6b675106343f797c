"""Number formats and paragraphs that summaries, judgements and reports share."""

from collections.abc import Iterable
from textwrap import fill

_WIDTH = 100


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def number(value: float, digits: int = 3) -> str:
    """Significant digits, written out where that stays short."""
    text = f"{value:,.0f}" if 999.5 <= abs(value) < 1e6 else f"{value + 0.0:.{digits}g}"
    return text.replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")


def wrapped_lines(lines: Iterable[str]) -> str:
    return "\n".join(fill(line, _WIDTH) for line in lines)


def bullets(items: Iterable[str]) -> str:
    return "\n".join(fill(f"- {item}", _WIDTH, subsequent_indent="  ") for item in items)


def paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
