"""Training rows given as the hold-out. They flatter the model, and whatever it has memorised."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from mlflow_shapalign.analysis.alerts.context import AlertContext
from mlflow_shapalign.data import Floats, Table, blocks
from mlflow_shapalign.data.numeric import as_numbers
from mlflow_shapalign.importance.batching import BLOCK_CELLS
from mlflow_shapalign.importance.compiled import CompiledTrees, RowBlock
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.models.ensemble import LEAF
from mlflow_shapalign.results.analysis import Alert

_FEWEST_ROWS = 30
_MOST_SOUGHT_ROWS, _MOST_CELLS = 1000, 2**22
_MOST_COMPARED_COLUMNS = 20
_SHARED = 0.3  # the share of the rows, beyond those that any two samples would have in common
_FEWEST_LEAVES = 4
_ADVICE = "Scores and permutation importance on training rows are too good. Give unseen rows."


def training_rows(context: AlertContext) -> Iterator[Alert]:
    problem = context.problem
    if len(problem.rows) < _FEWEST_ROWS:
        return
    tree = next(
        (_FirstTree(problem, trees) for trees in problem.compiled.compiled_trees if trees), None
    )
    if tree and tree.was_grown_on_these_rows():
        text = "These are the training rows: they fill the model's leaves just as in training."
        yield Alert(kind="training_rows", features=[], text=f"{text} {_ADVICE}")
    elif problem.background is not None:
        shared = _share_in_background(context, problem.background)
        if shared and not (tree and tree.shows_another_background(len(problem.background))):
            text = (
                f"{shared:.0%} of the hold-out rows are also in the background, so they seem to be "
                "training rows."
            )
            yield Alert(kind="training_rows", features=[], text=f"{text} {_ADVICE}")


def _share_in_background(context: AlertContext, background: Table) -> float:
    """0 unless rows recur more often than rows of few distinct values do by themselves."""
    problem, columns = context.problem, list(context.shares.index[:_MOST_COMPARED_COLUMNS])
    sought = problem.rows.take(problem.resampling.order[:_MOST_SOUGHT_ROWS]).select(columns)
    known = background.sample(_MOST_CELLS // len(columns), np.random.default_rng(0))
    values, _ = as_numbers(sought.followed_by(known.select(columns)).frame())
    keys = pd.util.hash_pandas_object(pd.DataFrame(values), index=False)
    new, old = keys.iloc[: len(sought)], keys.iloc[len(sought) :]
    by_chance = old.duplicated(keep=False).mean()
    # Only a sample of a very large background is searched, which finds that part of the matches.
    shared = min(1.0, new.isin(old).mean() * len(background) / len(known))
    expected = min(1.0, by_chance * len(background) / len(known))
    return shared if shared >= _SHARED + expected else 0.0


class _FirstTree:
    """A tree keeps the weight of the training rows in each leaf, which is their fingerprint."""

    def __init__(self, problem: Problem, compiled: CompiledTrees) -> None:
        self._problem, self._compiled = problem, compiled
        ensemble = compiled.trees.ensemble
        end = ensemble.root[1] if len(ensemble.root) > 1 else len(ensemble.column)
        self._leaves = np.flatnonzero(ensemble.column[:end] == LEAF)
        self._covers = ensemble.cover[self._leaves]
        self._shares = self._covers / (self._covers.sum() or 1)

    def was_grown_on_these_rows(self) -> bool:
        expected = self._shares * len(self._problem.rows)
        if np.count_nonzero(expected) < _FEWEST_LEAVES:
            return False
        # Counting takes a pass over all rows, so it is done only where their number fits.
        if np.abs(expected - expected.round()).max() > 0.01:
            return False
        counts = self._counts(self._problem.rows)
        # A forest's tree was grown on a resample, but each of its small leaves still has a row.
        empty_by_chance = np.exp(-expected[expected > 0]).sum()
        all_filled = empty_by_chance > 20 and counts[expected > 0].all()
        return bool(all_filled or (counts == expected.round()).all())

    def shows_another_background(self, background_rows: int) -> bool:
        """Whether the background is the hold-out itself, or all the data, and not training rows."""
        rows = self._problem.rows
        if background_rows - len(rows) == round(self._covers.sum()):
            return True
        if background_rows != len(rows):
            return False
        # A sample of the training rows is closer to the covers than chance, and new rows further.
        sample = rows.sample(_MOST_CELLS // self._problem.compiled.width, np.random.default_rng(0))
        used = self._shares > 0
        expected = self._shares[used] * len(sample)
        chi_squared = (np.square(self._counts(sample)[used] - expected) / expected).sum()
        return bool(chi_squared > used.sum() - 1)

    def _counts(self, rows: Table) -> Floats:
        """The rows in each leaf, from a copy of the tree whose leaves hold their own numbers."""
        packed = self._compiled.packed
        numbered = replace(
            packed.part(slice(0, 1)),
            value=np.arange(len(packed.value), dtype="f8")[:, None],
            first_output=np.zeros(1, "i8"),
            offset=np.zeros(1),
        )
        tree = replace(self._compiled, packed=numbered)
        reached = [
            tree.output(RowBlock(rows.take(span)).encoded_for(tree))[:, 0]
            for span in blocks(len(rows), BLOCK_CELLS // self._problem.compiled.width)
        ]
        counts = np.bincount(np.concatenate(reached).astype(int), minlength=len(packed.value))
        return counts[self._leaves].astype("f8")
