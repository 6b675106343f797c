"""The pages in a real Chromium, on their own and inside MLflow's UI."""

import ast

import numpy as np
import pytest

import mlflow_shapalign as shapalign
from mlflow_shapalign.report.bundle import write_updated
from mlflow_shapalign.report.drawing.figure import WIDTH
from mlflow_shapalign.report.drawing.text import SMALL
from tests.report.cases import (
    AWKWARD_LABELS,
    AWKWARD_NAMES,
    analysis_of,
    broken_comparison,
    cancer,
    classifier,
    identity_with,
    page_of,
)
from tests.tracking.fixtures import tracking_to

HIDDEN_WIDTH = """selector => Math.max(
    0, ...[...document.querySelectorAll(selector)].map(box => box.scrollWidth - box.clientWidth)
)"""
BROKEN_WORDS = """() => {
    const texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
    const broken = [], range = new Range();
    while (texts.nextNode()) {
        for (const word of texts.currentNode.data.matchAll(/[a-z]+/g)) {
            range.setStart(texts.currentNode, word.index);
            range.setEnd(texts.currentNode, word.index + word[0].length);
            if (range.getClientRects().length > 1) broken.push(word[0]);
        }
    }
    return broken;
}"""


def names_shown(page, table):
    return page.locator(f"#{table} tbody tr:visible th").all_text_contents()


def press(element):
    """In a frame, a mouse click can land before the frame has scrolled to the element."""
    element.dispatch_event("click")


def unfold(page):
    for summary in page.locator("details.section > summary").all():
        press(summary)


def test_the_table_sorts_filters_and_unfolds(tab):
    importance = analysis_of("binary").importance
    tab.set_content(page_of("binary").html)
    assert names_shown(tab, "features") == []
    unfold(tab)
    assert names_shown(tab, "features") == list(importance.index[:15])
    table = tab.locator("#features")
    table.get_by_role("button", name="Show all 30").click()
    table.get_by_role("button", name="PFI").click()
    assert importance.loc[names_shown(tab, "features"), "permutation"].is_monotonic_decreasing
    table.get_by_role("button", name="PFI").click()
    assert importance.loc[names_shown(tab, "features"), "permutation"].is_monotonic_increasing
    table.get_by_role("searchbox").fill("WORST")
    assert set(names_shown(tab, "features")) == set(importance.filter(like="worst", axis=0).index)


def test_the_features_to_leave_out_are_python_to_copy_with_names_as_text(tab):
    found = analysis_of("binary").model_copy(update={"droppable": AWKWARD_NAMES})
    tab.set_content(shapalign.render(found).html)
    unfold(tab)
    tab.locator("#droppable + button").click()
    copied = tab.evaluate("getSelection().toString()")
    assert ast.literal_eval(copied.removeprefix("droppable = ")) == AWKWARD_NAMES
    assert tab.locator("main script, img[src=x]").count() == 0
    assert tab.evaluate(HIDDEN_WIDTH, "html, pre") == 0


def test_effects_name_categories_and_show_missing_values_apart(tab):
    tab.set_content(page_of("credit").html)
    contract, income = (tab.locator(".panel", has_text=name) for name in ("Contract", "Income"))
    assert contract.locator("p").inner_text().startswith("Highest for 'Monthly'")
    assert contract.locator(".levels bdi").first.inner_text() == "Monthly"
    first, *others = (dot.bounding_box()["x"] for dot in contract.locator("circle").all())
    assert first > max(others)
    assert income.locator("p").inner_text() == "Falls with it; highest when missing"
    low, *_, high, missing = (dot.bounding_box()["y"] for dot in income.locator("circle").all())
    assert missing < low < high
    assert "missing" in income.locator("text").all_text_contents()


def test_pairs_and_segments_are_drawn_in_their_stored_order(tab):
    analysis = analysis_of("credit")
    tab.set_content(page_of("credit").html)
    assert set(names_shown(tab, "interactions")[0].split()) >= {"Contract", "Debt"}
    levels = analysis.segments.query("column == 'Contract'")
    assert tab.locator("#segments-1 .charted span").all_text_contents() == [
        f"{-score:.3g}" for score in levels["score"]
    ]
    places = [dot.bounding_box()["x"] for dot in tab.locator("#segments-1 circle").all()]
    assert list(np.argsort(places)) == list(np.argsort(-levels["score"]))


def test_every_class_has_its_effects_and_its_leading_features(tab):
    analysis = analysis_of("ten classes")
    tab.set_content(page_of("ten classes").html)
    tab.locator("#effects select").select_option(label="7")
    assert {text[:7] for text in tab.locator(".panel:visible p").all_inner_texts()} == {"Class 7"}
    unfold(tab)
    assert names_shown(tab, "outputs") == analysis.scope.outputs
    of_class = analysis.output_importance.query("output == '7'").set_index("feature")
    leaders = of_class[analysis.recommendation.perturbation].nlargest(3).index
    row = tab.locator("#outputs tbody tr").nth(7)
    assert row.locator("bdi").all_inner_texts() == list(leaders)


def test_long_names_differ_break_between_words_and_are_found_in_their_group(tab):
    analysis = analysis_of("long names")
    tab.set_content(page_of("long names").html)
    labels = tab.locator(".leaders bdi").all_inner_texts()
    for name, label in zip(analysis.importance.index, labels, strict=False):
        assert name.split("_")[3] in label.replace("…", "_").split("_")
    assert tab.evaluate(f"({HIDDEN_WIDTH})('.leaders bdi')") == 0
    unfold(tab)
    assert tab.evaluate(BROKEN_WORDS) == []
    last = analysis.groups["amounts"][-1]
    tab.locator("#groups").get_by_role("searchbox").fill(last)
    assert last in tab.locator("#groups tbody tr:visible").inner_text()


