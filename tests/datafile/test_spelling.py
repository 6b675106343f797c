"""A model that lists no categories gets them as it learnt them, or a message names the column."""

import logging

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from mlflow_shapalign import Settings, analyze
from mlflow_shapalign.datafile import DataFiles
from mlflow_shapalign.errors import DataError
from mlflow_shapalign.tracking.analyze import read_files
from mlflow_shapalign.tracking.loading.loaded import LoadedModel

catboost = pytest.importorskip("catboost")

_rng = np.random.default_rng(0)
CODES, NOISE = _rng.integers(0, 2, 120), _rng.normal(size=120)


def table(values):
    return pd.DataFrame({"x": NOISE, "role": [values[code] for code in CODES], "y": CODES + NOISE})


def trained(library, values):
    if library == "function":
        return lambda rows: rows["x"] + 3.0 * (rows["role"] == values[0])
    rows = table(values)
    model = catboost.CatBoostRegressor(
        9, cat_features=["role"], verbose=0, allow_writing_files=False
    )
    return model.fit(rows[["x", "role"]], rows["y"])


@pytest.fixture
def read(tmp_path):
    def read(model, rows):
        rows.to_csv(path := tmp_path / "rows.csv", index=False)
        return read_files(DataFiles.open(path, "y", path), [LoadedModel(model)], Settings())

    return read


@pytest.mark.parametrize("library", ["catboost", "function"])
@pytest.mark.parametrize(
    ("learnt", "written"),
    [
        ([" Husband", " Wife"], [" Husband", " Wife"]),
        (["Husband", "Wife"], [" Husband", "Wife "]),
        (["New York", "Bern"], ["New\u00a0York", "Bern"]),
        ([" Husband", " Wife"], ["Husband", "Wife"]),
        (["Yes", "No"], ["YES", "NO"]),
        (["Köln", "NA"], ["Ko\u0308ln", "NA"]),
        (["Ko\u0308ln", "NA"], ["Ko\u0308ln", "NA"]),
        (["", "Wife"], ["", "Wife"]),
        (["", "Wife"], ["", " Wife"]),
    ],
)
def test_categories_reach_the_model_as_it_learnt_them(read, library, learnt, written):
    model = trained(library, learnt)
    dataset, predict = read(model, table(written)), getattr(model, "predict", model)
    expected = predict(table(learnt)[["x", "role"]]).tolist()
    assert predict(dataset.X.data).tolist() == expected
    assert predict(dataset.background.data).tolist() == expected


@pytest.mark.parametrize(
    ("learnt", "written"),
    [
        (["true", "false"], ["true", "false"]),
        ([True, False], [True, False]),
        ([True, False], ["TRUE", "FALSE"]),
        ([7, 10], [7, 10]),
        (["07", "1.0"], ["07", "1.0"]),
    ],
)
def test_catboost_categories_that_look_like_another_type(read, learnt, written):
    model = trained("catboost", learnt)
    found = model.predict(read(model, table(written)).X.data)
    assert found.tolist() == model.predict(table(learnt)[["x", "role"]]).tolist()


def test_a_few_cells_in_another_case_follow_the_rest(read, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("mlflow.shapalign"), "handlers", [caplog.handler])
    model, rows = trained("function", ["McCoy", "Lee"]), table(["McCoy", "Lee"])
    typed = rows.assign(role=rows["role"].mask(rows.index % 9 == 0, rows["role"].str.lower()))
    assert read(model, typed).X.data["role"].tolist() == rows["role"].tolist()
    assert "'role' was respelt" in caplog.text


def test_a_blank_that_catboost_never_learnt_is_refused_by_the_columns_name(read):
    model = trained("catboost", ["unknown", "Wife"])
    dataset = read(model, table(["", "Wife"]))
    with pytest.raises(DataError, match="no missing value in the categorical column 'role'"):
        analyze(model, dataset.X.data, dataset.y)


@pytest.mark.parametrize("library", ["catboost", "function"])
def test_a_column_that_the_model_knows_nothing_of_is_named(read, library, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("mlflow.shapalign"), "handlers", [caplog.handler])
    read(trained(library, [" Husband", " Wife"]), table(["H", "W"]))
    assert "no value of the column 'role'" in caplog.text


@pytest.mark.parametrize("learnt", [[" no", " yes"], ["no", "yes"]])
def test_labels_keep_or_lose_their_spaces_as_the_model_knows_them(read, learnt):
    def model(rows):
        return pd.DataFrame({learnt[0]: 0.4, learnt[1]: 0.6}, index=rows.index)

    rows = pd.DataFrame({"x": NOISE, "y": np.array([" no", " yes"])[CODES]})
    for one in (model, LogisticRegression().fit(rows[["x"]], np.array(learnt)[CODES])):
        dataset = read(one, rows)
        assert analyze(one, dataset.X.data, dataset.y, n_repeats=1).scope.rows_scored == len(rows)
