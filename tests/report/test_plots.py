from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from itertools import combinations

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import patheffects, style
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import CircleCollection, PolyCollection
from matplotlib.colors import to_hex
from PIL import Image

from mlflow_shapalign import ShapAlignError
from mlflow_shapalign.report import plots
from mlflow_shapalign.report.palette import METHOD_COLOURS
from mlflow_shapalign.report.plots import lettering
from mlflow_shapalign.report.plots.png import to_png
from tests.report.cases import CASES, analysis_of, broken_comparison

pytestmark = pytest.mark.filterwarnings("error:Glyph")

OF_ANALYSES = [
    plots.plot_summary,
    plots.plot_importance,
    plots.plot_overlap,
    plots.plot_groups,
    plots.plot_beeswarm,
    plots.plot_correlation,
]


def labels_of(figure):
    return [text.get_text() for text in figure.axes[0].texts]


def shapes_of(figure, kind):
    return [shapes for shapes in figure.axes[0].collections if isinstance(shapes, kind)]


def assert_readable(figure):
    """Every label lies inside the picture and clear of the others."""
    renderer = FigureCanvasAgg(figure).get_renderer()
    texts = [text for text in figure.axes[0].texts if text.get_text()]
    boxes = [(text.get_text(), text.get_window_extent(renderer).padded(-2)) for text in texts]
    assert not [text for text, box in boxes if figure.bbox.count_contains(box.corners()) < 4]
    assert not [(a, b) for (a, one), (b, other) in combinations(boxes, 2) if one.overlaps(other)]


def history(versions):
    shares = np.random.default_rng(0).dirichlet(np.ones(30), versions)
    shares = pd.DataFrame(shares, index=map(str, range(1, versions + 1))).add_prefix("f")
    shares["$leak$"] = [np.nan] * (versions - 1) + [0.9]
    verdicts = ["no_difference", "inconclusive", None, "interventional_better"]
    return shares, pd.Series(np.resize(verdicts, versions), index=shares.index)


@pytest.mark.parametrize("case", CASES)
def test_no_label_is_cut_off_or_covered(case):
    for plot in OF_ANALYSES:
        assert_readable(plot(analysis_of(case)))


def test_the_comparison_leads_with_the_top_mover():
    names = {"baseline_name": "$a^$ " * 99, "candidate_name": "モデル" * 99}
    figure = plots.plot_comparison(broken_comparison().model_copy(update=names))
    assert labels_of(figure)[2:4] == ["f0", "moved"]
    assert_readable(figure)


@pytest.mark.parametrize("versions", [1, 6, 300])
def test_the_history_shows_a_feature_that_led_only_the_last_version(versions):
    figure = plots.plot_history(*history(versions))
    assert {"$leak$", str(versions), "No difference"} <= set(labels_of(figure))
    assert_readable(figure)


def test_a_history_without_analyses_is_refused():
    with pytest.raises(ShapAlignError, match="Analyse one first"):
        plots.plot_history(pd.DataFrame(index=["1"]), pd.Series([None], index=["1"]))


def test_each_methods_bars_have_its_colour_and_its_values():
    analysis = analysis_of("binary")
    figure = plots.plot_importance(analysis, top=7)
    bars = {
        to_hex(shapes.get_facecolor()[0]): [path.vertices[1, 0] for path in shapes.get_paths()]
        for shapes in shapes_of(figure, PolyCollection)
        if len(shapes.get_paths()) == 7
    }
    assert bars == {
        METHOD_COLOURS[method]: list(analysis.importance[method][:7])
        for method in ("permutation", "tree_path_dependent", "interventional")
    }


def test_the_curves_pass_through_the_overlaps():
    analysis = analysis_of("binary")
    for dots in shapes_of(plots.plot_overlap(analysis), CircleCollection)[:2]:
        (setting,) = (m for m, c in METHOD_COLOURS.items() if c == to_hex(dots.get_facecolor()[0]))
        curve = analysis.overlap[analysis.overlap["perturbation"] == setting]
        x, y = np.asarray(dots.get_offsets()).T
        np.testing.assert_allclose([10**x, y], [curve["sample_size"], curve["overlap"]])


def test_the_beeswarm_runs_from_blue_to_red_for_a_feature_that_raises_the_output():
    analysis = analysis_of("no groups")
    (dots,) = shapes_of(plots.plot_beeswarm(analysis, top=1), CircleCollection)
    x, redness = np.asarray(dots.get_offsets())[:, 0], dots.get_facecolor()[:, 0]
    importance = analysis.importance[analysis.recommendation.perturbation].iloc[0]
    assert np.abs(x).mean() == pytest.approx(importance, rel=0.1)
    assert np.corrcoef(x, redness)[0, 1] > 0.9


