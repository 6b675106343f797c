"""How many walks each row gets, from which background rows, and in which tasks."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from mlflow_shapalign.data import Floats, Indices, Table, blocks
from mlflow_shapalign.importance.batching import BLOCK_CELLS
from mlflow_shapalign.importance.compiled import RowBlock
from mlflow_shapalign.importance.players import Players
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.importance.shapley.background import background_size
from mlflow_shapalign.importance.shapley.sampled.walker import Draw, Walker
from mlflow_shapalign.importance.shapley.sampled.walks import member_paths
from mlflow_shapalign.importance.workers import run_all

_PAIRS = 16  # of walks per row, until the need for them is measured
_FEWEST_BLACK_BOX_PAIRS = 32  # per row, so a small background is used several times
_MOST_REPEATED_STEPS = 2**14  # caps those repeats where there are many players
# Beside Shapley values, Owen values take one more pair for every few.
_PAIRS_PER_GROUPED, _FEWEST_GROUPED = 4, 4
# The rows at positions 0, 3, 8, 15, ... are drawn twice. Where walks are cheap, so are the first.
REPEATED_ROWS = 16


@dataclass(frozen=True)
class Sample:
    """A draw for some rows, and a second one for a few of them, which shows the error."""

    first: Draw
    repeated: Indices
    second: Draw
    base: Floats | None  # the mean output on the background, if that is the base of every row

    @property
    def for_owen_values(self) -> Self:
        first, second = (
            draw._replace(rest=draw.rest[:, 1:], base=draw.base[:, 1:])
            for draw in (self.first, self.second)
        )
        return replace(self, first=first, second=second)


@dataclass(frozen=True)
class Sampler:
    """Samples one game, or with `also_owen` both the Shapley and the Owen values of the players."""

    problem: Problem
    players: Players
    background: Table
    also_owen: bool
    pairs: int  # of walks, per row
    order: Indices  # of the background, such that evenly spaced rows are a stratified sample
    base: Floats | None  # as in `Sample`
    is_slow: bool  # the model's own code makes walks costly, so none are spent on extras

    @classmethod
    def if_needed(
        cls, problem: Problem, players: Players, background: Table, *, also_owen: bool = False
    ) -> Self | None:
        compiled, size = problem.compiled, len(background)
        if not compiled.needs_sampling:
            return None
        was_cut = size < background_size(problem)  # to save time, which more walks would undo
        pairs = min(_PAIRS, size) if was_cut and compiled.calls_model else _PAIRS
        if is_slow := not compiled.is_read:  # a black box walks from every background row
            fewest = min(_FEWEST_BLACK_BOX_PAIRS, max(1, _MOST_REPEATED_STEPS // len(players)))
            pairs = size if was_cut else size * -(-fewest // size)
        if background.keeps_index:  # its rows are predicted only under the explained row's label
            return cls(
                problem, players, background, also_owen, pairs, np.arange(size), None, is_slow
            )
        spans = blocks(size, BLOCK_CELLS // compiled.width)
        outputs = np.vstack([compiled.output(RowBlock(background.take(span))) for span in spans])
        order = np.lexsort([outputs.max(axis=1), outputs.argmax(axis=1)])
        # A sum of trees gets its base value from the exact part.
        has_base = (problem.model.top or not compiled.is_read) and not players.any_fixed
        base = outputs.mean(axis=0) if has_base else None
        return cls(problem, players, background, also_owen, pairs, order, base, is_slow)

    def sample(self, rows: Table, positions: Indices) -> Sample:
        """The rows' positions seed their walks, whatever the block."""
        compiled, settings = self.problem.compiled, self.problem.settings
        first_few = positions < (0 if self.is_slow else REPEATED_ROWS)
        repeated = np.flatnonzero(first_few | (np.sqrt(positions + 1) % 1 == 0))
        row = np.append(np.arange(len(rows)), repeated)
        is_repeat = np.arange(len(row)) >= len(rows)
        seeds = np.c_[np.full(len(row), settings.random_state), positions[row], is_repeat]
        moving = self.players.holding(compiled.used_features)
        walker = self._walker(rows, self.players.only(moving))
        spans = blocks(len(row), walker.most_pairs // (walker.free + walker.grouped))
        tasks = [partial(walker.draw, row[span], seeds[span]) for span in spans]
        draws = run_all(tasks, settings.n_jobs, thread_safe=not compiled.calls_model)
        slopes, rest, base, shares = map(np.concatenate, zip(*draws, strict=True))
        rest, shares = (self._of_all_players(values, moving) for values in (rest, shares))
        found = slopes, rest, base, shares
        first, second = (Draw(*(part[on] for part in found)) for on in (~is_repeat, is_repeat))
        return Sample(first, repeated, second, self.base)

    def _of_all_players(self, values: Floats, moving: Indices) -> Floats:
        padded = np.zeros((*values.shape[:-2], len(self.players), values.shape[-1]))
        padded[..., moving, :] = values
        return padded

    def _walker(self, rows: Table, players: Players) -> Walker:
        compiled, model = self.problem.compiled, self.problem.model
        pool = RowBlock(rows.followed_by(self.background))
        grouped = 0 if players.group is None else self.pairs
        if self.also_owen:
            grouped = min(self.pairs, max(_FEWEST_GROUPED, self.pairs // _PAIRS_PER_GROUPED))
        columns = len(model.outputs) + (compiled.member_columns if model.top else 0)
        return Walker(
            model=model,
            paths=[member_paths(*member, players, pool) for member in compiled.members],
            players=players,
            background=len(rows) + self.order,
            free=self.pairs if self.also_owen or not grouped else 0,
            grouped=grouped,
            most_pairs=max(1, BLOCK_CELLS // (8 * (len(players) + 1) * columns)),
        )
