import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

import mlflow_shapalign as shapalign
from mlflow_shapalign.comparison.batch.compare import compare_batch
from mlflow_shapalign.comparison.batch.stored_levels import StoredLevels
from mlflow_shapalign.data import Dataset


def shop(rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["price", "heat", "ignored"])
    X["price"] += 10
    X["list_price"] = X.price + rng.normal(0, 0.5, rows)
    X["visits"] = rng.poisson(3, rows)
    X["region"] = pd.Categorical(rng.choice(["east", "north", "west"], rows))
    y = -2 * X.price + 1.5 * X.heat + 0.5 * X.visits + 3 * (X.region == "west")
    return X, y + rng.normal(size=rows)


TRAIN, HOLD_OUT, (X, y) = shop(3000, 0), shop(1000, 1), shop(1000, 2)


@pytest.fixture(scope="module")
def check():
    model = lgb.LGBMRegressor(n_estimators=60, num_leaves=8, verbose=-1).fit(*TRAIN)
    stored = shapalign.analyze(model, *HOLD_OUT)

    def check(rows, labels=None, **settings):
        return checked(model, stored, rows, labels, **settings)

    check.model, check.stored = model, stored
    return check


def checked(model, stored, rows, labels=None, **settings):
    settings = shapalign.Settings.of(**settings)
    return compare_batch(model, stored, Dataset.of(rows, labels), settings, "january")


def rules(found):
    return [reason.rule for reason in found.reasons]


def test_healthy_batches_pass_and_say_whether_the_score_was_checked(check):
    for seed in range(3, 9):
        assert check(*shop(150 * seed, seed)).outcome == "unchanged"
    assert "score was not checked" in str(check(X))
    assert check(X, y).candidate_score.value == pytest.approx(
        -np.mean((check.model.predict(X) - y) ** 2)
    )


FAULTS = {
    "input_out_of_range": ("price", X.price * 100),
    "input_unseen": ("region", X.region.cat.rename_categories({"west": "West"})),
    "input_missing": ("heat", X.heat.mask(X.index % 4 == 0)),
    "input_constant": ("visits", 0),
    "input_drifted": ("heat", X.heat + 0.7),
    "input_mismatched": ("price", X.price[::-1].to_numpy()),
}


@pytest.mark.parametrize("labels", [None, y], ids=["unlabelled", "labelled"])
@pytest.mark.parametrize("rule", FAULTS)
def test_a_fault_is_named_with_its_feature_first(check, rule, labels):
    feature, values = FAULTS[rule]
    found = check(X.assign(**{feature: values}), labels)
    assert (found.outcome, rules(found)[0], found.suspects[0]) == ("changed", rule, feature)
    assert shapalign.Comparison.model_validate_json(found.model_dump_json()) == found
    assert feature in shapalign.render(found).html


def test_the_shares_of_bad_rows_are_measured(check):
    broken = X.assign(**dict(FAULTS[rule] for rule in list(FAULTS)[:4]))
    inputs = check(broken).batch.inputs
    assert inputs["missing"]["heat"] == 0.25
    assert inputs["unseen"]["region"] == pytest.approx((X.region == "west").mean())
    assert inputs["out_of_range"]["price"] == pytest.approx(0.9, abs=0.02)
    assert list(inputs.index[inputs["constant"]]) == ["visits"]


def test_the_moves_add_up_and_have_their_true_sizes(check):
    drifted = X.assign(price=X.price + 0.5, heat=X.heat + 1)
    batch = check(drifted).batch
    moves, means = batch.moves[batch.main_output], batch.outputs.iloc[0]
    assert means["batch"] == pytest.approx(check.model.predict(drifted).mean())
    assert moves.sum() == pytest.approx(means["batch"] - means["baseline"])
    assert batch.leading_moves(1).sum() == pytest.approx(moves.sum())
    assert moves[["price", "heat"]].tolist() == pytest.approx([-1, 1.5], abs=0.25)
    assert abs(moves["(the rest)"]) < 0.15


def test_a_feature_that_the_model_ignores_may_do_anything(check):
    for values in (X.ignored * 1000 + 50, np.nan, 0.0):
        assert check(X.assign(ignored=values), y).outcome == "unchanged"


def test_a_season_is_called_drift_and_can_be_accepted(check):
    summer, sales = X.assign(heat=X.heat + 0.7), y + 1.5 * 0.7
    found = check(summer, sales)
    assert "higher" in found.summary
    assert "season" in found.summary
    assert "the inputs have drifted" in shapalign.render(found).html
    accepted = check(summer, sales, accept=["heat"])
    assert (accepted.outcome, accepted.accepted[0].rule) == ("unchanged", "input_drifted")


def test_only_labels_show_that_the_world_changed(check):
    labels = y - 3 * X.heat
    assert rules(check(X, labels)) == ["fit_worsened", "score_fell"]
    assert check(X, labels).suspects[0] == "heat"


def test_too_little_evidence_is_undecided(check):
    assert rules(check(X[:99])) == ["too_few_rows"]
    few = shapalign.analyze(check.model, X[:50], y[:50])
    assert checked(check.model, few, X).outcome == "undecided"
    unscored = shapalign.analyze(check.model, X, None)
    assert checked(check.model, unscored, X, y).outcome == "undecided"
    assert checked(check.model, unscored, X).outcome == "unchanged"


