"""A file gives the rows that the model was trained on, or a message that names the cause."""

import csv
import logging
from collections import namedtuple

import lightgbm
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from mlflow_shapalign.datafile import DataFiles, Dialect, formats
from mlflow_shapalign.errors import DataError, LimitError

Frames = namedtuple("Frames", "X y background")


def frames(dataset):
    background = dataset.background and dataset.background.data
    return Frames(dataset.X.data, dataset.y.squeeze(axis=1), background)


def classifier(X, y):
    return lightgbm.LGBMClassifier(n_estimators=3, min_child_samples=2, verbose=-1).fit(X, y)


@pytest.fixture(scope="module")
def table():
    rng, rows = np.random.default_rng(0), 40
    return pd.DataFrame(
        {
            "age": rng.integers(18, 70, rows),
            "net income": rng.normal(3000, 4000, rows).round(2),
            "zip": pd.Categorical(rng.choice(["00501", "01234", "94110"], rows)),
            "city": pd.Categorical(rng.choice(["Zürich", "NA", "Köln, Nord", "#1"], rows)),
            "owner": pd.Categorical(rng.choice(["Yes", "No"], rows)),
            "grade": pd.Categorical(rng.choice([1, 2, 3], rows)),
            "member": rng.random(rows) > 0.5,
            "risk": rng.choice(["None", "High"], rows),
        }
    )


@pytest.fixture(scope="module")
def model(table):
    return classifier(table.drop(columns="risk"), table["risk"])


