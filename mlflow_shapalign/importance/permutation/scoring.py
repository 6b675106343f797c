"""Permutation importance: how much worse the model scores when a player is shuffled."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mlflow_shapalign.data import Floats, Indices, blocks
from mlflow_shapalign.importance.batching import Pace, halfway_to
from mlflow_shapalign.importance.compiled import BLOCK_CELLS, Block, CheckedModel
from mlflow_shapalign.importance.permutation.metrics import Metric, RowLoss, responses
from mlflow_shapalign.importance.permutation.shuffles import Outputs, outputs_task, windows
from mlflow_shapalign.importance.players import Players
from mlflow_shapalign.importance.prepare import HoldOut
from mlflow_shapalign.importance.resampling import Tally
from mlflow_shapalign.importance.workers import run_all
from mlflow_shapalign.models.inputs.labels import Labels
from mlflow_shapalign.models.model import Model
from mlflow_shapalign.settings import Settings

_TASK_ROWS = 256
_KEPT_CELLS = 2**25  # a scorer needs all outputs at once


@dataclass(frozen=True)
class Permuted:
    tallies: list[Tally]  # one per set of players
    scored: Indices  # the rows that were scored, in random order
    outputs: Floats  # the model's, for those rows
    cut_short: bool


class _Shuffled(NamedTuple):
    own: Indices  # positions of the rows
    donors: Indices
    plain: Floats  # outputs
    # Per set of players: the shuffled outputs or, given a loss, its change under them.
    found: list[Floats]


@dataclass(frozen=True)
class Permutation:
    """Shuffles every player of each set, over the labelled rows that limits and time allow."""

    checked: CheckedModel
    hold_out: HoldOut
    labels: Labels
    player_sets: Sequence[Players]
    settings: Settings

    def score(self, metric: Metric, deadline: float) -> Permuted:
        # Shuffling a player that no tree splits on changes nothing, and wide tables have many.
        sets, read = self.player_sets, self.checked.read_features
        moving = [players.holding(read) for players in sets]
        narrow = replace(self, player_sets=list(map(Players.only, sets, moving)))
        found = narrow._score(metric, deadline)
        return replace(found, tallies=list(map(Tally.among, found.tallies, moving, map(len, sets))))

    def _score(self, metric: Metric, deadline: float) -> Permuted:
        positions = self.hold_out.labelled_positions()[: self.settings.row_limit]
        if metric.row_loss:
            return self._row_by_row(metric.row_loss, positions, deadline)
        return self._with_scorer(metric, positions[: max(2, _KEPT_CELLS // self._cells)], deadline)

    @property
    def _cells(self) -> int:
        """Shuffled outputs per row."""
        players = sum(map(len, self.player_sets))
        return players * self.settings.n_repeats * len(self.checked.model.outputs)

    def _row_by_row(self, loss: RowLoss, positions: Indices, deadline: float) -> Permuted:
        order, bootstrap = self.hold_out.order, self.hold_out.bootstrap
        # A row is in the result twice, as the row scored and as a donor. Both are sampling noise.
        tallies = [Tally(bootstrap, len(players), roles=2) for players in self.player_sets]
        outputs = []
        for own, donors, plain, found in self._shuffle(positions, deadline, loss):
            ends = np.stack(np.broadcast_arrays(own[:, None], donors)).reshape(2, -1)
            weights = np.repeat(self.labels.weights[order[own]], self.settings.n_repeats)
            for tally, changes in zip(tallies, found, strict=True):
                tally.add(len(own), ends, changes.reshape(len(weights), -1), weights)
            outputs.append(plain)
        scored = order[positions[: tallies[0].rows]]
        return Permuted(tallies, scored, np.concatenate(outputs), len(scored) < len(positions))

    def _with_scorer(self, metric: Metric, positions: Indices, deadline: float) -> Permuted:
        from mlflow_shapalign.importance.permutation.scorers import bind_scorer, tally_scores

        *parts, found = zip(*self._shuffle(positions, halfway_to(deadline), None), strict=True)
        own, donors, plain = map(np.concatenate, parts)
        scored, bootstrap = self.hold_out.order[own], self.hold_out.bootstrap
        # The scorer sees the rows in the user's order, which query groups rely on.
        back = np.argsort(scored)
        rows = scored[back]
        X, y = self.hold_out.given.take(rows).data, self.labels.values[rows]
        score = bind_scorer(metric, self.checked.model, X, y, self.labels.weights[rows])
        tallies = []
        for players, shuffled in zip(self.player_sets, zip(*found, strict=True), strict=True):
            until = deadline if players is self.player_sets[-1] else halfway_to(deadline)
            outputs = plain[back], np.concatenate(shuffled)[back]
            tallies.append(tally_scores(score, *outputs, own[back], donors[back], bootstrap, until))
        return Permuted(tallies, scored, plain, len(scored) < len(positions))

    def _shuffle(
        self, positions: Indices, deadline: float, loss: RowLoss | None
    ) -> Iterator[_Shuffled]:
        checked, settings, rows = self.checked, self.settings, self.hold_out.rows
        first = checked.first_block(settings.time_limit) if checked.exact else 2
        largest = 4 * BLOCK_CELLS // self._cells
        with Pace("Shuffling", len(positions), first, largest, deadline) as pace:
            for window in windows(
                len(positions), checked.width(rows), settings.n_repeats, settings.random_state
            ):
                pooled = positions[window.span]
                pool = Block(rows.take(self.hold_out.order[pooled]))
                y = self.labels.values[self.hold_out.order[pooled]]
                for block in pace.up_to(window.span.stop):
                    own = np.arange(block.start, block.stop) - window.span.start
                    plain, found = self._run(pool, y, own, window.donors, loss)
                    yield _Shuffled(pooled[own], pooled[window.donors[own]], plain, found)
                if pace.done < window.span.stop:
                    return

    def _run(
        self, pool: Block, y: Floats, own: Indices, donors: Indices, loss: RowLoss | None
    ) -> tuple[Floats, list[Floats]]:
        checked = self.checked
        size = 4 * BLOCK_CELLS // (self._cells * len(checked.members))
        parts = [
            own[part] for part in blocks(len(own), min(size, _TASK_ROWS) if checked.exact else size)
        ]
        tasks = []
        for players in self.player_sets:
            for part in parts:
                task = outputs_task(checked, players, pool, part, donors[part])
                tasks.append(
                    partial(_loss_changes, task, checked.model, loss, y[part]) if loss else task
                )
        plain, found = zip(
            *run_all(tasks, self.settings.n_jobs, thread_safe=checked.exact), strict=True
        )
        by_set = [np.concatenate(found[some]) for some in blocks(len(found), len(parts))]
        return np.concatenate(plain[: len(parts)]), by_set


def _loss_changes(task: Callable[[], Outputs], model: Model, loss: RowLoss, y: Floats) -> Outputs:
    plain, shuffled = task()
    changes = loss(responses(model, shuffled), y[:, None, None])
    changes -= loss(responses(model, plain), y)[:, None, None]
    return plain, changes
