"""Conditional PFI in an analysis, and what the report says with it."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import mlflow_shapalign as shapalign
from mlflow_shapalign.analysis.passes import conditional
from mlflow_shapalign.report.wording import group_stories

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(1500, 9)), columns=list("abcdefghi"))
X = X.assign(b=X.a + 0.5 * X.b, d=X.c, f=0.4 * X.e + X.f, i=X.h + 0.3 * X.i)
SIGNAL = X.a + X.c + X.e + X.f + X.g
Y = SIGNAL + rng.normal(size=len(X))
MODEL = LinearRegression().fit(X, SIGNAL + 0.01 * (X.b + X.h + X.i))
PARTS = ["", "_low", "_high"]


def columns(found, method):
    return found.importance[[method + part for part in PARTS]].set_axis(PARTS, axis=1)


def test_partners_count_also_below_the_threshold_of_a_group():
    found = shapalign.analyze(MODEL, X, Y)
    own, plain = columns(found, "conditional"), columns(found, "permutation")
    assert found.groups["e"] == ["e"]
    assert [found.partners[name] for name in "ace"] == [["b"], ["d"], ["f"]]
    assert own.loc["a", "_low"] < 2 * 0.2 < own.loc["a", "_high"]
    assert own.loc["e", "_low"] < 2 / 1.16 < own.loc["e", "_high"]
    np.testing.assert_allclose(own.loc[["c", "d"]], 0, atol=1e-12)
    np.testing.assert_allclose(own.loc["g"], plain.loc["g"])
    assert sorted(group_stories(found).values()) == [
        "All can be left out.",
        "Only 'a' shows a gain of its own.",
        "The group helps, but no member shows a gain of its own.",
    ]


def test_fewer_rows_than_for_pfi_give_the_intervals_of_those_rows(monkeypatch):
    whole = columns(shapalign.analyze(MODEL, X, Y), "conditional").loc["e"]
    monkeypatch.setattr(conditional, "_CELLS", 1)
    found = shapalign.analyze(MODEL, X, Y)
    part = columns(found, "conditional").loc["e"]
    assert (found.scope.rows_matched, found.scope.rows_scored) == (500, 1500)
    assert np.ptp(part) == pytest.approx(np.sqrt(3) * np.ptp(whole), rel=0.25)


def test_a_fixed_feature_is_a_partner_too():
    assert shapalign.analyze(MODEL, X, Y, fixed=["b"]).partners["a"] == ["b"]


def test_independent_features_cost_nothing():
    rows = X[list("aceg")]
    found = shapalign.analyze(LinearRegression().fit(rows, SIGNAL), rows, Y)
    assert "conditional" not in found.scope.seconds
    pd.testing.assert_frame_equal(columns(found, "conditional"), columns(found, "permutation"))


def test_with_no_time_it_is_left_out_and_the_analysis_says_so(monkeypatch):
    monkeypatch.setattr(conditional, "CONDITIONAL_SHARE", 0)
    found = shapalign.analyze(MODEL, X, Y)
    assert found.importance["conditional"].isna().all()
    assert "no conditional PFI" in str(found)
    assert "no conditional PFI" in shapalign.render(found).html


def test_a_scorer_that_needs_all_rows_gets_them(monkeypatch):
    def scorer(model, rows, y):
        return -np.square(model.predict(rows) - Y.to_numpy()).mean()

    monkeypatch.setattr(conditional, "_CELLS", 1)
    found = shapalign.analyze(MODEL, X, Y, metric=scorer, n_repeats=1)
    assert found.scope.rows_matched == found.drop_test.rows == len(X)
