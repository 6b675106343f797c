import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.ensemble import RandomForestRegressor

import mlflow_shapalign as shapalign
from tests.cases import (
    booster,
    independent_features,
    normals,
    planted_difference,
    pure_noise,
    split,
)


@pytest.fixture(scope="module")
def planted():
    X_train, X, y_train, y = split(*planted_difference(0))
    model = booster(X_train, y_train)
    return model, X, y, X_train[:500], shapalign.analyze(model, X, y, background=X_train[:500])


def advice_over_30_seeds(case):
    for seed in range(30):
        X_train, X, y_train, y = split(*case(seed))
        yield shapalign.analyze(booster(X_train, y_train), X, y, background=X_train)


@pytest.mark.parametrize(
    ("case", "verdict"),
    [(planted_difference, "interventional_better"), (pure_noise, "inconclusive")],
)
def test_verdicts_over_30_seeds(case, verdict):
    verdicts = [found.recommendation.verdict for found in advice_over_30_seeds(case)]
    assert verdicts.count(verdict) >= 27


def test_the_settings_are_alike_only_where_the_interval_shows_it():
    verdicts = []
    for found in advice_over_30_seeds(independent_features):
        advice, agreement = found.recommendation, found.agreement
        reach = max(-agreement.difference_low, agreement.difference_high)
        verdicts.append(advice.verdict)
        if advice.verdict == "no_difference":
            assert reach <= 0.05
        elif advice.verdict == "inconclusive":
            assert "cannot tell" in advice.reason
            assert f"to {100 * agreement.difference_high:+z.0f} points" in advice.reason
    assert verdicts.count("no_difference") >= 22
    assert verdicts.count("no_difference") + verdicts.count("inconclusive") >= 28


def test_too_few_explained_rows_are_inconclusive(planted):
    model, X, y, *_ = planted
    assert shapalign.analyze(model, X[:6], y[:6]).recommendation.verdict == "inconclusive"
    assert shapalign.analyze(model, X, y, max_rows=6).recommendation.verdict == "inconclusive"


def test_a_fresh_sample_of_the_recommended_size_keeps_the_top_set():
    kept = []
    for seed in range(4):
        X, y = independent_features(seed, rows=16_000, columns=40)
        model = booster(X[:3000], y[:3000])
        analysis = shapalign.analyze(model, X[3000:6000], y[3000:6000])
        advice, top_k = analysis.recommendation, analysis.agreement.top_k
        sizes = np.abs(shapalign.explain(model, X[6000:], perturbation=advice.perturbation).values)
        top = np.argsort(-sizes.mean(axis=0))[:top_k]
        for rows in np.random.default_rng(0).integers(len(sizes), size=(50, advice.sample_size)):
            kept.append(np.isin(np.argsort(-sizes[rows].mean(axis=0))[:top_k], top).mean())
    assert 0.94 <= np.mean(kept) < 1


def test_tables_hold_what_explain_and_permutation_importance_give(planted):
    model, X, y, background, analysis = planted
    features, groups = (
        analysis.importance.loc[X.columns],
        analysis.group_importance.loc[list(analysis.groups)],
    )
    assert analysis.groups["x0 + x1"] == ["x0", "x1"]
    for name in ("interventional", "tree_path_dependent"):
        values = shapalign.explain(model, X, perturbation=name, background=background).values
        np.testing.assert_allclose(features[name], np.abs(values).mean(axis=0))
        assert groups.at["x0 + x1", name] == pytest.approx(np.abs(values[:, :2].sum(axis=1)).mean())
    as_groups = shapalign.explain(model, X, background=background, groups=analysis.groups)
    np.testing.assert_allclose(groups["group_shapley"], np.abs(as_groups.values).mean(axis=0))
    for table, players in ((features, None), (groups, analysis.groups)):
        found = shapalign.permutation_importance(model, X, y, groups=players)
        np.testing.assert_allclose(table["permutation"], found["importance"])


def test_the_planted_difference_is_told_in_words(planted):
    *_, analysis = planted
    assert "Use interventional SHAP on" in str(analysis)
    assert any(
        "path-dependent SHAP" in text and "apart from 'x" in text for text in analysis.findings
    )
    assert analysis.correlated_pairs[["a", "b"]].to_numpy().tolist() == [["x0", "x1"]]
    assert analysis.overlap["sample_size"].unique().tolist() == [50, 100, 500, 1000]


def test_results_do_not_depend_on_threads_and_leave_the_input_alone(planted):
    model, X, y, background, analysis = planted
    before = X.copy()
    for n_jobs in (1, 3):
        again = shapalign.analyze(model, X, y, background=background, n_jobs=n_jobs)
        assert again.model_copy(update={"scope": analysis.scope}) == analysis
    pd.testing.assert_frame_equal(X, before)


def test_json_holds_the_whole_analysis_and_no_row(planted):
    _, X, _, _, analysis = planted
    text = analysis.model_dump_json()
    assert shapalign.Analysis.model_validate_json(text) == analysis
    assert analysis.shap_values is None
    assert not any(repr(value)[:12] in text for value in X[:100].to_numpy().ravel().tolist())


