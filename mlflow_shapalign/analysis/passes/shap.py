"""The one loop that explains rows. It hands each block's SHAP values to the accumulators."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np

from mlflow_shapalign import clock, deadlines
from mlflow_shapalign.analysis.groups.grouping import Grouping
from mlflow_shapalign.analysis.passes.budget import SHAP_SHARE, WALK_TRIAL_SHARE, deadline
from mlflow_shapalign.analysis.ranking.sample_size import sizes_up_to
from mlflow_shapalign.data import Floats, Indices, Table
from mlflow_shapalign.importance.batching import FIRST_ROWS, GROWTH, SLACK, BatchScheduler
from mlflow_shapalign.importance.compiled import RowBlock
from mlflow_shapalign.importance.output_gap import OutputGap
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.importance.shapley.background import (
    background_size,
    is_dealt_out,
    sample_background,
)
from mlflow_shapalign.importance.shapley.explainer import Explainer, has_path_dependent
from mlflow_shapalign.importance.shapley.pairs import why_no_interactions
from mlflow_shapalign.importance.shapley.precision import FOR_MEANS, with_enough_walks
from mlflow_shapalign.importance.shapley.sampled.sampler import Sampler
from mlflow_shapalign.results.names import INTERVENTIONAL, PATH_DEPENDENT, StopReason

# The rows after which stopping is first considered. Each check has a fixed cost, so a cheap model
# starts checking later than a costly one.
_FIRST_CHECK, _WORK_BEFORE_A_CHECK = (100, 2000), 1.2e8
_FEWEST_BLOCKS = 4  # that must fit in the time; each pays for the whole background
_KERNEL_GROWTH = 128  # from one block to the next, so that the kernels get few blocks
_DEALT_OUT = "its trees each got a part of the background, to fit the time_limit"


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
    sampling_error: float
    notes: list[str]  # why the values of trees are not exact


def shap_pass(
    problem: Problem,
    grouping: Grouping,
    background: Table,
    accumulators: Sequence[Accumulator],
    is_stable: Callable[[int], bool],
) -> ShapPass:
    """Explain each row once, until `is_stable(rows explained)` or a limit says to stop."""
    explainers = _Explainers(problem, grouping, background)
    compiled = problem.compiled
    first = _first_block(problem, explainers.is_slow)
    checkpoints = _checkpoints(problem, background)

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

    largest = explainers.largest_block()
    until = deadline(problem, 1.0 if why_no_interactions(compiled) else SHAP_SHARE)
    pace = until, _last_moment(problem), GROWTH if compiled.calls_model else _KERNEL_GROWTH
    stopped: StopReason = "time_limit"
    with BatchScheduler("Explaining", checkpoints[-1], first, largest, *pace) as scheduler:
        stopped = explain_until_stop(scheduler)
    if stopped == "time_limit":
        deadlines.note_cut("fewer rows for SHAP")
    gap, error = explainers.output_gap(), explainers.sampling_error()
    notes = [_DEALT_OUT] * is_dealt_out(problem) + gap.notes
    return ShapPass(scheduler.done, stopped, len(background), gap, error, notes)


def background_in_time(problem: Problem, grouping: Grouping) -> Table:
    """The background. It is cut if, as measured, the whole would leave no time for the rows."""
    full, may_be_slow = background_size(problem), problem.compiled.calls_model
    positions = np.arange(_first_block(problem, may_be_slow))
    rows = RowBlock(problem.rows.take(problem.resampling.order[positions]))

    def explain(size: int) -> None:
        background, later = sample_background(problem, size), positions + 1  # 0 also runs checks
        sampler = Sampler.if_needed(problem, problem.features, background)
        sample = None
        if sampler:
            sample = replace(sampler, is_slow=may_be_slow).sample(rows.table, later)
        Explainer(problem, problem.features, background, _deal(problem)).explain(
            rows, later, sample
        )

    # With groups, Owen values take up to twice as long again.
    seconds = (deadline(problem) - clock.now() + SLACK) / (1 + 2 * grouping.has_groups)
    fits = 0.0
    with suppress(deadlines.OutOfTime):
        if problem.compiled.is_read:
            # A slow model's trial has one row, and `FIRST_ROWS` of them should fit.
            smallest, times = (1, FIRST_ROWS) if may_be_slow else (FIRST_ROWS, _FEWEST_BLOCKS)
            fits = deadlines.affordable(explain, smallest, full, seconds / times)
        else:
            # A row costs in proportion to the background. If time is short, both shrink alike.
            wanted = min(full, len(problem.rows), problem.settings.row_limit or full)
            fits = np.sqrt(full * deadlines.affordable(explain, 1, full, max(0, seconds) / wanted))
    fits = max(fits, len(positions))
    if fits < full:
        deadlines.note_cut("a smaller background")
    return sample_background(problem, int(min(fits, full)))


def _deal(problem: Problem) -> int | None:
    return problem.settings.random_state if is_dealt_out(problem) else None


def _first_block(problem: Problem, is_slow: bool) -> int:
    return 1 if is_slow else min(FIRST_ROWS, len(problem.rows))


def _last_moment(problem: Problem) -> float:
    """When to give up on the first block. Never, unless it runs the model's own code."""
    return problem.stopwatch.last_moment if problem.compiled.calls_model else deadlines.NO_DEADLINE


