"""A secret planted in the user's data or code shows in the warning, and nowhere in the store."""

from functools import partial

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import make_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OrdinalEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import mlflow_shapalign as shapalign
from tests.tracking.cases import LABELLED, QUICK, X, log, log_pyfunc, log_sklearn, status, y

SECRET = "s3cr3t"
WORDS = X.assign(d=np.where(X.d > 0, "up", "down"))


def planted(rows, column):
    return rows.assign(**{column: [SECRET, *rows[column][1:]]})


def fails(*_):
    raise RuntimeError(f"no entry for {SECRET}")


def hooked(rows, labels, **settings):
    shapalign.autolog(eval_data=(rows, labels), **QUICK, **settings)


def in_a_numeric_cell():
    hooked(planted(X, "b"), y)
    return log()


def in_a_numeric_label():
    hooked(X, planted(LABELLED, "label").label)
    return log()


def in_a_class_label():
    hooked(X, planted(WORDS, "d").d)
    return log_sklearn(DecisionTreeClassifier(max_depth=2).fit(X, WORDS.d))


def in_a_category_that_an_encoder_refuses():
    hooked(planted(WORDS, "d")[["d"]], y)
    steps = make_pipeline(OrdinalEncoder(), DecisionTreeRegressor(max_depth=2))
    return log_sklearn(steps.fit(WORDS[["d"]], y))


def in_a_date_that_a_step_cannot_parse():
    dates = pd.DataFrame({"day": ["1980-01-01"] * len(X)})
    month = FunctionTransformer(lambda rows: pd.to_datetime(rows.day).dt.month.to_frame())
    hooked(planted(dates, "day"), y)
    return log_sklearn(make_pipeline(month, DecisionTreeRegressor()).fit(dates, y))


def in_what_a_pyfunc_returns():
    hooked(planted(WORDS, "d"), y)
    return log_pyfunc(lambda model_input: [{"row": {"d": SECRET}}] * len(model_input))


def in_a_scorers_exception():
    def scorer(*_):
        raise ValueError(SECRET)

    hooked(X, y, metric=scorer)
    return log()


def in_any_other_exception():
    hooked(X, y, metric=fails)
    return log()


def assert_not_stored(folder):
    """The SQLite file holds every tag, and the run's artifacts every page and table."""
    files = [path for path in folder.rglob("*") if path.is_file() and "models" not in path.parts]
    assert folder / "mlflow.db" in files
    assert [path for path in files if SECRET.encode() in path.read_bytes()] == []


@pytest.mark.parametrize(
    "plant",
    [
        *(in_a_numeric_cell, in_a_numeric_label, in_a_class_label),
        *(in_a_category_that_an_encoder_refuses, in_a_date_that_a_step_cannot_parse),
        *(in_what_a_pyfunc_returns, in_a_scorers_exception, in_any_other_exception),
    ],
)
def test_a_failure_is_stored_in_our_own_words(store, tmp_path, warned, plant):
    with mlflow.start_run():
        info = plant()
    assert status(info) in ("failed", "skipped")
    assert status(info) == "skipped" or SECRET in warned[0]
    assert_not_stored(tmp_path)


@pytest.mark.parametrize("line", [f"{SECRET},1,1,1,1", f"{SECRET},1", f"1,1,1,1,{SECRET}"])
@pytest.mark.parametrize("header", ["a,b,c,d,label\n", ""])
def test_no_cell_of_a_file_is_stored(
    store, tmp_path, tmp_path_factory, monkeypatch, warned, header, line
):
    path = tmp_path_factory.mktemp("data") / "rows.csv"
    path.write_text(f"{header}{line}\n{line}\n")
    monkeypatch.setenv("MLFLOW_SHAPALIGN_DATA", str(path))
    monkeypatch.setenv("MLFLOW_SHAPALIGN_TARGET", "label")
    shapalign.autolog()
    assert status(log()) == "failed"
    assert SECRET in warned[0]
    assert_not_stored(tmp_path)


def test_a_note_on_a_black_box_quotes_no_exception(store, tmp_path, monkeypatch):
    monkeypatch.setattr("mlflow_shapalign.models.readers.lightgbm.reader.read", fails)
    hooked(X, y)
    notes = shapalign.load_analysis(log().model_uri).scope.notes
    assert notes == ["it could not be read (RuntimeError)"]
    assert_not_stored(tmp_path)


def error(labels, predictions, ids):
    return -np.abs(labels - predictions).mean()


def score(model, rows, labels, ids):
    return error(labels, model.predict(rows), ids)


@pytest.mark.parametrize(
    ("metric", "name"),
    [
        (partial(score, ids=[SECRET]), "score"),
        (make_scorer(error, ids=[SECRET]), "make_scorer(error)"),
        (make_scorer(partial(error, ids=[SECRET])), "make_scorer(error)"),
    ],
    ids=["partial", "scorer", "both"],
)
def test_a_scorer_is_stored_by_name_without_its_arguments(store, tmp_path, metric, name):
    hooked(X, y, metric=metric)
    assert shapalign.load_analysis(log().model_uri).scope.metric == name
    assert_not_stored(tmp_path)
