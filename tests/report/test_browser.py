"""The pages in a real Chromium, on their own and inside MLflow's UI."""

import pytest

import mlflow_shapalign as shapalign
from tests.report.cases import (
    AWKWARD_LABELS,
    AWKWARD_NAMES,
    analysis_of,
    broken_comparison,
    cancer,
    classifier,
    page_of,
)
from tests.tracking.fixtures import tracking_to


def names_shown(page, table):
    return page.locator(f"#{table} tbody tr:visible th").all_text_contents()


def test_the_table_sorts_filters_and_unfolds(tab):
    importance = analysis_of("binary").importance
    tab.set_content(page_of("binary").html)
    assert names_shown(tab, "features") == list(importance.index[:15])
    table = tab.locator("#features")
    table.get_by_role("button", name="Show all 30").click()
    table.get_by_role("button", name="PFI").click()
    assert importance.loc[names_shown(tab, "features"), "permutation"].is_monotonic_decreasing
    table.get_by_role("button", name="PFI").click()
    assert importance.loc[names_shown(tab, "features"), "permutation"].is_monotonic_increasing
    table.get_by_role("searchbox").fill("WORST")
    assert set(names_shown(tab, "features")) == set(importance.filter(like="worst", axis=0).index)


def test_a_click_on_a_class_ranks_the_features_for_it(tab):
    analysis = analysis_of("multiclass")
    of_class = analysis.output_importance.query("output == '1'").set_index("feature")
    tab.set_content(page_of("multiclass").html)
    tab.locator("#outputs thead").get_by_role("button", name="1").click()
    expected = of_class[analysis.recommendation.perturbation].nlargest(3).index
    assert names_shown(tab, "outputs")[:3] == list(expected)


def test_names_and_labels_stay_text_and_nothing_is_fetched(tab):
    events = []
    tab.on("request", lambda request: request.url.startswith("data:") or events.append(request.url))
    tab.on("pageerror", lambda error: events.append(error))
    tab.on("console", lambda message: events.append(message))
    analysis = analysis_of("awkward")
    scope = analysis.scope.model_copy(update={"model": "</title><u>mine</u>"})
    tab.set_content(shapalign.render(analysis.model_copy(update={"scope": scope})).html)
    assert set(AWKWARD_NAMES[:8]) <= set(names_shown(tab, "features"))
    assert set(AWKWARD_LABELS) < set(tab.locator("#outputs thead th").all_text_contents())
    assert tab.title() == "SHAP report: </title><u>mine</u>"
    assert tab.locator("main script, u, img[src=x]").count() == 0
    assert events == []


@pytest.mark.parametrize("case", ["binary", "ten classes", "awkward", "comparison"])
def test_the_page_fits_mlflows_narrow_frame_with_the_answer_on_the_first_screen(tab, case):
    report = shapalign.render(broken_comparison()) if case == "comparison" else page_of(case)
    tab.set_content(report.html)
    assert tab.evaluate("document.documentElement.scrollWidth") <= 625
    cards = tab.locator(".cards").bounding_box()
    assert cards["y"] + cards["height"] < 652


def test_in_a_notebook_the_page_works_inside_its_own_frame(tab):
    tab.set_content(f"<h1>Notebook</h1>{page_of('binary')._repr_html_()}")
    frame = tab.frame_locator("iframe")
    frame.locator("#features").get_by_role("button", name="Show all 30").click()
    assert len(names_shown(frame, "features")) == 30
    assert tab.locator("h1").all_text_contents() == ["Notebook"]


def test_mlflows_ui_shows_the_report_and_the_overlap_chart(tab, server):
    import mlflow

    X, y = cancer()
    with tracking_to(server, "report in the UI"):
        shapalign.autolog(eval_data=(X[1::2], y[1::2]), n_repeats=2, background_size=50)
        with mlflow.start_run() as run:
            mlflow.lightgbm.log_model(classifier(X[::2], y[::2]), name="model", pip_requirements=[])
        analysis = shapalign.load_analysis(f"runs:/{run.info.run_id}")
    address = f"{server}/#/experiments/{run.info.experiment_id}/runs/{run.info.run_id}"
    tab.set_viewport_size({"width": 1440, "height": 900})
    tab.route(
        lambda url: url.startswith("http") and not url.startswith(server),
        lambda route: route.abort(),
    )

    tab.goto(f"{address}/artifacts/shapalign/report.html")
    report = tab.frame_locator("iframe#html")
    assert analysis.recommendation.perturbation in report.locator("h1").inner_text()
    report.locator("#features").get_by_role("searchbox").fill("mean area")
    assert names_shown(report, "features") == ["mean area"]
    assert report.locator("img").first.evaluate("image => image.decode().then(() => image.width)")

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
