"""What a rule gives, and the wording that the rules share."""

from typing import NamedTuple

import pandas as pd

from mlflow_shapalign.errors import listed

NAMED = 3  # features in a sentence


class RuleResult(NamedTuple):
    """What a rule saw. `fired` is None where it could not tell, and `text` then says what to do."""

    fired: bool | None
    text: str
    features: tuple[str, ...] = ()
    figures: dict[str, float] | None = None


NOT_APPLICABLE = RuleResult(False, "")


def leading(sizes: pd.Series) -> tuple[str, ...]:
    return tuple(sizes.sort_values(ascending=False, kind="stable").index)


def likewise(found: tuple[str, ...]) -> str:
    """A sentence that names the features after the first."""
    return f" Likewise {listed(found[1:], NAMED)}." if found[1:] else ""
