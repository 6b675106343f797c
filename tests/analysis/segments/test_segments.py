import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import Ridge

import mlflow_shapalign as shapalign

QUICK = {"n_repeats": 1, "background_size": 20}
rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(900, 4)), columns=list("abcd"))
SHOP = pd.Series(rng.choice(["north", "south", "west"], len(X)), name="shop")
SIGNAL = 2 * X.a + X.b
NOISE = rng.normal(size=len(X))
Y = SIGNAL + NOISE


def boosted(rows, y):
    kind = lightgbm.LGBMClassifier if y.dtype == bool else lightgbm.LGBMRegressor
    return kind(n_estimators=40, num_leaves=6, learning_rate=0.2, verbose=-1).fit(rows, y)


def by_shop(model, y, rows=X, shop=SHOP, **settings):
    return shapalign.analyze(
        model, rows.assign(shop=shop), y, segments=["shop"], **QUICK | settings
    )


@pytest.mark.parametrize(
    ("metric", "y", "expected"),
    [
        (None, Y, lambda *a, **k: -metrics.mean_squared_error(*a, **k)),
        ("r2", Y, metrics.r2_score),
        ("roc_auc", Y > 0, metrics.roc_auc_score),
    ],
)
def test_a_level_has_the_score_and_importances_of_its_own_weighted_rows(metric, y, expected):
    model, weights = boosted(X, y), 1 + np.arange(len(X)) % 3
    found = by_shop(model, y, metric=metric, sample_weight=weights, log_shap_values=True)
    predicted = model.predict(X, raw_score=True)
    values = found.shap_values.set_index("row").sort_index()
    assert list(found.segments.level) == ["north", "south", "west"]
    for row in found.segments.itertuples():
        own = SHOP.eq(row.level).to_numpy()
        assert (row.rows, row.top_feature) == (own.sum(), "a")
        assert row.score == pytest.approx(
            expected(y[own], predicted[own], sample_weight=weights[own])
        )
        assert row.low < row.score < row.high
        table = found.segment_importance.set_index(["level", "feature"]).loc[row.level]
        size = np.average(values.b[own].abs(), weights=weights[own])
        assert table.importance["b"] == pytest.approx(size)
        assert table.share.sum() == pytest.approx(1)
    assert shapalign.Analysis.model_validate_json(found.model_dump_json()) == found


def test_rare_levels_are_pooled_numbers_binned_and_gaps_kept_apart():
    shop = SHOP.mask(X.index < 30, "secret " + X.index.astype(str)).mask(X.index >= 880)
    rows = X.assign(shop=shop, empty=np.nan, few=np.where(X.index < 5, 1.0, np.nan))
    found = shapalign.analyze(
        boosted(X, Y), rows, Y, segments=["shop", "a", "empty", "few"], **QUICK
    )
    levels = found.segments.groupby("column")["level"].agg(list)
    assert levels["shop"] == ["north", "south", "west", "(other)", "(missing)"]
    assert len(levels["a"]) == 10
    assert levels["empty"] == levels["few"] == ["(missing)"]
    assert found.segments.rows.min() >= 10
    assert "secret" not in found.model_dump_json()


def test_no_figure_rests_on_under_ten_labels():
    y = Y.mask(SHOP.eq("west") & (SHOP.eq("west").cumsum() > 9))
    found = by_shop(boosted(X, Y), y).segments.set_index("level")
    assert list(found.score.isna()) == [False, False, True]
    assert by_shop(boosted(X, Y), None).segments.top_feature.eq("a").all()
    assert by_shop(boosted(X, Y), Y[:8], X[:8]).segments.empty


def test_a_level_with_one_class_has_no_auc():
    found = by_shop(boosted(X, Y > 0), (Y > 0) & SHOP.ne("west"), metric="roc_auc")
    assert list(found.segments.score.isna()) == [False, False, True]


def test_a_level_that_the_model_gets_wrong_is_served_worse():
    found = by_shop(boosted(X, Y), Y.mask(SHOP == "west", -Y))
    assert found.segments.dropna(subset="served")[["level", "served"]].to_numpy().tolist() == [
        ["west", "worse"]
    ]
    assert any("does worse where 'shop' is west" in text for text in found.findings)


def test_another_base_rate_is_not_called_worse():
    risk = 1 / (1 + np.exp(2.5 - X.a - 2 * SHOP.eq("west")))
    y = pd.Series(np.random.default_rng(1).random(len(X)) < risk)
    found = by_shop(lambda rows: 1 / (1 + np.exp(2.5 - rows.a - 2 * rows.shop.eq("west"))), y)
    assert found.segments.served.dropna().tolist() == ["harder"]
    assert any("labels vary more there" in text for text in found.findings)


def test_a_level_that_is_served_by_another_feature_is_named():
    rows, y = X.assign(shop=SHOP.astype("category")), Y + 8 * X.c * SHOP.eq("west")
    found = by_shop(boosted(rows, y), y, shop=rows.shop).segments.set_index("level")
    assert found.leans_on["west"] == found.top_feature["west"] == "c"


def test_random_segments_of_clustered_rows_have_no_findings_and_wider_intervals():
    who = X.index // 15
    rows, y = X.assign(who=who), SIGNAL + NOISE[who]
    model, shop = boosted(X, SIGNAL), SHOP[who].to_numpy()
    clustered = by_shop(model, y, rows, shop, cluster="who").segments
    plain = by_shop(model, y, rows.assign(who=X.index), shop, cluster="who").segments
    assert clustered[["served", "leans_on"]].isna().all(axis=None)
    assert ((clustered.high - clustered.low) > 2 * (plain.high - plain.low)).all()


def test_a_function_keeps_a_column_that_is_named_as_a_segment():
    found = shapalign.analyze(lambda rows: rows.sum(axis=1), X, Y, segments=["a"], **QUICK)
    assert sorted(found.importance.index) == list("abcd")


def test_a_model_without_names_is_not_given_guessed_columns():
    model, rows = Ridge().fit(X.to_numpy(), Y), X.assign(age=NOISE)[["age", *X]]
    alone = shapalign.analyze(model, rows, Y, segments=["age"], **QUICK)
    assert sorted(alone.importance.index) == list("abcd")
    with pytest.raises(shapalign.DataError, match="which of the segments 'age', 'a'"):
        shapalign.analyze(model, rows, Y, segments=["age", "a"], **QUICK)
    told = shapalign.analyze(model, rows, Y, segments=["age", "a"], background=X, **QUICK)
    assert sorted(told.importance.index) == list("abcd")


def test_a_misspelt_segment_is_named():
    with pytest.raises(
        shapalign.SettingsError, match=r"segments names 'shoq'.*Did you mean 'shop'"
    ):
        shapalign.analyze(boosted(X, Y), X.assign(shop=SHOP), Y, segments=["shoq"])


def test_an_array_is_segmented_by_the_models_names():
    model = boosted(X, Y)
    of_array, of_frame = (
        shapalign.analyze(model, rows, Y, segments=["a"], **QUICK) for rows in (X.to_numpy(), X)
    )
    pd.testing.assert_frame_equal(of_array.segments, of_frame.segments)
    with pytest.raises(shapalign.SettingsError, match="segments names 'z'"):
        shapalign.analyze(model, X.to_numpy(), Y, segments=["z"])
