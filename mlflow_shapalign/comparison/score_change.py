"""How much worse the candidate scores than the baseline."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mlflow_shapalign.results.analysis import Score

_NO_ROOM = 1e-9  # the least loss, so that a perfect baseline gives no division by zero


@dataclass(frozen=True)
class ScoreChange:
    old: Score
    new: Score
    fall: float  # as a share of the baseline's loss; negative if the candidate is better
    error: float  # the standard error of `fall`; 0 for a scorer without an interval

    @classmethod
    def of(cls, old: Score | None, new: Score | None) -> Self | None:
        """None unless both have a score, by the same metric."""
        if not (old and new and old.metric == new.metric):
            return None
        loss = max(1 - old.value if _tops_at_1(old) else abs(old.value), _NO_ROOM)
        error = 0.0
        if old.replicates and len(old.replicates) == len(new.replicates):
            # On the same rows the replicates share their draws, so their common noise cancels.
            error = float(np.subtract(old.replicates, new.replicates).std())
        return cls(old, new, (old.value - new.value) / loss, error / loss)

    def is_beyond(self, fall: float, errors: float) -> bool:
        """Whether it fell by more than `fall`, and by more than this many standard errors."""
        return self.fall > max(fall, errors * self.error)

    def __str__(self) -> str:
        """A clause such as "log loss went from 0.41 to 0.62, which is 51% worse"."""
        old, new = self.old, self.new
        digits = next((n for n in range(3, 7) if f"{old.value:.{n}g}" != f"{new.value:.{n}g}"), 0)
        if not digits:
            return f"{old.name} is still {old.text(old.value)}"
        text = (
            f"{old.name} went from {old.text(old.value, digits)} to {new.text(new.value, digits)}"
        )
        if old.value in (0, 1):
            return text
        size = f"{abs(self.fall):.{0 if abs(self.fall) >= 0.095 else 1}%}"
        if _tops_at_1(old):
            return f"{text}, so its gap to 1 {'grew' if self.fall > 0 else 'shrank'} by {size}"
        if self.fall >= 2 and old.value < 0:
            return f"{text}, {1 + self.fall:,.0f} times as much"
        return f"{text}, which is {size} {'worse' if self.fall > 0 else 'better'}"


def _tops_at_1(score: Score) -> bool:
    """Whether the best score is 1, as for accuracy, AUC and R². The loss is then 1 - score."""
    return score.sign > 0 and 0 <= score.value <= 1
