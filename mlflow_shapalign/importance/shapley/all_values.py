"""The Shapley values of every row, with as many walks as an estimate needs."""

from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from mlflow_shapalign.data import Floats, Table
from mlflow_shapalign.deadlines import NO_DEADLINE
from mlflow_shapalign.errors import DataError, LimitError
from mlflow_shapalign.importance.batching import BatchScheduler
from mlflow_shapalign.importance.compiled import RowBlock
from mlflow_shapalign.importance.output_gap import OutputGap
from mlflow_shapalign.importance.players import Players
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.importance.shapley.attribution import Attribution
from mlflow_shapalign.importance.shapley.background import sample_background
from mlflow_shapalign.importance.shapley.explainer import Explainer, samples_path_dependent
from mlflow_shapalign.importance.shapley.precision import FOR_EACH_ROW, with_enough_walks
from mlflow_shapalign.importance.shapley.sampled.sampler import Sampler

MOST_VALUES = 2**28  # 2 GiB
_MOST_VALUES_PER_CELL = 10  # a machine that holds a very large X has room for more than 2 GiB
_FIRST_BLACK_BOX_ROWS = 8
_FEWEST_BACKGROUND_ROWS = 10  # for the sampled part of path-dependent values


class AllValues(NamedTuple):
    attribution: Attribution
    gap: OutputGap
    sampling_error: float
    background_rows: int


def explain_all(problem: Problem, players: Players, background: Table | None) -> AllValues:
    """Without a background they are path-dependent."""
    rows, outputs = problem.rows, len(problem.model.outputs)
    values, base = _allocate_values(rows, len(players), outputs), np.empty((len(rows), outputs))
    walked = background or _path_dependent_background(problem)
    sampler = Sampler.if_needed(problem, players, walked) if walked else None
    new_explainer = partial(Explainer, problem, players, background)
    if sampler:
        sampler = with_enough_walks(sampler, new_explainer, FOR_EACH_ROW)
    explainer = new_explainer()
    largest = explainer.largest_block()
    first = largest if problem.compiled.is_read else _FIRST_BLACK_BOX_ROWS
    with BatchScheduler("Explaining", len(rows), first, largest, NO_DEADLINE) as scheduler:
        for span in scheduler.up_to(len(rows)):
            block, positions = RowBlock(rows.take(span)), np.arange(span.start, span.stop)
            sample = sampler.sample(block.table, positions) if sampler else None
            values[span], base[span] = explainer.explain(block, positions, sample)
    found = Attribution(values, base)
    return AllValues(found, explainer.output_gap, explainer.sampling_error, len(walked or ()))


def _path_dependent_background(problem: Problem) -> Table | None:
    if not samples_path_dependent(problem.compiled):
        return None
    background = problem.background or sample_background(problem)
    if len(background) < _FEWEST_BACKGROUND_ROWS:
        raise DataError(
            f"{problem.model.kind} is no plain sum of trees here, so a part of its path-dependent "
            f"values is sampled from a background of {_FEWEST_BACKGROUND_ROWS} rows or more. "
            "Pass the training rows as background."
        )
    return background


def _allocate_values(rows: Table, players: int, outputs: int) -> Floats:
    """Check the size first: Linux overcommits memory, so the allocation alone would succeed."""
    count = len(rows) * players * outputs
    with suppress(MemoryError):
        if count <= max(MOST_VALUES, _MOST_VALUES_PER_CELL * rows.data.size):
            return np.empty((len(rows), players, outputs), order="F")  # as the kernels write it
    raise LimitError(
        f"The values of {len(rows):,} rows, {players:,} features and {outputs:,} outputs would "
        f"take {8 * count / 2**30:,.1f} GiB, as they are dense. Explain fewer rows at a time, "
        "or call analyze, which keeps only their means."
    )
