"""Shapley values of a whole model, member by member."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from mlflow_shapalign.data import Floats, Indices, Table, blocks
from mlflow_shapalign.importance.compiled import BLOCK_CELLS, Block, CheckedModel
from mlflow_shapalign.importance.players import Players
from mlflow_shapalign.importance.shapley.black_box import estimate, orders_per_row
from mlflow_shapalign.importance.shapley.trees import Share, TreeGame
from mlflow_shapalign.importance.sparse_pair import goes_by_pairs
from mlflow_shapalign.importance.workers import run_all
from mlflow_shapalign.kernels.row_patterns import MAX_ROWS
from mlflow_shapalign.models.model import Member, Model
from mlflow_shapalign.settings import Settings

_PARTS = 8  # of an ordinary model's trees. Never derived from n_jobs, so that sums keep their order
_LARGEST_PART = 100_000  # splits; Ctrl-C waits for the part in hand
_BLOCK_ROWS = 4096
_GAP_ROWS = 32
_BLACK_BOX_BACKGROUND = 64  # each background row costs two predictions per player and row
_SMALLEST_BACKGROUND = 32
_SMALLEST_WALKED_BACKGROUND = 8
_WALKED_CELLS = 2e6  # per explained row and second of the time limit: about 1% of it


@dataclass(frozen=True)
class Attribution:
    values: Floats  # (rows, players, outputs)
    base: Floats  # (rows, outputs)

    def gap_to(self, model: Model, rows: Table) -> float:
        """The most that the values of the leading rows miss the model's own output by."""
        leading = slice(min(len(self.values), _GAP_ROWS))
        total = self.base[leading] + self.values[leading].sum(axis=1)
        return float(np.abs(total - model.output(rows.take(leading))).max())


def choose_background(checked: CheckedModel, rows: Table, settings: Settings) -> Table:
    """A seeded sample, smaller where the model's cost would leave no time to explain rows."""
    size = settings.background_size
    if not checked.exact and size == Settings.of().background_size:
        # A walk builds one whole row per feature, unless the rows are sparse.
        cells = 2 * (1 if goes_by_pairs(rows) else checked.features**2)
        affordable = (settings.time_limit or np.inf) * _WALKED_CELLS / cells
        size = int(np.clip(affordable, _SMALLEST_WALKED_BACKGROUND, _BLACK_BOX_BACKGROUND))
    size = min(size, max(_SMALLEST_BACKGROUND, 8 * checked.first_block(settings.time_limit)))
    return rows.sample(size, np.random.default_rng([settings.random_state, 1]))


def has_path_dependent(checked: CheckedModel, players: Players) -> bool:
    """A library's own values serve only where its features are the players."""
    single = len(players) == len(players.of_feature)
    return all(trees or (m.own_path_dependent and single) for m, trees in checked.members)


class Game:
    """One model, set of players and background. Without a background it is path-dependent."""

    def __init__(
        self,
        checked: CheckedModel,
        players: Players,
        background: Table | None,
        n_jobs: int | None = None,
        random_state: int = 0,
    ) -> None:
        self._checked, self._players, self._background = checked, players, background
        self._n_jobs, self._random_state = n_jobs, random_state
        references = []
        if background:
            size = min(MAX_ROWS, 4 * BLOCK_CELLS // checked.width(background))
            references = [Block(background.take(part)) for part in blocks(len(background), size)]
        # Adding up a part costs one pass over the values, so a part must be worth far more.
        part_size = min(max(checked.splits / _PARTS, 8 * len(players)), _LARGEST_PART)
        self._tree_games = [
            TreeGame(trees, players, references, part_size) if trees else None
            for trees in checked.tree_members
        ]

    def largest_block(self, rows: Table) -> int:
        """The most rows that `play` should get at once."""
        cells = len(self._players) * len(self._checked.model.outputs)
        sizes = [_BLOCK_ROWS, 2 * BLOCK_CELLS // self._checked.width(rows)]
        tree_games = list(filter(None, self._tree_games))
        sizes += [16 * BLOCK_CELLS // (cells * max(1, sum(len(g.parts) for g in tree_games)))]
        sizes += [game.largest_block for game in tree_games]
        return max(1, min(sizes))

    def play(self, rows: Block, positions: Indices) -> Attribution:
        """Explain rows. Their positions seed the estimates, whatever block they come in."""
        model = self._checked.model
        tasks = [
            game.tasks(rows) if game else self._black_box_tasks(member, rows.table, positions)
            for member, game in zip(model.members, self._tree_games, strict=True)
        ]
        flat = [task for some in tasks for task in some]
        shares = iter(run_all(flat, self._n_jobs, thread_safe=self._checked.exact))
        carried, bases = [], []
        for member, game, some in zip(model.members, self._tree_games, tasks, strict=True):
            own = [next(shares) for _ in some]
            values, base = (
                game.add_up(own, rows) if game else map(np.concatenate, zip(*own, strict=True))
            )
            carried.append(member.link.carry(values, base))
            bases.append(member.link(base))
        values, base = model.weighted_sum(carried), model.weighted_sum(bases)
        return Attribution(model.finish.carry(values, base), model.finish(base))

    def _black_box_tasks(
        self, member: Member, rows: Table, positions: Indices
    ) -> list[Callable[[], Share]]:
        if self._background is None:
            return [partial(_own_path_dependent, member, rows)]
        seeds = np.column_stack([np.full(len(rows), self._random_state), positions])
        steps = 2 * orders_per_row(len(self._background), len(self._players)) * len(self._players)
        return [
            partial(
                estimate,
                member.predict,
                self._players,
                rows.take(part),
                seeds[part],
                self._background,
            )
            for part in blocks(
                len(rows), BLOCK_CELLS // (4 * steps * len(self._checked.model.outputs))
            )
        ]


def _own_path_dependent(member: Member, rows: Table) -> Share:
    assert member.own_path_dependent
    found = member.own_path_dependent(rows)
    return found[:, :-1], found[:, -1]
