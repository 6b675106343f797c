import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsRegressor

import mlflow_shapalign as shapalign
from mlflow_shapalign.report.snippet import snippet
from tests.report.cases import independent, regressor, tree

QUOTED = 'it\'s "f1"\n'


def run_snippet(model, X, y, perturbation, **settings):
    """The snippet for that setting, its variables after a run, and the analysis."""
    X_train, X, y = X[:150], X[150:], y[150:]
    analysis = shapalign.analyze(model, X, y, background=X_train, n_repeats=1, **settings)
    advice = analysis.recommendation.model_copy(
        update={"perturbation": perturbation, "sample_size": len(X)}
    )
    code = snippet(analysis.model_copy(update={"recommendation": advice}))
    variables = {"model": model, "X": X, "X_train": X_train}
    exec(code, variables)
    values, reported = variables["values"], analysis.importance[perturbation]
    reproduced = pd.Series(np.abs(values.values).mean(axis=0), values.feature_names)
    return reproduced[reported.index], reported


@pytest.mark.parametrize("perturbation", ["tree_path_dependent", "interventional"])
def test_it_reproduces_the_importances_with_more_than_100_background_rows(perturbation):
    X, y = independent(4, rows=200)
    reproduced, reported = run_snippet(regressor(X, y), X, y, perturbation)
    np.testing.assert_allclose(reproduced, reported, atol=1e-5)


def test_a_model_that_shap_cannot_read_is_reproduced_with_explain():
    X, y = independent(3, rows=170)
    reproduced, reported = run_snippet(KNeighborsRegressor().fit(X, y), X, y, "interventional")
    np.testing.assert_allclose(reproduced, reported, rtol=0.1)


@pytest.mark.parametrize("perturbation", ["tree_path_dependent", "interventional"])
def test_fixed_features_are_reproduced_with_explain_whatever_their_names(perturbation):
    X, y = independent(4, rows=200)
    X = X.rename(columns={"f1": QUOTED})
    reproduced, reported = run_snippet(tree(X, y), X, y, perturbation, fixed=[QUOTED])
    np.testing.assert_allclose(reproduced, reported, atol=1e-8)