def test_row_values_are_kept_on_request(planted):
    model, X, y, background, _ = planted
    kept = shapalign.analyze(model, X, y, background=background, log_shap_values=True).shap_values
    assert kept["row"].tolist() == list(range(len(X)))
    np.testing.assert_allclose(
        kept[X.columns], shapalign.explain(model, X, background=background).values
    )


def test_unlabelled_rows_are_explained_but_not_scored(planted):
    model, X, y, *_ = planted
    analysis = shapalign.analyze(model, X, y.where(np.arange(len(y)) < 20))
    assert (analysis.scope.rows_explained, analysis.scope.rows_scored) == (1000, 20)
    assert analysis.recommendation.verdict == "inconclusive"
    assert "only 20 labelled rows" in analysis.recommendation.reason
    assert shapalign.analyze(model, X, None).importance["permutation"].isna().all()


def test_a_weight_counts_like_a_repeated_row(planted):
    model, X, y, background, _ = planted
    weights = np.arange(len(X)) % 3
    found = shapalign.analyze(model, X, y, background=background, sample_weight=weights)
    repeated = shapalign.analyze(
        model, X.iloc[np.repeat(np.arange(len(X)), weights)], None, background=background
    )
    np.testing.assert_allclose(
        found.importance["interventional"][X.columns],
        repeated.importance["interventional"][X.columns],
    )


def test_fixed_features_are_no_players(planted):
    model, X, y, *_ = planted
    analysis = shapalign.analyze(model, X, y, fixed=["x0", "x3"])
    assert sorted(analysis.importance.index) == sorted(analysis.groups) == ["x1", "x2", "x4", "x5"]


@pytest.mark.parametrize(
    ("settings", "stopped", "rows"),
    [
        ({}, "stable", 2000),
        ({"max_rows": 700}, "max_rows", 700),
        ({"sample_sizes": [200, 12_000]}, "all_rows", 12_000),
    ],
)
def test_it_records_why_it_stopped(planted, settings, stopped, rows):
    analysis = shapalign.analyze(planted[0], *planted_difference(1, rows=12_000), **settings)
    assert (analysis.scope.stopped, analysis.scope.rows_explained) == (stopped, rows)


def test_too_few_rows_give_an_estimate_of_the_rows_needed():
    X = normals(np.random.default_rng(0), 3000, 12)
    y = X @ np.linspace(2, 1, 12)
    advice = shapalign.analyze(booster(X, y), X[:60], y[:60]).recommendation
    assert advice.sample_size is None
    assert advice.rows_needed > 60


def test_unused_features_tie_and_do_not_stop_a_ranking_from_being_stable():
    X = normals(np.random.default_rng(0), 600, 12)
    y = 2.0 * (X.x3 > 0) + (X.x7 > 0)
    analysis = shapalign.analyze(
        RandomForestRegressor(3, max_depth=2, random_state=0).fit(X, y), X, y
    )
    assert analysis.importance["permutation_rank"].tolist() == [1, 2] + [3] * 10
    assert analysis.recommendation.sample_size == 50


@pytest.mark.parametrize(("rows", "columns"), list(itertools.product([1, 2, 5, 40], [1, 2, 3])))
@pytest.mark.parametrize("learned", [True, False])
def test_tiny_inputs_give_a_whole_result(rows, columns, learned):
    X = normals(np.random.default_rng(0), 200, columns)
    y = X.x0 * learned
    analysis = shapalign.analyze(booster(X, y, n_estimators=3), X[:rows], y[:rows])
    assert analysis.importance["interventional"].notna().all()
    assert shapalign.Analysis.model_validate_json(analysis.model_dump_json()) == analysis
    assert shapalign.compare(analysis, analysis).outcome == "undecided"


def test_sparse_input_gives_the_result_of_dense_input():
    X = sparse.random(800, 30, density=0.2, format="csr", random_state=0)
    y = X @ np.arange(30.0)
    model = booster(X, y, n_estimators=20)
    pd.testing.assert_frame_equal(
        *(shapalign.analyze(model, rows, y).importance for rows in (X, X.toarray()))
    )


def test_findings_name_an_id_and_a_dominant_feature():
    rng = np.random.default_rng(0)
    X = normals(rng, 2000, 3).assign(
        ticket=rng.permutation(2000), price=rng.integers(10**7, size=2000)
    )
    y = X.ticket / 100 + X.price / 5e6 + 0.2 * X.x0
    found = shapalign.analyze(booster(X, y), X[:500], y[:500]).findings
    assert [text.split()[0] for text in found if "looks like an ID" in text] == ["'ticket'"]
    y = 5 * X.x0 + X.x1 / 2 + rng.normal(size=2000) * 3
    found = shapalign.analyze(booster(X[["x0", "x1", "x2"]], y), X[:500], y[:500]).findings
    assert any(text.startswith("'x0' alone carries") for text in found)
