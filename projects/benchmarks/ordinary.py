"""Ordinary models on real data: `analyze`, and `explain` against shap at equal error.

An error is the relative L1 distance from a reference, on the first few rows. shap's sampling
explainers are timed on those rows, and scaled to all rows and to the error that they must reach.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import shap
from catboost import CatBoostClassifier
from sklearn.pipeline import Pipeline

import mlflow_shapalign as shapalign
from projects.benchmarks.ordinary_models import TABLES, Case, cases
from projects.benchmarks.timing import timed

ROWS, BACKGROUND_ROWS = 500, 100
_CHECKED_ROWS = 4
_TREE_ROWS = 50  # TreeExplainer is timed on these, and scaled to all rows
_MOST_ENUMERATED = 9  # features
_REFERENCE_RUNS, _COPIES = 4, 8  # with more features, the reference is the mean of 32 estimates
_COALITIONS = 200  # per row, in the measured run of a sampling explainer
_ERROR_AGAINST_EXACT = 0.05  # that shap may have where our values have none


def on_real_data() -> Iterator[dict[str, Any]]:
    for table in TABLES:
        yield from map(measured, cases(table))


def measured(case: Case) -> dict[str, Any]:
    explain = partial(shapalign.explain, case.model, n_jobs=1)
    rows, background = case.X[:ROWS], case.train[:BACKGROUND_ROWS]
    scale = explain(rows[:1], background=background).scale  # this also compiles the kernels
    analysis = timed(
        partial(shapalign.analyze, case.model, case.X, case.y, background=case.train, n_jobs=1), 2
    )
    ours = timed(partial(explain, rows, background=background), 2)
    game = _Game(case.model, scale, rows, background)
    reference = game.enumerated() if rows.shape[1] <= _MOST_ENUMERATED else game.long_run(explain)

    def error(values: Any) -> float:
        return np.abs(values[:_CHECKED_ROWS] - reference).sum() / np.abs(reference).sum()

    our_error = error(ours.result.values)
    peers = dict(game.peers(error, _ERROR_AGAINST_EXACT if ours.result.exact else our_error))
    best = min(peers, key=peers.__getitem__)
    return {
        "table": case.table,
        "model": case.name,
        "analyze": analysis.seconds,
        "rows explained": f"{analysis.result.scope.rows_explained} of {len(case.X)}",
        "explain": ours.seconds,
        "error": "exact" if ours.result.exact else f"{our_error:.1%}",
        "shap's best": best,
        "its seconds": peers[best],
        "ratio": peers[best] / ours.seconds,
    }


class _Game:
    """The same output, rows and background for shap, which takes categories as their codes."""

    def __init__(self, model: Any, scale: str, rows: pd.DataFrame, background: pd.DataFrame):
        self._model, self._scale, self._rows, self._background = model, scale, rows, background
        self._checked, self._coded_background = _coded(rows[:_CHECKED_ROWS]), _coded(background)
        self._masker = _masker(self._coded_background)

    def enumerated(self) -> Any:
        return shap.ExactExplainer(self._output, self._masker)(self._checked, silent=True).values

    def long_run(self, explain: Callable[..., Any]) -> Any:
        copies = pd.concat([self._rows[:_CHECKED_ROWS]] * _COPIES)
        runs = [
            explain(copies, background=self._background.sample(frac=1, random_state=run)).values
            for run in range(_REFERENCE_RUNS)
        ]
        return np.reshape(runs, (-1, *self._checked.shape)).mean(axis=0)

    def peers(self, error: Callable[[Any], float], wanted: float) -> Iterator[tuple[str, float]]:
        """The seconds that each of shap's explainers needs to reach the wanted error."""
        features = self._rows.shape[1]
        np.random.seed(0)  # noqa: NPY002  KernelExplainer has no seed of its own
        permutation = shap.PermutationExplainer(self._output, self._masker, seed=0)
        permutation(self._checked[:1], max_evals=2 * features + 1, silent=True)  # it compiles
        kernel = shap.KernelExplainer(self._output, self._coded_background)
        samplers = {
            "Permutation": lambda: (
                permutation(self._checked, max_evals=_COALITIONS, silent=True).values
            ),
            "Kernel": lambda: kernel.shap_values(
                self._checked, nsamples=_COALITIONS, l1_reg=False, silent=True
            ),
        }
        for name, call in samplers.items():
            found = timed(call, 1)
            # The error falls with the root of the coalitions, from one walk each way up to all.
            needed = _COALITIONS * (error(found.result) / wanted) ** 2
            needed = np.clip(needed, 2 * features + 1, 2**features)
            yield name, found.seconds * needed / _COALITIONS * len(self._rows) / _CHECKED_ROWS
        # These count whatever their error. TreeExplainer refuses a booster with categorical splits.
        last = self._model[-1] if isinstance(self._model, Pipeline) else None
        for name, attribute in (("Tree", "estimators_"), ("Linear", "coef_")):
            if hasattr(last, attribute):
                rows = self._rows[: _TREE_ROWS if name == "Tree" else None]
                found = timed(partial(self._of_last_step, name, rows), 1)
                seconds = found.seconds * len(self._rows) / len(rows)
                yield f"{name} (error {error(found.result):.1%})", seconds

    def _of_last_step(self, name: str, rows: pd.DataFrame) -> Any:
        """Its values per encoded column, added up per feature."""
        steps, last = self._model[0], self._model[-1]
        masker = _masker(steps.transform(self._background))
        explainer = getattr(shap, f"{name}Explainer")(last, masker)
        options = {"check_additivity": False} if name == "Tree" else {}
        values = explainer.shap_values(steps.transform(rows), **options)
        names = pd.Series(steps.get_feature_names_out()).str.partition("__")[2]
        source = [max((c for c in self._rows if n.startswith(c)), key=len) for n in names]
        belongs = np.equal.outer(np.array(source, object), self._rows.columns.to_numpy(object))
        return (values[..., 1] if values.ndim == 3 else values) @ belongs

    def _output(self, coded: Any) -> Any:
        columns = {
            name: pd.Categorical.from_codes(cells.astype(int), dtype=dtype)
            if dtype == "category"
            else cells
            for (name, dtype), cells in zip(self._rows.dtypes.items(), coded.T, strict=True)
        }
        model, rows = self._model, pd.DataFrame(columns)
        if self._scale == "probability":
            return model.predict_proba(rows)[:, 1]
        if isinstance(model, CatBoostClassifier):
            return model.predict(rows, "RawFormulaVal", thread_count=1)
        return model.decision_function(rows)


def _coded(rows: pd.DataFrame) -> Any:
    codes = {name: rows[name].cat.codes for name in rows.select_dtypes("category")}
    return rows.assign(**codes).to_numpy(float)


def _masker(background: Any) -> Any:
    return shap.maskers.Independent(background, max_samples=len(background))
