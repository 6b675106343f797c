"""A linear member's outputs along walks."""

import numpy as np

from mlflow_shapalign.data import Floats, Indices
from mlflow_shapalign.kernels.compiling import Array, kernel, kernel_array


def linear_walks(terms: Floats, first: Indices, second: Indices, moved_at: Indices) -> Floats:
    """(walks, steps + 1, outputs), from the rows' terms: (rows, players + 1, outputs).

    A walk goes from the row `first` to the row `second`. `moved_at` (walks, players + 1) has the
    step at which each term changes. That is 0 for the last, which holds the fixed features.
    """
    outputs = np.empty((len(first), *terms.shape[1:]))
    first, second, moved_at = (kernel_array(array, "i8") for array in (first, second, moved_at))
    _walk(
        kernel_array(terms, "f8"), first, second, moved_at, np.empty(terms.shape[1], "u8"), outputs
    )
    return outputs


@kernel
def _walk(
    terms: Array, first: Array, second: Array, moved_at: Array, order: Array, outputs: Array
) -> None:
    players, width = len(order) - 1, terms.shape[2]
    for walk in range(len(outputs)):
        before, after, path = terms[first[walk]], terms[second[walk]], outputs[walk]
        for output in range(width):
            path[0, output] = after[players, output]
        for player in range(players):
            for output in range(width):
                path[0, output] += before[player, output]
            order[moved_at[walk, player]] = player
        for step in range(players):
            old, new, last, following = (
                before[order[step + 1]],
                after[order[step + 1]],
                path[step],
                path[step + 1],
            )
            for output in range(width):
                following[output] = last[output] + (new[output] - old[output])
