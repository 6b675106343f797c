"""Path-dependent values of CatBoost's combined statistics, as CatBoost itself defines them.

A combination of categorical features is one player, and they share its value equally. A numeric
feature in a statistic gets none of it.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from mlflow_shapalign.data import Floats
from mlflow_shapalign.importance.compiled import CompiledModel
from mlflow_shapalign.importance.compiled_trees import CompiledTrees
from mlflow_shapalign.importance.players import Players, mix_players


def with_lookups_as_players(
    compiled: CompiledModel, players: Players
) -> tuple[CompiledModel, Players, Callable[[Floats], Floats] | None]:
    """A model and players for the exact kernels, and how to share out their values, if need be."""
    if not any(member and member.trees.lookups for member in compiled.compiled_trees):
        return compiled, players, None
    count = len(players)
    number = {(player,): player for player in range(count)}

    def reading_players(member: CompiledTrees) -> CompiledTrees:
        """The trees with players as their features. -1 stands for the fixed ones."""
        player = np.where(players.of_feature < count, players.of_feature, -1)[member.trees.source]
        for lookup in member.trees.lookups:
            sharing = tuple(sorted(set(player[lookup.credited].tolist()) - {-1}))
            player[lookup.column] = number.setdefault(sharing, len(number)) if sharing else -1
        return CompiledTrees(replace(member.trees, source=player), member.packed)

    members = tuple(member and reading_players(member) for member in compiled.compiled_trees)
    names = {str(player): [str(player)] for player in range(len(number))}
    shares = sparse.dok_array((count, len(number)))
    for sharing, player in number.items():
        shares[list(sharing), player] = 1 / len(sharing)
    every = Players(names, np.arange(len(number) + players.any_fixed))
    return replace(compiled, compiled_trees=members), every, partial(mix_players, shares.tocsr())
