"""The model relies on other features than before."""

import pandas as pd

from mlflow_shapalign.comparison.evidence import NOTABLE_COST, Evidence
from mlflow_shapalign.comparison.rules.result import NAMED, RuleResult
from mlflow_shapalign.errors import listed

_FACTOR = 4  # by which a small share must move
_TOGETHER = 0.1  # of the importance
_FEWEST_GROUPS = 4
_ONE_SIDED = 3


def reliance_moved(evidence: Evidence) -> RuleResult:
    shares = evidence.shares
    movers = shares.movers.drop(list(evidence.waived), errors="ignore")
    if movers.empty:
        return RuleResult(False, _largest_shift(evidence))
    name, first = movers.index[0], movers.iloc[0]
    text = f"The share of {name!r} in the importance went {_from_to(first)}."
    if name in evidence.candidate.scope.constant_features:
        text = f"{name!r} had {first['baseline']:.0%} of the importance, and is now constant."
    elif name not in evidence.baseline.importance.index:
        text = f"The new feature {name!r} has {first['candidate']:.0%} of the importance."
    elif name not in evidence.candidate.importance.index:
        text = f"{name!r} had {first['baseline']:.0%} of the importance, and was removed."
    if len(movers) > 1:
        text += f" Also moved: {listed(movers.index[1:], NAMED)}."
    return RuleResult(True, text, tuple(movers.index), first.to_dict())


def many_shares_moved(evidence: Evidence) -> RuleResult:
    """In a wide model no single share is large, however many features break."""
    shares = evidence.shares
    shifts = shares.shifts.drop([*evidence.waived, *shares.movers.index], errors="ignore")
    groups = shifts[["baseline", "candidate"]].groupby(shares.group).sum()
    moved = {
        "lost": _collapsed(groups, "baseline", "candidate"),
        "gained": _collapsed(groups, "candidate", "baseline"),
    }
    totals = {verb: abs(some["baseline"] - some["candidate"]).sum() for verb, some in moved.items()}
    for verb, some in moved.items():
        members = shifts.index[shares.group[shifts.index].isin(some.index)]
        # Trees pick among weak features almost at random, so gains that offset losses are normal.
        is_one_sided = verb == "lost" and totals["lost"] >= _ONE_SIDED * totals["gained"]
        is_costly = evidence.changes["cost"].reindex(members).sum() >= NOTABLE_COST
        is_many = totals[verb] >= _TOGETHER and len(some) >= _FEWEST_GROUPS
        if is_many and (is_one_sided or is_costly):
            text = (
                f"{len(members):,} features have {verb} most of their use: together their share "
                f"of the importance went {_from_to(some.sum())}. They are {listed(members, NAMED)}."
            )
            return RuleResult(True, text, tuple(members), some.sum().to_dict())
    text = "No large set of small features fell out of use or came into it, at a notable cost."
    return RuleResult(False, text, figures=totals)


def _collapsed(groups: pd.DataFrame, was: str, now: str) -> pd.DataFrame:
    """The groups with a far smaller share in the column `now`, of those not tiny in `was`."""
    is_solid = groups[was] >= groups[was][groups[was] > 0].mean() / 2
    return groups[is_solid & (_FACTOR * groups[now] < groups[was])]


def _largest_shift(evidence: Evidence) -> str:
    """Says whether the shift is clear, since a small one need not be noise."""
    shifts = evidence.shares.shifts.drop(list(evidence.waived), errors="ignore")
    if not shifts["shift"].any():
        return "No share of importance moved."
    name = shifts["shift"].abs().idxmax()
    first = shifts.loc[name]
    if name in evidence.shares.moved_within_groups.index:
        why = "correlated features made up for it"
    elif first["low"] > 0 or first["high"] < 0:
        why = "that is a real shift, but under the gate's limit"
    else:
        why = "these rows cannot tell that from noise"
    return f"The share of {name!r} in the importance moved most, {_from_to(first)}: {why}."


def _from_to(shares: pd.Series) -> str:
    digits = int(abs(shares["baseline"] - shares["candidate"]) < 0.02)
    return f"from {shares['baseline']:.{digits}%} to {shares['candidate']:.{digits}%}"
