"""A file's cells under its header: typed for Parquet, else text."""

import re
import shutil
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.fs
from numpy.typing import NDArray
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from mlflow_shapalign.datafile.names import header_position, names_in
from mlflow_shapalign.errors import DataError, LimitError, describe, listed, suggestion
from mlflow_shapalign.models.inputs.columns import Column

MOST_TEXT_BYTES = 2_000_000_000
MOST_EXCEL_BYTES = 100_000_000
MOST_PARQUET_CELLS = 250_000_000
TEXT = pd.StringDtype("pyarrow")
_HEADER_WITHIN = 100  # rows

# Without these options, DuckDB drops the rows that it takes for comments or titles.
_EVERY_ROW = """header=false, skip=0, comment='', quote='"', escape='"'"""
_SNIFF = f"SELECT Delimiter, len(Columns) FROM sniff_csv(?, {_EVERY_ROW})"
# `nullstr` is a character that no cell holds. So an empty cell is "", and NULL marks a short row.
_READ = f"FROM read_csv(?, delim=?, columns=?, {_EVERY_ROW}, auto_detect=false, \
null_padding=true, nullstr=chr(1), parallel=false, hive_partitioning=false)"


@dataclass(frozen=True)
class Dialect:
    """The user's options for reading a file."""

    encoding: str | None = None  # UTF-8 by default
    decimal: str | None = None
    sheet: str | None = None


@dataclass(frozen=True)
class Cells:
    path: Path
    table: pd.DataFrame
    origin: Literal["parquet", "excel", "comma-separated", "text"]

    @property
    def header(self) -> list[str]:
        return list(self.table.columns)

    def without_empty_rows(self, positions: Collection[int]) -> "Cells":
        """Without the rows that have nothing in these columns. The others keep their numbers."""
        filled = np.zeros(len(self.table), bool)
        for position in positions:
            cells = self.table.iloc[:, position]
            filled |= cells.notna().to_numpy() if self.origin == "parquet" else _filled(cells)
        if not filled.any():
            raise DataError("There are no rows of data. Export the file again.")
        return self if filled.all() else replace(self, table=self.table[filled])


def read_cells(path: Path, wanted: Collection[Column], dialect: Dialect) -> Cells:
    """Read the table that holds the wanted columns."""
    readers = {
        **dict.fromkeys((".parquet", ".pq"), _read_parquet),
        **dict.fromkeys((".csv", ".tsv", ".txt"), _read_text),
        **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls"), _read_excel),
    }
    try:
        if not path.exists():
            raise DataError(f"There is no such file. Give a local path, from {Path.cwd()}.")
        if path.suffix.lower() not in readers:
            raise DataError(f"The file name must end in one of {', '.join(readers)}.")
        cells = readers[path.suffix.lower()](path, wanted, dialect)
    except (OSError, CalamineError, duckdb.Error, pa.ArrowException) as error:
        # Drop DuckDB's advice, which names options that the user cannot set here.
        cause = str(error).split("Possible fix")[0].strip()
        raise DataError("The file cannot be read. Export it again.", detail=cause[:500]) from error
    if cells.table.empty:
        raise DataError("There are no rows of data. Export the file again.")
    return cells


def _read_parquet(path: Path, wanted: Collection[Column], dialect: Dialect) -> Cells:
    stored = pyarrow.dataset.dataset(
        path.resolve(),
        filesystem=pyarrow.fs.LocalFileSystem(),
        partitioning="hive" if path.is_dir() else None,
    )
    _refuse_past(MOST_PARQUET_CELLS, stored.count_rows() * len(stored.schema), "cells")
    table = stored.to_table().to_pandas(date_as_object=False)
    return Cells(path, table.rename(columns=str).reset_index(drop=True), "parquet")


def _read_text(path: Path, wanted: Collection[Column], dialect: Dialect) -> Cells:
    _refuse_past(MOST_TEXT_BYTES, path.stat().st_size, "bytes")
    with TemporaryDirectory() as folder, duckdb.connect() as database:
        # DuckDB reads a copy, as it would treat the user's path as a glob or a URL.
        copy, header = Path(folder, "rows.csv"), Path(folder, "header.csv")
        line = _copy_from_header(path, copy, wanted, dialect.encoding or "utf-8")
        # Decimal commas and faulty rows would mislead DuckDB's guess of the separator, so it
        # is shown the header alone.
        header.write_text(line, encoding="utf-8")
        database.execute("SET enable_progress_bar=false")
        [(separator, width)] = database.execute(_SNIFF, [str(header)]).fetchall()
        # One column more than the header has, for rows that end in a separator.
        columns = {f"c{position}": "VARCHAR" for position in range(width + 1)}
        rows = pa.table(database.sql(_READ, params=[str(copy), separator, columns]))
    grid = rows.to_pandas(types_mapper=lambda _: TEXT)
    return Cells(path, _under_header(grid), "comma-separated" if separator == "," else "text")