def test_names_and_labels_stay_text_and_nothing_is_fetched(tab):
    events = []
    tab.on("request", lambda request: request.url.startswith("data:") or events.append(request.url))
    tab.on("pageerror", lambda error: events.append(error))
    tab.on("console", lambda message: events.append(message))
    analysis = analysis_of("awkward")
    scope = analysis.scope.model_copy(update={"model": "</title><u>mine</u>"})
    tab.set_content(shapalign.render(analysis.model_copy(update={"scope": scope})).html)
    unfold(tab)
    assert set(AWKWARD_NAMES[:8]) <= set(names_shown(tab, "features"))
    assert set(AWKWARD_LABELS) == set(names_shown(tab, "outputs"))
    assert tab.title() == "SHAP report: </title><u>mine</u>"
    assert tab.locator("main script, u, img[src=x]").count() == 0
    assert events == []


@pytest.mark.parametrize(
    "case", ["credit", "ten classes", "long names", "no groups", "black box", "awkward"]
)
def test_the_page_fits_mlflows_pane_with_the_answer_on_the_first_screen(tab, case):
    tab.set_content(page_of(case).html)
    for part in ("h1", "#score", ".leaders", "#advice"):
        box = tab.locator(part).bounding_box()
        assert box["y"] + box["height"] < tab.viewport_size["height"]
    assert "for this fitted model" in tab.locator("#score").inner_text()
    unfold(tab)
    assert tab.evaluate(HIDDEN_WIDTH, "html, .scroll") == 0
    assert SMALL * tab.locator("img").first.bounding_box()["width"] / WIDTH > 9.5


def test_a_comparison_fits_mlflows_pane(tab):
    tab.set_content(shapalign.render(broken_comparison()).html)
    assert tab.evaluate(HIDDEN_WIDTH, "html") == 0
    cards = tab.locator(".cards").bounding_box()
    assert cards["y"] + cards["height"] < tab.viewport_size["height"]


def test_on_its_own_the_page_links_to_its_comparison(tab, tmp_path):
    (folder := tmp_path / "comparisons" / "with-2").mkdir(parents=True)
    (folder / "comparison.html").write_text("<h2>The comparison</h2>")
    write_updated(analysis_of("credit"), page_of("credit").html, identity_with("changed"), tmp_path)
    tab.goto((tmp_path / "report.html").as_uri())
    tab.get_by_role("link").click()
    tab.get_by_text("The comparison", exact=True).wait_for()
    assert tab.url == (folder / "comparison.html").as_uri()


def test_in_a_notebook_the_page_works_inside_its_own_frame(tab):
    tab.set_content(f"<h1>Notebook</h1>{page_of('binary')._repr_html_()}")
    frame = tab.frame_locator("iframe")
    press(frame.get_by_text("Feature rankings"))
    press(frame.locator("#features").get_by_role("button", name="Show all 30"))
    assert len(names_shown(frame, "features")) == 30
    assert tab.locator("h1").all_text_contents() == ["Notebook"]


def test_mlflows_ui_shows_the_report_and_the_overlap_chart(tab, server):
    import mlflow

    X, y = cancer()
    with tracking_to(server, "report in the UI"):
        shapalign.autolog(eval_data=(X[1::2], y[1::2]), n_repeats=2, background_size=50)
        for labels in (y, 1 - y):
            with mlflow.start_run(run_name="retrained") as run:
                model = classifier(X[::2], labels[::2])
                mlflow.lightgbm.log_model(
                    model, name="model", registered_model_name="in the UI", pip_requirements=[]
                )
        analysis = shapalign.load_analysis(f"runs:/{run.info.run_id}")
    address = f"{server}/#/experiments/{run.info.experiment_id}/runs/{run.info.run_id}"
    tab.set_viewport_size({"width": 1280, "height": 900})
    tab.route(
        lambda url: url.startswith("http") and not url.startswith(server),
        lambda route: route.abort(),
    )

    tab.goto(f"{address}/artifacts/shapalign/report.html")
    report = tab.frame_locator("iframe#html")
    assert report.locator("h1").inner_text() == "in the UI version 2"
    assert "Run retrained" in report.locator("#origin").inner_text()
    assert report.locator(".gate b").inner_text() == "Changed from in the UI version 1"
    assert report.locator(".good, a[href]").count() == 0
    comparison = report.locator(".gate a").inner_text()
    unfold(report)
    report.locator("#features").get_by_role("searchbox").fill("mean area")
    assert names_shown(report, "features") == ["mean area"]
    assert report.locator("img").first.evaluate("image => image.decode().then(() => image.width)")

    tab.goto(f"{address}/artifacts/{comparison}")
    tab.reload()  # the UI reads the artifact's path only as it loads
    report.locator("h1.outcome").wait_for()

    tab.goto(f"{address}/model-metrics")
    tab.get_by_text("overlap_tree_path_dependent").first.wait_for(state="attached")
    tab.get_by_placeholder("Search metric charts").fill("overlap_interventional")
    tab.get_by_text("overlap_tree_path_dependent").first.wait_for(state="detached")
    line = tab.locator(".scatterlayer .js-line").first
    line.wait_for(state="attached")
    drawn = line.evaluate("line => line.closest('.js-plotly-plot').data[0]")
    curve = analysis.overlap.query("perturbation == 'interventional'")
    assert drawn["x"] == list(curve["sample_size"])
    assert drawn["y"] == pytest.approx(list(curve["overlap"]))