def _with_walks_in_time(sampler: Sampler) -> Sampler:
    """Enough walks, or the fewest if the model's own code is too slow to measure the need."""
    problem = sampler.problem
    trial = partial(Explainer, problem, problem.features, sampler.background)
    until = deadlines.NO_DEADLINE
    if problem.compiled.calls_model:
        until = deadline(problem, WALK_TRIAL_SHARE)
    with deadlines.optional("fewer permutations for SHAP", until):
        return with_enough_walks(sampler, trial, FOR_MEANS)
    return replace(sampler, pairs=min(sampler.pairs, FOR_MEANS.fewest_pairs), is_slow=True)


def _checkpoints(problem: Problem, background: Table) -> list[int]:
    """The numbers of rows at which the pass may stop early, and then the most that it explains."""
    settings, available = problem.settings, len(problem.resampling.order)
    last = min(available, settings.row_limit or available)
    if settings.sample_sizes:
        return [min(last, settings.sample_sizes[-1])]
    earliest = np.clip(_WORK_BEFORE_A_CHECK / problem.compiled.size, *_FIRST_CHECK)
    if problem.compiled.splits and not problem.compiled.calls_model:
        # Each block pays for the background, about as much as for this many rows.
        earliest = max(earliest, len(background) / (2 if is_dealt_out(problem) else 1))
    return [*(size for size in sizes_up_to(last, None) if earliest <= size <= last / 2), last]


class _Explainers:
    """One explainer per perturbation, and one for Owen values, which add up to the groups'."""

    def __init__(self, problem: Problem, grouping: Grouping, background: Table) -> None:
        self._problem, self._background, self._deal = problem, background, _deal(problem)
        self._of_features: dict[str, Explainer] = {
            INTERVENTIONAL: Explainer(problem, problem.features, background, self._deal)
        }
        if has_path_dependent(problem.compiled):
            self._of_features[PATH_DEPENDENT] = Explainer(problem, problem.features, None)
        self._groups = grouping.players
        within = problem.features.within(grouping.players)
        self._owen = (
            Explainer(problem, within, background, self._deal) if grouping.has_groups else None
        )
        # One sample serves all the explainers.
        players = within if self._owen else problem.features
        self._sampler = Sampler.if_needed(problem, players, background, also_owen=bool(self._owen))
        if self._sampler:
            self._sampler = _with_walks_in_time(self._sampler)
        self.is_slow = bool(self._sampler and self._sampler.is_slow)

    def largest_block(self) -> int:
        return min(explainer.largest_block() for explainer in self._of_features.values())

    def output_gap(self) -> OutputGap:
        gaps = (explainer.output_gap for explainer in self._of_features.values())
        return max(gaps, key=lambda gap: gap.size)

    def sampling_error(self) -> float:
        return self._of_features[INTERVENTIONAL].sampling_error

    def explain(self, positions: Indices) -> ShapBlock:
        problem, found = self._problem, {}
        chosen = problem.resampling.order[positions]
        rows = RowBlock(problem.rows.take(chosen))
        with problem.stopwatch.timing(INTERVENTIONAL):
            sample = self._sampler.sample(rows.table, positions) if self._sampler else None
        for perturbation, explainer in self._of_features.items():
            with problem.stopwatch.timing(perturbation):
                found[perturbation] = explainer.explain(rows, positions, sample)
        values = {perturbation: one.values for perturbation, one in found.items()}
        if self._deal is not None and positions[0] == 0:
            other_deal = Explainer(problem, problem.features, self._background, self._deal + 1)
            again = other_deal.explain(rows, positions, None).values
            self._of_features[INTERVENTIONAL].add_to_error(values[INTERVENTIONAL], again)
        outputs = found[INTERVENTIONAL].base + values[INTERVENTIONAL].sum(axis=1)
        owen = group_values = values[INTERVENTIONAL]
        if self._owen:
            with problem.stopwatch.timing("groups"):
                grouped = sample.for_owen_values if sample else None
                owen = self._owen.explain(rows, positions, grouped).values
                group_values = self._groups.add_up(owen)
        weights = problem.weights[chosen]
        return ShapBlock(positions, rows.table, weights, values, owen, group_values, outputs)
