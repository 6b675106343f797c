"""One call per tool and cell, from fitted model to values. No background: path-dependent."""

from collections.abc import Callable
from typing import Any

import catboost
import hidimstat
import numpy as np
import pandas as pd
import shap
import shapiq
import xgboost
from eli5.permutation_importance import get_score_importances
from lightgbm import LGBMModel
from sklearn.base import is_classifier
from sklearn.inspection import permutation_importance
from sklearn.metrics import get_scorer, log_loss, mean_squared_error
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import Pipeline
from woodelf import WoodelfExplainer

import mlflow_shapalign as shapalign
from projects.benchmarks.workloads import Workload

Background = pd.DataFrame | None
REPEATS = 10


def setting(background: Background) -> str:
    return "tree_path_dependent" if background is None else "interventional"


def our_shap(model: Any, X: pd.DataFrame, background: Background, n_jobs: int = 1) -> Any:
    return shapalign.explain(
        model, X, perturbation=setting(background), background=background, n_jobs=n_jobs
    ).values


def _unwrapping(peer: Callable[..., Any]) -> Callable[..., Any]:
    """Peers read no Pipeline, so they get its last step, as their users would give it."""

    def call(model: Any, X: pd.DataFrame, background: Background) -> Any:
        if isinstance(model, Pipeline):
            X, background = (
                rows
                if rows is None
                else pd.DataFrame(model[:-1].transform(rows)).add_prefix("Column_")
                for rows in (X, background)
            )
            model = model[-1]
        return peer(model, X, background)

    return call


def with_shap(model: Any, X: pd.DataFrame, background: Background) -> Any:
    masker = None if background is None else shap.maskers.Independent(background, len(background))
    if isinstance(model, MLPRegressor):
        return shap.PermutationExplainer(model.predict, masker)(X, silent=True).values
    explainer = shap.TreeExplainer(model, masker, feature_perturbation=setting(background))
    return explainer.shap_values(X, check_additivity=False)


def shapiq_options(background: Background) -> dict[str, Any]:
    options: dict[str, Any] = {"backend": "shapiq"}  # by default it hands over to woodelf
    if background is not None:
        options |= {"mode": "interventional", "reference_dataset": background.to_numpy()}
    return options


def _with_shapiq(model: Any, X: pd.DataFrame, background: Background) -> Any:
    def for_class(index: int | None) -> Any:
        explainer = shapiq.TreeExplainer(model, class_index=index, **shapiq_options(background))
        return [explainer.explain(row).get_n_order_values(1) for row in X.to_numpy(float)]

    classes = len(model.classes_) if is_classifier(model) else 0
    return np.stack(list(map(for_class, range(classes))), -1) if classes > 2 else for_class(None)


def _with_woodelf(model: Any, X: pd.DataFrame, background: Background) -> Any:
    return WoodelfExplainer(model, background).shap_values(X, verbose=False)


def _with_the_library(model: Any, X: pd.DataFrame, background: Background) -> Any:
    if isinstance(model, catboost.CatBoost):
        reference = None if background is None else catboost.Pool(background)
        return model.get_feature_importance(
            catboost.Pool(X), "ShapValues", thread_count=1, reference_data=reference
        )[:, :-1]
    if background is None and isinstance(model, LGBMModel):
        values = model.predict(X, pred_contrib=True).reshape(len(X), -1, X.shape[1] + 1)
        return values[:, :, :-1].swapaxes(1, 2)
    if background is None and isinstance(model, xgboost.XGBModel):
        return model.get_booster().predict(xgboost.DMatrix(X), pred_contribs=True)[:, :-1]
    raise NotImplementedError


def our_pfi(work: Workload, n_jobs: int = 1) -> Any:
    found = shapalign.permutation_importance(work.model, work.X, work.y, n_jobs=n_jobs)
    return found["importance"].to_numpy()


def with_sklearn(work: Workload, repeats: int = REPEATS) -> Any:
    return permutation_importance(
        work.model, work.X, work.y, scoring=work.metric, n_repeats=repeats
    ).importances_mean


def _with_eli5(work: Workload, repeats: int) -> Any:
    scorer = get_scorer(work.metric)
    _, falls = get_score_importances(
        lambda X, y: scorer(work.model, X, y),
        work.X.to_numpy(float),
        work.y.to_numpy(),
        n_iter=repeats,
    )
    return np.mean(falls, axis=0)


def with_hidimstat(work: Workload, repeats: int, kind: Any = hidimstat.PFI) -> Any:
    method, loss = (
        ("predict_proba", log_loss)
        if is_classifier(work.model)
        else ("predict", mean_squared_error)
    )
    tool = kind(work.model, method=method, loss=loss, n_permutations=repeats)
    return tool.fit(work.X, work.y).importance(work.X, work.y)


SHAP_PEERS = {
    "library": _unwrapping(_with_the_library),
    "shapiq": _unwrapping(_with_shapiq),
    "woodelf": _unwrapping(_with_woodelf),
    "shap": _unwrapping(with_shap),
}
PFI_PEERS = {"scikit-learn": with_sklearn, "hidimstat": with_hidimstat, "eli5": _with_eli5}
