"""`analyze`: the method, step by step."""

from functools import cache
from typing import Any, Unpack

from mlflow_shapalign.analysis.accumulators import STATISTICS
from mlflow_shapalign.analysis.accumulators.mean_importance import MeanImportance
from mlflow_shapalign.analysis.build_result import build_result
from mlflow_shapalign.analysis.droppable.joint_test import find_droppable
from mlflow_shapalign.analysis.groups.grouping import group_features
from mlflow_shapalign.analysis.passes.budget import keep_time_for_statistics
from mlflow_shapalign.analysis.passes.conditional import conditional_pass
from mlflow_shapalign.analysis.passes.pairs import pair_pass
from mlflow_shapalign.analysis.passes.permutation import permutation_pass
from mlflow_shapalign.analysis.passes.shap import background_in_time, shap_pass
from mlflow_shapalign.analysis.ranking.verdict import Judgement, judge
from mlflow_shapalign.analysis.score import score_model
from mlflow_shapalign.analysis.segments.segments import Segments
from mlflow_shapalign.data import Dataset
from mlflow_shapalign.deadlines import recording_extras
from mlflow_shapalign.importance.prepare import Problem, prepare
from mlflow_shapalign.importance.stopwatch import timed
from mlflow_shapalign.models.calls.random_state import random_state_kept
from mlflow_shapalign.results.analysis import Analysis
from mlflow_shapalign.results.names import INTERVENTIONAL
from mlflow_shapalign.settings import Settings, SettingsKeywords, documents_settings


@documents_settings
def analyze(
    model: Any,
    X: Any,
    y: Any,
    *,
    background: Any = None,
    sample_weight: Any = None,
    **settings: Unpack[SettingsKeywords],
) -> Analysis:
    """Check both Tree SHAP settings against permutation importance on hold-out rows.

    This touches no MLflow store and no file.

    Parameters
    ----------
    model
        A fitted model, an MLflow pyfunc, or a function from rows to predictions.
    X
        Rows that the model was not trained on: a pandas, Polars or Arrow table, an array or a
        sparse matrix.
    y
        Their labels, matched by position. With None, only the SHAP values are computed.
    background
        Rows that stand in for absent features. Give the training rows if you have them.
        Default: X.
    sample_weight
        One weight of zero or more per row of X.
    {settings}

    Returns
    -------
    Analysis
        Print it for a summary, or pass it to `render`, `compare` or `log_analysis`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = RandomForestRegressor(30, random_state=0).fit(X[:300], y[:300])
    >>> sorted(analyze(model, X[300:], y[300:], background=X[:300]).importance.index[:2])
    ['bmi', 's5']
    """
    checked = Settings.of(**settings)
    dataset = Dataset.of(X, y, background=background, sample_weight=sample_weight)
    return analyze_dataset(model, dataset, checked)


@random_state_kept()
def analyze_dataset(model: Any, dataset: Dataset, settings: Settings) -> Analysis:
    """`analyze`, for callers that have already checked their arguments."""
    with timed(settings.time_limit) as stopwatch:
        return _analysis_of(prepare(model, dataset, settings, stopwatch))


def _analysis_of(problem: Problem) -> Analysis:
    settings = problem.settings
    grouping = group_features(problem)
    keep_time_for_statistics(problem)
    pfi = permutation_pass(problem, grouping)
    score = score_model(problem, pfi)
    with recording_extras():
        droppable = find_droppable(problem, grouping, pfi, score)
    segments = Segments(problem, grouping, pfi)
    background = background_in_time(problem, grouping)
    importance = MeanImportance(problem, grouping, pfi, len(background))
    statistics = [*(statistic(problem, grouping) for statistic in STATISTICS), segments]

    @cache
    def judgement_after(rows: int) -> Judgement:
        return judge(importance.of_features(), rows, pfi.doubt, settings.sample_sizes)

    shap = shap_pass(
        problem,
        grouping,
        background,
        [importance, *statistics],
        is_stable=lambda rows: rows >= segments.rows_wanted and judgement_after(rows).is_stable,
    )
    first_values = importance.first_rows.values(INTERVENTIONAL)
    with recording_extras():
        pairs = pair_pass(problem, background, shap.rows_explained, first_values)
        conditional = conditional_pass(problem, grouping, pfi)
    judgement = judgement_after(shap.rows_explained)
    return build_result(
        problem, grouping, pfi, conditional, droppable, score, shap, pairs, judgement, importance,
        statistics,
    )  # fmt: skip
