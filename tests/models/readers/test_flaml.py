import numpy as np
import pytest

from tests.models.checks import (
    assert_estimated,
    assert_exact,
    classes_of,
    matched,
    second_class,
    with_categories,
)

flaml = pytest.importorskip("flaml")

X, Y = with_categories(300)
X.loc[::5, "a"] = np.nan
LABELS = classes_of(Y, ["no", "yes"])


def fitted(learners, y, **settings):
    task = "regression" if y is Y else "classification"
    settings |= {"max_iter": 2 * len(learners), "eval_method": "holdout", "n_jobs": 1, "verbose": 0}
    automl = flaml.AutoML(mlflow_logging=False)
    automl.fit(X.copy(), y, task=task, estimator_list=learners, **settings)
    return automl


@pytest.mark.parametrize("learner", ["lgbm", "xgboost", "rf"])
def test_the_chosen_regressor_is_exact(learner):
    automl = fitted([learner], Y)
    assert_exact(automl, X, automl.predict, atol=1e-5)


def test_a_classifier_keeps_its_labels_and_is_explained_as_the_chosen_model():
    automl = fitted(["lgbm"], LABELS)
    found = assert_exact(automl, X, lambda rows: automl.predict_proba(rows, raw_score=True))
    assert found.scale == "raw margin (log-odds)"
    assert matched(automl, X, LABELS).model.classes == (("no", "yes"),)


def test_a_stack_of_learners_is_a_black_box():
    automl = fitted(["lgbm", "rf"], LABELS, ensemble={"n_jobs": 1}, learner_selector="roundrobin")
    assert_estimated(automl, X, second_class(automl.predict_proba), "stack")
