"""Slow, obvious twins of what the package computes."""

from functools import cache
from itertools import permutations, product
from math import factorial

import numpy as np
import pandas as pd
from scipy import sparse


def shapley_from(worth, players):
    """Shapley values (rows, players, ...) of `worth(coalition)`, a tuple of one bool per player."""
    worths = {coalition: worth(coalition) for coalition in product((False, True), repeat=players)}
    values = []
    for player in range(players):
        total = 0.0
        for without, before in worths.items():
            if not without[player]:
                size = sum(without)
                weight = factorial(size) * factorial(players - size - 1) / factorial(players)
                joined = (*without[:player], True, *without[player + 1 :])
                total = total + weight * (worths[joined] - before)
        values.append(total)
    return np.stack(values, axis=1)


def owen_from(worth, players, groups):
    """Owen values by their definition: Shapley values of the groups, and then within each."""
    worth, values = cache(worth), [None] * players
    for own, members in enumerate(groups):

        def group_value(present, own=own, members=members):
            """The group's Shapley value if only these of its members exist."""

            def worth_of_groups(coalition):
                on = {
                    p for group, used in zip(groups, coalition, strict=True) if used for p in group
                }
                on -= {p for p, exists in zip(members, present, strict=True) if not exists}
                return worth(tuple(player in on for player in range(players)))

            return shapley_from(worth_of_groups, len(groups))[:, own]

        within = shapley_from(group_value, len(members))
        for place, player in enumerate(members):
            values[player] = within[:, place]
    return np.stack(values, axis=1)


def interactions_from(worth, players):
    """SHAP interaction values (rows, players, players, ...), by their definition."""
    worth = cache(worth)
    values = shapley_from(worth, players)
    matrix = np.zeros((len(values), players, *values.shape[1:]))
    for i, j in permutations(range(players), 2):
        for rest in product((False, True), repeat=players):
            if not (rest[i] or rest[j]):
                size = sum(rest)
                weight = factorial(size) * factorial(players - size - 2) / factorial(players - 1)
                neither, first, second, both = (
                    worth(tuple(on or player in joined for player, on in enumerate(rest)))
                    for joined in ((), (i,), (j,), (i, j))
                )
                matrix[:, i, j] += weight * (both - first - second + neither) / 2
    matrix[:, range(players), range(players)] = values - matrix.sum(axis=2)
    return matrix


def enumerated_shapley(predict, X, background, players=None, index=shapley_from):
    """Interventional values from the model's own `predict`, over every coalition.

    X and background are DataFrames, arrays or sparse matrices. `players` lists each player's
    columns, by name or position; a column of no player is fixed at the row's own value.
    `index` may also be `interactions_from` or `owen_from`.
    """
    framed = isinstance(X, pd.DataFrame)
    restore = sparse.csr_matrix if sparse.issparse(X) else np.asarray
    if sparse.issparse(X):
        X, background = X.toarray(), background.toarray()
    columns = list(X.columns) if framed else list(range(X.shape[1]))
    players = players or [[column] for column in columns]
    own = np.repeat(np.arange(len(X)), len(background))
    other = np.tile(np.arange(len(background)), len(X))

    def worth(coalition):
        absent = [
            c for player, on in zip(players, coalition, strict=True) if not on for c in player
        ]
        if framed:
            mixed = X.iloc[own].reset_index(drop=True)
            for column in absent:
                mixed[column] = background[column].iloc[other].reset_index(drop=True)
        else:
            mixed = X[own]
            mixed[:, absent] = background[other][:, absent]
            mixed = restore(mixed)
        outputs = np.asarray(predict(mixed), dtype=float)
        return outputs.reshape(len(X), len(background), *outputs.shape[1:]).mean(axis=1)

    return index(worth, len(players))
