from io import BytesIO
from typing import get_args

import pandas as pd
import pytest

from mlflow_shapalign.report import plots
from mlflow_shapalign.results.names import Verdict
from tests.report.cases import CASES, analysis_of, broken_comparison, history
from tests.report.figures import OF_ANALYSES, assert_readable, row_names, words_in


@pytest.mark.parametrize("case", CASES)
def test_no_label_is_cut_off_or_covered(case):
    for plot in OF_ANALYSES:
        assert_readable(plot(analysis_of(case)))
    if case not in ("no skill", "cut short"):
        assert_readable(plots.plot_effects(analysis_of(case)))


def test_long_model_names_fit_the_comparison():
    names = {"baseline_name": "$a^$ " * 99, "candidate_name": "モデル" * 99}
    assert_readable(plots.plot_comparison(broken_comparison().model_copy(update=names)))


@pytest.mark.parametrize("versions", [1, 6, 300])
def test_any_number_of_versions_fits_the_history(versions):
    assert_readable(plots.plot_history(*history(versions)))


def test_every_verdict_fits_the_historys_legend():
    shares, _ = history(len(get_args(Verdict)))
    figure = plots.plot_history(shares, pd.Series(get_args(Verdict), index=shares.index))
    assert len(figure.axes[0].get_legend().get_texts()) == len(shares)
    assert_readable(figure)


def test_long_names_keep_the_ends_that_tell_them_apart():
    names = row_names(plots.plot_importance(analysis_of("awkward")).axes[0])
    assert {"one", "two"} <= {name[-3:] for name in names if "…" in name}


@pytest.mark.parametrize("kind", ["png", "svg", "pdf"])
def test_dollars_and_other_scripts_are_saved_as_text(kind, caplog):
    figure = plots.plot_groups(analysis_of("awkward"))
    assert "in $ or $\\nocommand{" in map(str.strip, words_in(figure))
    figure.savefig(file := BytesIO(), format=kind)
    assert file.tell() > 5_000
    assert not [record for record in caplog.records if record.name.startswith("matplotlib")]


def test_the_summary_shows_the_first_findings_and_counts_the_rest():
    findings = ["'id' looks like a row number.", "WORD " * 300, "Third.", "Fourth.", "Fifth."]
    figure = plots.plot_summary(analysis_of("binary").model_copy(update={"findings": findings}))
    assert {findings[0], "The report has 3 more."} <= words_in(figure)
    assert_readable(figure)


def test_a_large_group_counts_its_members_that_are_not_shown():
    names = row_names(plots.plot_groups(analysis_of("long names")).axes[0])
    assert names[0] == "amounts"
    assert names[5].endswith(" (+3)")


def test_large_effects_of_long_categories_fit_their_panel():
    analysis = analysis_of("credit")
    figures = analysis.effects[["effect", "low", "high", "spread"]] * 12_000
    effects = analysis.effects.assign(**figures, level=analysis.effects["level"] + " contract term")
    assert_readable(plots.plot_effects(analysis.model_copy(update={"effects": effects})))
