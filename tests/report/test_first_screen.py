"""The top of the page and the summary picture, with an identity and an outcome."""

from pathlib import Path

import pytest

import mlflow_shapalign as shapalign
from mlflow_shapalign.report import plots
from mlflow_shapalign.report.bundle import shows, write_updated
from mlflow_shapalign.report.page import Report, pictures_in
from mlflow_shapalign.results.analysis import Alert
from tests.report.cases import analysis_of, identity_with, page_of
from tests.report.figures import assert_readable, words_in
from tests.report.test_page import header_of, words_of


def updated(analysis, page, identity, folder):
    write_updated(analysis, page.html, identity, folder)
    return Report((folder / "report.html").read_text(encoding="utf-8"))


def test_the_picture_names_the_model_its_score_outcome_and_directions():
    analysis = analysis_of("credit")
    figure = plots.plot_summary(analysis, identity_with("changed"))
    assert {
        "credit version 3",
        "Run brave-owl (01234567) · logged as model (m-89abcdef)",
        f"Log loss {-analysis.score.value:.3g}",
        "Changed from credit version 2",
        "shapalign/comparisons/with-2/comparison.html",
        "falls with it; highest when missing",
    } <= words_in(figure)
    assert_readable(figure)


@pytest.mark.parametrize(
    ("outcome", "alerted", "ticked"),
    [("unchanged", False, True), ("changed", False, False), ("unchanged", True, False)],
)
def test_no_tick_stands_beside_an_alert_or_a_change(outcome, alerted, ticked, tmp_path):
    analysis, identity = analysis_of("no groups"), identity_with(outcome)
    if alerted:
        alert = Alert(kind="leak", features=["f0"], text="'f0' may be a leak.")
        fields = {"alerts": [alert], "findings": [alert.text], "checks": []}
        analysis = analysis.model_copy(update=fields)
    page = updated(analysis, page_of("no groups"), identity, tmp_path)
    assert ("check good" in header_of(page)) == ticked
    assert ("✓" in words_in(plots.plot_summary(analysis, identity))) == ticked


def test_a_model_without_a_version_goes_by_its_run():
    identity = identity_with("changed").model_copy(update={"versions": [], "outcomes": []})
    assert "model of run brave-owl" in words_in(plots.plot_summary(analysis_of("credit"), identity))


def test_an_update_keeps_the_pictures_and_writes_only_two_files(tmp_path):
    before, identity = page_of("credit"), identity_with("undecided")
    after = updated(analysis_of("credit"), before, identity, tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"report.html", "summary.png"}
    assert pictures_in(after.html) == pictures_in(before.html) != {}
    assert "Undecided against credit version 2" in words_of(after)
    assert shows(after.html, identity)
    assert not shows(before.html, identity)


def test_an_analysis_in_format_1_gets_a_whole_page_in_place_of_its_old_one(tmp_path):
    analysis = shapalign.load_analysis(Path(__file__).parents[1] / "results" / "version_1.json")
    page = updated(analysis, Report("<h1>Release 0.1</h1>"), identity_with("changed"), tmp_path)
    assert "No score" in words_of(page)
    assert analysis.importance.index[0] in header_of(page)
    assert {"overlap", "beeswarm"} <= pictures_in(page.html).keys()
