import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlflow_shapalign import render
from mlflow_shapalign.report import plots
from mlflow_shapalign.report.drawing import text
from tests.report.cases import analysis_of
from tests.report.figures import row_names

PARTS = st.sampled_from(["a", "W", " ", "\n", "…", "#1", "$", "年", "long_shared_part_" * 3])


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.lists(PARTS, max_size=5).map("".join), max_size=12), st.integers(100, 200))
def test_different_names_get_different_labels_that_fit(names, room):
    labels = text.shortened(names, room)
    assert len(set(labels)) == len(set(names)) == len(set(zip(names, labels, strict=True)))
    assert all(text.width_of(label) <= room for label in labels)


def test_names_that_differ_only_in_the_middle_keep_the_middle():
    days = ["7d", "30d", "90d"]
    names = [f"customer_transactions_rolling_{n}_amount_mean_in_local_currency" for n in days]
    for window, label in zip(days, text.shortened(names, 150), strict=True):
        assert label.startswith("customer")
        assert f"_{window}_" in label


def test_a_family_of_long_names_keeps_every_word_that_varies():
    parts = [(days, how) for days in ("7d", "30d") for how in ("min", "max")]
    names = [f"customer_rolling_{days}_amount_in_currency_{how}_scaled_v2" for days, how in parts]
    for (days, how), label in zip(parts, text.shortened(names, 150), strict=True):
        assert f"{days}_" in label
        assert f"{how}_" in label


def test_names_that_fit_are_left_whole():
    assert text.shortened(["age", "monthly income"], 150) == ["age", "monthly income"]


@pytest.fixture
def only_the_bundled_font(monkeypatch):
    files = {text.FAMILY: text._font_files()[text.FAMILY]}
    monkeypatch.setattr(text, "_font_files", lambda: files)
    text._family_with.cache_clear()
    yield
    text._family_with.cache_clear()


@pytest.mark.usefixtures("only_the_bundled_font")
def test_without_a_font_pictures_use_escapes_and_the_page_keeps_the_names():
    analysis = analysis_of("awkward")
    names = row_names(plots.plot_importance(analysis).axes[0])
    assert any(name.startswith("\\u5e74") for name in names)
    page = render(analysis).html
    assert "<th>年齢と勤続年数</th>" in page
    assert "escape codes" in page
