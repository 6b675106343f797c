import csv
import subprocess
import sys
from base64 import b64encode

import numpy as np
import pandas as pd
import pytest

from mlflow_shapalign.report.bundle import write_bundle
from tests.report.cases import analysis_of, broken_comparison


def names_in(folder):
    return {path.name for path in folder.iterdir()}


def test_an_analysis_gives_its_page_pictures_and_tables_but_no_rows(tmp_path):
    analysis = analysis_of("binary")
    write_bundle(analysis, tmp_path)
    pictures = {"summary", "overlap", "groups", "beeswarm", "group_beeswarm", "correlation"}
    tables = {"importance", "group_importance", "overlap", "correlated_pairs"}
    tables |= {"effects", "directions", "interactions"}
    assert names_in(tmp_path) == (
        {"report.html"} | {f"{name}.png" for name in pictures} | {f"{name}.csv" for name in tables}
    )
    page = (tmp_path / "report.html").read_bytes()
    assert b64encode((tmp_path / "beeswarm.png").read_bytes()) in page
    stored = pd.read_csv(tmp_path / "importance.csv", index_col="feature")
    assert list(stored.index) == list(analysis.importance.index)
    np.testing.assert_allclose(stored["interventional"], analysis.importance["interventional"])


def test_segments_have_their_two_tables(tmp_path):
    write_bundle(analysis := analysis_of("credit"), tmp_path)
    for name in ("segments", "segment_importance"):
        assert list(pd.read_csv(tmp_path / f"{name}.csv")["rows"]) == list(
            getattr(analysis, name)["rows"]
        )


def test_a_comparison_gives_its_page_picture_and_tables(tmp_path):
    write_bundle(broken_comparison(), tmp_path)
    assert names_in(tmp_path) == {
        "comparison.html",
        "comparison.png",
        "movers.csv",
        "shifts.csv",
        "effects.png",
        "effects.csv",
    }
    status = pd.read_csv(tmp_path / "shifts.csv", index_col="feature")["status"]
    assert list(status[["f0", "f7", "<i>new</i>"]]) == ["moved", "removed", "added"]


@pytest.mark.filterwarnings("error::UserWarning")
def test_no_cell_or_heading_is_a_formula_in_a_spreadsheet(tmp_path):
    write_bundle(analysis_of("awkward"), tmp_path)
    assert "shap_values.csv" in names_in(tmp_path)
    texts = set()
    for path in tmp_path.glob("*.csv"):
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = csv.reader(file, quoting=csv.QUOTE_NONNUMERIC)
            texts |= {cell for row in rows for cell in row if isinstance(cell, str)}
    assert {"'=1+1", "'@SUM(A1);=2+2", "'+高", "'-<i>$mine$</i>", "年齢と勤続年数"} <= texts
    assert not [text for text in texts if text.startswith(("=", "+", "-", "@"))]


def test_drawing_a_stored_analysis_imports_nothing_heavy(tmp_path):
    (tmp_path / "analysis.json").write_text(analysis_of("binary").model_dump_json())
    script = """
import pathlib, sys
from mlflow_shapalign import Analysis
from mlflow_shapalign.report.bundle import write_bundle
folder = pathlib.Path(sys.argv[1])
write_bundle(Analysis.model_validate_json((folder / "analysis.json").read_bytes()), folder)
print(sorted({"matplotlib.pyplot", "shap", "numba", "sklearn", "mlflow"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True) == "[]\n"
