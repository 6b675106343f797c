"""Where the kernels add up the interaction of each pair of players."""

from typing import NamedTuple

import numpy as np

from mlflow_shapalign.data import Indices
from mlflow_shapalign.kernels.compiling import Array, inlined


class PairCells(NamedTuple):
    """A cell for each pair of the chosen players, in the order of `numpy.tril_indices(n, -1)`.

    The other players still play. Their pairs all go to one spare cell, which comes last.
    """

    place: Array  # (players + 1,) among the chosen players; one past them for any other
    spare: int  # also the number of pairs


def pair_cells(players: int, chosen: Indices) -> PairCells:
    place = np.full(players + 1, len(chosen), "i8")
    place[chosen] = np.arange(len(chosen))
    return PairCells(place, len(chosen) * (len(chosen) - 1) // 2)


@inlined
def cell_of(cells: PairCells, player: int, partner: int) -> int:
    one, other = cells.place[player], cells.place[partner]
    return min(pairs_among(max(one, other)) + min(one, other), cells.spare)


@inlined
def pairs_among(count: int) -> int:
    return count * (count - 1) >> 1
