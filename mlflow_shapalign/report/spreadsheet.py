"""Tables as CSV files, with text escaped so that a spreadsheet does not run it as a formula."""

import csv
import re
from pathlib import Path

import pandas as pd

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write the table, with its index if that has a name."""
    # A feature may have the index's name, so columns go by position.
    table = table.reset_index(drop=table.index.name is None, allow_duplicates=True)
    for at, dtype in enumerate(table.dtypes):
        if dtype.kind not in "biuf":
            table.isetitem(at, table.iloc[:, at].map(_as_text))
    # Quotes keep a name whole where the separator is ";". Excel needs the BOM to read UTF-8.
    table.rename(columns=_as_text).to_csv(
        path, index=False, quoting=csv.QUOTE_NONNUMERIC, encoding="utf-8-sig"
    )


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
