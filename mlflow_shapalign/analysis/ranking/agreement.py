"""What the three methods say about the features or the groups, and how far they agree."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mlflow_shapalign.analysis.ranking.overlap import Ranking, agreement, choose_top_k, overlap
from mlflow_shapalign.data import Floats
from mlflow_shapalign.importance.resampling import interval
from mlflow_shapalign.importance.running_mean import RunningMean
from mlflow_shapalign.results.analysis import Agreement
from mlflow_shapalign.results.names import INTERVENTIONAL, PERMUTATION, PERTURBATIONS

BAND = 0.9  # the level of the overlap curves' bands, and of the interval behind the verdict


class Estimate:
    """One method's importances and `ranking`, with their bootstrap `replicates` and `rankings`."""

    def __init__(self, running_mean: RunningMean, background_noise: Floats | float) -> None:
        self.running_mean = running_mean
        self.mean, self.replicates = running_mean.mean, running_mean.replicates() + background_noise
        self.ranking, self.rankings = Ranking.of(self.mean), Ranking.of(self.replicates)

    def columns(self, method: str) -> dict[str, Any]:
        low, high = interval(self.replicates)
        best, worst = self.rankings.ahead + 1, self.rankings.ahead + self.rankings.tied
        rank = self.ranking.ahead + 1
        return {
            method: self.mean,
            f"{method}_low": np.minimum(low, self.mean),
            f"{method}_high": np.maximum(high, self.mean),
            f"{method}_rank": rank,
            f"{method}_rank_low": np.minimum(np.floor(interval(best)[0]).astype(int), rank),
            f"{method}_rank_high": np.maximum(np.ceil(interval(worst)[1]).astype(int), rank),
        }


class MethodRankings:
    """The players as ranked by each method that ran."""

    def __init__(self, names: list[str], estimates: dict[str, Estimate], top_k: int | None) -> None:
        self.names, self.estimates = names, estimates
        self.top_k = choose_top_k(len(names), top_k)
        self.permutation = estimates.get(PERMUTATION)
        self.perturbations = [name for name in PERTURBATIONS if name in estimates]

    @cached_property
    def agreement(self) -> Agreement:
        found: dict[str, Any] = dict.fromkeys(Agreement.model_fields) | {"top_k": self.top_k}
        if not (pfi := self.permutation):
            return Agreement(**found)
        for name in self.perturbations:
            found[name] = agreement(self.estimates[name].ranking, pfi.ranking, self.top_k)
        found[PERMUTATION] = agreement(pfi.rankings, pfi.ranking, self.top_k).mean()
        ceiling = overlap(pfi.rankings, pfi.ranking, self.top_k)
        found["ceiling"] = ceiling.mean()
        found["ceiling_low"], found["ceiling_high"] = band(ceiling)
        if len(self.perturbations) == 2:
            by_path, interventional = (
                agreement(self.estimates[name].rankings, pfi.rankings, self.top_k)
                for name in PERTURBATIONS
            )
            difference = interval(interventional - by_path, BAND).round(12)
            found["difference_low"], found["difference_high"] = difference
        return Agreement(**found)

    def with_method(self, method: str, importance: RunningMean | None) -> "MethodRankings":
        """The same with one more method, if that ran."""
        added = {method: Estimate(importance, 0.0)} if importance else {}
        return MethodRankings(self.names, self.estimates | added, self.top_k)

    def table(self, methods: Sequence[str], index_name: str) -> pd.DataFrame:
        """Each method's columns; NaN for one that did not run."""
        some = self.estimates[INTERVENTIONAL]
        columns: dict[str, Any] = dict.fromkeys(methods)
        for method in methods:
            ran = self.estimates.get(method)
            columns |= ran.columns(method) if ran else dict.fromkeys(some.columns(method), np.nan)
        return pd.DataFrame(columns, index=pd.Index(self.names, name=index_name))


def band(replicates: Any) -> tuple[float, float]:
    """The central 90% interval of the replicates, widened to hold their mean."""
    low, high = interval(replicates, BAND)
    return min(low, replicates.mean()), max(high, replicates.mean())
