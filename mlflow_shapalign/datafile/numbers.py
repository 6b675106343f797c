"""Numbers written as text. One notation holds for a whole file, and it is never guessed."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa

from mlflow_shapalign.errors import DataError

_MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n")
_SPACES = (
    " \u00a0\u202f'\u2019"  # spaces and apostrophes, which separate thousands in both notations
)


@dataclass(frozen=True)
class Notation:
    decimal: str
    thousands: str  # the characters that may separate thousands

    def fits(self, cells: pd.Series) -> pd.Series:
        whole = "[0-9]+"
        if self.thousands:
            whole += f"|[1-9][0-9]{{0,2}}(?:[{self.thousands}][0-9]{{3}})+"
        mark = re.escape(self.decimal)
        digits = f"(?:(?:{whole})(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:e[-+]?[0-9]+)?"
        return cells.str.fullmatch(f"(?:[-+\u2212]?(?:{digits}|inf|infinity))", case=False, na=True)

    def read(self, cells: pd.Series) -> pd.Series:
        """Parse with Arrow, which rounds correctly. Whole numbers stay integers, as in pandas."""
        plain = cells.str.replace(f"[+{self.thousands}]", "", regex=True)
        plain = plain.str.replace(self.decimal, ".").str.replace("\u2212", "-")
        whole = plain.str.fullmatch("-?[0-9]{1,18}", na=False).all()
        values = pa.array(plain).cast(pa.int64() if whole else pa.float64())
        return pd.Series(values.to_numpy(zero_copy_only=False), index=cells.index)


PLAIN = Notation(".", "")
NOTATIONS = {".": Notation(".", "," + _SPACES), ",": Notation(",", "." + _SPACES)}


def without_missing(cells: pd.Series) -> pd.Series:
    """The cells without outer spaces, and with "NA" and its like as missing values."""
    cells = cells.str.strip()
    return cells.mask(cells.str.lower().isin(_MISSING))


def notation_of(columns: Mapping[str, pd.Series], *, comma_separated: bool) -> Notation:
    """The decimal mark that the most cells agree with."""
    with_point, with_comma = NOTATIONS.values()
    if comma_separated and not any(cells.str.contains(",").any() for cells in columns.values()):
        return with_point
    votes, in_doubt = 0, None
    for name, cells in columns.items():
        marked = cells[cells.str.contains("[.,]", na=False)]
        point, comma = with_point.fits(marked), with_comma.fits(marked)
        votes += int(point.sum()) - int(comma.sum())
        either = marked[point & comma]
        if comma_separated:  # a file that separates by commas does not mark thousands by points
            either = either[either.str.contains(",")]
        if not in_doubt and len(either):
            in_doubt = name, either
    if in_doubt and not votes:
        raise cell_error(
            *in_doubt,
            "has a mark that may be a decimal mark or a thousands separator. Say which with "
            "--decimal . or --decimal , or save the numbers without thousands separators.",
        )
    return with_comma if votes < 0 else with_point


def read_numbers(name: str, cells: pd.Series, notation: Notation) -> pd.Series:
    fits = notation.fits(cells)
    if not fits.all():
        raise cell_error(
            name,
            cells[~fits],
            f"must be a number for this model, such as -1234{notation.decimal}5. Mend the cell, "
            "or leave it empty for a missing value.",
        )
    return notation.read(cells)


def cell_error(name: str, cells: pd.Series, problem: str) -> DataError:
    """An error about the first of these cells."""
    return DataError(
        f"Data row {cells.index[0] + 1:,} of column {name!r} {problem}",
        detail=f"It holds {cells.iloc[0]!r:.80}.",
    )
