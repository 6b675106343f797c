"""Permutation importance: how much worse the model scores when a player is shuffled."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from mlflow_shapalign.data import Floats, Indices, Table, blocks
from mlflow_shapalign.importance.checked import BLOCK_CELLS, Block, CheckedModel
from mlflow_shapalign.importance.metrics import Metric, RowLoss, responses
from mlflow_shapalign.importance.pace import Pace, halfway_to
from mlflow_shapalign.importance.players import Players
from mlflow_shapalign.importance.shuffles import Outputs, outputs_task, windows
from mlflow_shapalign.importance.tally import Bootstrap, Tally
from mlflow_shapalign.importance.workers import run_all
from mlflow_shapalign.models.labels import Labels
from mlflow_shapalign.models.model import Model
from mlflow_shapalign.settings import Settings

_TASK_ROWS = 256
_KEPT_CELLS = 2**26  # a scorer needs all outputs at once


@dataclass(frozen=True)
class HoldOut:
    """The rows that have weight, in a seeded order. A row's position is its place in it."""

    given: Table  # with all the user's columns
    rows: Table
    labels: Labels | None
    order: Indices
    bootstrap: Bootstrap

    @classmethod
    def of(cls, given: Table, rows: Table, labels: Labels | None, random_state: int) -> "HoldOut":
        order = np.random.default_rng(random_state).permutation(len(rows))
        if labels is not None:
            order = order[labels.weights[order] > 0]
        return cls(given, rows, labels, order, Bootstrap(len(order), len(rows.names), random_state))

    @cached_property
    def weights(self) -> Floats:
        return np.ones(len(self.rows)) if self.labels is None else self.labels.weights

    def labelled_positions(self) -> Indices:
        if self.labels is None:
            return np.empty(0, int)
        return np.flatnonzero(~np.isnan(self.labels.values).any(axis=1)[self.order])


@dataclass(frozen=True)
class Permuted:
    tallies: list[Tally]  # one per set of players
    scored: Indices  # the rows that were scored
    outputs: Floats  # the model's, for those rows
    cut_short: bool


@dataclass(frozen=True)
class _Shuffled:
    own: Indices  # positions
    donors: Indices
    results: list[tuple[Floats, Floats]]  # per set of players: the outputs, and what `finish` gave


def permute(
    checked: CheckedModel,
    hold_out: HoldOut,
    player_sets: Sequence[Players],
    metric: Metric,
    settings: Settings,
    deadline: float,
) -> Permuted:
    """Shuffle every player of each set, over the labelled rows that limits and time allow."""
    labels, order, bootstrap = hold_out.labels, hold_out.order, hold_out.bootstrap
    assert labels is not None
    positions = hold_out.labelled_positions()[: settings.row_limit]
    if metric.row_loss is None:
        return _permute_for_scorer(
            checked, hold_out, positions, player_sets, metric, settings, deadline
        )

    def finish(task: Callable[[], Outputs], own: Indices) -> Callable[[], tuple[Floats, Floats]]:
        return partial(
            _loss_changes, task, checked.model, metric.row_loss, labels.values[order[own]]
        )

    # A row is in the result twice, as the row scored and as a donor. Both are sampling noise.
    tallies = [Tally(bootstrap, len(players), roles=2) for players in player_sets]
    outputs = []
    for block in _shuffle(checked, hold_out, positions, player_sets, settings, deadline, finish):
        ends = np.stack(np.broadcast_arrays(block.own[:, None], block.donors)).reshape(2, -1)
        weights = np.repeat(labels.weights[order[block.own]], settings.n_repeats)
        for tally, (_, changes) in zip(tallies, block.results, strict=True):
            tally.add(
                len(block.own), *bootstrap.deal(ends, changes.reshape(len(weights), -1), weights)
            )
        outputs.append(block.results[0][0])
    done = tallies[0].rows
    return Permuted(
        tallies, order[positions[:done]], np.concatenate(outputs), done < len(positions)
    )


