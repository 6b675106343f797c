"""The players of the Shapley game, and of PFI: single features, or groups of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from mlflow_shapalign.data import Floats, Indices, Table
from mlflow_shapalign.errors import SettingsError, listed, suggestion
from mlflow_shapalign.settings import Settings

Groups = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Players:
    """A feature on its own is a group of one. Fixed features belong to no player."""

    members: dict[str, list[str]]
    of_feature: Indices  # each feature's player; one past the last for a fixed feature
    # For Owen values: each player's group. A coalition then splits at most one group.
    group: Indices | None = None

    @classmethod
    def of(
        cls, features: Sequence[str], groups: Groups | None = None, fixed: Sequence[str] = ()
    ) -> Self:
        """Players in the order of their first feature. Names that are no feature are ignored."""
        group_of = {column: name for name, columns in (groups or {}).items() for column in columns}
        playing = [feature for feature in features if feature not in fixed]
        if not playing:
            raise SettingsError("Every feature is fixed, so nothing is left to explain.")
        if clashing := [f for f in playing if f not in group_of and f in (groups or {})]:
            raise SettingsError(
                f"The group {clashing[0]!r} is named after a column that is not in it. Rename it."
            )
        members: dict[str, list[str]] = {}
        for feature in playing:
            members.setdefault(group_of.get(feature, feature), []).append(feature)
        number = {f: player for player, group in enumerate(members.values()) for f in group}
        return cls(members, np.array([number.get(f, len(members)) for f in features]))

    def __len__(self) -> int:
        return len(self.members)

    @property
    def names(self) -> list[str]:
        return list(self.members)

    @property
    def any_fixed(self) -> bool:
        return bool((self.of_feature == len(self)).any())

    def holding(self, features: Indices) -> Indices:
        """The players that hold any of these features. Never empty: it falls back to player 0."""
        found = np.setdiff1d(self.of_feature[features], [len(self)])
        return found if len(found) else np.zeros(1, int)

    def only(self, chosen: Indices) -> Self:
        """These players, with all other features fixed."""
        number, names = np.full(len(self) + 1, len(chosen)), self.names
        number[chosen] = np.arange(len(chosen))
        members = {names[player]: self.members[names[player]] for player in chosen}
        group = None if self.group is None else self.group[chosen]
        return type(self)(members, number[self.of_feature], group)

    def within(self, groups: Self) -> Self:
        """These single features as the players of Owen values, which respect `groups`."""
        return replace(self, group=groups.of_feature[groups.of_feature < len(groups)])

    def add_up(self, values: Floats) -> Floats:
        """Sum (rows, features that play, outputs) within each player."""
        player = self.of_feature[self.of_feature < len(self)]
        summing = sparse.csr_array((np.ones(len(player)), (player, np.arange(len(player)))))
        return mix_players(summing, values)


def mix_players(matrix: sparse.csr_array, values: Floats) -> Floats:
    """Multiply (new players, players) by (rows, players, outputs), along the players."""
    mixed = matrix @ values.swapaxes(0, 1).reshape(values.shape[1], -1)
    return mixed.reshape(-1, len(values), values.shape[2]).swapaxes(0, 1)


def check_named_columns(given: Table, used: Table, settings: Settings) -> None:
    """Refuse groups and fixed features that name a column which is not there."""
    grouped = [column for members in (settings.groups or {}).values() for column in members]
    # An array takes its column names from the model.
    columns = given.names if given.is_frame and len(given.names) > len(used.names) else used.names
    known = set(columns)
    for setting, names in (("groups", grouped), ("fixed", settings.fixed)):
        if unknown := [name for name in names if name not in known]:
            raise SettingsError(
                f"The setting {setting} names {listed(unknown)}, but X has no such column."
                f"{suggestion(unknown[0], columns)} Its columns are {listed(columns)}."
            )
