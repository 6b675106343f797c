import numpy as np
import pytest
from sklearn.metrics import get_scorer

from tests.comparison.cases import SAME, TRAIN, analysed, baseline_model, fitted, table


@pytest.mark.parametrize(
    ("task", "metric", "name"),
    [
        ("regression", None, "neg_mean_squared_error"),
        ("regression", "r2", "r2"),
        ("regression", "neg_median_absolute_error", "neg_median_absolute_error"),
        ("binary", "accuracy", "accuracy"),
        ("binary", "roc_auc", "roc_auc"),
        ("multiclass", None, "neg_log_loss"),
    ],
)
def test_the_score_is_scikit_learns_with_an_interval_as_wide_as_a_bootstraps(task, metric, name):
    X, y = table(task)
    model, scorer = baseline_model(task), get_scorer(name)
    weights = np.random.default_rng(0).integers(1, 3, 1000)
    score = analysed(model, X, y, metric=metric, sample_weight=weights).score
    assert (score.metric, score.rows) == (name, 1000)
    assert score.value == pytest.approx(scorer(model, X[SAME], y[SAME], sample_weight=weights))
    X, y, draws = X[SAME], y[SAME], np.random.default_rng(1).integers(1000, size=(30, 1000))
    again = [scorer(model, X.iloc[at], y.iloc[at], sample_weight=weights[at]) for at in draws]
    assert score.low < score.value < score.high
    assert 0.5 < (score.high - score.low) / (3.92 * np.std(again)) < 2


def test_the_score_is_the_models_own_where_pfi_recalibrates():
    X, y = table("binary")
    model = fitted(X[TRAIN], y[TRAIN], class_weight={0: 30, 1: 1})
    found = analysed(model, X, y)
    assert found.scope.metric != found.score.metric == "neg_log_loss"
    assert found.score.value == pytest.approx(get_scorer("neg_log_loss")(model, X[SAME], y[SAME]))


def test_a_scorer_that_needs_every_row_gives_a_score_without_an_interval():
    X, y = table()

    def by_query(model, rows, labels):
        return -np.abs(model.predict(rows) - labels).reshape(100, 10).max(axis=1).mean()

    score = analysed(baseline_model(), X, y, metric=by_query).score
    assert score.value == pytest.approx(by_query(baseline_model(), X[SAME], y[SAME].to_numpy()))
    assert (score.low, score.high) == (None, None)


def test_there_is_no_score_without_labels_or_of_single_rows():
    X, y = table()
    assert analysed(baseline_model(), X, None).score is None
    assert analysed(baseline_model(), X, y, slice(9)).score is None
