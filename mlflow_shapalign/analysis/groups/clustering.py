"""Feature groups: the user's first, and the rest from how the features depend on each other."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from scipy.special import kl_div

from mlflow_shapalign.analysis.groups.association import STRONG, associations
from mlflow_shapalign.analysis.groups.exact_dependencies import dependent_sets
from mlflow_shapalign.analysis.groups.feature_sample import FeatureSample, unusual_rows
from mlflow_shapalign.analysis.groups.naming import group_names
from mlflow_shapalign.data import Floats, Indices
from mlflow_shapalign.importance.players import Groups

_MAP_FEATURES = 60
_MAP_MEMBERS = 12  # of one group
_RARE = 0.1  # a column is rare if at most this share of rows differs from its usual value


@dataclass(frozen=True)
class Dependence:
    """The strength of association, from 0 to 1, between each two features that vary."""

    names: pd.Index
    pairwise: Floats
    linked: Floats  # the same, but 0 where chance explains it and 1 within an exact dependency

    @classmethod
    def of(cls, sample: FeatureSample) -> Self:
        pairwise = associations(sample)
        linked = pairwise * _beyond_chance(pairwise, sample)
        for columns in dependent_sets(sample):
            linked[np.ix_(columns, columns)] = 1
        return cls(pd.Index(sample.names), pairwise, linked)

    def positions(self, features: list[str]) -> Indices:
        found = self.names.get_indexer(features)
        return found[found >= 0]

    def groups(self, given: Groups | None, columns: tuple[str, ...]) -> Groups:
        """The given groups, and clusters among the other features."""
        groups = dict(given or {})
        grouped = [feature for members in groups.values() for feature in members]
        # In the order of their names, so that the order of the columns cannot matter.
        free = self.positions(sorted(self.names.difference(grouped)))
        if len(free) < 2:
            return groups
        cluster = hierarchy.fcluster(self._tree(free), 1 - STRONG, "distance")
        labels = np.flatnonzero(np.bincount(cluster) > 1)
        found = [self.names[free[cluster == label]].tolist() for label in labels]
        return groups | dict(zip(group_names(found, columns, groups), found, strict=True))

    def outside(self, groups: dict[str, list[str]]) -> pd.DataFrame:
        """Each group's size, and its strongest dependence on a feature outside it."""
        position = {name: number for number, name in enumerate(self.names)}
        found: list[tuple[int, float, str]] = []
        for members in groups.values():
            if not (inside := [position[name] for name in members if name in position]):
                found.append((len(members), 0.0, ""))
                continue
            strength = self.linked[inside].max(axis=0, initial=0)
            strength[inside] = 0
            partner = self.names[strength.argmax()] if strength.any() else ""
            found.append((len(members), strength.max(initial=0), partner))
        columns = ["size", "outside_dependence", "outside_feature"]
        return pd.DataFrame(found, index=list(groups), columns=columns)

    def clustered_map(self, leading_groups: list[list[str]]) -> pd.DataFrame:
        """Associations among the leading groups' features: clustered, with groups kept whole."""
        parts = [
            self.positions(members[:_MAP_MEMBERS]) for members in leading_groups[:_MAP_FEATURES]
        ]
        shown = np.concatenate(parts)[:_MAP_FEATURES]
        if len(shown) > 2:
            group = np.repeat(np.arange(len(parts)), list(map(len, parts)))[:_MAP_FEATURES]
            leaves = hierarchy.leaves_list(self._tree(shown))
            first_seen, _ = pd.factorize(group[leaves])
            shown = shown[leaves[np.argsort(first_seen, kind="stable")]]
        names = self.names[shown]
        table = pd.DataFrame(self.pairwise[np.ix_(shown, shown)], names.rename("feature"), names)
        return table.round(4)

    def _tree(self, columns: Indices) -> Floats:
        distance = 1 - self.linked[np.ix_(columns, columns)]
        return hierarchy.linkage(squareform(distance, checks=False), "average")


def _beyond_chance(pairwise: Floats, sample: FeatureSample) -> NDArray[np.bool_]:
    rows = len(sample.values)
    # Fisher's z test. The threshold is the largest squared z to expect among this many unrelated
    # pairs, plus a margin.
    by_chance = 4 * np.log(len(sample.names) + 1) + 8
    known = np.where(sample.categorical, 1, (~np.isnan(sample.values)).mean(axis=0))
    shared_rows = np.maximum(rows * np.outer(known, known) - 3, 1e-3)
    beyond = pairwise > np.tanh(np.sqrt(by_chance / shared_rows))

    # Fisher's z fails for columns that are rarely set, such as words: one shared row gives a high
    # correlation. For those, the number of shared rows is tested against a Poisson count.
    unusual = unusual_rows(sample.values)
    rare = np.flatnonzero(unusual <= _RARE * rows)
    a, b = (rare[end] for end in np.nonzero(beyond[np.ix_(rare, rare)]))
    expected = unusual[a] * unusual[b] / rows
    met = expected + pairwise[a, b] * np.sqrt(unusual[a] * unusual[b])
    beyond[a, b] = 2 * kl_div(met, expected) > by_chance  # the Poisson deviance
    return beyond
