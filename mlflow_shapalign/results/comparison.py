"""`Comparison`."""

from typing import Annotated, Any, Literal

import pandas as pd
from pydantic import Field, computed_field, model_validator

from mlflow_shapalign.errors import listed
from mlflow_shapalign.results.analysis import Score
from mlflow_shapalign.results.batch import Batch
from mlflow_shapalign.results.effects import EFFECT_COLUMNS, effects_table
from mlflow_shapalign.results.migrations import migrate_comparison
from mlflow_shapalign.results.names import Outcome, Perturbation
from mlflow_shapalign.results.stored import AS_JSON, Result, table_with
from mlflow_shapalign.results.text import bullets, paragraphs, wrapped_lines

_SHIFT_COLUMNS = ["baseline", "candidate", "shift", "low", "high"]
_Shifts = Annotated[pd.DataFrame, table_with(*_SHIFT_COLUMNS), AS_JSON]
_CAUSES = {
    "model": "The two hold-outs look alike, so it is the model that changed.",
    "data": "The data changed: the two hold-outs differ just where the change is.",
    None: "The change may come from the data as well as from the model.",
}


def _no_shifts() -> pd.DataFrame:
    return pd.DataFrame(index=pd.Index([], name="feature"), columns=_SHIFT_COLUMNS, dtype=float)


class Reason(Result):
    """What one of the gate's rules found."""

    rule: str
    text: str
    features: list[str] = Field(default_factory=list)  # those it is about, the worst first
    figures: dict[str, float] = Field(default_factory=dict)

    def __str__(self) -> str:
        return self.text


class Comparison(Result):
    """Whether a candidate behaves like a baseline, and if not, why.

    The tables of shares are indexed by feature. `baseline` and `candidate` are shares of
    interventional importance, `shift` is their difference, and `low` and `high` bound it.
    """

    outcome: Outcome
    # The rules that fired, then what kept the gate from deciding. Empty only if unchanged.
    reasons: list[Reason]
    suspects: list[str] = Field(default_factory=list)  # features to blame, the likeliest first
    cause: Literal["model", "data"] | None = None  # of a change, where the analyses tell
    accepted: list[Reason] = Field(default_factory=list)  # rules that `accept` waived
    checked: list[Reason] = Field(default_factory=list)  # rules that passed
    baseline_score: Score | None = None
    candidate_score: Score | None = None
    # The rows of both `Analysis.effects`, told apart by `side`, for the first suspects. Without
    # suspects, for the features that changed most.
    effects: Annotated[pd.DataFrame, effects_table("side"), AS_JSON] = Field(
        default_factory=lambda: pd.DataFrame(columns=[*EFFECT_COLUMNS, "side"])
    )
    baseline_scale: str = ""  # of the effects
    candidate_scale: str = ""
    scale_factor: float = 1.0  # how many times as large the candidate's effects typically are
    # The rest is empty or None where there is no baseline.
    movers: _Shifts = Field(default_factory=_no_shifts)  # large, beyond noise; largest first
    # Credit that only moved inside a correlated group (the extra column `group`): no alarm.
    moved_within_groups: _Shifts = Field(default_factory=_no_shifts)
    shifts: _Shifts = Field(default_factory=_no_shifts)  # every feature
    added: list[str] = Field(default_factory=list)
    removed: list[str] = Field(default_factory=list)
    top_k: int | None = None
    top_k_overlap: float | None = None
    ndcg: float | None = None
    rank_correlation: float | None = None  # None also where one ranking is all ties
    baseline_perturbation: Perturbation | None = None
    candidate_perturbation: Perturbation
    recommendation_changed: bool = False
    same_rows: bool = False  # the labels and all shared columns are equal, row by row
    basis: Literal["stored", "recomputed", "batch"] = "stored"
    baseline_name: str = "baseline"
    candidate_name: str = "candidate"
    batch: Batch | None = None  # from `monitor`, which leaves the shares and effects empty

    @model_validator(mode="before")
    @classmethod
    def _from_any_format(cls, stored: Any) -> Any:
        return migrate_comparison(stored) if isinstance(stored, dict) else stored

    @computed_field  # type: ignore[prop-decorator]
    @property
    def changed(self) -> bool:
        """False only if the outcome is "unchanged", so that a gate on it fails closed."""
        return self.outcome != "unchanged"

    @property
    def summary(self) -> str:
        """The first reason, or what an unchanged outcome means."""
        if self.reasons:
            return self.reasons[0].text
        subject, other = ("batch", "stored analysis") if self.batch else ("candidate", "baseline")
        if self.accepted:
            return f"The {subject} differs from the {other} only in ways that were accepted."
        notes = [one.text for one in self.checked if one.rule in ("score_fell", "blind_spots")]
        return " ".join([f"The {subject} passed every check against the {other}.", *notes])

    @property
    def basis_text(self) -> str:
        """What was compared, and what that says about the cause."""
        if self.basis == "batch":
            rows = f"{self.batch.rows:,} rows" if self.batch else "the batch"
            scored = "" if self.candidate_score else " The score was not checked."
            return f"From {rows} and the model's stored analysis.{scored}"
        if self.same_rows:
            found = ", so it is the model that changed" * (self.cause == "model")
            return f"From {self.basis} analyses of the same rows{found}."
        if self.outcome == "undecided":
            return f"From {self.basis} analyses."
        text = f"From {self.basis} analyses of different rows."
        return f"{text} {_CAUSES[self.cause]}" if self.outcome == "changed" else text

    def __str__(self) -> str:
        lines = [
            f"{self.outcome.upper()}: {self.candidate_name} against {self.baseline_name}.",
            *([] if self.reasons else [self.summary]),
            self.basis_text,
        ]
        sides = ("Hold-out", "Batch") if self.basis == "batch" else ("Baseline", "Candidate")
        for side, score in zip(sides, (self.baseline_score, self.candidate_score), strict=True):
            if score:
                lines.append(f"{side}: {score}.")
        for title, names in (
            ("Suspects", self.suspects),
            ("Added features", self.added),
            ("Removed features", self.removed),
        ):
            if names:
                lines.append(f"{title}: {listed(names)}.")
        if self.recommendation_changed:
            lines.append(
                f"The recommended setting went from {self.baseline_perturbation} "
                f"to {self.candidate_perturbation}."
            )
        return paragraphs(
            wrapped_lines(lines),
            _reason_list("Reasons", self.reasons),
            _reason_list("Accepted", self.accepted),
            _reason_list("Checked", self.checked if self.outcome != "changed" else []),
            str(self.batch or ""),
            _shares_table("Movers (share of importance)", self.movers),
            _shares_table("Moved only inside a group (no alarm)", self.moved_within_groups),
        )

    __repr__ = __str__


def _reason_list(title: str, reasons: list[Reason]) -> str:
    if not reasons:
        return ""
    return f"{title}:\n{bullets(f'{reason.text} [{reason.rule}]' for reason in reasons)}"


def _shares_table(title: str, table: pd.DataFrame) -> str:
    if table.empty:
        return ""
    return f"{title}:\n{table.rename_axis(None).to_string(float_format='{:.1%}'.format)}"
