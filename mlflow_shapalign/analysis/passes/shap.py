"""The one loop that explains rows. It hands each block's SHAP values to the accumulators."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from mlflow_shapalign.analysis.groups.grouping import Grouping
from mlflow_shapalign.analysis.passes.budget import deadline
from mlflow_shapalign.analysis.ranking.sample_size import sizes_up_to
from mlflow_shapalign.data import Floats, Indices, Table
from mlflow_shapalign.importance.batching import BatchScheduler
from mlflow_shapalign.importance.compiled import RowBlock
from mlflow_shapalign.importance.output_gap import OutputGap
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.importance.shapley.explainer import Explainer, has_path_dependent
from mlflow_shapalign.results.names import INTERVENTIONAL, PATH_DEPENDENT, StopReason

# The rows after which stopping is first considered. Each check has a fixed cost, so a cheap model
# starts checking later than a costly one.
_FIRST_CHECK = (100, 2000)


@dataclass(frozen=True)
class ShapBlock:
    """Some rows with their SHAP values. Blocks come in the order of `Resampling.order`."""

    positions: Indices  # in that order
    rows: Table
    weights: Floats
    values: dict[str, Floats]  # for each perturbation that ran: (rows, features, outputs)
    owen_values: Floats  # interventional, from coalitions that respect the groups
    group_values: Floats  # interventional, with the groups as players: (rows, groups, outputs)
    outputs: Floats  # the model's own, without any offset: (rows, outputs)


class Accumulator(Protocol):
    def update(self, block: ShapBlock) -> None: ...


@dataclass(frozen=True)
class ShapPass:
    rows_explained: int
    stopped: StopReason
    background_rows: int
    output_gap: OutputGap


def shap_pass(
    problem: Problem,
    grouping: Grouping,
    background: Table,
    accumulators: Sequence[Accumulator],
    is_stable: Callable[[int], bool],
    reserve: float,
) -> ShapPass:
    """Explain each row once, until `is_stable(rows explained)` or a limit says to stop.

    `reserve` is the seconds to leave for later passes.
    """
    explainers = _Explainers(problem, grouping, background)
    compiled = problem.compiled
    first = compiled.first_block(problem.settings.time_limit) if compiled.exact else 1
    checkpoints = _checkpoints(problem, first)

    def explain_until_stop(scheduler: BatchScheduler) -> StopReason:
        for checkpoint in checkpoints:
            for span in scheduler.up_to(checkpoint):
                block = explainers.explain(np.arange(span.start, span.stop))
                for accumulator in accumulators:
                    accumulator.update(block)
            if scheduler.done < checkpoint:
                return "time_limit"
            if checkpoint < checkpoints[-1] and is_stable(checkpoint):
                return "stable"
        return "all_rows" if scheduler.done == len(problem.resampling.order) else "max_rows"

    largest, until = explainers.largest_block(), deadline(problem) - reserve
    with BatchScheduler("Explaining", checkpoints[-1], first, largest, until) as scheduler:
        stopped = explain_until_stop(scheduler)
    return ShapPass(scheduler.done, stopped, len(background), explainers.output_gap())


def _checkpoints(problem: Problem, first_block: int) -> list[int]:
    """The numbers of rows at which the pass may stop early, and then the most that it explains."""
    settings, available = problem.settings, len(problem.resampling.order)
    last = min(available, settings.row_limit or available)
    if settings.sample_sizes:
        return [min(last, settings.sample_sizes[-1])]
    earliest = np.clip(first_block, *_FIRST_CHECK)
    return [*(size for size in sizes_up_to(last, None) if earliest <= size <= last / 2), last]


class _Explainers:
    """One explainer per perturbation, and one for Owen values, which add up to the groups'."""

    def __init__(self, problem: Problem, grouping: Grouping, background: Table) -> None:
        self._problem = problem
        self._of_features: dict[str, Explainer] = {
            INTERVENTIONAL: Explainer(problem, problem.features, background)
        }
        if has_path_dependent(problem.compiled, problem.features):
            self._of_features[PATH_DEPENDENT] = Explainer(problem, problem.features, None)
        self._groups = grouping.players
        within = problem.features.within(grouping.players)
        self._owen = Explainer(problem, within, background) if grouping.has_groups else None

    def largest_block(self) -> int:
        return min(explainer.largest_block() for explainer in self._of_features.values())

    def output_gap(self) -> OutputGap:
        gaps = (explainer.output_gap for explainer in self._of_features.values())
        return max(gaps, key=lambda gap: gap.size)

    def explain(self, positions: Indices) -> ShapBlock:
        problem, found = self._problem, {}
        chosen = problem.resampling.order[positions]
        rows = RowBlock(problem.rows.take(chosen))
        for perturbation, explainer in self._of_features.items():
            with problem.stopwatch.timing(perturbation):
                found[perturbation] = explainer.explain(rows, positions)
        values = {perturbation: one.values for perturbation, one in found.items()}
        outputs = found[INTERVENTIONAL].base + values[INTERVENTIONAL].sum(axis=1)
        owen = group_values = values[INTERVENTIONAL]
        if self._owen:
            with problem.stopwatch.timing("groups"):
                owen = self._owen.explain(rows, positions).values
                group_values = self._groups.add_up(owen)
        weights = problem.weights[chosen]
        return ShapBlock(positions, rows.table, weights, values, owen, group_values, outputs)
