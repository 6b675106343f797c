"""Each rule stops the break that it is named for, and a plain retrain passes them all."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge

from mlflow_shapalign import compare
from tests.cases import normals
from tests.comparison.cases import (
    HOLD_OUTS,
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

on_both_hold_outs = pytest.mark.parametrize("rows", HOLD_OUTS.values(), ids=HOLD_OUTS)
for_each_task = pytest.mark.parametrize("task", ["regression", "binary", "multiclass"])


def swap_plans(X, y):
    plans = X.plan.astype(str).replace({"basic": "plus", "plus": "basic"})
    return X.assign(plan=plans.astype(X.plan.dtype)), y


BREAKS = {
    "mirrored": (lambda X, y: (X.assign(x1=-X.x1), y), "effect_reversed", ["x1"]),
    "swapped codes": (swap_plans, "codes_swapped", ["plan"]),
    "dead": (lambda X, y: (X.assign(x2=0.0), y), "reliance_moved", ["x2"]),
    "rescaled": (lambda X, y: (X.assign(x0=3 * X.x0), y), "effect_reshaped", ["x0"]),
    "other units": (lambda X, y: (X.assign(income=2.2 * X.income), y), "fit_worsened", ["income"]),
    "inverted labels": (lambda X, y: (X, 1 - y), "effect_reversed", []),
    "shifted labels": (lambda X, y: (X, y + 0.5), "output_shifted", []),
    "rescaled labels": (lambda X, y: (X, 100 * y), "output_rescaled", []),
}


@on_both_hold_outs
@pytest.mark.parametrize(("damage", "rule", "first_suspect"), BREAKS.values(), ids=BREAKS)
def test_a_break_fires_its_rule_and_blames_its_feature(damage, rule, first_suspect, rows):
    found = compare(baseline(), trained_after(damage, rows=rows))
    assert (found.outcome, found.cause, found.same_rows) == ("changed", "model", rows == SAME)
    assert rule in rules_of(found.reasons)
    assert found.suspects[:1] == first_suspect
    assert all(reason.figures for reason in found.reasons)


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_a_classifiers_inverted_labels_and_mirrored_feature_are_told_apart(task):
    inverted = compare(baseline(task), trained_after(lambda X, y: (X, y.max() - y), task))
    assert {"effect_reversed", "score_fell"} <= set(rules_of(inverted.reasons))
    assert "inverted" in inverted.summary
    mirrored = compare(baseline(task), trained_after(BREAKS["mirrored"][0], task, OTHER))
    assert mirrored.suspects[0] == "x1"
    assert "'x1' has reversed" in mirrored.summary


@for_each_task
@on_both_hold_outs
def test_plain_retrains_pass(task, rows):
    X, y = table(task)
    later = np.r_[500:2000, 3000:3500] if rows == SAME else np.r_[500:2500]
    more = np.r_[:2000, 3000:4000] if rows == SAME else np.r_[:3000]
    models = [fitted(X.iloc[some], y.iloc[some]) for some in (later, more)]
    models.append(fitted(X[TRAIN], y[TRAIN], num_leaves=20))
    for model in models:
        found = compare(baseline(task), analysed(model, X, y, rows))
        assert (found.outcome, found.reasons, found.suspects) == ("unchanged", [], [])
        assert {"score_fell", "effect_reversed", "output_shifted"} <= set(rules_of(found.checked))


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_log_odds_and_probabilities_compare_across_libraries_and_for_a_black_box(task):
    X, y = table(task)
    X = X.assign(plan=X.plan.cat.codes, x3=X.x3**2, income=np.log(X.income))
    booster = analysed(fitted(X[TRAIN], y[TRAIN]), X, y)
    forest = RandomForestClassifier(40, min_samples_leaf=3, max_features=0.7, random_state=0)
    dummies = lambda rows: pd.get_dummies(rows.astype({"plan": pd.CategoricalDtype(range(4))}))  # noqa: E731

    def both(train):
        linear = LogisticRegression(max_iter=500).fit(dummies(train), y[TRAIN])
        yield analysed(forest.fit(train, y[TRAIN]), X, y, OTHER)
        yield analysed(Proba(linear, dummies), X, y, OTHER, max_rows=300, background_size=16)

    for sound, broken in zip(both(X[TRAIN]), both(X[TRAIN].assign(x1=-X.x1)), strict=True):
        assert sound.scope.scale != booster.scope.scale
        assert compare(booster, sound, score_tolerance=0.25).outcome == "unchanged"
        found = compare(booster, broken)
        assert (found.suspects[0], "effect_reversed" in rules_of(found.reasons)) == ("x1", True)


def test_a_logistic_regression_that_was_stored_in_probability_must_be_analysed_again():
    X, y = table("binary")
    X = X.assign(plan=X.plan.cat.codes, income=np.log(X.income))
    model = LogisticRegression().fit(X[TRAIN], y[TRAIN])
    now = analysed(model, X, y, max_rows=100)
    stored = analysed(Proba(model, lambda rows: rows), X, y, max_rows=100, background_size=4)
    stored = stored.model_copy(
        update={"scope": stored.scope.model_copy(update={"model": now.scope.model})}
    )
    for pair, side in (((stored, now), "baseline"), ((now, stored), "candidate")):
        found = compare(*pair)
        assert (found.outcome, found.reasons[0].rule) == ("undecided", "old_analysis")
        assert f"Analyse the {side} again" in found.reasons[0].text


class Proba:
    def __init__(self, model, encode):
        self.classes_, self._model, self._encode = model.classes_, model, encode

    def predict_proba(self, X):
        return self._model.predict_proba(self._encode(X))

    def predict(self, X):
        return self._model.predict(self._encode(X))


def test_many_small_features_that_die_are_caught_and_named():
    rng = np.random.default_rng(0)
    X = normals(rng, 4000, 100)
    y = X.sum(axis=1) + rng.normal(0, 10, len(X))
    dead = list(X.columns[::5])

    def trained_on(rows):
        model = Ridge().fit(rows, y[rows.index])
        return analysed(model, X, y, OTHER, max_rows=100, background_size=4)

    before = trained_on(X[:2500])
    assert compare(before, trained_on(X[500:3000])).outcome == "unchanged"
    found = compare(before, trained_on(X[:2500].assign(**dict.fromkeys(dead, 0.0))))
    assert "many_shares_moved" in rules_of(found.reasons)
    assert set(found.suspects[:15]) <= set(dead)


def test_a_leak_is_a_new_alert_even_though_the_score_is_better():
    X, y = table()
    X = X.assign(refund=y + np.random.default_rng(1).normal(0, 0.1, len(y)))
    leaking = analysed(fitted(X[TRAIN], y[TRAIN]), X, y)
    found = compare(baseline(), leaking)
    assert found.candidate_score.value > found.baseline_score.value
    assert (found.suspects[0], "new_alert" in rules_of(found.reasons)) == ("refund", True)
    assert "new_alert" in rules_of(compare(baseline(), leaking, accept=["refund"]).reasons)
    assert compare(leaking, leaking).outcome == "unchanged"


def test_a_group_excuses_a_shift_only_while_its_joint_effect_stays():
    X, y = table()
    X["twin"] = X.x0 + np.random.default_rng(1).normal(0, 0.05, len(X))
    train = X[TRAIN]
    before, traded, halved = (
        analysed(fitted(rows, y[TRAIN]), X, y)
        for rows in (
            train.assign(twin=0.0),
            train.assign(x0=0.0),
            train.assign(x0=0.0, twin=1.6 * train.twin),
        )
    )
    excused, not_excused = (
        compare(before, after, score_tolerance=0.05) for after in (traded, halved)
    )
    assert (excused.outcome, set(excused.moved_within_groups.index)) == (
        "unchanged",
        {"x0", "twin"},
    )
    assert "x0" in not_excused.movers.index
    assert not_excused.moved_within_groups.empty


@pytest.mark.parametrize(
    "damage",
    [lambda x: 0 * x, lambda x: 100 * x, lambda x: x.mask(x > 15)],
    ids=["dead", "units", "gaps"],
)
def test_a_broken_input_under_the_same_model_is_a_change_of_the_data(damage):
    X, y = table()
    found = compare(baseline(), analysed(baseline_model(), X.assign(income=damage(X.income)), y))
    assert (found.outcome, found.cause, found.same_rows) == ("changed", "data", False)
    assert (found.suspects[0], found.reasons[0].rule) == ("income", "inputs_moved")


def test_labels_in_other_units_on_both_sides_are_a_change_of_the_data():
    X, y = table()
    found = compare(baseline(), analysed(fitted(X[TRAIN], y[TRAIN] + 3), X, y + 3))
    assert (rules_of(found.reasons), found.cause) == (["output_shifted"], "data")


def test_inputs_that_drift_under_the_same_function_are_no_change():
    X, y = table(seed=1, shift=0.8)
    found = compare(baseline(), analysed(fitted(X[TRAIN], y[TRAIN]), X, y))
    assert found.outcome == "unchanged"


def test_a_clear_but_small_shift_is_not_called_noise():
    X, y = table()
    found = compare(baseline(), analysed(fitted(X[TRAIN], y[TRAIN] + 0.12 * X.x1[TRAIN]), X, y))
    (check,) = (one for one in found.checked if one.rule == "reliance_moved")
    assert found.outcome == "unchanged"
    assert "'x1'" in check.text
    assert "a real shift" in check.text


@pytest.mark.parametrize("seed", range(3))
def test_the_flat_curves_of_pure_interactions_raise_no_false_alarm(seed):
    X = normals(np.random.default_rng(seed), 2400, 4)
    y = X.x0 * X.x1 + X.x2 * X.x3 + np.random.default_rng(9).normal(0, 0.5, len(X))
    before, after = (
        analysed(fitted(X[TRAIN], y[TRAIN], seed=start), X, y, slice(start, start + 200))
        for start in (2000, 2200)
    )
    assert compare(before, after).reasons == []