def test_members_follow_their_group():
    analysis = analysis_of("awkward")
    labels = labels_of(plots.plot_groups(analysis))
    start = labels.index("-<i>$mine$</i>") + 1
    assert set(labels[start : start + 2]) == set(analysis.groups["-<i>$mine$</i>"])


def test_one_class_can_be_plotted_by_its_label():
    analysis = analysis_of("multiclass")
    of_class = analysis.output_importance.query("output == '2'").set_index("feature")
    leader = of_class[analysis.recommendation.perturbation].idxmax()
    assert labels_of(plots.plot_importance(analysis, output=2))[2] == leader
    assert len(shapes_of(plots.plot_beeswarm(analysis, output=2), CircleCollection)) == 1
    with pytest.raises(ShapAlignError, match="Give one of '0', '1', '2'"):
        plots.plot_beeswarm(analysis, output="red")
    with pytest.raises(ShapAlignError, match="1 or more"):
        plots.plot_importance(analysis, top=0)


def test_long_names_keep_the_ends_that_tell_them_apart():
    long = [
        text for text in labels_of(plots.plot_importance(analysis_of("awkward"))) if "…" in text
    ]
    assert {"one", "two"} <= {text[-3:] for text in long}


@pytest.mark.parametrize("kind", ["png", "svg", "pdf"])
def test_dollars_and_other_scripts_are_saved_as_text(kind, caplog):
    figure = plots.plot_groups(analysis_of("awkward"))
    assert "cost in $ or $\\notacommand{" in labels_of(figure)
    figure.savefig(file := BytesIO(), format=kind)
    assert file.tell() > 5_000
    assert not [record for record in caplog.records if record.name.startswith("matplotlib")]


@pytest.fixture
def only_the_bundled_font(monkeypatch):
    files = {lettering.FAMILY: lettering._font_files()[lettering.FAMILY]}
    monkeypatch.setattr(lettering, "_font_files", lambda: files)
    lettering._glyph.cache_clear()
    yield
    lettering._glyph.cache_clear()


@pytest.mark.usefixtures("only_the_bundled_font")
def test_without_a_font_pictures_use_escapes_and_the_page_keeps_the_names():
    from mlflow_shapalign import render

    analysis = analysis_of("awkward")
    assert any(text.startswith("\\u5e74") for text in labels_of(plots.plot_importance(analysis)))
    page = render(analysis).html
    assert "<th>年齢と勤続年数</th>" in page
    assert "escape codes" in page


def test_the_users_style_neither_changes_a_picture_nor_is_changed():
    makers = [lambda plot=plot: plot(analysis_of("binary")) for plot in OF_ANALYSES]
    makers += [
        lambda: plots.plot_comparison(broken_comparison()),
        lambda: plots.plot_history(*history(4)),
    ]
    plain = [to_png(make()) for make in makers]
    own = {
        "text.usetex": True,
        "font.family": "serif",
        "font.size": 30,
        "font.weight": "bold",
        "figure.autolayout": True,
        "figure.dpi": 50,
        "savefig.bbox": "tight",
        "savefig.transparent": True,
        "lines.linestyle": ":",
        "patch.force_edgecolor": True,
        "path.sketch": (1, 100, 2),
        "path.effects": [patheffects.withStroke(linewidth=4, foreground="red")],
    }
    with style.context(["ggplot", "dark_background", own]):
        before = matplotlib.rcParams.copy()
        assert [to_png(make()) for make in makers] == plain
        assert dict.__eq__(matplotlib.rcParams, before)


def test_threads_draw_the_same_pictures():
    analysis = analysis_of("awkward")
    with ThreadPoolExecutor(4) as pool:
        pictures = set(pool.map(lambda _: to_png(plots.plot_summary(analysis)), range(4)))
    assert pictures == {to_png(plots.plot_summary(analysis))}


def test_the_quick_picture_looks_like_matplotlibs_own():
    figure = plots.plot_summary(analysis_of("binary"))
    figure.savefig(own := BytesIO(), format="png")
    quick, slow = (
        np.asarray(Image.open(file).convert("L").reduce(16), float)
        for file in (BytesIO(figure._repr_png_()), own)
    )
    assert np.corrcoef(quick.ravel(), slow.ravel())[0, 1] > 0.95


def test_the_summary_shows_the_first_findings_and_counts_the_rest():
    findings = ["'id' looks like a row number.", "word " * 300, "Third.", "Fourth.", "Fifth."]
    figure = plots.plot_summary(analysis_of("binary").model_copy(update={"findings": findings}))
    assert {findings[0], "Third.", "The report has 2 more."} <= set(labels_of(figure))
    assert_readable(figure)
