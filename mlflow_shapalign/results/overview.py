"""`Overview`, and the part of a stored analysis that it is made from."""

from typing import Annotated

import pandas as pd
from pydantic import BaseModel, Field

from mlflow_shapalign.errors import listed
from mlflow_shapalign.results.analysis import Alert, Score
from mlflow_shapalign.results.names import metric_label, sign_of
from mlflow_shapalign.results.stored import AS_JSON, Result, table_with
from mlflow_shapalign.results.text import bullets, counted, number, paragraphs, wrapped_lines

_ROWS_IN_SUMMARY = 20


class HoldOut(BaseModel):
    """The fields of `Scope` that tell which rows were scored, and whether for leaks too."""

    rows_available: int
    column_digests: dict[str, str]
    label_digest: str | None = None
    constant_features: list[str]
    alerts_checked: bool = False


class _Importance(BaseModel):
    index: list[str]
    columns: dict[str, list[float | str | None]]


class Digest(BaseModel):
    """A few fields of an `analysis.json`. Reading only these is many times quicker."""

    scope: HoldOut
    score: Score | None = None
    alerts: list[Alert] = Field(default_factory=list)
    importance: _Importance


class Overview(Result):
    """Many models side by side, from their stored analyses."""

    subject: str  # such as "the experiment 'churn'"
    # A row per model id. Models with the same `hold_out` number have the same rows and metric, and
    # only their scores can be compared. The largest such set comes first, and its best model first.
    # `tied_with_best` is true for that model and for those within noise of it. `alerts` has kinds,
    # joined by commas; a model is not `trusted` if one of them makes its score meaningless.
    table: Annotated[
        pd.DataFrame,
        table_with(
            *("name", "run_id", "link", "hold_out", "metric", "score", "low", "high"),
            *("tied_with_best", "trusted", "alerts", "alerts_checked"),
        ),
        AS_JSON,
    ]
    # A row per feature: its best (`low`), `median` and worst (`high`) rank by interventional SHAP,
    # over the trusted `models` that have it, or over all if none is trusted.
    ranks: Annotated[pd.DataFrame, table_with("low", "median", "high", "models"), AS_JSON]
    # Models by leading features: the share of interventional importance, or NaN if it is no input.
    shares: Annotated[pd.DataFrame, table_with(), AS_JSON]
    odd_ones: dict[str, str]  # by model id, how it differs from the others
    left_out: dict[str, str] = Field(default_factory=dict)  # by name, why it has no analysis

    @property
    def best(self) -> str | None:
        """The id of the model that is put forward, if any can be."""
        return next(iter(self.table.index[self.table["tied_with_best"]]), None)

    @property
    def headline(self) -> str:
        if self.best is None:
            return "No model can be put forward"
        tied = int(self.table["tied_with_best"].sum()) - 1
        others = f", tied with {counted(tied, 'other')}" if tied else ""
        return f"Best: {self.table['name'][self.best]}{others}"

    @property
    def caveats(self) -> list[str]:
        """What a reader must know before choosing by score."""
        table, found = self.table, []
        scored = table[table["score"].notna()]
        if (sets := scored["hold_out"].nunique()) > 1:
            compared = f"Only the {(scored['hold_out'] == 1).sum():,} on the first are compared."
            found.append(
                f"The scores come from {sets:,} different hold-outs or metrics. "
                + ("No two can be compared." if sets == len(scored) else compared)
            )
        if len(doubted := table["name"][~table["trusted"]]):
            found.append(
                f"Passed over for an alert that makes the score meaningless: {listed(doubted)}."
            )
        if len(untested := scored["name"][~scored["alerts_checked"]]):
            found.append(f"Too few rows or too little time to test for leaks: {listed(untested)}.")
        if unscored := len(table) - len(scored):
            found.append(f"{counted(unscored, 'model')} without a score cannot be ranked.")
        if self.left_out:
            found.append(f"Left out, with no analysis: {listed(self.left_out)}.")
        return found

    def __str__(self) -> str:
        table = self.table.head(_ROWS_IN_SUMMARY)
        shown = pd.DataFrame(
            {
                "model": table["name"],
                "hold-out": table["hold_out"],
                "score": list(map(_score_text, table["metric"], table["score"])),
                "tied with best": table["tied_with_best"].map({True: "yes", False: ""}),
                "alerts": table["alerts"],
            }
        )
        ranks = self.ranks.head(_ROWS_IN_SUMMARY // 2)[["low", "median", "high"]].rename_axis(None)
        more = len(self.table) - len(table)
        return paragraphs(
            wrapped_lines(
                [
                    f"{counted(len(self.table), 'model')} of {self.subject}.",
                    f"{self.headline}.",
                    *self.caveats,
                ]
            ),
            shown.to_string(index=False) + f"\n... and {more:,} more" * bool(more),
            bullets(f"{self.table['name'][model]}: {how}" for model, how in self.odd_ones.items()),
            f"Ranks over the models:\n{ranks.to_string(float_format='{:g}'.format)}",
        )

    __repr__ = __str__


def _score_text(metric: str, score: float) -> str:
    return "-" if pd.isna(score) else f"{metric_label(metric)} {number(sign_of(metric) * score, 4)}"
