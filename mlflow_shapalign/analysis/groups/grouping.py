"""The groups of one analysis, with the statistics of the features that they were found from."""

from dataclasses import dataclass

from mlflow_shapalign.analysis.groups.clustering import Dependence
from mlflow_shapalign.analysis.groups.feature_sample import FeatureSample
from mlflow_shapalign.importance.players import Players
from mlflow_shapalign.importance.prepare import Problem


@dataclass(frozen=True)
class Grouping:
    players: Players  # the groups; a feature that joined none is a group of one
    sample: FeatureSample
    dependence: Dependence

    @property
    def has_groups(self) -> bool:
        return any(len(members) > 1 for members in self.players.members.values())


def group_features(problem: Problem) -> Grouping:
    """The user's groups, and clusters among the other features. No label or prediction is used."""
    rows, settings = problem.rows, problem.settings
    with problem.stopwatch.timing("groups"):
        order, features = problem.resampling.order, problem.features.names
        sample = FeatureSample.of(rows, order, features, settings.time_limit)
        dependence = Dependence.of(sample)
        groups = dependence.groups(settings.groups, rows.names)
        return Grouping(Players.of(rows.names, groups, settings.fixed), sample, dependence)
