"""`Comparison`."""

from typing import Annotated, Literal

import pandas as pd

from mlflow_shapalign.results.names import Perturbation
from mlflow_shapalign.results.stored import AS_JSON, Result, table_with
from mlflow_shapalign.results.text import paragraphs, wrapped_lines

_SHIFTS = table_with("baseline", "candidate", "shift", "low", "high")


class Comparison(Result):
    """How a candidate's reliance on features differs from a baseline's.

    The tables are indexed by feature. `baseline` and `candidate` are shares of interventional
    importance, `shift` is their difference, and `low` and `high` bound it.
    """

    changed: bool
    movers: Annotated[pd.DataFrame, _SHIFTS, AS_JSON]  # beyond noise; the top mover first
    # Credit that only moved inside a correlated group (the extra column `group`): no alarm.
    moved_within_groups: Annotated[pd.DataFrame, _SHIFTS, AS_JSON]
    shifts: Annotated[pd.DataFrame, _SHIFTS, AS_JSON]  # every feature
    added: list[str]
    removed: list[str]
    top_k: int
    top_k_overlap: float
    ndcg: float
    rank_correlation: float | None  # None where one ranking is all ties
    baseline_perturbation: Perturbation
    candidate_perturbation: Perturbation
    recommendation_changed: bool
    same_rows: bool
    basis: Literal["stored", "recomputed"] = "stored"
    baseline_name: str = "baseline"
    candidate_name: str = "candidate"

    def __str__(self) -> str:
        verb = "relies on other things than" if self.changed else "shows no change from"
        rows = "the same rows" if self.same_rows else "different rows"
        correlation = self.rank_correlation
        lines = [
            f"{self.candidate_name} {verb} {self.baseline_name}, beyond noise.",
            f"From {self.basis} analyses of {rows}.",
            f"Top-{self.top_k} overlap {self.top_k_overlap:.0%}, NDCG {self.ndcg:.3f}"
            + ("." if correlation is None else f", rank correlation {correlation:.2f}."),
        ]
        if self.recommendation_changed:
            lines.append(
                f"The recommended setting went from {self.baseline_perturbation} "
                f"to {self.candidate_perturbation}."
            )
        for title, names in (("Added", self.added), ("Removed", self.removed)):
            if names:
                lines.append(f"{title} features: {', '.join(names)}")
        return paragraphs(
            wrapped_lines(lines),
            _shares_table("Movers (share of importance)", self.movers),
            _shares_table("Moved only inside a group (no alarm)", self.moved_within_groups),
        )

    __repr__ = __str__


def _shares_table(title: str, table: pd.DataFrame) -> str:
    if table.empty:
        return ""
    return f"{title}:\n{table.rename_axis(None).to_string(float_format='{:.1%}'.format)}"
