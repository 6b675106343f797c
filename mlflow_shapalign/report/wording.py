"""The words and number formats that pictures and pages share."""

import math
from collections.abc import Iterable

import pandas as pd

from mlflow_shapalign.errors import listed
from mlflow_shapalign.results.analysis import Analysis
from mlflow_shapalign.results.batch import FAULT_RULES
from mlflow_shapalign.results.comparison import Comparison
from mlflow_shapalign.results.names import CONDITIONAL, GROUP_SHAPLEY, PERMUTATION, PERTURBATIONS
from mlflow_shapalign.results.text import counted, number

VERDICT_NAMES = {
    "interventional_better": "Interventional better",
    "path_dependent_better": "Path-dependent better",
    "no_difference": "Alike",
    "inconclusive": "Inconclusive",
    "interventional_only": "Interventional only",
}


def percent(share: float) -> str:
    return "\N{EN DASH}" if math.isnan(share) else f"{share:.1%}"


def whole_percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def signed(value: float, largest: float) -> str:
    """With a sign, and with the decimals that give `largest` two digits."""
    decimals = 1 - math.floor(math.log10(largest or 1))
    if largest >= 1e6 or decimals > 4:
        return f"{'+' if value > 0 else ''}{number(value, 2)}"
    return f"{value:+z,.{max(0, decimals)}f}"


def points(shift: float) -> str:
    """A difference of two shares, in percentage points."""
    return "\N{EN DASH}" if math.isnan(shift) else f"{100 * shift:+z.1f}"


def part_of(shown: int, total: int, noun: str) -> str:
    return counted(total, noun) if shown == total else f"{shown:,} of {counted(total, noun)}"


def methods_run(analysis: Analysis) -> list[str]:
    """The methods that have values: the recommended setting, the other one, then PFI."""
    order = [analysis.recommendation.perturbation, *PERTURBATIONS]
    return _with_values(analysis.importance, dict.fromkeys([*order, PERMUTATION]))


def group_methods(analysis: Analysis) -> list[str]:
    """The recommended setting's sums, the group Shapley value and PFI, where they have values."""
    methods = [analysis.recommendation.perturbation, GROUP_SHAPLEY, PERMUTATION]
    return _with_values(analysis.group_importance, methods)


def _with_values(table: pd.DataFrame, methods: Iterable[str]) -> list[str]:
    return [method for method in methods if method in table and table[method].notna().any()]


def has_groups(analysis: Analysis) -> bool:
    return any(len(members) > 1 for members in analysis.groups.values())


def group_label(analysis: Analysis, name: str, most: int = 34) -> str:
    """The group's name. A long one that lists the members keeps only the first."""
    members, first = analysis.groups[name], name.split(" + ")[0]
    if len(name) > most and len(members) > 1 and first in members:
        return f"{first} + {len(members) - 1:,} more"
    return name


def group_stories(analysis: Analysis) -> dict[str, str]:
    """Which members each group needs, as far as that was shown. The leading groups come first."""
    table, droppable, stories = analysis.importance, set(analysis.droppable), {}
    if analysis.alerts or analysis.recommendation.doubt or not _with_values(table, [CONDITIONAL]):
        return {}
    adding = table[table[f"{CONDITIONAL}_low"] > 0].sort_values(CONDITIONAL, ascending=False)
    own = adding[~adding.index.isin(droppable)].groupby("group").groups
    for name in analysis.group_importance.index:
        if len(members := analysis.groups[name]) == 1:
            continue
        if droppable.issuperset(members):
            stories[name] = "All can be left out."
        elif name in own and len(own[name]) == len(members):
            stories[name] = "Each member shows a gain of its own."
        elif name in own:
            has = "shows a gain of its own" if len(own[name]) == 1 else "show gains of their own"
            stories[name] = f"Only {listed(own[name], 3)} {has}."
        elif analysis.group_importance.loc[name, f"{PERMUTATION}_low"] > 0:
            stories[name] = "The group helps, but no member shows a gain of its own."
    return stories


def output_noun(analysis: Analysis) -> str:
    return "class" if analysis.scope.task == "multiclass" else "target"


def explained(analysis: Analysis) -> str:
    """The explained output in words, such as "the chance of class 1"."""
    scope = analysis.scope
    if len(scope.outputs) > 1:
        return f"each {output_noun(analysis)}"
    if scope.task == "binary":
        named = f"{scope.target} =" if scope.target else "class"
        return f"the chance of {named} {scope.classes[0][-1]}"
    return "the prediction"


def subject(analysis: Analysis) -> str:
    """What was analysed, in one line."""
    scope = analysis.scope
    tasks = {"binary": "binary classifier", "multiclass": f"{len(scope.outputs):,} classes"}
    parts = [
        scope.model,
        tasks.get(scope.task, scope.task),
        scope.target and f"predicts {scope.target}",
        counted(len(analysis.importance), "feature"),
        f"{counted(scope.rows_explained, 'row')} explained",
    ]
    return " · ".join(filter(None, parts))


def comparison_headline(comparison: Comparison) -> str:
    if comparison.outcome == "unchanged" and comparison.accepted:
        return "Unchanged, but for what was accepted"
    rules = [reason.rule for reason in comparison.reasons]
    if rules[:1] == ["input_drifted"] and not set(rules) & set(FAULT_RULES):
        return "Changed: the inputs have drifted"
    return comparison.outcome.capitalize()


def shifts_by_status(comparison: Comparison) -> pd.DataFrame:
    """Every feature's shift with a `status`: movers, moves inside a group, the rest by size."""
    shifts, movers, inside = comparison.shifts, comparison.movers, comparison.moved_within_groups
    by_size = shifts["shift"].abs().sort_values(ascending=False, kind="stable").index
    table = shifts.loc[list(dict.fromkeys([*movers.index, *inside.index, *by_size]))]
    status = (
        dict.fromkeys(inside.index, "inside its group")
        | dict.fromkeys(movers.index, "moved")
        | dict.fromkeys(comparison.added, "added")
        | dict.fromkeys(comparison.removed, "removed")
    )
    return table.assign(
        status=[status.get(name, "") for name in table.index], mover=table.index.isin(movers.index)
    )
