"""The outcome: what is undecided, what a team may set, and what is stored."""

import json
from functools import cache

import numpy as np
import pytest

from mlflow_shapalign import Comparison, SettingsError, compare, render
from tests.comparison.cases import (
    OTHER,
    SAME,
    TRAIN,
    analysed,
    baseline,
    baseline_model,
    fitted,
    rules_of,
    table,
    trained_after,
)

X, y = table()


@cache
def a_little_worse(rows="same"):
    """About 10% worse, by noise in its training labels."""
    noise = np.random.default_rng(0).normal(0, 2.0, 2000)
    return trained_after(lambda X, y: (X, y + noise), rows=SAME if rows == "same" else OTHER)


@pytest.mark.parametrize(
    ("settings", "labels", "rule", "advice"),
    [
        ({"max_rows": 99}, y, "too_few_rows", "a larger max_rows"),
        ({"rows": slice(2000, 2005)}, y, "too_few_rows", "a larger hold-out"),
        ({"time_limit": 1e-9}, y, "cut_short", "a longer time_limit"),
        ({}, None, "not_checked", "Analyse with labels"),
        ({"metric": "neg_mean_absolute_error"}, y, "not_checked", "with one metric"),
    ],
)
def test_too_little_evidence_on_either_side_is_undecided(settings, labels, rule, advice):
    weak = analysed(baseline_model(), X, labels, **settings)
    for found in (
        compare(baseline(), weak),
        compare(weak, baseline(), accept=["score_fell", "x0"]),
    ):
        assert (found.outcome, found.changed, rules_of(found.reasons)) == (
            "undecided",
            True,
            [rule],
        )
        assert advice in found.summary
    assert advice in render(found).html


def test_without_labels_a_reversed_effect_is_still_a_change():
    mirrored = fitted(X[TRAIN].assign(x1=-X.x1), y[TRAIN])
    found = compare(*(analysed(model, X, None) for model in (baseline_model(), mirrored)))
    assert (found.outcome, found.suspects[0]) == ("changed", "x1")
    assert "fit_worsened" not in rules_of(found.checked)


def test_a_team_sets_how_much_score_it_gives_up():
    by_default = compare(baseline(), a_little_worse())
    assert by_default.outcome == "unchanged"
    assert "The fall is real" in by_default.summary
    strict = compare(baseline(), a_little_worse(), score_tolerance=0.03)
    assert rules_of(strict.reasons) == ["score_fell"]
    assert strict.reasons[0].figures["low"] > 0.03


def test_a_fall_past_the_teams_own_limit_that_may_be_noise_is_undecided():
    found = compare(baseline(), a_little_worse("other"), score_tolerance=0.01)
    assert found.outcome == "undecided"
    assert "one hold-out" in found.summary


def test_a_higher_is_better_metric_is_judged_by_its_gap_to_1():
    X, y = table("binary")
    models = baseline_model("binary"), fitted(X[TRAIN].assign(x0=0.0), y[TRAIN])
    found = compare(*(analysed(model, X, y, metric="roc_auc") for model in models))
    (fell,) = (reason for reason in found.reasons if reason.rule == "score_fell")
    before, after = found.baseline_score.value, found.candidate_score.value
    assert fell.figures["fall"] == pytest.approx((before - after) / (1 - before))


def test_a_better_model_with_a_new_feature_is_changed_until_that_is_accepted():
    without = analysed(fitted(X[TRAIN].drop(columns="x0"), y[TRAIN]), X.drop(columns="x0"), y)
    found = compare(without, baseline())
    assert (found.outcome, found.suspects[0], found.added) == ("changed", "x0", ["x0"])
    accepted = compare(without, baseline(), accept=["x0"])
    assert (accepted.outcome, accepted.changed) == ("unchanged", False)
    assert rules_of(accepted.accepted) == rules_of(found.reasons)
    assert not set(rules_of(accepted.accepted)) & set(rules_of(accepted.checked))
    # Dropping it again costs score, which accepting the feature does not cover.
    assert "score_fell" in rules_of(compare(baseline(), without, accept="x0").reasons)
    assert not compare(baseline(), without, accept="x0", score_tolerance=3).changed


def test_accepting_one_change_does_not_hide_another():
    candidate = trained_after(lambda X, y: (X.assign(x2=0.0, x1=-X.x1), y))
    found = compare(baseline(), candidate, accept="x2,score_fell")
    assert (found.outcome, found.suspects[0]) == ("changed", "x1")
    assert "x2" not in found.suspects
    every_rule = rules_of(compare(baseline(), candidate).reasons)
    assert compare(baseline(), candidate, accept=every_rule).outcome == "unchanged"
    assert rules_of(compare(baseline(), candidate, accept=list(X)).reasons)[-1] == "score_fell"


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"accept": ["incme"]}, "Did you mean 'income'"), ({"score_tolerance": -1}, "cannot be -1")],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(SettingsError, match=message):
        compare(baseline(), baseline(), **settings)


def test_a_comparison_survives_its_stored_form():
    found = compare(baseline(), trained_after(lambda X, y: (X.assign(x1=-X.x1), y)))
    stored = found.model_dump_json()
    assert json.loads(stored)["changed"] is True
    again = Comparison.model_validate_json(stored)
    assert again == found
    assert render(again).html == render(found).html


@pytest.mark.parametrize(("changed", "outcome"), [(True, "changed"), (False, "undecided")])
def test_a_comparison_of_format_1_opens_and_never_passes(changed, outcome):
    fields = json.loads(compare(baseline(), a_little_worse()).model_dump_json())
    format_1 = (
        "movers moved_within_groups shifts added removed top_k top_k_overlap ndcg rank_correlation "
        "baseline_perturbation candidate_perturbation recommendation_changed same_rows basis"
    )
    stored = {name: fields[name] for name in format_1.split()} | {"changed": changed}
    found = Comparison.model_validate_json(json.dumps(stored))
    assert (found.outcome, found.changed, found.ndcg) == (outcome, True, fields["ndcg"])
    assert outcome.capitalize() in render(found).html
