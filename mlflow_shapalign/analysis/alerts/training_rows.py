"""Training rows given as the hold-out. They flatter the model, and whatever it has memorised."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from mlflow_shapalign.analysis.alerts.context import AlertContext
from mlflow_shapalign.analysis.alerts.leaf_counts import LeafCounts
from mlflow_shapalign.analysis.ranking.sample_size import FEWEST_ROWS
from mlflow_shapalign.data import Indices, Table
from mlflow_shapalign.data.numeric import as_numbers
from mlflow_shapalign.results.analysis import Alert

_MOST_SOUGHT_ROWS, _MOST_CELLS = 1000, 2**22
_MOST_COMPARED_COLUMNS = 20
_SHARED = 0.3  # the share of the rows, beyond those that any two samples would have in common
_SIGNIFICANCE, _IF_ALSO_BACKGROUND = 0.002, 0.01
_ADVICE = "Scores and permutation importance on training rows are too good. Give unseen rows."


def training_rows(context: AlertContext) -> Iterator[Alert]:
    problem = context.problem
    rows = problem.resampling.order[problem.labelled_positions]  # the others are not scored
    if len(rows) < FEWEST_ROWS:
        return
    members = [trees for trees in problem.compiled.compiled_trees if trees and trees.packed.depth]
    leaves = LeafCounts(problem, members[0], rows) if members else None
    if leaves and (leaves.match_exactly() or leaves.match_too_well(_SIGNIFICANCE)):
        text = "These seem to be training rows: they fill the model's leaves just as in training."
        yield Alert(kind="training_rows", features=[], text=f"{text} {_ADVICE}")
    elif problem.background is not None:
        shared = _share_in_background(context, rows, problem.background)
        if shared and not (
            leaves and _is_other_background(len(problem.background), len(rows), leaves)
        ):
            text = (
                f"{shared:.0%} of the hold-out rows are also in the background, so they seem to be "
                "training rows."
            )
            yield Alert(kind="training_rows", features=[], text=f"{text} {_ADVICE}")


def _is_other_background(background_rows: int, rows: int, leaves: LeafCounts) -> bool:
    """Whether the background is all the data, or the hold-out itself, and not training rows."""
    if background_rows - rows == round(leaves.training_weight):
        return True
    return background_rows == rows and not leaves.match_too_well(_IF_ALSO_BACKGROUND)


def _share_in_background(context: AlertContext, rows: Indices, background: Table) -> float:
    """The share of these rows that are in the background. 0 if chance duplicates explain it."""
    problem, columns = context.problem, list(context.shares.index[:_MOST_COMPARED_COLUMNS])
    sought = problem.rows.take(rows[:_MOST_SOUGHT_ROWS]).select(columns)
    known = background.sample(_MOST_CELLS // len(columns), np.random.default_rng(0))
    values, _ = as_numbers(sought.followed_by(known.select(columns)).frame())
    keys = pd.util.hash_pandas_object(pd.DataFrame(values), index=False)
    new, old = keys.iloc[: len(sought)], keys.iloc[len(sought) :]
    by_chance = old.duplicated(keep=False).mean()
    # Only a sample of a very large background is searched, which finds that part of the matches.
    shared = min(1.0, new.isin(old).mean() * len(background) / len(known))
    expected = min(1.0, by_chance * len(background) / len(known))
    return shared if shared >= _SHARED + expected else 0.0
