import html
import re

import pytest

import mlflow_shapalign as shapalign
from mlflow_shapalign.analysis.checks import checks
from mlflow_shapalign.report.page import MOST_BYTES
from tests.report.cases import CASES, analysis_of, broken_comparison, page_of


def words_of(report):
    """The text that a reader sees."""
    body = re.search("<main>(.*)</main>", report.html, re.DOTALL)[1]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body.replace("<wbr>", ""))).split())


def header_of(report):
    return report.html.split("</header>")[0]


@pytest.mark.parametrize("case", CASES)
def test_every_kind_of_result_opens_with_its_recommendation_and_shows_no_gaps(case):
    analysis, words = analysis_of(case), words_of(page_of(case))
    advice = analysis.recommendation
    assert f"Use {advice.perturbation} SHAP on" in header_of(page_of(case))
    assert " ".join(advice.reason.split()) in words
    assert not re.search(r"\b(nan|None|inf)\b", words)
    assert len(page_of(case).html.encode()) < MOST_BYTES


def test_the_sections_come_in_reading_order():
    analysis = analysis_of("credit").model_copy(update={"findings": ["Something to know."]})
    assert re.findall("<h2>(.*?)</h2>", shapalign.render(analysis).html) == [
        "Findings",
        "How the chance of Default = yes responds",
        "Features that act together",
        "Segments",
        "1 feature can be left out",
        "Which setting, how many rows, and the code",
        "Feature rankings",
        "Groups",
        "Beeswarms",
        "Correlation",
        "What was computed",
    ]


def test_a_stored_analysis_renders_the_same_page():
    loaded = shapalign.Analysis.model_validate_json(analysis_of("multiclass").model_dump_json())
    assert words_of(shapalign.render(loaded)) == words_of(page_of("multiclass"))


@pytest.mark.parametrize(
    ("case", "caution"),
    [
        ("no labels", "Not checked against PFI"),
        ("no skill", "PFI cannot confirm it"),
        ("cut short", "Cut short by the time limit"),
        ("black box", "Estimated SHAP values"),
    ],
)
def test_a_reason_for_doubt_is_shown_at_the_top(case, caution):
    assert f'class="check caution"><b>{caution}' in page_of(case).html.split("</header>")[0]


def test_advice_without_evidence_says_so_at_the_top():
    assert "with no evidence that it is better" in page_of("no labels").html.split("</header>")[0]


def test_a_clear_case_passes_every_check():
    assert all(check.passed for check in analysis_of("no groups").checks)


def test_agreement_far_below_that_of_pfi_with_itself_is_a_caution():
    analysis = analysis_of("no groups")
    poor = analysis.agreement.model_copy(update={analysis.recommendation.perturbation: 0.5})
    found = checks([], analysis.recommendation, poor, analysis.scope, len(analysis.importance))
    assert [check.title for check in found if not check.passed] == ["PFI ranks differently"]


@pytest.mark.parametrize(
    ("case", "absent"), [("no labels", "permutation"), ("black box", "tree_path_dependent")]
)
def test_a_method_that_did_not_run_has_no_column(case, absent):
    assert f'class="{absent} method"' in page_of("binary").html
    assert f'class="{absent} method"' not in page_of(case).html


def test_a_wide_model_says_what_was_left_out():
    assert "The last 200 features of 1,200 are left out" in words_of(page_of("wide"))


def test_a_page_past_its_size_lists_fewer_rows(monkeypatch):
    most = len(page_of("wide").html.encode()) - 1
    monkeypatch.setattr("mlflow_shapalign.report.page.MOST_BYTES", most)
    report = shapalign.render(analysis_of("wide"))
    assert len(report.html.encode()) < most
    assert "The last 1,000 features of 1,200 are left out" in words_of(report)


def test_a_comparison_names_its_top_mover_and_the_changed_features():
    words = words_of(shapalign.render(broken_comparison()))
    assert "Changed 'f0' has a single value" in words
    assert "Suspect: f0 ." in words
    assert "Added: <i>new</i> . Removed: f7 ." in words
    assert "nan" not in words


def test_a_model_compared_with_itself_raises_no_alarm():
    analysis = analysis_of("one feature")
    words = words_of(shapalign.render(shapalign.compare(analysis, analysis)))
    assert "Unchanged The candidate passed every check" in words
    assert "None" not in words


def test_anything_but_a_result_is_refused():
    with pytest.raises(shapalign.ShapAlignError, match="not a str"):
        shapalign.render("models:/churn/1")
