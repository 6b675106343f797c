"""Everything that is fixed before anything is measured."""

from dataclasses import dataclass
from typing import Any, Self

from mlflow_shapalign.analysis.feature_sample import Sample
from mlflow_shapalign.analysis.groups.clustering import Dependence
from mlflow_shapalign.data import Dataset, Table
from mlflow_shapalign.importance.compiled import CheckedModel
from mlflow_shapalign.importance.permutation.metrics import Metric, choose_metric
from mlflow_shapalign.importance.permutation.scoring import Permutation, Permuted
from mlflow_shapalign.importance.players import Players, check_columns
from mlflow_shapalign.importance.prepare import HoldOut
from mlflow_shapalign.importance.shapley.explainer import choose_background
from mlflow_shapalign.importance.stopwatch import Stopwatch
from mlflow_shapalign.kernels.warm_up import warm_up
from mlflow_shapalign.models.read import read_model
from mlflow_shapalign.settings import Settings

_PERMUTATION_SHARE = 0.35  # of the time
_STATISTICS_SECONDS = 4e-4  # per feature, kept back for the work after measuring
_UNUSED_COST = 0.25  # the part of that which a feature costs even if the model never reads it


@dataclass(frozen=True)
class Study:
    settings: Settings
    stopwatch: Stopwatch
    checked: CheckedModel
    hold_out: HoldOut
    background: Table
    background_given: bool
    metric: Metric | None  # None without labels, or for a ranker that was given no metric
    sample: Sample
    dependence: Dependence
    features: Players
    groups: Players

    @classmethod
    def of(cls, model: Any, dataset: Dataset, settings: Settings) -> Self:
        stopwatch, given, background = Stopwatch(settings.time_limit), dataset.X, dataset.background
        reading = read_model(model, dataset)
        rows, labels = reading.rows, reading.labels
        check_columns(given, rows, settings)
        features = Players.of(rows.names, fixed=settings.fixed)
        unscorable = reading.model.task == "ranking" and not settings.metric
        metric = (
            choose_metric(reading.model, labels, settings.metric)
            if labels and not unscorable
            else None
        )
        if any(member.trees for member in reading.model.members):
            with stopwatch.timing("compiling"):
                warm_up()
        checked = CheckedModel.of(reading.model, rows, reading.background)
        hold_out = HoldOut.of(given, rows, labels, settings.random_state)
        with stopwatch.timing("groups"):
            sample = Sample.of(rows, hold_out.order, features.names, settings.time_limit)
            dependence = Dependence.of(sample)
            groups = Players.of(
                rows.names, dependence.groups(settings.groups, rows.names), settings.fixed
            )
        reference = choose_background(checked, reading.background or rows, settings)
        return cls(
            settings, stopwatch, checked, hold_out, reference, background is not None, metric,
            sample, dependence, features, groups,
        )  # fmt: skip

    @property
    def grouped(self) -> bool:
        return len(self.groups) < len(self.features)

    def deadline(self, share: float) -> float:
        """When this share of the time for measuring will have passed."""
        features = 100 + len(self.checked.read_features) + _UNUSED_COST * len(self.features)
        return self.stopwatch.deadline(share, _STATISTICS_SECONDS * features)

    def permute(self) -> Permuted | None:
        """Permutation importance of the features and the groups, where rows can be scored."""
        labels = self.hold_out.labels
        if not (labels and self.metric) or len(self.hold_out.labelled_positions()) < 2:
            return None
        players = [self.features, self.groups] if self.grouped else [self.features]
        permutation = Permutation(self.checked, self.hold_out, labels, players, self.settings)
        with self.stopwatch.timing("permutation"):
            return permutation.score(self.metric, self.deadline(_PERMUTATION_SHARE))
