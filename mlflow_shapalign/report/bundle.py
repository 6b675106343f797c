"""Every file that is logged for people to read."""

from pathlib import Path

from mlflow_shapalign.report.contents import contents_of
from mlflow_shapalign.report.page import compose
from mlflow_shapalign.report.spreadsheet import write_csv
from mlflow_shapalign.results.stored import Result


def write_bundle(result: Result, folder: Path) -> None:
    """Write the page, the pictures and the tables into an existing folder."""
    contents = contents_of(result)
    pictures = contents.draw(result)
    compose(result, pictures).save(folder / contents.page)
    for name, png in pictures.items():
        (folder / f"{name}.png").write_bytes(png)
    for name, table in contents.tables(result).items():
        write_csv(table, folder / f"{name}.csv")
