"""`explain`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from mlflow_shapalign.data import Dataset, Table
from mlflow_shapalign.errors import SettingsError, suggestion
from mlflow_shapalign.importance.players import Groups, Players
from mlflow_shapalign.importance.prepare import Problem, prepare
from mlflow_shapalign.importance.shapley.all_values import AllValues, explain_all
from mlflow_shapalign.importance.shapley.background import sample_background
from mlflow_shapalign.importance.shapley.explainer import has_path_dependent
from mlflow_shapalign.models.calls.random_state import random_state_kept
from mlflow_shapalign.models.composition import on_response_scale
from mlflow_shapalign.results.names import INTERVENTIONAL, PERTURBATIONS, Perturbation
from mlflow_shapalign.settings import Settings

if TYPE_CHECKING:
    import shap


@random_state_kept()
def explain(
    model: Any,
    X: Any,
    *,
    perturbation: Perturbation = INTERVENTIONAL,
    background: Any = None,
    groups: Groups | None = None,
    owen: bool = False,
    scale: Literal["probability"] | None = None,
    fixed: Sequence[str] = (),
    output_columns: str | Sequence[str] | Mapping[Any, str] = (),
    n_jobs: int | None = None,
) -> "shap.Explanation":
    """Shapley values of every row of X: exact for trees and linear models, else estimated.

    Parameters
    ----------
    model
        A fitted model, an MLflow pyfunc, a function from rows to predictions, or the URI of a
        logged model, such as "models:/churn@champion".
    X
        The rows to explain: a pandas, Polars or Arrow table, an array or a sparse matrix.
    perturbation
        "interventional", or "tree_path_dependent", which needs trees.
    background
        Rows that stand in for absent features, usually the training rows. All of them are used,
        and a single row gives baseline Shapley values. Default: a sample of X. Path-dependent
        values of a sum of trees need none.
    groups
        Names, each with its columns. A group is then one player, with one value per row.
    owen
        With `groups`, give each feature its Owen value: its part of its group's value.
    scale
        "probability" explains a classifier's probabilities. Default: the raw margin of a booster
        or a linear model, whose values are exact, and else the probabilities or predictions.
    fixed
        Features that always keep the row's own value, and so get no Shapley value.
    output_columns
        Which of a pyfunc's or function's output columns to explain, where their names leave a
        doubt: a name, a list of names, or a dict from each class to its column.
    n_jobs
        Threads, or workers of the active joblib backend. Default: all.

    Returns
    -------
    shap.Explanation
        Of shape (rows, players), or (rows, players, outputs) for several outputs. It also has the
        attributes `scale`, `exact`, `sampling_error`, `notes`, `background_rows` and `output_gap`,
        which its slices keep. `data` has numbers for categories and dates, and `display_data` their
        own values.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = RandomForestRegressor(10, random_state=0).fit(X, y)
    >>> explain(model, X[:5], background=X, groups={"lipids": ["s1", "s2", "s3"]}).shape
    (5, 8)
    """
    if owen and (groups is None or perturbation != INTERVENTIONAL):
        raise SettingsError(
            "Owen values need perturbation='interventional' and groups. "
            "For automatic groups, pass groups=analysis.groups."
        )
    problem, players, reference = prepare_game(
        model,
        X,
        perturbation,
        background,
        groups=groups,
        fixed=fixed,
        output_columns=output_columns,
        n_jobs=n_jobs,
    )
    if owen:
        players = Players.of(problem.rows.names, fixed=problem.settings.fixed).within(players)
    check_perturbation(problem, reference)
    if scale is not None:
        problem = _on_probabilities(problem, scale)
    return as_explanation(problem, players, explain_all(problem, players, reference))


def _on_probabilities(problem: Problem, scale: str) -> Problem:
    model = problem.model
    if scale != "probability":
        raise SettingsError(f"scale must be 'probability' or None, not {scale!r}.")
    if not (model.classes and model.has_probabilities):
        raise SettingsError(
            f"scale='probability' needs a classifier with probabilities, and {model.kind} gives "
            f"its {model.scale}. Leave scale out to explain that."
        )
    return replace(problem, compiled=replace(problem.compiled, model=on_response_scale(model)))


def prepare_game(
    model: Any, X: Any, perturbation: Perturbation, background: Any, **settings: Any
) -> tuple[Problem, Players, Table | None]:
    """The problem, its players and their background, which is None if path-dependent."""
    if perturbation not in PERTURBATIONS:
        raise SettingsError(
            f"perturbation must be 'interventional' or 'tree_path_dependent', not {perturbation!r}."
            f"{suggestion(str(perturbation), PERTURBATIONS)}"
        )
    interventional = perturbation == INTERVENTIONAL
    checked = Settings.of(**settings, time_limit=None)
    dataset = Dataset.of(X, background=background)
    problem = prepare(model, dataset, checked)
    players = Players.of(problem.rows.names, checked.groups, checked.fixed)
    reference = (problem.background or sample_background(problem)) if interventional else None
    return problem, players, reference


def check_perturbation(problem: Problem, reference: Table | None) -> None:
    compiled = problem.compiled
    if reference is None and not has_path_dependent(compiled):
        cause = f"is a black box here ({'; '.join(compiled.notes)})"
        if compiled.is_read and any(member.is_hidden for member in problem.model.members):
            cause = "has a neural network" if compiled.splits else "is a neural network"
        elif compiled.is_read and problem.model.top and not compiled.splits:
            cause = "is a function of linear models"
        elif compiled.is_read:
            cause = "has linear terms" if compiled.splits else "is linear"
        raise SettingsError(
            f"Path-dependent values need trees, and {problem.model.kind} {cause}. "
            "Use perturbation='interventional'."
        )


def as_explanation(problem: Problem, players: Players, found: AllValues) -> "shap.Explanation":
    """Wrap values whose first axis is the rows and whose last is the outputs."""
    # Importing shap takes longer than most analyses.
    from mlflow_shapalign.importance.shapley.explanation import Explanation, feature_values

    (values, base), gap, outputs = found.attribution, found.gap, problem.model.outputs
    single = len(outputs) == 1
    explanation = Explanation(
        values[..., 0] if single else values,
        base[:, 0] if single else base,
        **feature_values(problem.rows, players),
        feature_names=players.names,
        output_names=None if single else list(outputs),
    )
    explanation.scale, explanation.notes = problem.model.scale, problem.compiled.notes + gap.notes
    explanation.exact = not problem.compiled.needs_sampling and gap.is_rounding
    explanation.sampling_error, explanation.output_gap = found.sampling_error, gap.size
    explanation.background_rows = found.background_rows
    return explanation
