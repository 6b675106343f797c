"""Every file that is logged for people to read."""

from pathlib import Path

import pandas as pd

from mlflow_shapalign.report.page import compose
from mlflow_shapalign.report.pictures import draw_pictures
from mlflow_shapalign.report.plots import plot_summary
from mlflow_shapalign.report.plots.png import to_png
from mlflow_shapalign.report.spreadsheet import write_csv
from mlflow_shapalign.report.wording import shifts_by_status
from mlflow_shapalign.results.analysis import Analysis
from mlflow_shapalign.results.comparison import Comparison


def write_bundle(result: Analysis | Comparison, folder: Path) -> None:
    """Write the page, the pictures and the tables into an existing folder."""
    pictures = draw_pictures(result)
    if isinstance(result, Analysis):
        compose(result, pictures).save(folder / "report.html")
        pictures["summary"] = to_png(plot_summary(result))
    else:
        compose(result, pictures).save(folder / "comparison.html")
    for name, png in pictures.items():
        (folder / f"{name}.png").write_bytes(png)
    for name, table in _tables(result).items():
        write_csv(table, folder / f"{name}.csv")


def _tables(result: Analysis | Comparison) -> dict[str, pd.DataFrame]:
    if isinstance(result, Comparison):
        return {
            "movers": result.movers.rename_axis("feature"),
            "shifts": shifts_by_status(result).rename_axis("feature"),
        }
    tables = {
        "importance": result.importance,
        "group_importance": result.group_importance,
        "overlap": result.overlap,
        "correlated_pairs": result.correlated_pairs,
        "output_importance": result.output_importance,
        "shap_values": result.shap_values,
    }
    return {name: table for name, table in tables.items() if table is not None and len(table)}
