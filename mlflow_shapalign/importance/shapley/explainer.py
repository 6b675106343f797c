"""Shapley values of a whole model, member by member."""

from collections.abc import Callable
from functools import partial
from itertools import chain

import numpy as np

from mlflow_shapalign.data import Indices, Table, blocks
from mlflow_shapalign.importance.batching import BLOCK_CELLS
from mlflow_shapalign.importance.compiled import CompiledModel, RowBlock
from mlflow_shapalign.importance.output_gap import OutputGap, output_gap
from mlflow_shapalign.importance.players import Players
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.importance.shapley.attribution import Attribution
from mlflow_shapalign.importance.shapley.background import background_size
from mlflow_shapalign.importance.shapley.black_box import estimate, orders_per_row
from mlflow_shapalign.importance.shapley.trees import tree_explainers
from mlflow_shapalign.importance.workers import run_all
from mlflow_shapalign.models.model import Member

_BLOCK_ROWS = 4096
_FIRST_ROWS = 32


def has_path_dependent(compiled: CompiledModel, players: Players) -> bool:
    """Whether every member has trees, or its library's own values per feature can serve."""
    single = len(players) == len(players.of_feature)
    if compiled.model.top:
        return False
    return all(trees or (m.own_path_dependent and single) for m, trees in compiled.members)


class Explainer:
    """Shapley values for one set of players. Without a background they are path-dependent."""

    def __init__(self, problem: Problem, players: Players, background: Table | None) -> None:
        self._compiled, self._settings = problem.compiled, problem.settings
        if problem.model.top:
            self._compiled = self._compiled.as_black_box()
        self._players, self._background = players, background
        self._full_background = background_size(problem)
        # How far base value plus SHAP values are from the model's own output.
        self.output_gap = OutputGap()
        self._of_trees = tree_explainers(self._compiled, players, background)

    def largest_block(self) -> int:
        """The most rows that `explain` should get at once."""
        cells = len(self._players) * len(self._compiled.model.outputs)
        of_trees = list(filter(None, self._of_trees))
        parts = max(1, sum(len(explainer.parts) for explainer in of_trees))
        limits = [
            _BLOCK_ROWS,
            2 * BLOCK_CELLS // self._compiled.width,
            16 * BLOCK_CELLS // (cells * parts),
            *(explainer.largest_block for explainer in of_trees),
        ]
        return max(1, min(limits))

    def explain(self, rows: RowBlock, positions: Indices) -> Attribution:
        """Explain rows. Their positions seed a black box's estimates, whatever the block."""
        model, members = self._compiled.model, self._compiled.model.members
        tasks = [
            trees.tasks(rows) if trees else self._black_box_tasks(member, rows.table, positions)
            for member, trees in zip(members, self._of_trees, strict=True)
        ]
        flat = list(chain.from_iterable(tasks))
        results = iter(run_all(flat, self._settings.n_jobs, thread_safe=self._compiled.exact))
        terms, bases = [], []
        for trees, own_tasks in zip(self._of_trees, tasks, strict=True):
            parts = [next(results) for _ in own_tasks]
            values, base = (
                trees.add_up(parts, rows)
                if trees
                else map(np.concatenate, zip(*parts, strict=True))
            )
            terms.append(values)
            bases.append(base)
        found = Attribution(model.weighted_sum(terms), model.weighted_sum(bases))
        if positions[0] == 0 or not self._compiled.exact:
            total = found.base + found.values.sum(axis=1)
            # Each value is a move of the output, so they show its range even for a single row.
            reached = found.base[:_FIRST_ROWS, None] + found.values[:_FIRST_ROWS]
            gap = output_gap(self._compiled, rows.table, total, reached)
            self.output_gap = max(self.output_gap, gap, key=lambda gap: gap.size)
        return found

    def _black_box_tasks(
        self, member: Member, rows: Table, positions: Indices
    ) -> list[Callable[[], Attribution]]:
        background, players = self._background, self._players
        if background is None:
            return [partial(_library_values, member, rows)]
        seeds = np.column_stack([np.full(len(rows), self._settings.random_state), positions])
        orders = len(background)
        if orders >= self._full_background:  # one that was cut to save time is walked only once
            orders = orders_per_row(orders, len(players))
        steps = 2 * orders * len(players)
        size = BLOCK_CELLS // (4 * steps * len(self._compiled.model.outputs))
        return [
            partial(
                estimate, member.predict, players, rows.take(span), seeds[span], background, orders
            )
            for span in blocks(len(rows), size)
        ]


def _library_values(member: Member, rows: Table) -> Attribution:
    assert member.own_path_dependent
    found = member.own_path_dependent(rows)
    return Attribution(found[:, :-1], found[:, -1])
