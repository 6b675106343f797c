"""Recognising training rows: they fill a tree's leaves in proportion to the leaves' covers."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import chdtr

from mlflow_shapalign.data import Indices, blocks
from mlflow_shapalign.importance.batching import BLOCK_CELLS
from mlflow_shapalign.importance.compiled import RowBlock
from mlflow_shapalign.importance.compiled_trees import CompiledTrees
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.models.ensemble import LEAF

_FEWEST_LEAVES = 4
_MOST_TREES, _MOST_LEAVES = 30, 2000
_MOST_ROWS, _MOST_CELLS = 5000, 2**20
_PANEL_ROWS = 3  # with more rows per cluster than this, the hold-out is taken for a panel


class LeafCounts:
    """Compares how the hold-out fills the leaves with how the training rows did."""

    def __init__(self, problem: Problem, compiled: CompiledTrees, rows: Indices) -> None:
        """`rows` are those of the hold-out, in random order."""
        self._problem, self._compiled, self._rows = problem, compiled, rows
        ensemble = compiled.trees.ensemble
        self._covers = np.where(ensemble.column == LEAF, ensemble.cover, 0.0)
        tree_ends = np.append(ensemble.root[1:], len(ensemble.column))
        has_splits = ensemble.column[ensemble.root] != LEAF  # only those trees are packed
        self._nodes = [slice(*span) for span in np.c_[ensemble.root, tree_ends][has_splits]]
        self.training_weight = self._covers[self._nodes[0]].sum()

    def match_exactly(self) -> bool:
        """Whether the hold-out is all the training rows. A first tree weighs all rows alike."""
        rows, nodes = self._rows, self._nodes[0]
        expected = self._covers[nodes] * len(rows) / (self.training_weight or 1)
        # Counting takes a pass over all rows, so it is done only where their number fits.
        is_whole = np.abs(expected - expected.round()).max() < 0.01
        if np.count_nonzero(expected) < _FEWEST_LEAVES or not is_whole:
            return False
        counts = np.bincount(self._leaves_of(rows, slice(0, 1))[:, 0], minlength=nodes.stop)
        return bool((counts[nodes] == expected.round()).all())

    def match_too_well(self, significance: float) -> bool:
        """Whether the hold-out is closer to the training rows than new rows would be.

        With f hold-out rows per training row, new rows have a dispersion of 1 + f, as both samples
        are noisy. A part of the training rows has 1 - f, or 1 in a forest, which resamples them.
        """
        # The same customers at a later date fill the leaves alike without being the same rows.
        if self._problem.resampling.clusters < len(self._problem.rows) / _PANEL_ROWS:
            return False
        dispersion, freedom = self._dispersion
        f = len(self._sample) / self.training_weight if self._covers_are_counts else 0.0
        is_unlikely = chdtr(freedom, freedom * dispersion / (1 + f)) < significance
        return bool(is_unlikely and freedom >= _FEWEST_LEAVES and dispersion < 1 + f / 3)

    @cached_property
    def _dispersion(self) -> tuple[float, float]:
        """Pearson's chi-squared per degree of freedom, and its effective degrees of freedom."""
        trees, rows = self._compared_trees(), len(self._sample)
        leaves = self._leaves_of(self._sample, trees)
        shares = np.zeros(len(self._covers))
        for nodes in self._nodes[trees]:
            shares[nodes] = self._covers[nodes] / (self._covers[nodes].sum() or 1)
        counts, used = np.bincount(leaves.ravel(), minlength=len(shares)), shares > 0
        chi_squared = (np.square(counts - rows * shares)[used] / (rows * shares[used])).sum()
        freedom = max(1, used.sum() - leaves.shape[1])
        # Similar trees are correlated, which lowers the degrees of freedom (Satterthwaite 1946).
        entries = (
            counts[leaves].ravel() ** -0.5,
            leaves.ravel(),
            leaves.shape[1] * np.arange(rows + 1),
        )
        membership = sparse.csr_array(entries, (rows, len(shares)))
        overlap = np.square((membership.T @ membership).data).sum() - leaves.shape[1] ** 2
        return chi_squared / freedom, freedom**2 / max(overlap, freedom)

    @cached_property
    def _sample(self) -> Indices:
        size = min(_MOST_ROWS, _MOST_CELLS // self._problem.compiled.width + 1)
        return self._rows[:size]

    @cached_property
    def _covers_are_counts(self) -> bool:
        return self.training_weight > 0 and not (self._covers % 1).any()

    def _compared_trees(self) -> slice:
        """The last trees, as a booster's first ones are nearly alike.

        Where covers are sums of hessians, only the first tree's are proportional to row counts.
        """
        if not self._covers_are_counts:
            return slice(0, 1)
        leaves = np.count_nonzero(self._covers[self._nodes[-1]])
        count = min(_MOST_TREES, len(self._nodes), _MOST_LEAVES // (leaves or 1) + 1)
        return slice(len(self._nodes) - count, len(self._nodes))

    def _leaves_of(self, rows: Indices, trees: slice) -> Indices:
        """(rows, trees), from a copy of the trees whose leaves hold their own node numbers."""
        packed, count = self._compiled.packed, trees.stop - trees.start
        numbered = replace(
            packed.part(trees),
            value=np.arange(len(packed.value), dtype="f8")[:, None],
            first_output=np.arange(count),
            offset=np.zeros(count),
        )
        copy = replace(self._compiled, packed=numbered)
        spans = blocks(len(rows), BLOCK_CELLS // max(count, self._problem.compiled.width))
        tables = (self._problem.rows.take(rows[span]) for span in spans)
        reached = [copy.output(RowBlock(table).split_on_by(copy)) for table in tables]
        return np.concatenate(reached).astype(int)