@pytest.fixture
def read(tmp_path, model):
    def read(content, name="rows.csv", target="risk", model=model, **dialect):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        if callable(content):
            content(path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return frames(DataFiles.open(path, target, dialect=Dialect(**dialect)).dataset_for(model))

    return read


def assert_is(rows, table):
    features = rows.X.iloc[:, : table.shape[1] - 1]  # the file's other columns follow them
    assert_frame_equal(features.assign(risk=rows.y), table, check_exact=True)


def text(table, **options):
    return table.to_csv(index=False, lineterminator="\n", **options)


def with_line(table, position, line):
    lines = text(table).splitlines()
    return "\n".join([*lines[:position], line, *lines[position:]])


def income_as(table, separators, **options):
    marks = str.maketrans(",.", separators)
    written = [f"{value:,.2f}".translate(marks) for value in table["net income"]]
    return text(table.assign(**{"net income": written}), **options)


SAME_ROWS = {
    "clean": text,
    "tabs": lambda t: text(t, sep="\t"),
    "bars": lambda t: text(t, sep="|"),
    "decimal commas": lambda t: text(t, sep=";", decimal=","),
    "quoted decimal commas": lambda t: text(t, decimal=","),
    "thousands commas": lambda t: income_as(t, ",."),
    "thousands points": lambda t: income_as(t, ".,", sep=";"),
    "thousands spaces": lambda t: income_as(t, "\u00a0,", sep=";"),
    "byte-order mark": lambda t: "\ufeff" + text(t),
    "Windows line ends": lambda t: text(t).replace("\n", "\r\n"),
    "old Mac line ends": lambda t: text(t).replace("\n", "\r"),
    "all quoted": lambda t: text(t, quoting=csv.QUOTE_ALL),
    "empty line": lambda t: with_line(t, 3, ""),
    "line of spaces": lambda t: with_line(t, 3, "   "),
    "line of separators": lambda t: with_line(t, 3, ",,,,,,,"),
    "short line of separators": lambda t: with_line(t, 3, ",,"),
    "line of empty quotes": lambda t: with_line(t, 3, ",".join(['""'] * 8)),
    "numbered empty rows": lambda t: t.astype(object).reindex(range(45)).to_csv(),
    "trailing separators": lambda t: text(t).replace("\n", ",\n"),
    "title": lambda t: "Report on risk, 2024\n\n" + text(t, sep=";", decimal=","),
    "target as title": lambda t: f"{t.columns[-1]}\n\n" + text(t),
    "padded title": lambda t: with_line(t, 0, "Export,,,,,,,"),
    "header case and spaces": lambda t: text(t.rename(columns=lambda name: f" {name.upper()} ")),
    "other order": lambda t: text(t.iloc[:, [3, 7, 6, 5, 4, 2, 1, 0]]),
    "separators in a name": lambda t: text(t.assign(**{"note, or a|b": 1}), sep=";"),
    "index and other columns": lambda t: t.assign(note='5" nail; a|b').to_csv(),
    "category case": lambda t: text(t).replace("Yes", " yes").replace("High", "HIGH"),
    "separate accents": lambda t: text(t).replace("ü", "u\u0308"),
    "zeros dropped by a spreadsheet": lambda t: text(t.astype({"zip": int})),
    "whole categories with a point": lambda t: text(t.astype({"grade": float})),
    "truth in capitals": lambda t: text(t).replace("True", "TRUE").replace("False", "FALSE"),
}


@pytest.mark.parametrize("write", SAME_ROWS.values(), ids=SAME_ROWS)
def test_a_text_file_in_any_habit_gives_the_training_rows(read, table, write):
    assert_is(read(write(table)), table)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_asked_for_and_never_guessed(read, table, encoding):
    content = text(table).encode(encoding)
    with pytest.raises(DataError, match="--encoding"):
        read(content)
    assert_is(read(content, encoding=encoding), table)


def test_parquet_gives_the_training_rows_as_a_file_or_a_folder(read, table):
    assert_is(read(table.set_axis(table.index + 7).to_parquet, "rows.parquet"), table)
    assert len(read(table.reindex(range(45)).to_parquet, "gaps.parquet").X) == len(table)
    assert_is(read(table.astype(str).to_parquet, "text.parquet"), table)
    parts = read(lambda path: table.to_parquet(path, partition_cols=["owner"]), "parts.parquet")
    assert_is(parts, table.sort_values("owner", kind="stable", ignore_index=True))


def test_excel_gives_the_training_rows_from_the_sheet_that_has_them(read, table):
    def write(path):
        with pd.ExcelWriter(path) as book:
            pd.DataFrame({"About": ["made by hand"]}).to_excel(book, sheet_name="notes")
            table.to_excel(book, sheet_name="rows", startrow=2, startcol=1, index=False)
            book.sheets["rows"]["A1"] = "A title"

    assert_is(read(write, "rows.xlsx"), table)


def test_a_merged_excel_cell_belongs_to_each_of_its_rows(read, table):
    ordered = table.sort_values("city", ignore_index=True)
    assert_is(read(ordered.set_index(["city", "age"]).to_excel, "rows.xlsx"), ordered)


def test_of_two_sheets_with_the_columns_one_must_be_named(read, table):
    def write(path):
        with pd.ExcelWriter(path) as book:
            table.head(5).to_excel(book, sheet_name="train", index=False)
            table.to_excel(book, sheet_name="test", index=False)

    with pytest.raises(DataError, match=r"'train', 'test'.*--sheet"):
        read(write, "rows.xlsx")
    with pytest.raises(DataError, match="Did you mean 'test'"):
        read(write, "rows.xlsx", sheet="tests")
    assert_is(read(write, "rows.xlsx", sheet="test"), table)


REFUSED = {
    "no rows of data": lambda t: text(t.head(0)),
    "There are no rows": lambda t: "",
    "no column 'age'. Did you mean 'ages'": lambda t: text(t.rename(columns={"age": "ages"})),
    "no column 'risk'": lambda t: text(t, header=False),
    "Several columns could be 'age'": lambda t: text(pd.concat([t, t["age"]], axis=1)),
    "row 3 of column 'age'.*'about 40'": lambda t: with_line(t, 3, "about 40,1,,,,1,true,"),
    "row 1 of column 'age'.*'years'": lambda t: with_line(t, 1, "years,EUR,,,,,,"),
    "row 2 of column 'net income'.*'1,5'": lambda t: with_line(t, 2, '1,"1,5",,,,1,true,'),
    "row 3 does not have the 8 cells": lambda t: with_line(t, 3, "40,1.5,00501"),
    "row 2 does not have the 8 cells": lambda t: with_line(t, 2, "1,1,501,Köln, Nord,No,1,true,x"),
    "cannot be read": lambda t: with_line(t, 3, '40,1.5,00501,"NA,No,1,true,High'),
    "'owner'.*holds 'N', 'Y'.*'No', 'Yes'": lambda t: text(
        t.sort_values("owner").assign(owner=lambda t: t["owner"].str[0])
    ),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_faulty_file_gets_a_message_that_names_the_cause(read, table, cause):
    with pytest.raises(DataError, match=f"rows.csv: .*{cause}"):
        read(REFUSED[cause](table))


@pytest.mark.parametrize("line", ["1,SECRET", "1,SECRET" + ",1" * 9, '1,"SECRET,1'])
def test_the_stored_part_of_an_error_quotes_no_row(read, table, line):
    for content in (with_line(table, 3, line), f"{line}\n{line}\n"):
        with pytest.raises(DataError) as fault:
            read(content)
        assert "SECRET" not in fault.value.message


@pytest.mark.parametrize("name", ["rows.parquet", "rows.xlsx", "rows.json"])
def test_a_file_of_another_kind_than_its_name_is_refused(read, table, name):
    with pytest.raises(DataError, match=r"cannot be read|must end in"):
        read(text(table), name)


@pytest.fixture(scope="module")
def typeless():
    """A model that knows its one column's name, but not its type."""
    model = DummyRegressor().fit([[0]], [0])
    model.feature_names_in_ = np.array(["a"], dtype=object)
    return {"model": model, "target": "y"}


def test_a_mark_that_could_mean_either_is_never_guessed(read, typeless):
    for content in ("a;y\n1.102;1\n279;0\n", 'a,y\n"1,102",1\n279,0\n'):
        with pytest.raises(DataError, match=r"row 1 of column 'a'.*--decimal.*holds '1.102'"):
            read(content, **typeless)
    assert read("a;y\n1.102;1\n", decimal=",", **typeless).X["a"].tolist() == [1102]
    assert read("a;y\n1.102;1\n", decimal=".", **typeless).X["a"].tolist() == [1.102]
    assert read("a;y\n1.102;0,5\n", **typeless).X["a"].tolist() == [1102]
    assert read("a,y\n1.102,1\n", **typeless).X["a"].tolist() == [1.102]


def test_numbers_are_read_to_the_last_bit(read, typeless):
    values = np.random.default_rng(0).normal(size=500) * 10.0 ** np.arange(-250, 250)
    rows = read(text(pd.DataFrame({"a": values, "y": 1})), **typeless)
    assert rows.X["a"].tolist() == values.tolist()


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.5", "NA", "", "#N/A"], [1.5, np.nan, np.nan, np.nan]),
        (["00501", "94110"], ["00501", "94110"]),
        (["NA", "Yes", ""], ["NA", "Yes", np.nan]),
        (["2024-02-01", ""], [pd.Timestamp(2024, 2, 1), pd.NaT]),
        (["2024-02-01T03:00+02:00"], [pd.Timestamp(2024, 2, 1, 1, tz="UTC")]),
    ],
)
def test_a_column_of_unknown_type_is_what_its_cells_say(read, typeless, cells, values):
    rows = read("a,y\n" + "".join(f"{cell},1\n" for cell in cells), **typeless)
    assert list(map(repr, rows.X["a"].tolist())) == list(map(repr, values))


