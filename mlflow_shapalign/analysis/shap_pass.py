"""Both SHAP settings over a growing sample. Each row is explained once."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from mlflow_shapalign.analysis.agreement import Estimate, Evidence
from mlflow_shapalign.analysis.sample_size import sizes_up_to
from mlflow_shapalign.analysis.study import Study
from mlflow_shapalign.data import Floats, Table
from mlflow_shapalign.importance.batching import Pace
from mlflow_shapalign.importance.compiled import BLOCK_CELLS, Block
from mlflow_shapalign.importance.permutation.scoring import Permuted
from mlflow_shapalign.importance.players import Players
from mlflow_shapalign.importance.resampling import Tally
from mlflow_shapalign.importance.shapley.explainer import Game, has_path_dependent
from mlflow_shapalign.results.names import StopReason

# Stopping is first considered in this range: late for a cheap model, as blocks have a fixed cost.
_FIRST_STOP = (100, 2000)
_KEPT_ROWS = 2000  # for the beeswarm


class Survey:
    def __init__(self, study: Study, permuted: Permuted | None) -> None:
        self.study, self.permuted = study, permuted
        checked, settings, bootstrap = study.checked, study.settings, study.hold_out.bootstrap

        def game(players: Players, background: Table | None) -> Game:
            return Game(checked, players, background, settings.n_jobs, settings.random_state)

        self._games = {"interventional": game(study.features, study.background)}
        if has_path_dependent(checked, study.features):
            self._games["tree_path_dependent"] = game(study.features, None)
        self._group_game = game(study.groups, study.background) if study.grouped else None
        self._by_feature = {name: Tally(bootstrap, len(study.features)) for name in self._games}
        self._by_group = {
            name: Tally(bootstrap, len(study.groups)) for name in [*self._games, "group_shapley"]
        }
        shape = (len(study.features), len(checked.model.outputs))
        self._by_output = {name: np.zeros(shape) for name in self._games}
        self._kept: dict[str, list[Floats]] = defaultdict(list)
        self._rows_to_keep = max(1, min(_KEPT_ROWS, 2 * BLOCK_CELLS // (shape[0] * shape[1])))
        self.explained, self.output_gap = 0, 0.0
        self.stopped: StopReason = "stable"

    def grow(self) -> Iterator[bool]:
        """Explain more rows, pausing at each size that could be the last. False: it is the last."""
        checked, settings, hold_out = self.study.checked, self.study.settings, self.study.hold_out
        available = len(hold_out.order)
        wanted = settings.sample_sizes[-1] if settings.sample_sizes else available
        last = min(available, wanted, settings.row_limit or available)
        sizes = [] if settings.sample_sizes else sizes_up_to(last, None)
        first = checked.first_block(settings.time_limit) if checked.exact else 1
        first_stop = np.clip(first, *_FIRST_STOP)
        largest = min(game.largest_block(hold_out.rows) for game in self._games.values())
        deadline = self.study.deadline(1)
        with Pace("Explaining", last, first, largest, deadline) as pace:
            for stop in [*(size for size in sizes if first_stop <= size <= last / 2), last]:
                for block in pace.up_to(stop):
                    self._explain(block)
                if self.explained < stop or stop == last:
                    break
                yield True
        if self.explained < last:
            self.stopped = "time_limit"
        else:
            self.stopped = "all_rows" if last == available else "max_rows"
        yield False

    def feature_evidence(self) -> Evidence:
        return self._evidence(self.study.features, self._by_feature, 0)

    def group_evidence(self) -> Evidence:
        return self._evidence(self.study.groups, self._by_group, -1)

    def mean_by_output(self) -> dict[str, Floats]:
        """Each setting's mean |SHAP|, as (features, outputs)."""
        hold_out = self.study.hold_out
        weight = hold_out.weights[hold_out.order[: self.explained]].sum()
        return {name: sums / weight for name, sums in self._by_output.items()}

    def kept_values(self, perturbation: str) -> Floats:
        """(rows, features, outputs) of the first rows explained, or of all if they are logged."""
        return np.concatenate(self._kept[perturbation])

    def _evidence(self, players: Players, tallies: dict[str, Tally], player_set: int) -> Evidence:
        if self.permuted:
            tallies = tallies | {"permutation": self.permuted.tallies[player_set]}
        estimates = {name: Estimate(tally) for name, tally in tallies.items()}
        return Evidence(players.names, estimates, self.study.settings.top_k)

    def _explain(self, block: slice) -> None:
        study, hold_out = self.study, self.study.hold_out
        positions, chosen = np.arange(block.start, block.stop), hold_out.order[block]
        rows, weights = Block(hold_out.rows.take(chosen)), hold_out.weights[chosen]

        def count(tally: Tally, sizes: Floats) -> None:
            tally.add(len(rows), positions[None], sizes.mean(axis=2), weights)

        for name, game in self._games.items():
            with study.stopwatch.timing(name):
                found = game.play(rows, positions)
            sizes = np.abs(found.values)
            count(self._by_feature[name], sizes)
            count(self._by_group[name], np.abs(study.groups.add_up(found.values)))
            self._by_output[name] += np.einsum("r,rfo->fo", weights, sizes)
            if name == "interventional" and not self._group_game:
                count(self._by_group["group_shapley"], sizes)
            if study.settings.log_shap_values:
                self._kept[name].append(found.values)
            elif block.start < self._rows_to_keep:
                self._kept[name].append(found.values[: self._rows_to_keep - block.start].copy())
            if block.start == 0:
                self.output_gap = max(
                    self.output_gap, found.gap_to(study.checked.model, rows.table)
                )
        if self._group_game:
            with study.stopwatch.timing("groups"):
                values = self._group_game.play(rows, positions).values
            count(self._by_group["group_shapley"], np.abs(values))
        self.explained = block.stop
