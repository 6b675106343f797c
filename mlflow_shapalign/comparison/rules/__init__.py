"""The gate's rules. A new one is a function from `Evidence` to a `RuleResult`, and an entry here.

The function's name is the rule's, as `reasons` shows it and `accept` takes it. The order is that of
`reasons`: the rules that say most about the cause come first.
"""

from collections.abc import Callable

from mlflow_shapalign.comparison.evidence import Evidence
from mlflow_shapalign.comparison.rules.alerts import new_alert
from mlflow_shapalign.comparison.rules.effects import (
    codes_swapped,
    effect_reshaped,
    effect_reversed,
    fit_worsened,
)
from mlflow_shapalign.comparison.rules.inputs import inputs_moved
from mlflow_shapalign.comparison.rules.output import output_rescaled, output_shifted
from mlflow_shapalign.comparison.rules.reliance import many_shares_moved, reliance_moved
from mlflow_shapalign.comparison.rules.result import RuleResult
from mlflow_shapalign.comparison.rules.score import score_fell

RULES: tuple[Callable[[Evidence], RuleResult], ...] = (
    inputs_moved,
    effect_reversed,
    codes_swapped,
    new_alert,
    reliance_moved,
    many_shares_moved,
    effect_reshaped,
    output_rescaled,
    output_shifted,
    score_fell,
    fit_worsened,
)
