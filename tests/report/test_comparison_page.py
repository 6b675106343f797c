"""The comparison's page and plots, for every shape of analysis."""

import numpy as np
import pandas as pd
import pytest

import mlflow_shapalign as shapalign
from mlflow_shapalign.report import plots
from tests.comparison.cases import OTHER, TRAIN, analysed, baseline, fitted, table, trained_after
from tests.report.cases import CASES, analysis_of, history
from tests.report.figures import assert_readable, labelled, words_in


@pytest.mark.parametrize("case", CASES)
def test_no_analysis_is_changed_from_itself_and_each_has_a_readable_plot(case):
    found = shapalign.compare(analysis_of(case), analysis_of(case))
    is_weak = case in ("multiclass", "no labels", "black box", "cut short")
    assert found.outcome == ("undecided" if is_weak else "unchanged")
    assert "nan" not in str(found).split()
    if not found.effects.empty:
        assert_readable(plots.plot_effect_changes(found))


def test_the_first_suspects_curves_lead_the_plot():
    found = shapalign.compare(baseline(), trained_after(lambda X, y: (X.assign(x1=-X.x1), y)))
    ax = plots.plot_effect_changes(found).axes[0]
    before, after = (labelled(ax, side).get_offsets()[:, 1] for side in ("Before", "After"))
    stored = baseline().effects.query("feature == 'x1'")
    centred = stored["effect"] - np.average(stored["effect"], weights=stored["rows"])
    np.testing.assert_allclose(before, centred)
    assert np.corrcoef(before, after)[0, 1] < -0.9


def test_dates_gaps_and_features_of_one_side_only_are_drawn():
    X, y = table()
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta((30 * X.x0).round(), "D")
    X = X.assign(day=day, x1=X.x1.mask(X.x5 > 1))

    def as_function(columns):
        def numbers(rows):
            return rows[columns].assign(day=rows.day.dt.day_of_year)

        model = fitted(numbers(X[TRAIN]), y[TRAIN], n_estimators=10)
        rows = X[["day", *columns]]
        return analysed(lambda rows: model.predict(numbers(rows)), rows, y, OTHER, max_rows=150)

    found = shapalign.compare(
        as_function(["x1", "plan"]), as_function(["x2"]), accept=["x1", "x2", "plan", "score_fell"]
    )
    figure = plots.plot_effect_changes(found)
    assert_readable(figure)
    assert {"missing", "not used after", "not used before", "basic"} <= words_in(figure)
    assert any(word.startswith("2024-") for word in words_in(figure))


@pytest.mark.parametrize("versions", [1, 6, 300])
def test_the_history_shows_scores_and_outcomes(versions):
    shares, verdicts = history(versions)
    score = baseline().score

    def by_version(values):
        return pd.Series((values * versions)[:versions], shares.index, object)

    figure = plots.plot_history(
        shares,
        verdicts,
        scores=by_version([score, None, score.model_copy(update={"low": None, "high": None})]),
        outcomes=by_version([None, "changed", "unchanged", "undecided"]),
    )
    assert_readable(figure)
    assert {"Mean squared error", score.text(score.value), "Gate"} <= words_in(figure)
