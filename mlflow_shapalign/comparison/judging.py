"""From rules to an outcome, for the gate and for batches alike."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import isfinite
from typing import Any, NamedTuple

import pandas as pd

from mlflow_shapalign.comparison.rules.result import RuleResult
from mlflow_shapalign.errors import SettingsError, suggestion
from mlflow_shapalign.results.comparison import Reason
from mlflow_shapalign.results.names import Outcome

Rules = Sequence[Callable[[Any], RuleResult]]


class Ruling(NamedTuple):
    """The fields of `Comparison` with these names."""

    outcome: Outcome
    reasons: list[Reason]
    accepted: list[Reason]
    checked: list[Reason]


def accepted_features(accept: Sequence[str], features: pd.Index, rules: Rules) -> frozenset[str]:
    names = [rule.__name__ for rule in rules]
    for name in accept:
        if name not in names and name not in features:
            raise SettingsError(
                f"The setting accept names {name!r}, which is no feature and no rule."
                f"{suggestion(name, [*features, *names])} The rules are {', '.join(names)}."
            )
    return frozenset(accept).difference(names)


def rule_on(evidence: Any, rules: Rules, accept: Sequence[str]) -> Ruling:
    """`evidence` is a dataclass with the `accepted` features. `accept` also names rules."""
    fired, unsure, checked = _run(rules, evidence)
    # What fires only with the accepted features, or is itself accepted, was waived.
    at_first = (
        _run(rules, replace(evidence, accepted=frozenset()))[0] if evidence.accepted else fired
    )
    fired = [reason for reason in fired if reason.rule not in accept]
    standing = {reason.rule for reason in fired}
    accepted = [reason for reason in at_first if reason.rule not in standing]
    checked = [one for one in checked if all(one.rule != other.rule for other in accepted)]
    outcome: Outcome = "changed" if fired else "undecided" if unsure else "unchanged"
    return Ruling(outcome, fired + unsure, accepted, checked)


def _run(rules: Rules, evidence: Any) -> tuple[list[Reason], list[Reason], list[Reason]]:
    """The rules that fired, that could not tell, and that passed."""
    by_result: dict[bool | None, list[Reason]] = {True: [], None: [], False: []}
    for rule in rules:
        fired, text, features, figures = rule(evidence)
        if text:  # a rule that does not apply has nothing to say
            name = "not_checked" if fired is None else rule.__name__
            finite = {key: value for key, value in (figures or {}).items() if isfinite(value)}
            reason = Reason(rule=name, text=text, features=list(features), figures=finite)
            by_result[fired].append(reason)
    return by_result[True], by_result[None], by_result[False]