@pytest.mark.parametrize("date", ["01/02/2024", "1.2.2024", "2024-02-31"])
def test_a_date_in_doubt_is_refused(read, typeless, date):
    with pytest.raises(DataError, match=f"form 2024-01-31.*holds '{date}'"):
        read(f"a,y\n{date},1\n", **typeless)


def test_a_new_category_is_kept_with_a_warning(read, table, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("mlflow.shapalign"), "handlers", [caplog.handler])
    rows = read(text(table).replace("Zürich", "Bern"))
    assert (rows.X["city"] == "Bern").tolist() == (table["city"] == "Zürich").tolist()
    assert "'city' has values new to the model: 'Bern'" in caplog.text


def test_a_model_without_names_takes_the_other_columns_in_order(read):
    model = LinearRegression().fit(np.eye(2), [0, 1])
    rows = read(",b,y,a\n0,1,2,3\n1,4,5,6\n", target="y", model=model)
    assert rows.X.to_numpy().tolist() == [[1, 3], [4, 6]]
    assert rows.y.tolist() == [2, 5]


def test_two_models_get_the_columns_of_both_also_in_the_background(tmp_path, table):
    models = [
        classifier(table[names], table["risk"]) for names in (["age", "zip"], ["zip", "city"])
    ]
    table.to_csv(tmp_path / "test.csv")
    table.drop(columns="risk").to_excel(tmp_path / "train.xlsx")
    rows = frames(
        DataFiles.open(tmp_path / "test.csv", "risk", tmp_path / "train.xlsx").dataset_for(*models)
    )
    assert_frame_equal(rows.X.iloc[:, :3], table[["age", "zip", "city"]])
    assert_frame_equal(rows.background, rows.X.iloc[:, :3])


