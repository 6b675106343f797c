"""How much worse the model scores when a player is shuffled."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from mlflow_shapalign.data import Floats, Indices, Table, blocks
from mlflow_shapalign.importance.batching import BLOCK_CELLS, FIRST_ROWS, BatchScheduler, halfway_to
from mlflow_shapalign.importance.compiled import CompiledModel, RowBlock
from mlflow_shapalign.importance.output_gap import output_gap
from mlflow_shapalign.importance.permutation.metrics import (
    Metric,
    RowLoss,
    model_to_score,
    responses,
)
from mlflow_shapalign.importance.permutation.predictions import with_offsets
from mlflow_shapalign.importance.permutation.shuffles import Donors, Outputs, outputs_task
from mlflow_shapalign.importance.players import Players
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.importance.running_mean import RunningMean
from mlflow_shapalign.importance.workers import run_all
from mlflow_shapalign.models.model import Model

_TASK_ROWS = 256
_WINDOW_ROWS = (512, 8192)  # fewer for wide rows
_MATCHED_WINDOW_ROWS = 2048  # where each player has its own donors
_MOST_SCORER_CELLS = 2**25  # a scorer needs the outputs of all shuffles at once

# Takes a window's rows of X and their random donors, and gives the donors to use in their place.
Matcher = Callable[[Indices, Indices], Donors]


@dataclass(frozen=True)
class PermutationResult:
    importances: list[RunningMean]  # one per set of players
    positions: Indices  # of the rows that were scored, in `Resampling.order`
    cut_short: bool


class _ShuffledBlock(NamedTuple):
    positions: Indices
    donors: Indices  # the positions of `Donors.drawn`
    outputs: Floats  # without any shuffle
    # For each set of players: the shuffled outputs or, given a row loss, how much it rose.
    shuffled: list[Floats]


def score_shuffles(
    problem: Problem,
    player_sets: Sequence[Players],
    metric: Metric,
    deadline: float,
    matcher: Matcher | None = None,
) -> PermutationResult:
    """Shuffle each player of each set, over the labelled rows that `max_rows` and time allow."""
    # Shuffling a player that no tree splits on changes nothing, and wide tables have many.
    used = [players.holding(problem.compiled.used_features) for players in player_sets]
    shuffled_sets = list(map(Players.only, player_sets, used))
    shuffler = _Shuffler(problem, model_to_score(problem, metric), shuffled_sets, matcher)
    positions = problem.labelled_positions[: problem.settings.row_limit]
    if metric.row_loss:
        importances = _by_row_loss(shuffler, metric.row_loss, positions, deadline)
    else:
        most_cells = _MOST_SCORER_CELLS // (1 if problem.compiled.is_read else 2)
        positions = positions[: max(2, most_cells // shuffler.cells_per_row)]
        importances = _by_scorer(shuffler, metric, positions, deadline)
    importances = list(map(RunningMean.widened, importances, used, map(len, player_sets)))
    for importance in importances:
        importance.scale_noise = metric.scale_noise
    return PermutationResult(
        importances,
        positions[: importances[0].rows],
        cut_short=importances[0].rows < len(positions),
    )


def first_matched_window(problem: Problem) -> Indices:
    """The rows of X that `score_shuffles` gives to its matcher first."""
    positions = problem.labelled_positions[: problem.settings.row_limit]
    window = blocks(len(positions), _window_rows(problem, matched=True))[0]
    return problem.resampling.order[positions[window]]


def _window_rows(problem: Problem, matched: bool) -> int:
    rows = int(np.clip(4 * BLOCK_CELLS // problem.compiled.width, *_WINDOW_ROWS))
    return min(rows, _MATCHED_WINDOW_ROWS) if matched else rows


def _by_row_loss(
    shuffler: "_Shuffler", loss: RowLoss, positions: Indices, deadline: float
) -> list[RunningMean]:
    problem = shuffler.problem
    resampling, repeats = problem.resampling, problem.settings.n_repeats
    # The choice of donors is sampling noise too, so a rise counts for both of its rows.
    means = [RunningMean(resampling, len(p), rows_per_value=2) for p in shuffler.player_sets]
    for block in shuffler.blocks(positions, deadline, loss):
        own = block.positions.repeat(repeats)
        buckets, weights = resampling.bucket_of(own), problem.weights[resampling.order[own]]
        of_donors = resampling.bucket_of(block.donors.reshape(len(own), -1))
        for mean, rises in zip(means, block.shuffled, strict=True):
            values = rises.reshape(len(own), -1)
            mean.add_with_donors(len(block.positions), buckets, of_donors, values, weights)
    return means


def _by_scorer(
    shuffler: "_Shuffler", metric: Metric, positions: Indices, deadline: float
) -> list[RunningMean]:
    # Importing scikit-learn's scorers takes longer than most analyses.
    from mlflow_shapalign.importance.permutation.scorers import bind_scorer, score_drops

    problem, resampling = shuffler.problem, shuffler.problem.resampling
    *parts, shuffled = zip(*shuffler.blocks(positions, halfway_to(deadline), None), strict=True)
    scored, donors, outputs = map(np.concatenate, parts)
    # The scorer sees the rows in the user's order, which query groups rely on.
    as_given = np.argsort(resampling.order[scored])
    scored, donors = scored[as_given], donors[as_given]
    score = bind_scorer(metric, problem, resampling.order[scored])
    means = []
    for number, of_set in enumerate(zip(*shuffled, strict=True), 1):
        until = deadline if number == len(shuffler.player_sets) else halfway_to(deadline)
        both = outputs[as_given], np.concatenate(of_set)[as_given]
        means.append(score_drops(score, both, scored, donors, resampling, until))
    return means


@dataclass(frozen=True)
class _Shuffler:
    """Runs the model on shuffled rows, block by block."""

    problem: Problem
    compiled: CompiledModel
    player_sets: Sequence[Players]
    matcher: Matcher | None

    @property
    def cells_per_row(self) -> int:
        players = sum(map(len, self.player_sets))
        return players * self.problem.settings.n_repeats * len(self.problem.model.outputs)

    def blocks(
        self, positions: Indices, deadline: float, loss: RowLoss | None
    ) -> Iterator[_ShuffledBlock]:
        problem = self.problem
        compiled, settings, resampling = problem.compiled, problem.settings, problem.resampling
        first = 2 if compiled.calls_model else FIRST_ROWS
        largest = 4 * BLOCK_CELLS // self.cells_per_row
        window_rows = _window_rows(problem, matched=self.matcher is not None)
        windows = resampling.shuffle_windows(len(positions), window_rows, settings.n_repeats)
        with BatchScheduler("Shuffling", len(positions), first, largest, deadline) as scheduler:
            for window in windows:
                in_window = positions[window.span]
                rows = resampling.order[in_window]
                pool = RowBlock(problem.rows.take(rows))
                donors = (self.matcher or _as_drawn)(rows, window.donors)
                for span in scheduler.up_to(window.span.stop):
                    own = np.arange(span.start, span.stop) - window.span.start
                    for part, outputs, shuffled in self._run(pool, rows, own, donors.giving, loss):
                        drawn = in_window[donors.drawn[part]]
                        yield _ShuffledBlock(in_window[part], drawn, outputs, shuffled)
                if scheduler.done < window.span.stop:
                    return

    def _run(
        self, pool: RowBlock, rows: Indices, own: Indices, donors: Indices, loss: RowLoss | None
    ) -> Iterator[tuple[Indices, Floats, list[Floats]]]:
        """Spread the pool's rows `own` over the workers, and give each part with its results.

        The pool holds the `rows` of X.
        """
        compiled, model = self.compiled, self.problem.model
        labels, offsets = self.problem.labels, self.problem.offsets
        assert labels
        size = (
            4 * BLOCK_CELLS * len(model.outputs) // (self.cells_per_row * compiled.member_columns)
        )
        if compiled.is_read:
            size = min(size, _TASK_ROWS)
        parts = [own[span] for span in blocks(len(own), size)]
        tasks: list[Callable[[], Outputs]] = []
        for players in self.player_sets:
            for part in parts:
                task = outputs_task(compiled, players, pool, part, donors[part])
                if not tasks and not compiled.is_read:  # trees were checked on mixed rows already
                    task = partial(_checked, task, self.problem.compiled, pool.table.take(part))
                if offsets is not None:
                    task = partial(_add_offsets, task, model, offsets[rows[part]])
                if loss:
                    task = partial(_loss_rises, task, model, loss, labels.values[rows[part]])
                tasks.append(task)
        done = run_all(tasks, self.problem.settings.n_jobs, thread_safe=not compiled.calls_model)
        for number, part in enumerate(parts):
            of_sets = done[number :: len(parts)]
            yield part, of_sets[0][0], [shuffled for _, shuffled in of_sets]


def _as_drawn(rows: Indices, donors: Indices) -> Donors:
    return Donors(donors[..., None], donors[..., None])


def _checked(task: Callable[[], Outputs], compiled: CompiledModel, rows: Table) -> Outputs:
    outputs, shuffled = task()
    own = slice(len(compiled.model.outputs))
    output_gap(compiled, rows, outputs[:, own], shuffled[..., own])
    return outputs, shuffled


def _add_offsets(task: Callable[[], Outputs], model: Model, offsets: Floats) -> Outputs:
    outputs, shuffled = task()
    return with_offsets(model, outputs, offsets), with_offsets(model, shuffled, offsets)


def _loss_rises(task: Callable[[], Outputs], model: Model, loss: RowLoss, y: Floats) -> Outputs:
    outputs, shuffled = task()
    rises = loss(responses(model, shuffled), y[:, None, None])
    rises -= loss(responses(model, outputs), y)[:, None, None]
    return outputs, rises