def test_a_batch_that_the_model_refuses_is_changed_if_its_rows_show_why():
    encoder = make_column_transformer((OneHotEncoder(), ["region"]), remainder="passthrough")
    model = make_pipeline(encoder, LinearRegression()).fit(*TRAIN)
    stored = shapalign.analyze(model, *HOLD_OUT)
    for rule in ("input_unseen", "input_missing"):
        feature, values = FAULTS[rule]
        found = checked(model, stored, X.assign(**{feature: values}))
        assert (rules(found), found.suspects) == (["batch_refused"], [feature])
        assert "cannot predict" in shapalign.render(found).html
    with pytest.raises(shapalign.DataError, match="heat"):
        checked(model, stored, X.drop(columns="heat"))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_arrays_and_several_outputs(form):
    def split(rows, labels):
        return form(rows.iloc[:, :3].to_numpy()), np.column_stack([labels, rows.heat])

    model = DecisionTreeRegressor(max_depth=5).fit(*split(*TRAIN))
    stored = shapalign.analyze(model, *split(*HOLD_OUT))
    assert checked(model, stored, *split(X, y)).outcome == "unchanged"
    found = checked(model, stored, *split(X.assign(heat=X.heat + 1), y))
    assert (found.suspects[0], found.batch.moves.shape) == ("x1", (4, 2))


def test_dates_text_and_truth_values_reach_a_black_box_in_their_own_types():
    def rows(seed, days=0):
        rng = np.random.default_rng(seed)
        day = pd.Series(
            np.datetime64("2026-01-01") + (days + rng.integers(365, size=400)).astype("m8[D]")
        )
        text = rng.choice(["a", "b", None], 400)
        return pd.DataFrame({"day": day, "text": text, "flag": rng.random(400) < 0.4})

    def predict(rows):
        return (
            (rows.day.dt.year - 2026) * 3.0
            + rows.day.dt.month / 6
            + (rows.text == "a")
            + ~rows.flag
        )

    stored = shapalign.analyze(predict, rows(0), predict(rows(0)))
    assert checked(predict, stored, rows(1)).outcome == "unchanged"
    assert checked(predict, stored, rows(1, days=300)).suspects == ["day"]


@given(st.integers(0, 2**32 - 1), st.sampled_from(["price", "visits", "region"]))
def test_a_restored_column_has_the_stored_shares_and_keeps_its_order(check, seed, feature):
    rng, levels = np.random.default_rng(seed), StoredLevels.of_features(check.stored)[feature]
    column = X[feature].sample(500, replace=True, weights=rng.random(len(X)) ** 8, random_state=rng)
    if levels.is_numeric:
        column = column * rng.uniform(0.1, 3)
    column = column.mask(rng.random(500) < 0.2).reset_index(drop=True)
    restored = levels.restored(column, clip=False, rng=rng)
    shares = np.bincount(levels.codes(restored), minlength=len(levels.shares)) / 500
    np.testing.assert_allclose(shares, levels.shares, atol=0.015)
    if levels.is_numeric:
        both = pd.DataFrame({"own": column, "level": levels.codes(restored)})[restored.notna()]
        assert both.dropna().sort_values(["own", "level"])["level"].is_monotonic_increasing


def analysed(predict, rows, **settings):
    """A function, its analysis on the first half of the rows, and the other half."""
    half = len(rows) // 2
    stored = shapalign.analyze(predict, rows[:half], predict(rows[:half]), **settings)
    return predict, stored, rows[half:]


def test_a_column_of_many_rare_categories_can_die_too():
    rng = np.random.default_rng(0)
    rows = X[["heat"]].assign(code=rng.integers(200, size=len(X)).astype(str))
    *known, rows = analysed(lambda r: r.heat + r.code.astype(float).fillna(0) % 7, rows)
    assert (
        "Not checked: changes among the rare categories of 'code'" in checked(*known, rows).summary
    )
    assert rules(checked(*known, rows.assign(code="17")))[0] == "input_constant"
    assert rules(checked(*known, rows.assign(code=None)))[0] == "input_missing"


def test_a_small_target_counts_beside_a_large_one():
    *known, rows = analysed(
        lambda r: np.column_stack([1000 * r.price, r.heat]), X[["price", "heat"]]
    )
    found = checked(*known, rows.assign(heat=rows.heat + 1))
    assert found.suspects == ["heat"]
    assert found.batch.leading_moves(1).index[0] == "heat"


def test_fixed_features_are_said_to_be_unchecked():
    *known, rows = analysed(lambda r: r.price + r.heat, X[["price", "heat"]], fixed=["heat"])
    assert "Not checked: the fixed features 'heat'" in checked(*known, rows, fixed=["heat"]).summary


def test_narrow_types_stay_and_a_flag_with_gaps_is_not_constant():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"(the rest)": X.heat.astype("f4"), "count": rng.poisson(9, len(X)).astype("i4")}
    )
    rows["flag"] = np.where(rng.random(len(X)) < 0.3, 1.0, np.nan)

    def predict(given):
        assert given.dtypes.equals(rows.dtypes)
        return given.sum(axis=1)

    *known, batch = analysed(predict, rows)
    found = checked(*known, batch.assign(**{"(the rest)": batch["(the rest)"] + 2})).batch
    assert not found.inputs["constant"].any()
    assert found.moves.iloc[0, 0] == pytest.approx(2, abs=0.3)
    assert found.moves.sum().item() == pytest.approx(found.outputs.eval("batch - baseline").item())
