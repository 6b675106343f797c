"""`explain` and `permutation_importance`."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from mlflow_shapalign.data import Dataset, Floats, Table
from mlflow_shapalign.errors import LimitError, SettingsError, suggestion
from mlflow_shapalign.importance.batching import NO_DEADLINE, Pace
from mlflow_shapalign.importance.compiled import Block, CheckedModel
from mlflow_shapalign.importance.players import Groups, Players, check_columns
from mlflow_shapalign.importance.shapley.explainer import (
    Game,
    choose_background,
    has_path_dependent,
)
from mlflow_shapalign.models.read import read_model
from mlflow_shapalign.settings import Settings

if TYPE_CHECKING:
    import shap

_PERTURBATIONS = ("interventional", "tree_path_dependent")
_MOST_VALUES = 2**28  # 2 GiB
_GROWTH = 10  # more are allowed up to this many per number in X, whose size shows there is room


def explain(
    model: Any,
    X: Any,
    *,
    perturbation: str = "interventional",
    background: Any = None,
    groups: Groups | None = None,
    fixed: Sequence[str] = (),
    n_jobs: int | None = None,
) -> "shap.Explanation":
    """Shapley values of every row of X: exact for trees, estimated for any other model.

    All of `background` is used; one row gives baseline Shapley values. Without it, rows of X serve.
    With `groups`, the groups are the players. `fixed` features keep the row's own value and are no
    players. The result also has `scale`, `exact`, `notes`, `background_rows` and `output_gap`.

    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = RandomForestRegressor(10, random_state=0).fit(X, y)
    >>> explain(model, X[:5], background=X, groups={"lipids": ["s1", "s2", "s3"]}).shape
    (5, 8)
    """
    import shap

    if perturbation not in _PERTURBATIONS:
        raise SettingsError(
            f"perturbation must be 'interventional' or 'tree_path_dependent', not {perturbation!r}."
            f"{suggestion(str(perturbation), _PERTURBATIONS)}"
        )
    settings = Settings.of(groups=groups, fixed=fixed, n_jobs=n_jobs)
    interventional = perturbation == "interventional"
    reading = read_model(model, Dataset.of(X, background=background if interventional else None))
    rows, reference = reading.rows, reading.background
    check_columns(Table.of(X), rows, settings)
    players = Players.of(rows.names, settings.groups, settings.fixed)
    values = _room_for_values(rows, len(players), len(reading.model.outputs))
    checked = CheckedModel.of(reading.model, rows, reference)
    if interventional and reference is None:
        reference = choose_background(
            checked, rows, settings.model_copy(update={"time_limit": None})
        )
    if not interventional and not has_path_dependent(checked, players):
        raise SettingsError(
            f"Path-dependent values need trees, and {checked.model.kind} is a black box here "
            f"({'; '.join(checked.notes)}). Use perturbation='interventional'."
        )

    game = Game(checked, players, reference, n_jobs)
    outputs = checked.model.outputs
    base = np.empty((len(rows), len(outputs)))
    largest = game.largest_block(rows)
    with Pace(
        "Explaining", len(rows), largest if checked.exact else 8, largest, NO_DEADLINE
    ) as pace:
        for block in pace.up_to(len(rows)):
            found = game.play(Block(rows.take(block)), np.arange(block.start, block.stop))
            values[block], base[block] = found.values, found.base
            if block.start == 0:
                gap = found.gap_to(checked.model, rows)

    single = len(outputs) == 1
    explanation = shap.Explanation(
        values[..., 0] if single else values,
        base[:, 0] if single else base,
        data=_shown_values(rows, players),
        feature_names=players.names,
        output_names=None if single else list(outputs),
    )
    explanation.scale, explanation.notes = checked.model.scale, checked.notes
    explanation.exact, explanation.output_gap = checked.exact or not interventional, gap
    explanation.background_rows = len(reference or ())
    return explanation


def _room_for_values(rows: Table, players: int, outputs: int) -> Floats:
    """Refuse at once what would exhaust memory later: the system lends more than it has."""
    count = len(rows) * players * outputs
    with suppress(MemoryError):
        if count <= max(_MOST_VALUES, _GROWTH * rows.data.size):
            return np.empty((len(rows), players, outputs), order="F")  # as the kernels write it
    raise LimitError(
        f"The values of {len(rows):,} rows, {players:,} features and {outputs:,} outputs would "
        f"take {8 * count / 2**30:,.1f} GiB, as they are dense. Explain fewer rows at a time, "
        "or call analyze, which keeps only their means."
    )


def _shown_values(rows: Table, players: Players) -> Any:
    """What shap's plots show beside each value: the feature's own, and NaN for a group."""
    if len(players) == len(rows.names):
        return rows.data.to_numpy(copy=True) if rows.is_frame else rows.data.copy()
    firsts = rows.select([members[0] for members in players.members.values()])
    is_group = np.array([len(members) > 1 for members in players.members.values()])
    if rows.is_sparse:
        blanks = sparse.csr_matrix(np.where(is_group, np.nan, 0))
        return firsts.data + blanks[np.zeros(len(rows), int)]
    frame = firsts.frame().copy()
    for name in compress(firsts.names, is_group):
        frame[name] = np.nan
    return frame.to_numpy()
