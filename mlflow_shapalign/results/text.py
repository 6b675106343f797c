"""Number formats and paragraphs that summaries, judgements and reports share."""

from collections.abc import Iterable
from textwrap import fill

_WIDTH = 100


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def wrapped_lines(lines: Iterable[str]) -> str:
    return "\n".join(fill(line, _WIDTH) for line in lines)


def bullets(items: Iterable[str]) -> str:
    return "\n".join(fill(f"- {item}", _WIDTH, subsequent_indent="  ") for item in items)


def paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
