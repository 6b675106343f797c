"""Errors that the user can mend, and the wording that they share."""

import re
from collections.abc import Iterable
from difflib import get_close_matches


class ShapAlignError(Exception):
    """Base of every error that the user can mend.

    Parameters
    ----------
    message : str
        The cause and the fix, in our own words, with column names and counts at most. It may be
        stored in MLflow.
    detail : str, optional
        Text that may quote the user's values or another library's exception. `str(error)` shows
        it after the message, and it is never stored.
    """

    def __init__(self, message: str, *, detail: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.message} {self.detail}".rstrip()


class SettingsError(ShapAlignError, ValueError):
    """A setting is unknown or has a value that cannot be used."""


class DataError(ShapAlignError, ValueError):
    """The rows, labels or weights do not fit each other or the model."""


class LimitError(ShapAlignError):
    """The input is past a stated limit."""


class UnsupportedModelError(ShapAlignError):
    """The model does not turn table rows into numbers or classes."""


def describe(error: BaseException) -> str:
    """An error in full, to show to the user or to pass as `detail`. Never store it."""
    if isinstance(error, ShapAlignError):
        return without_password(str(error))
    # XGBoost appends a C++ stack trace.
    text = " ".join(without_password(str(error)).partition("Stack trace:")[0].split())
    return f"{type(error).__name__}: {text:.600}".removesuffix(": ")


def storable(error: BaseException) -> str:
    """What may be stored of an error: our own message, or only the type of a foreign one."""
    if isinstance(error, ShapAlignError):
        return without_password(error.message)
    return type(error).__name__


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
