"""`analyze`: the method, step by step."""

from typing import Any

from mlflow_shapalign.analysis.build_result import assemble
from mlflow_shapalign.analysis.sample_size import overlap_curves, sizes_up_to
from mlflow_shapalign.analysis.shap_pass import Survey
from mlflow_shapalign.analysis.study import Study
from mlflow_shapalign.analysis.verdict import doubt_about, is_settled, recommend
from mlflow_shapalign.data import Dataset
from mlflow_shapalign.results.analysis import Analysis
from mlflow_shapalign.settings import Settings


def analyze(
    model: Any,
    X: Any,
    y: Any,
    *,
    background: Any = None,
    sample_weight: Any = None,
    **settings: Any,
) -> Analysis:
    """Check both Tree SHAP settings against permutation importance on hold-out rows.

    `background` is what stands in for an absent feature: give the training rows where you have
    them. See `Settings` for the settings. This touches no MLflow and no file.

    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = RandomForestRegressor(30, random_state=0).fit(X[:300], y[:300])
    >>> analyze(model, X[300:], y[300:], background=X[:300]).recommendation.verdict
    'no_difference'
    """
    dataset = Dataset.of(X, y, background=background, sample_weight=sample_weight)
    return analyze_dataset(model, dataset, Settings.of(**settings))


def analyze_dataset(model: Any, dataset: Dataset, settings: Settings) -> Analysis:
    study = Study.of(model, dataset, settings)
    permuted = study.permute()
    doubt = doubt_about(permuted, study)
    survey = Survey(study, permuted)

    for can_stop in survey.grow():
        evidence = survey.feature_evidence()
        curves = overlap_curves(
            evidence, sizes_up_to(survey.explained, study.settings.sample_sizes)
        )
        recommendation = recommend(evidence, curves, doubt)
        # The stable size must lie well inside the rows explained, or they cannot vouch for it.
        stable = 2 * (recommendation.sample_size or survey.explained) <= survey.explained
        if can_stop and stable and is_settled(evidence, doubt):
            break

    return assemble(survey, evidence, curves, recommendation)
