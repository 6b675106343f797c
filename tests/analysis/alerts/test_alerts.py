import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.datasets import load_breast_cancer, load_diabetes, load_iris, load_wine
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge

import mlflow_shapalign as shapalign
from projects.alert_study import cases
from tests.cases import booster, hr_attrition, normals, split

QUICK = {"n_repeats": 2, "background_size": 50}


def table(task, seed=0, rows=1800):
    rng = np.random.default_rng(seed)
    X = normals(rng, rows, 8)
    signal = X @ np.linspace(1, 0, 8)
    if task == "binary":
        return X, (rng.random(rows) < expit(signal)).astype(int)
    return X, 100 * np.exp((signal + rng.normal(size=rows)) / 4)


def alerts_of(model, rows):
    found = shapalign.analyze(model, rows.X, rows.y, background=rows.background, **QUICK)
    assert found.findings[: len(found.alerts)] == [alert.text for alert in found.alerts]
    assert all(alert.text[:30] in str(found) for alert in found.alerts)
    assert not (found.alerts and any(check.passed for check in found.checks))
    return {alert.kind: alert.features for alert in found.alerts}


@pytest.mark.parametrize("task", ["binary", "regression"])
@pytest.mark.parametrize(("case", "kind"), cases.CASES.items())
def test_a_planted_fault_raises_its_alert_and_a_healthy_model_none(case, kind, task):
    if not (rows := case(*table(task), np.random.default_rng(0))):
        assert task == "binary"
        return
    found = alerts_of(booster(rows.X_train, rows.y_train, n_estimators=40), rows)
    assert kind in found if kind else not found
    assert all(name.startswith("planted") for name in found.get(kind, ()))


@pytest.mark.parametrize(
    "case",
    [
        cases.noisy_copy,
        cases.some_training_rows,
        cases.moved_input,
        cases.log_labels,
        cases.healthy,
    ],
)
def test_a_black_box_gets_alerts_too(case):
    rows = case(*table("regression", rows=450), np.random.default_rng(0))
    found = alerts_of(Ridge().fit(rows.X_train, rows.y_train), rows)
    assert cases.CASES[case] in found if cases.CASES[case] else not found


def test_a_forest_knows_its_training_rows():
    rows = cases.training_rows_alone(*table("regression", rows=600), None)
    forest = RandomForestRegressor(10, random_state=0).fit(rows.X_train, rows.y_train)
    assert "training_rows" in alerts_of(forest, rows)


@pytest.mark.parametrize("load", [load_breast_cancer, load_diabetes, load_iris, load_wine])
@pytest.mark.parametrize("seed", range(3))
def test_labels_that_are_easy_to_predict_are_no_leak(load, seed):
    X_train, X, y_train, y = split(*load(return_X_y=True, as_frame=True), seed)
    model = booster(X_train, y_train, n_estimators=40)
    assert shapalign.analyze(model, X, y, background=X_train, **QUICK).alerts == []


def test_the_hr_data_raises_no_alert_and_has_no_clusters(data_folder):
    X, y = hr_attrition(data_folder)
    X_train, X, y_train, y = split(X.drop(columns="EmployeeNumber"), y)
    found = shapalign.analyze(booster(X_train, y_train), X, y, background=X_train, **QUICK)
    assert (found.alerts, found.scope.clusters) == ([], None)


def test_skill_is_found_in_rare_events():
    def sample(seed, rows):
        rng = np.random.default_rng(seed)
        X = normals(rng, rows, 4)
        return X, pd.Series(rng.random(rows) < expit(2 * X.x0 + X.x1 - 6.3))

    model = LogisticRegression().fit(*sample(99, 20_000))
    for seed in range(8):
        X, y = sample(seed, 1000)
        assert y.mean() < 0.03
        assert not shapalign.analyze(
            model, X, y, max_rows=1000, n_repeats=1, background_size=2
        ).alerts


def test_too_few_labels_give_no_tick():
    rows = cases.split(*table("regression"))
    found = shapalign.analyze(booster(rows.X_train, rows.y_train), rows.X, None, **QUICK)
    assert not found.scope.alerts_checked
    assert (found.checks[0].passed, found.checks[0].title) == (False, "Not fully checked")


def test_training_rows_without_labels_are_not_scored_and_so_raise_no_alert():
    X, y = table("regression")
    model, labels = booster(X[:1200], y[:1200]), y.where(y.index >= 1200)
    assert shapalign.analyze(model, X, labels, background=X[:1200], **QUICK).alerts == []