def test_a_pipeline_gets_its_categories_and_needs_no_column_that_it_drops(read, table):
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["zip", "city"]))
    training = table.assign(seen="01/02/2024").astype({"zip": str, "city": str})
    model = make_pipeline(encoder, LogisticRegression()).fit(training, table["risk"])
    rows = read(text(training.astype({"zip": int}).drop(columns="age")), model=model)
    assert list(rows.X) == [name for name in training if name not in ("age", "risk")]
    assert (model.predict_proba(rows.X) == model.predict_proba(training)).all()


@pytest.mark.parametrize("kind", ["lightgbm", "linear"])
@pytest.mark.parametrize("names", [["b c", "B c"], [" a", "a"], ["a ", "b  c"], ["x_1", "é 厂"]])
def test_awkward_names_are_matched_exactly(read, kind, names):
    X, y = pd.DataFrame(np.arange(20).reshape(10, 2), columns=names), np.arange(10) % 2
    model = classifier(X, y) if kind == "lightgbm" else LogisticRegression().fit(X, y)
    assert_frame_equal(read(text(X.iloc[:, ::-1].assign(risk=y)), model=model).X, X)


def test_the_target_is_never_an_input(read, table):
    with pytest.raises(DataError, match="'owner' is an input"):
        read(text(table), target="owner")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("name", ["row[s]", "r*", "it's; --", "age=5/rows", "é厂 (2)"])
def test_a_path_is_only_ever_a_path(read, table, name, suffix):
    writer = f"to_{suffix}"
    read(getattr(table.head(3), writer), f"rows.{suffix}")
    assert_is(read(getattr(table, writer), f"{name}.{suffix}"), table)


def test_an_address_is_not_fetched(model):
    with pytest.raises(DataError, match="no such file"):
        DataFiles.open("file:///rows.csv", "risk")


@pytest.mark.parametrize(
    ("limit", "suffix"),
    [("MOST_TEXT_BYTES", "csv"), ("MOST_EXCEL_BYTES", "xlsx"), ("MOST_PARQUET_CELLS", "parquet")],
)
def test_a_file_past_the_limit_is_refused(read, table, monkeypatch, limit, suffix):
    monkeypatch.setattr(formats, limit, 100)
    with pytest.raises(LimitError, match="limit for its kind is 100"):
        read(getattr(table, f"to_{suffix.replace('xlsx', 'excel')}"), f"rows.{suffix}")
