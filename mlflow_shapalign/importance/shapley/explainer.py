"""Shapley values of a whole model: its members' exact values, and a sampled rest."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mlflow_shapalign.data import Floats, Indices, Table
from mlflow_shapalign.importance.batching import BLOCK_CELLS
from mlflow_shapalign.importance.compiled import CompiledModel, RowBlock
from mlflow_shapalign.importance.output_gap import OutputGap, output_gap
from mlflow_shapalign.importance.players import Players
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.importance.shapley.attribution import Attribution
from mlflow_shapalign.importance.shapley.linear import LinearExplainer
from mlflow_shapalign.importance.shapley.sampled.sampler import Sample
from mlflow_shapalign.importance.shapley.sampled.walker import Draw
from mlflow_shapalign.importance.shapley.shared_credit import with_lookups_as_players
from mlflow_shapalign.importance.shapley.trees import TreeExplainer, tree_explainers
from mlflow_shapalign.importance.workers import run_groups
from mlflow_shapalign.models.model import weighted_sum

_BLOCK_ROWS = 4096
_FIRST_ROWS = 32
_ROUNDING = 1e-13  # relative, of a mean


def has_path_dependent(compiled: CompiledModel) -> bool:
    return all(compiled.compiled_trees)


def samples_path_dependent(compiled: CompiledModel) -> bool:
    """Whether path-dependent values take the same sampled rest as interventional ones.

    The two settings then differ only in the trees' exact values, so neither is the cruder one.
    """
    computed = any(member.trees and member.trees.computed for member in compiled.model.members)
    return computed or bool(compiled.model.top)


def rows_that_fit(
    compiled: CompiledModel,
    members: Sequence[TreeExplainer | LinearExplainer],
    cells_per_row: int,
    most_rows: int,
    most_cells: int,
) -> int:
    """The most rows of a block, given that each part of each member holds its own values."""
    parts = max(1, sum(max(1, len(member.parts)) for member in members))
    limits = [
        most_rows,
        2 * BLOCK_CELLS // compiled.width,
        most_cells // (cells_per_row * parts),
        *(member.largest_block for member in members),
    ]
    return max(1, min(limits))


class Explainer:
    """Shapley values for one set of players. Without a background they are path-dependent."""

    def __init__(
        self, problem: Problem, players: Players, background: Table | None, deal: int | None = None
    ) -> None:
        """`deal` is a seed to deal out the background among a forest's trees."""
        compiled = self._compiled = problem.compiled
        self._settings, self._shares = problem.settings, None
        # How far base value plus SHAP values are from the model's own output.
        self.output_gap = OutputGap()
        self._noise = self._size = 0.0  # summed over the rows that were estimated twice
        self._takes_sample = background is not None or samples_path_dependent(compiled)
        if not self._takes_sample:
            compiled, players, self._shares = with_lookups_as_players(compiled, players)
        explainers = tree_explainers(
            compiled, players, background, deal=deal, rows=len(problem.rows)
        )
        members = zip(compiled.model.members, compiled.model.added_weights, explainers, strict=True)
        self._exact = [(weight, one) for m, weight, one in members if one and m.has_exact_part]
        self._cells = len(players) * len(compiled.model.outputs)

    @property
    def sampling_error(self) -> float:
        """The sum of the values' absolute errors, as a share of the sum of the absolute values."""
        return self._noise / self._size if self._size else 0.0

    def add_to_error(self, values: Floats, again: Floats) -> None:
        """Count two independent estimates. Their difference has twice the variance of one."""
        self._noise += float(np.abs(values - again).sum() / np.sqrt(2))
        self._size += float(np.abs(values + again).sum() / 2)

    def largest_block(self) -> int:
        """The most rows that `explain` should get at once."""
        members = [explainer for _, explainer in self._exact]
        return rows_that_fit(self._compiled, members, self._cells, _BLOCK_ROWS, 16 * BLOCK_CELLS)

    def explain(self, rows: RowBlock, positions: Indices, sample: Sample | None) -> Attribution:
        """Explain the rows at these positions. `sample` is None where nothing needs sampling."""
        exact, sample = self._exact_values(rows), sample if self._takes_sample else None
        if sample:
            found = self._joined(exact, sample.first, sample.base)
        else:
            found = _weighted_sum([weight for weight, _ in self._exact], exact)
        if sample and len(some := sample.repeated):
            of_some = [Attribution(values[some], base[some]) for values, base in exact]
            self.add_to_error(
                found.values[some], self._joined(of_some, sample.second, sample.base).values
            )
        if positions[0] == 0 or not self._compiled.is_read:
            total = found.base + found.values.sum(axis=1)
            # Each value is a move of the output, so they show its range even for a single row.
            reached = found.base[:_FIRST_ROWS, None] + found.values[:_FIRST_ROWS]
            gap = output_gap(self._compiled, rows.table, total, reached)
            self.output_gap = max(self.output_gap, gap, key=lambda gap: gap.size)
        return found

    def _exact_values(self, rows: RowBlock) -> list[Attribution]:
        tasks = [explainer.tasks(rows) for _, explainer in self._exact]
        results = run_groups(tasks, self._settings.n_jobs)
        found = [
            explainer.add_up(own, rows)
            for (_, explainer), own in zip(self._exact, results, strict=True)
        ]
        if self._shares is None:
            return found
        return [Attribution(self._shares(values), base) for values, base in found]

    def _joined(self, exact: list[Attribution], draw: Draw, mean: Floats | None) -> Attribution:
        weights, terms, fitted = [1.0], [Attribution(draw.rest[:, 0], draw.base[:, 0])], []
        for (weight, _), member in zip(self._exact, exact, strict=True):
            if weight is None:
                fitted.append(member)
            else:
                weights.append(weight)
                terms.append(member)
        if fitted:
            values, base = (np.concatenate(parts, axis=-1) for parts in zip(*fitted, strict=True))
            weights.append(1.0)
            terms.append(Attribution(values @ draw.slopes, (base[:, None] @ draw.slopes)[:, 0]))
        values, base = _weighted_sum(weights, terms)
        if mean is None:
            return Attribution(values, base)
        # The walks started from only some of the background. The players share the difference.
        is_rounding = np.abs(base - mean) <= _ROUNDING * np.abs(mean)  # so a constant gets zeros
        values = values + draw.shares * np.where(is_rounding, 0, base - mean)[:, None]
        return Attribution(values, np.broadcast_to(mean, base.shape))


def _weighted_sum(weights: Sequence[Any], terms: Sequence[Attribution]) -> Attribution:
    return Attribution(*(weighted_sum(weights, arrays) for arrays in zip(*terms, strict=True)))