def _loss_changes(
    task: Callable[[], Outputs], model: Model, loss: RowLoss, y: Floats
) -> tuple[Floats, Floats]:
    plain, shuffled = task()
    changes = loss(responses(model, shuffled), y[:, None, None])
    changes -= loss(responses(model, plain), y)[:, None, None]
    return plain, changes


def _permute_for_scorer(
    checked: CheckedModel,
    hold_out: HoldOut,
    positions: Indices,
    player_sets: Sequence[Players],
    metric: Metric,
    settings: Settings,
    deadline: float,
) -> Permuted:
    from mlflow_shapalign.importance.scorers import bind_scorer, tally_scores

    labels, bootstrap = hold_out.labels, hold_out.bootstrap
    assert labels is not None
    positions = positions[: max(2, _KEPT_CELLS // _cells_per_row(checked, player_sets, settings))]
    found = list(
        _shuffle(
            checked,
            hold_out,
            positions,
            player_sets,
            settings,
            halfway_to(deadline),
            lambda task, _: task,
        )
    )
    own, donors = np.concatenate([b.own for b in found]), np.concatenate([b.donors for b in found])
    # The scorer sees the rows in the user's order, which query groups rely on.
    back = np.argsort(hold_out.order[own])
    rows = hold_out.order[own[back]]
    score = bind_scorer(
        metric,
        checked.model,
        hold_out.given.take(rows).data,
        labels.values[rows],
        labels.weights[rows],
    )
    buckets = (own[back] % bootstrap.buckets, donors[back] % bootstrap.buckets)
    tallies = []
    for number in range(len(player_sets)):
        plain, shuffled = (
            np.concatenate(parts)[back]
            for parts in zip(*(b.results[number] for b in found), strict=True)
        )
        own_deadline = deadline if number == len(player_sets) - 1 else halfway_to(deadline)
        tallies.append(tally_scores(score, plain, shuffled, *buckets, bootstrap, own_deadline))
    forward = np.argsort(back)
    return Permuted(tallies, rows[forward], plain[forward], len(own) < len(positions))


def _shuffle(
    checked: CheckedModel,
    hold_out: HoldOut,
    positions: Indices,
    player_sets: Sequence[Players],
    settings: Settings,
    deadline: float,
    finish: Callable[[Callable[[], Outputs], Indices], Callable[[], Any]],
) -> Iterator[_Shuffled]:
    cells = _cells_per_row(checked, player_sets, settings)
    task_rows = min(_TASK_ROWS, 4 * BLOCK_CELLS // (cells * len(checked.members)))
    first = checked.first_block(settings.time_limit) if checked.exact else 2
    with Pace("Shuffling", len(positions), first, 4 * BLOCK_CELLS // cells, deadline) as pace:
        for window in windows(
            len(positions), len(hold_out.rows.names), settings.n_repeats, settings.random_state
        ):
            pooled = positions[window.span]
            pool = Block(hold_out.rows.take(hold_out.order[pooled]))
            for block in pace.up_to(window.span.stop):
                own = np.arange(block.start, block.stop) - window.span.start
                parts = [
                    own[part]
                    for part in blocks(len(own), task_rows if checked.exact else 4 * task_rows)
                ]
                tasks = [
                    finish(
                        outputs_task(checked, players, pool, part, window.donors[part]),
                        pooled[part],
                    )
                    for players in player_sets
                    for part in parts
                ]
                done = run_all(tasks, settings.n_jobs, thread_safe=checked.exact)
                results = [
                    tuple(map(np.concatenate, zip(*done[some], strict=True)))
                    for some in blocks(len(done), len(parts))
                ]
                yield _Shuffled(pooled[own], pooled[window.donors[own]], results)
            if pace.done < window.span.stop:
                return


def _cells_per_row(
    checked: CheckedModel, player_sets: Sequence[Players], settings: Settings
) -> int:
    return sum(map(len, player_sets)) * settings.n_repeats * len(checked.model.outputs)
