"""`explain`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from mlflow_shapalign.data import Dataset, Floats, Table
from mlflow_shapalign.deadlines import NO_DEADLINE
from mlflow_shapalign.errors import LimitError, SettingsError, suggestion
from mlflow_shapalign.importance.batching import BatchScheduler
from mlflow_shapalign.importance.compiled import RowBlock
from mlflow_shapalign.importance.output_gap import OutputGap
from mlflow_shapalign.importance.players import Groups, Players
from mlflow_shapalign.importance.prepare import Problem, prepare
from mlflow_shapalign.importance.shapley.background import sample_background
from mlflow_shapalign.importance.shapley.explainer import Explainer, has_path_dependent
from mlflow_shapalign.results.names import INTERVENTIONAL, PERTURBATIONS, Perturbation
from mlflow_shapalign.settings import Settings

if TYPE_CHECKING:
    import shap

MOST_VALUES = 2**28  # 2 GiB
_MOST_VALUES_PER_CELL = 10  # a machine that holds a very large X has room for more than 2 GiB
_FIRST_BLACK_BOX_ROWS = 8


def explain(
    model: Any,
    X: Any,
    *,
    perturbation: Perturbation = INTERVENTIONAL,
    background: Any = None,
    groups: Groups | None = None,
    owen: bool = False,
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
        "interventional", or "tree_path_dependent", which needs trees but no background.
    background
        Rows that stand in for absent features, usually the training rows. All of them are used,
        and a single row gives baseline Shapley values. Default: a sample of X.
    groups
        Names, each with its columns. A group is then one player, with one value per row.
    owen
        With `groups`, give each feature its Owen value: its part of its group's value.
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
        attributes `scale`, `exact`, `notes`, `background_rows` and `output_gap`, which its slices
        keep. `data` has numbers for categories and dates, and `display_data` their own values.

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
    check_perturbation(problem, players, reference)
    return as_explanation(problem, players, reference, *explain_all(problem, players, reference))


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
    dataset = Dataset.of(X, background=background if interventional else None)
    problem = prepare(model, dataset, checked)
    players = Players.of(problem.rows.names, checked.groups, checked.fixed)
    reference = (problem.background or sample_background(problem)) if interventional else None
    return problem, players, reference


def check_perturbation(problem: Problem, players: Players, reference: Table | None) -> None:
    compiled = problem.compiled
    if reference is None and not has_path_dependent(compiled, players):
        cause = f"is a black box here ({'; '.join(compiled.notes)})"
        if compiled.exact:
            cause = "has linear terms" if compiled.splits else "is linear"
        raise SettingsError(
            f"Path-dependent values need trees, and {problem.model.kind} {cause}. "
            "Use perturbation='interventional'."
        )


def as_explanation(
    problem: Problem,
    players: Players,
    reference: Table | None,
    values: Floats,
    base: Floats,
    gap: OutputGap,
) -> "shap.Explanation":
    """Wrap values whose first axis is the rows and whose last is the outputs."""
    # Importing shap takes longer than most analyses.
    from mlflow_shapalign.importance.shapley.explanation import Explanation, feature_values

    compiled, outputs = problem.compiled, problem.model.outputs
    single = len(outputs) == 1
    explanation = Explanation(
        values[..., 0] if single else values,
        base[:, 0] if single else base,
        **feature_values(problem.rows, players),
        feature_names=players.names,
        output_names=None if single else list(outputs),
    )
    explanation.scale, explanation.notes = problem.model.scale, compiled.notes + gap.notes
    is_sum = compiled.exact and not problem.model.top
    explanation.exact = (is_sum or reference is None) and gap.is_rounding
    explanation.output_gap = gap.size
    explanation.background_rows = len(reference or ())
    return explanation


def explain_all(
    problem: Problem, players: Players, background: Table | None
) -> tuple[Floats, Floats, OutputGap]:
    rows, outputs = problem.rows, len(problem.model.outputs)
    values, base = _allocate_values(rows, len(players), outputs), np.empty((len(rows), outputs))
    explainer = Explainer(problem, players, background)
    largest = explainer.largest_block()
    first = largest if problem.compiled.exact else _FIRST_BLACK_BOX_ROWS
    with BatchScheduler("Explaining", len(rows), first, largest, NO_DEADLINE) as scheduler:
        for span in scheduler.up_to(len(rows)):
            found = explainer.explain(RowBlock(rows.take(span)), np.arange(span.start, span.stop))
            values[span], base[span] = found.values, found.base
    return values, base, explainer.output_gap


def _allocate_values(rows: Table, players: int, outputs: int) -> Floats:
    """Check the size first: Linux overcommits memory, so the allocation alone would succeed."""
    count = len(rows) * players * outputs
    with suppress(MemoryError):
        if count <= max(MOST_VALUES, _MOST_VALUES_PER_CELL * rows.data.size):
            return np.empty((len(rows), players, outputs), order="F")  # as the kernels write it
    raise LimitError(
        f"The values of {len(rows):,} rows, {players:,} features and {outputs:,} outputs would "
        f"take {8 * count / 2**30:,.1f} GiB, as they are dense. Explain fewer rows at a time, "
        "or call analyze, which keeps only their means."
    )
