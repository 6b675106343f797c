"""Every file that is logged for people to read."""

from pathlib import Path

from mlflow_shapalign.report.contents import contents_of
from mlflow_shapalign.report.drawing.png import to_small_png
from mlflow_shapalign.report.page import compose, pictures_in, stamp
from mlflow_shapalign.report.plots import plot_summary
from mlflow_shapalign.report.spreadsheet import write_csv
from mlflow_shapalign.results.analysis import Analysis
from mlflow_shapalign.results.identity import Identity
from mlflow_shapalign.results.stored import Result


def write_bundle(result: Result, folder: Path, identity: Identity | None = None) -> None:
    """Write the page, the pictures and the tables into an existing folder."""
    contents = contents_of(result)
    pictures = contents.draw(result, {})
    _write_with_identity(result, pictures, identity or Identity(), folder)
    for name, png in pictures.items():
        (folder / f"{name}.png").write_bytes(png)
    for name, table in contents.tables(result).items():
        write_csv(table, folder / f"{name}.csv")


def shows(page: str, identity: Identity) -> bool:
    return stamp(identity) in page


def write_updated(analysis: Analysis, page: str, identity: Identity, folder: Path) -> None:
    """Write only the files that show the identity. The earlier page gives the other pictures."""
    pictures = contents_of(analysis).draw(analysis, pictures_in(page))
    _write_with_identity(analysis, pictures, identity, folder)


def _write_with_identity(
    result: Result, pictures: dict[str, bytes], identity: Identity, folder: Path
) -> None:
    compose(result, pictures, identity).save(folder / contents_of(result).page)
    if isinstance(result, Analysis):
        (folder / "summary.png").write_bytes(to_small_png(plot_summary(result, identity)))