def _copy_from_header(path: Path, copy: Path, wanted: Collection[Column], encoding: str) -> str:
    """Copy the file as UTF-8 without its titles, and give its header line."""
    try:
        with path.open(encoding=encoding) as source, copy.open("w", encoding="utf-8") as target:
            top = [line.lstrip("\ufeff") for line in islice(source, _HEADER_WITHIN)]
            start = header_position([re.split('[,;|\t"]', line) for line in top], wanted)
            target.writelines(top[start:])
            shutil.copyfileobj(source, target)
            return "".join(top[start : start + 1])
    except (UnicodeError, LookupError) as error:
        raise DataError(
            f"The text is not in the encoding {encoding}. Save it as UTF-8, or name its "
            "encoding, as in --encoding cp1252 or --encoding utf-16.",
            detail=describe(error),
        ) from None


def _read_excel(path: Path, wanted: Collection[Column], dialect: Dialect) -> Cells:
    _refuse_past(MOST_EXCEL_BYTES, path.stat().st_size, "bytes")
    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    if dialect.sheet and dialect.sheet not in book.sheet_names:
        raise DataError(
            f"There is no sheet {dialect.sheet!r}.{suggestion(dialect.sheet, book.sheet_names)} "
            f"The sheets are {listed(book.sheet_names)}."
        )
    tables, fit = {}, {}
    for name in [dialect.sheet] if dialect.sheet else book.sheet_names:
        rows = _sheet_text(book.get_sheet_by_name(name, load_merged_cells=True))
        tables[name] = rows[header_position(rows[:_HEADER_WITHIN], wanted) :]
        fit[name] = names_in(tables[name][0], wanted) if rows else -1
    best = [name for name in fit if fit[name] == max(fit.values())]
    if len(best) > 1 and fit[best[0]] > 0:
        raise DataError(f"The sheets {listed(best)} all have the columns. Name one with --sheet.")
    return Cells(path, _under_header(pd.DataFrame(tables[best[0]], dtype=TEXT)), "excel")


def _sheet_text(sheet: CalamineSheet) -> list[list[str]]:
    rows = [list(map(_cell_text, row)) for row in sheet.to_python(skip_empty_area=False)]
    # A cell merged over several rows belongs to each, but is stored in the first only.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _cell_text(cell: object) -> str:
    # A spreadsheet keeps whole numbers as floats.
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _under_header(grid: pd.DataFrame) -> pd.DataFrame:
    """Name the columns by the first row and drop empty rows. Refuse rows of another length."""
    filled = pd.DataFrame({name: _filled(cells) for name, cells in grid.items()})
    used = filled.any(axis=1)
    grid, filled = grid[used].reset_index(drop=True), filled[used].reset_index(drop=True)
    if grid.empty:
        return grid
    named = grid.iloc[0].notna()
    needed = filled.iloc[0]
    ragged = grid.loc[:, needed].isna().any(axis=1) | filled.loc[:, ~named].any(axis=1)
    if ragged.any():
        row = int(ragged.idxmax())
        raise DataError(
            f"Data row {row:,} does not have the {named.sum()} cells of the header. Mend or remove "
            "it, and put quotes around text that holds the separator.",
            detail=f"It has {listed(grid.iloc[row].dropna().str[:60])}.",
        )
    header = grid.iloc[0][named].tolist()
    return grid.loc[1:, named].set_axis(header, axis=1).reset_index(drop=True)


def _filled(text: pd.Series) -> NDArray[np.bool_]:
    return np.asarray(text.str.strip().fillna("").ne(""), dtype=bool)


def _refuse_past(limit: int, size: int, unit: str) -> None:
    if size > limit:
        raise LimitError(
            f"The file has {size:,} {unit}, and the limit for its kind is {limit:,}. Give a random "
            "sample of its rows."
        )
