"""From walks to estimates.

A row's values are its members' exact values times their *slopes*, plus a sampled *rest*. The slope
of a member that is added to the output is its weight. Any other is fitted to the row's own walks by
least squares, which leaves little to sample: the exact values act as control variates.
"""

from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from mlflow_shapalign.data import Floats, Indices, blocks
from mlflow_shapalign.importance.players import Players
from mlflow_shapalign.importance.shapley.sampled.walks import (
    MemberPaths,
    as_walks,
    credits,
    draw_pairs,
)
from mlflow_shapalign.kernels.mixed_rows import Mixes
from mlflow_shapalign.models.combined import MemberOutputs
from mlflow_shapalign.models.model import Model

_RIDGE = 1e-3  # keeps the slopes of nearly equal members from cancelling each other


class Draw(NamedTuple):
    """The estimates from one set of walks."""

    slopes: Floats  # (rows, outputs of the members whose slopes are fitted, outputs)
    rest: Floats  # (rows, games, players, outputs)
    base: Floats  # (rows, games, outputs) the mean of the rest where the walks start
    shares: Floats  # (rows, players, outputs) of the output's squared steps; they add up to 1


@dataclass(frozen=True)
class Walker:
    """Walks for the rows of one pool.

    Its *columns* are the model's outputs, then those of the members whose slopes are fitted.
    """

    model: Model
    paths: list[MemberPaths]
    players: Players
    background: Indices  # rows of the pool
    free: int  # pairs of walks per row that take the players in any order, for Shapley values
    grouped: int  # pairs per row that keep each group together, for Owen values
    most_pairs: int  # of one row at a time

    def draw(self, rows: Indices, seeds: Indices) -> Draw:
        counts = len(self.background), self.free, self.grouped
        starts, keys = draw_pairs(seeds, self.players, *counts)
        weights, outputs = self._weights(), len(self.model.outputs)
        tallies = (
            self._tally(rows, self.background[starts[:, some]], keys[:, some], weights[:, some])
            for some in blocks(starts.shape[1], self.most_pairs)
        )
        credit, start, products, squares = reduce(lambda a, b: [*map(np.add, a, b)], tallies)
        slopes = _least_squares(products[:, :, outputs:], products[:, :, :outputs])
        rest = credit[..., :outputs] - credit[..., outputs:] @ slopes[:, None]
        base = start[..., :outputs] - start[..., outputs:] @ slopes
        squares += squares.sum(axis=1, keepdims=True) == 0
        return Draw(slopes, rest, base, squares / squares.sum(axis=1, keepdims=True))

    def _weights(self) -> Floats:
        """(games, pairs).

        Owen values are the Shapley values plus the effect of grouping. That is the difference
        between each grouped pair and the free pair that it is like.
        """
        if not (self.free and self.grouped):
            return np.full((1, self.free + self.grouped), 1 / (self.free + self.grouped))
        weights = np.zeros((2, self.free + self.grouped))
        weights[:, : self.free] = 1 / self.free
        weights[1, : self.grouped] -= 1 / self.grouped
        weights[1, self.free :] = 1 / self.grouped
        return weights

    def _tally(self, rows: Indices, starts: Indices, keys: Floats, weights: Floats) -> list[Floats]:
        """Sums over each row's pairs: credits, starting outputs, and products of credits."""
        walks, outputs = as_walks(rows, starts, keys), len(self.model.outputs)
        columns = self._columns(walks)
        credit, (count, pairs, players) = credits(walks, columns), keys.shape
        credit = ((credit[::2] + credit[1::2]) / 2).reshape(count, pairs, players, -1)
        flat = credit.reshape(count, pairs * players, -1)
        return [
            (weights @ credit.reshape(count, pairs, -1)).reshape(count, len(weights), players, -1),
            weights @ columns[::2, 0].reshape(count, pairs, -1),
            flat[:, :, outputs:].transpose(0, 2, 1) @ flat,
            np.square(credit[..., :outputs]).sum(axis=1),
        ]

    def _columns(self, walks: Mixes) -> Floats:
        """(walks, steps + 1, columns). The known part of a member that is added needs no walk."""
        outputs, fitted = MemberOutputs(), []
        for (known, rest), weight in zip(self.paths, self.model.added_weights, strict=True):
            parts = [rest(walks, outputs)] if rest else []
            if known and weight is None:
                fitted.append(known(walks, outputs))
                parts.append(fitted[-1])
            shape = len(walks.first), walks.cases, len(self.model.outputs)
            outputs.append(reduce(np.add, parts) if parts else np.zeros(shape))
        return np.concatenate([self.model.combine(outputs), *fitted], axis=2)


def _least_squares(squares: Floats, products: Floats) -> Floats:
    """Solve each row's normal equations. A member that never moved gets a slope of zero."""
    diagonal = np.einsum("rkk->rk", squares)
    ridge = np.where(diagonal > 0, _RIDGE * diagonal, 1)
    damped: Any = squares + ridge[:, None] * np.eye(squares.shape[1])
    return np.linalg.solve(damped, products)
