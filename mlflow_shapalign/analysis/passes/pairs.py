"""The strongest pairs of features, from exact interventional interactions on a sample of rows."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

from mlflow_shapalign import deadlines
from mlflow_shapalign.analysis.accumulators.background_noise import moved_by_background
from mlflow_shapalign.analysis.passes.budget import deadline
from mlflow_shapalign.data import Floats, Indices, Table, blocks
from mlflow_shapalign.data.numeric import as_numbers
from mlflow_shapalign.importance.batching import SLACK
from mlflow_shapalign.importance.compiled import RowBlock
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.importance.resampling import interval
from mlflow_shapalign.importance.running_mean import RunningMean
from mlflow_shapalign.importance.shapley.pairs import PairExplainer, why_no_interactions
from mlflow_shapalign.results.analysis import INTERACTION_COLUMNS

_PAIRS_KEPT = 20
_MOST_FEATURES = 128  # whose pairs are measured
_MOST_CELLS = 2**17  # pairs times outputs; fewer features are paired if there are many outputs
_FEWEST_ROWS, _MOST_ROWS = 16, 1000
# Work is counted per row, in pairs of features on a path. A cheap model gets as many rows as fit
# in `_WORK`. A costly one gets a share of the explained rows, and so a like share of their time.
_WORK = 1e8
_WORK_PER_CELL = 32  # of averaging one pair's values
_SHARE_OF_ROWS, _COSTLY_ROWS = 1 / 16, (32, 128)
_MARGIN = 0.6  # of the time left, as the background grows with the rows
_ROUNDING = 1e-6  # of the sum of all importances; libraries round their leaves to float32


@dataclass(frozen=True)
class PairPass:
    rows: int = 0  # 0 where no pairs were looked for
    strongest: pd.DataFrame = field(
        default_factory=lambda: pd.DataFrame(columns=INTERACTION_COLUMNS)
    )


def pair_pass(problem: Problem, background: Table, explained: int, values: Floats) -> PairPass:
    """`values` are the first rows' interventional SHAP values: (rows, features, outputs)."""
    if why_no_interactions(problem.compiled):
        return PairPass()
    until = deadline(problem) + SLACK
    with problem.stopwatch.timing("interactions"), deadlines.optional("no interactions", until):
        deadlines.check()
        wanted = _rows_to_pair(problem, explained)
        explain = partial(_pair_sizes, problem, background, _candidates(problem, values))
        seconds = _MARGIN * deadlines.seconds_left()
        rows = int(deadlines.affordable(explain, _FEWEST_ROWS, wanted, seconds))
        if rows < min(wanted, _FEWEST_ROWS):
            raise deadlines.OutOfTime
        explainer, background_rows, sizes = explain(rows)
        if rows < wanted:
            deadlines.note_cut("fewer rows for interactions")
        chosen = problem.resampling.order[:rows]
        strength = np.average(sizes, axis=1, weights=problem.weights[chosen])
        kept = np.argsort(-strength, kind="stable")[:_PAIRS_KEPT]
        kept = kept[strength[kept] > _ROUNDING * np.abs(values).mean(axis=(0, 2)).sum()]
        low, high = _interval(problem, sizes[kept].T, background_rows)
        names = np.array(problem.features.names, object)
        a, b = names[explainer.first[kept]], names[explainer.second[kept]]
        columns = zip(INTERACTION_COLUMNS, (a, b, strength[kept], low, high), strict=True)
        return PairPass(rows, pd.DataFrame(dict(columns)))
    return PairPass()


def _pair_sizes(
    problem: Problem, background: Table, candidates: Indices, rows: int
) -> tuple[PairExplainer, int, Floats]:
    """The explainer, its background's size, and the first rows' |interactions|: (pairs, rows)."""
    if problem.background is None:
        background = background.take(slice(rows))  # it is in random order already
    else:
        rng = np.random.default_rng([problem.settings.random_state, 2])
        background = background.sample(rows, rng)
    explainer = PairExplainer(problem, problem.features, candidates, background)
    chosen = problem.resampling.order[:rows]
    sizes = [
        np.abs(explainer.explain(RowBlock(problem.rows.take(chosen[span])))).mean(axis=0)
        for span in blocks(rows, explainer.largest_block())
    ]
    return explainer, len(background), np.hstack(sizes)


def _interval(problem: Problem, sizes: Floats, background_rows: int) -> Floats:
    """The 95% interval of the means of (rows, pairs), for the noise of rows and background."""
    positions, resampling = np.arange(len(sizes)), problem.resampling
    mean = RunningMean(resampling, sizes.shape[1])
    mean.add_rows(positions, sizes, problem.weights[resampling.order[positions]])
    # Swapping the explained row and the background row leaves an interaction as it is. So a row is
    # taken to move the mean as much from the background as it does when it is explained.
    noise = moved_by_background(problem, background_rows, sizes)
    return interval(mean.replicates() + noise).clip(min=0)


def _rows_to_pair(problem: Problem, explained: int) -> int:
    """How many rows to use, against a background of as many."""
    wanted = max(_WORK / _work_per_row(problem), np.clip(_SHARE_OF_ROWS * explained, *_COSTLY_ROWS))
    return int(min(wanted, explained, _MOST_ROWS))


def _work_per_row(problem: Problem) -> float:
    features = min(_most_features(problem), len(problem.compiled.used_features))
    work = _WORK_PER_CELL * len(problem.model.outputs) * (1 + features**2 / 2)
    for member in filter(None, problem.compiled.compiled_trees):
        slots = member.path_slots(problem.features.of_feature)["slots"]
        # The outputs of one leaf share the patterns, which are about three quarters of the work.
        work += np.square(slots, dtype="f8").sum() * (3 + member.packed.value.shape[1]) / 4
    return work


def _most_features(problem: Problem) -> int:
    return int(np.clip(np.sqrt(2 * _MOST_CELLS / len(problem.model.outputs)), 2, _MOST_FEATURES))


def _candidates(problem: Problem, values: Floats) -> Indices:
    """The features that the trees use; of too many, those that act least on their own.

    A feature without interactions has about the same SHAP value in rows where its own value is
    about the same. So the steps between such rows measure interactions, not its main effect.
    """
    used, most = problem.features.holding(problem.compiled.used_features), _most_features(problem)
    if len(used) <= most:
        return used
    names = np.array(problem.features.names, object)[used]
    rows = problem.rows.take(problem.resampling.order[: len(values)]).select(list(names))
    by_own_value = np.argsort(as_numbers(rows.frame())[0], axis=0, kind="stable")
    steps = np.abs(np.diff(values[by_own_value, used], axis=0)).sum(axis=(0, 2))
    return np.sort(used[np.argsort(-steps, kind="stable")[:most]])
