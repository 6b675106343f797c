"""The set to test, from the PFI of the single features."""

from typing import NamedTuple

import numpy as np

from mlflow_shapalign.analysis.droppable.limits import Limits
from mlflow_shapalign.analysis.groups.grouping import Grouping
from mlflow_shapalign.data import Floats, Indices
from mlflow_shapalign.importance.permutation.scoring import PermutationResult
from mlflow_shapalign.importance.resampling import interval


class Proposal(NamedTuple):
    """`optimism` and `summed_pfi` are for the first feature, for the first two, and so on."""

    features: list[str]  # the safest first
    optimism: Floats  # how much too low a cost is, as these same rows chose the features
    summed_pfi: Floats  # (replicates, features)


def propose(
    names: list[str], used: Indices, grouping: Grouping, pfi: PermutationResult, limits: Limits
) -> Proposal:
    """As many of the safest `used` features as have a summed PFI within the limits."""
    staying = _always_kept(names, grouping, pfi)
    eligible = np.array([feature for feature in used if names[feature] not in staying], int)
    own = pfi.importances[0]
    mean, replicates = own.mean[eligible], own.replicates()[:, eligible]
    noise, (below, above) = replicates - mean, interval(replicates) - mean

    def risk(pfi: Floats) -> Floats:
        """The upper end of each interval, or infinity for a feature that is shown to help."""
        helps = (pfi + below > 0) & (pfi + above > limits.negligible)
        return np.where(helps, np.inf, pfi + above)

    order = np.argsort(risk(mean), kind="stable")[: np.isfinite(risk(mean)).sum()]
    # Among many weak features, some look useless by bad luck, and those are the ones chosen.
    # Choosing again in each bootstrap resample shows how much that hides.
    chosen_again = np.argsort(risk(replicates), axis=1, kind="stable")[:, : len(order)]
    luck = np.take_along_axis(noise, chosen_again, axis=1).mean(axis=0)
    optimism = (-luck).cumsum().clip(min=0)
    summed = noise[:, order].cumsum(axis=1) + (mean[order].cumsum() + optimism).clip(min=0)
    count = np.flatnonzero(limits.allow(summed, own.rows)).max(initial=-1) + 1
    return Proposal([names[feature] for feature in eligible[order[:count]]], optimism, summed)


def _always_kept(names: list[str], grouping: Grouping, pfi: PermutationResult) -> set[str]:
    """Constants, whose shuffle shows nothing, and the best member of each group that helps."""
    own = dict(zip(names, pfi.importances[0].mean, strict=True))
    helps = interval(pfi.importances[-1].replicates())[0] > 0
    groups = zip(grouping.players.members.values(), helps, strict=True)
    best = [max(group, key=own.__getitem__) for group, does in groups if does and len(group) > 1]
    return {*grouping.sample.constant, *best}
