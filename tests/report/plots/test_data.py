"""Each plot shows the result's own numbers, in the data coordinates of its Axes."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import LineCollection, PathCollection, QuadMesh
from matplotlib.colors import to_hex

from mlflow_shapalign import ShapAlignError
from mlflow_shapalign.report import plots
from mlflow_shapalign.report.palette import METHOD_COLOURS
from mlflow_shapalign.results.analysis import Check
from mlflow_shapalign.results.names import METHOD_LABELS, METHODS, PERTURBATIONS
from tests.report.cases import analysis_of, broken_comparison, history
from tests.report.figures import labelled, row_names, words_in


def only(ax, kind):
    (collection,) = (shapes for shapes in ax.collections if isinstance(shapes, kind))
    return collection


@pytest.mark.parametrize("method", METHODS)
def test_a_methods_panel_has_its_colour_values_intervals_and_ranks(method):
    table = analysis_of("binary").importance.head(7)
    figure = plots.plot_importance(analysis_of("binary"), top=7)
    assert row_names(figure.axes[0]) == list(table.index)
    (ax,) = (ax for ax in figure.axes if ax.get_title("left") == METHOD_LABELS[method])
    bars = labelled(ax, METHOD_LABELS[method])
    assert {to_hex(colour) for colour in bars.get_facecolor()} == {METHOD_COLOURS[method]}
    extents = [path.get_extents() for path in bars.get_paths()]
    np.testing.assert_allclose([box.x0 + box.x1 for box in extents], table[method])
    np.testing.assert_allclose([box.intervaly.mean() for box in extents], range(7), atol=1e-9)
    intervals = np.array(only(ax, LineCollection).get_segments())[:, :, 0]
    np.testing.assert_allclose(intervals, table[[f"{method}_low", f"{method}_high"]])
    assert ax.get_xlim()[0] <= intervals.min() < intervals.max() <= ax.get_xlim()[1]
    ranks = {t.get_position()[1]: int(t.get_text()) for t in ax.texts if t.get_text().isdigit()}
    assert ranks == dict(enumerate(table[f"{method}_rank"]))


def test_members_follow_their_group_with_their_own_values():
    analysis = analysis_of("awkward")
    ax, setting = plots.plot_groups(analysis).axes[0], analysis.recommendation.perturbation
    names, group = [name.strip() for name in row_names(ax)], "-<i>$mine$</i>"
    rows = slice(names.index(group), names.index(group) + 3)
    members = names[rows][1:]
    assert set(members) == set(analysis.groups[group])
    bars = labelled(ax, METHOD_LABELS[setting]).get_paths()[rows]
    assert [bar.get_extents().x1 for bar in bars] == [
        analysis.group_importance.loc[group, setting],
        *analysis.importance.loc[members, setting],
    ]


@pytest.mark.parametrize("setting", PERTURBATIONS)
def test_the_curves_pass_through_the_overlaps_and_stabilities(setting):
    analysis = analysis_of("binary")
    curve = analysis.overlap[analysis.overlap["perturbation"] == setting]
    for ax, measure in zip(
        plots.plot_overlap(analysis).axes, ["overlap", "stability"], strict=True
    ):
        dots = labelled(ax, METHOD_LABELS[setting])
        np.testing.assert_allclose(dots.get_offsets(), curve[["sample_size", measure]])
        assert to_hex(dots.get_facecolor()[0]) == METHOD_COLOURS[setting]
        assert ax.get_xscale() == "log"


def test_the_beeswarm_runs_from_blue_to_red_for_a_feature_that_raises_the_output():
    analysis = analysis_of("no groups")
    dots = only(plots.plot_beeswarm(analysis, top=1).axes[0], PathCollection)
    x, redness = np.asarray(dots.get_offsets())[:, 0], dots.get_facecolor()[:, 0]
    importance = analysis.importance[analysis.recommendation.perturbation].iloc[0]
    assert np.abs(x).mean() == pytest.approx(importance, rel=0.1)
    assert np.corrcoef(x, redness)[0, 1] > 0.9


def test_each_class_has_a_beeswarm_on_the_same_scale():
    panels = plots.plot_beeswarm(analysis_of("multiclass")).axes
    assert [ax.get_title("left") for ax in panels] == ["Class: 0", "Class: 1", "Class: 2"]
    assert len({ax.get_xlim() for ax in panels}) == 1


def test_one_class_can_be_plotted_by_its_label():
    analysis = analysis_of("multiclass")
    of_class = analysis.output_importance.query("output == '2'").set_index("feature")
    leader = of_class[analysis.recommendation.perturbation].idxmax()
    assert row_names(plots.plot_importance(analysis, output=2).axes[0])[0] == leader
    (ax,) = plots.plot_beeswarm(analysis, output=2).axes
    assert row_names(ax)[0] == leader
    with pytest.raises(ShapAlignError, match="Give one of '0', '1', '2'"):
        plots.plot_beeswarm(analysis, output="red")
    with pytest.raises(ShapAlignError, match="1 or more"):
        plots.plot_importance(analysis, top=0)


def test_the_correlation_map_has_each_pair_once_and_each_name_on_its_row():
    association = analysis_of("binary").association
    (ax,) = plots.plot_correlation(analysis_of("binary")).axes
    cells = only(ax, QuadMesh).get_array().filled(0)
    np.testing.assert_allclose(cells, np.tril(association, -1))
    rows = {text.get_position()[1]: text.get_text() for text in ax.texts}
    assert rows == dict(enumerate(association.columns))


def test_the_comparison_leads_with_the_top_mover_and_shows_its_shares():
    comparison = broken_comparison()
    shares, shifts = plots.plot_comparison(comparison).axes
    assert row_names(shares)[0] == "f0"
    table = comparison.shifts.loc[row_names(shares)].fillna(0)
    for ax, label, column in [
        (shares, "Before", "baseline"),
        (shares, "After", "candidate"),
        (shifts, "Shift", "shift"),
    ]:
        np.testing.assert_allclose(labelled(ax, label).get_offsets()[:, 0], table[column])
    assert {text.get_position()[1]: text.get_text() for text in shifts.texts}[0] == "moved"


@pytest.mark.parametrize("versions", [1, 6, 300])
def test_the_history_shows_a_feature_that_led_only_the_last_version(versions):
    shares, verdicts = history(versions)
    (ax,) = plots.plot_history(shares, verdicts).axes
    names = row_names(ax)[1:]
    assert names[0] == "$leak$"
    np.testing.assert_allclose(only(ax, QuadMesh).get_array().filled(np.nan)[1:], shares[names].T)
    assert {str(versions), "Alike"} <= words_in(ax.figure)


def test_a_history_without_analyses_is_refused():
    with pytest.raises(ShapAlignError, match="Analyse one first"):
        plots.plot_history(pd.DataFrame(index=["1"]), pd.Series([None], index=["1"]))


def test_the_summary_shows_the_stored_checks_and_judges_nothing_itself():
    checks = [Check(passed=False, title="As it was stored", detail="By another release.")]
    words = words_in(
        plots.plot_summary(analysis_of("binary").model_copy(update={"checks": checks}))
    )
    assert {"!", "As it was stored", "By another release."} <= words
    assert "✓" not in words


def test_an_effect_curve_passes_through_its_bins_with_missing_values_apart():
    table = analysis_of("credit").effects.query("feature == 'Income'")
    (ax,) = plots.plot_effects(analysis_of("credit"), "Income").axes
    x, y = np.asarray(labelled(ax, "Effect").get_offsets()).T
    np.testing.assert_allclose(y, table["effect"])
    assert x[-1] - x[-2] > x[1] - x[0] > 0
    assert (
        dict(zip(ax.get_xticks(), ax.get_xticklabels(), strict=True))[x[-1]].get_text() == "missing"
    )
    heights = np.array([bar.get_extents().height for bar in labelled(ax, "Rows").get_paths()])
    np.testing.assert_allclose(heights / heights.sum(), table["rows"] / table["rows"].sum())


def test_an_effect_can_be_plotted_for_any_class():
    analysis = analysis_of("multiclass")
    feature = analysis.importance.index[0]
    for output, table in analysis.effects.query("feature == @feature").groupby("output"):
        (ax,) = plots.plot_effects(analysis, feature, output=output).axes
        np.testing.assert_allclose(labelled(ax, "Effect").get_offsets()[:, 1], table["effect"])
    with pytest.raises(ShapAlignError, match="no effect of 'colour'"):
        plots.plot_effects(analysis, "colour")
    with pytest.raises(ShapAlignError, match="has no effects"):
        plots.plot_effects(analysis_of("no skill"))


def test_a_beeswarm_names_categories_where_their_dots_are():
    analysis = analysis_of("credit")
    (ax,) = plots.plot_beeswarm(analysis).axes
    x, y = {text.get_text(): text.get_position() for text in ax.texts}["Monthly"]
    assert row_names(ax)[round(y)] == "Contract"
    assert x == pytest.approx(analysis.effects.set_index("level").loc["Monthly", "effect"])
