"""Errors that the user can mend, and the wording that they share."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

_REASON_LENGTH = 1_000
_VALUE = re.compile(
    r"""(?P<place>(?:column|input|row) )?(?<![\w/.-])(?:(['"]).*?(?:\2(?!\w)|$)|-?\d[\d.,]*\b)"""
)


class ShapAlignError(Exception):
    """Base of every error that the user can mend. The message names the cause and the fix."""


class SettingsError(ShapAlignError, ValueError):
    """A setting is unknown or has a value that cannot be used."""


class DataError(ShapAlignError, ValueError):
    """The rows, labels or weights do not fit each other or the model."""


class CellError(DataError):
    """A `DataError` whose message may quote the user's values, and so must not be stored whole."""

    def without_values(self, message: str) -> str:
        """Blank numbers and all that is quoted, except where they name a column or a row."""
        return _VALUE.sub(lambda found: found[0] if found["place"] else "[value]", message)


class LimitError(ShapAlignError):
    """The input is past a stated limit."""


class UnsupportedModelError(ShapAlignError):
    """The model does not turn table rows into numbers or classes."""


def reason_for(error: BaseException) -> str:
    """The first line of an error, without passwords. Later lines tend to quote data."""
    line = str(error).strip().partition("\n")[0]
    if not isinstance(error, ShapAlignError):
        line = f"{type(error).__name__}: {line}".removesuffix(": ")
    return without_password(line)[:_REASON_LENGTH]


def without_password(text: str) -> str:
    """The text with the user name and password taken out of each URL."""
    return re.sub(r"://[^/\s]*@", "://", text)


def listed(items: Iterable[object], most: int = 8) -> str:
    """Quote the first few items for a message."""
    quoted = [repr(item) for item in items]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest known word, or nothing where none is close."""
    spelling = {name.casefold(): name for name in known}
    close = get_close_matches(word.casefold(), spelling, n=1)
    return f" Did you mean {spelling[close[0]]!r}?" if close else ""
