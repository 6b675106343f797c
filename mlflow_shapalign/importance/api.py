"""`explain` and `permutation_importance`."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from mlflow_shapalign.data import Floats, Table
from mlflow_shapalign.errors import DataError, LimitError, SettingsError, suggestion
from mlflow_shapalign.importance.checked import Block, CheckedModel
from mlflow_shapalign.importance.hold_out import HoldOut
from mlflow_shapalign.importance.metrics import choose_metric
from mlflow_shapalign.importance.pace import NO_DEADLINE, Pace
from mlflow_shapalign.importance.permutation import Permutation
from mlflow_shapalign.importance.players import Groups, Players, check_columns
from mlflow_shapalign.importance.shapley import Game, choose_background, has_path_dependent
from mlflow_shapalign.importance.tally import interval
from mlflow_shapalign.models.reading import read_model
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
    reading = read_model(model, X, background=background if interventional else None)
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


def permutation_importance(
    model: Any,
    X: Any,
    y: Any,
    *,
    metric: str | Callable[..., float] | None = None,
    n_repeats: int = 10,
    groups: Groups | None = None,
    sample_weight: Any = None,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """How much the score falls when a feature or group is shuffled, with a 95% interval.

    The default metric is log loss for classifiers and squared error for regressors. The interval
    (`low`, `high`) comes from resampling rows. Rows without a label are left out.

    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = RandomForestRegressor(30, random_state=0).fit(X[:300], y[:300])
    >>> sorted(permutation_importance(model, X[300:], y[300:])["importance"].nlargest(2).index)
    ['bmi', 's5']
    """
    settings = Settings.of(
        metric=metric, n_repeats=n_repeats, groups=groups, random_state=random_state,
        n_jobs=n_jobs, max_rows=None, time_limit=None,
    )  # fmt: skip
    reading = read_model(model, X, y, sample_weight=sample_weight)
    hold_out = HoldOut.of(Table.of(X), reading.rows, reading.labels, random_state)
    if reading.labels is None or len(hold_out.labelled_positions()) < 2:
        raise DataError("Permutation importance needs at least two rows with a label in y.")
    check_columns(hold_out.given, reading.rows, settings)
    players = Players.of(reading.rows.names, settings.groups)
    chosen = choose_metric(reading.model, reading.labels, settings.metric)
    checked = CheckedModel.of(reading.model, reading.rows)
    permutation = Permutation(checked, hold_out, reading.labels, [players], settings)
    permuted = permutation.score(chosen, NO_DEADLINE)
    (tally,) = permuted.tallies
    low, high = interval(tally.replicates())
    table = pd.DataFrame(
        {"importance": tally.mean, "low": low, "high": high},
        index=pd.Index(players.names, name="group" if groups else "feature"),
    )
    table.attrs = {"metric": chosen.name, "rows_scored": len(permuted.scored)}
    return table
