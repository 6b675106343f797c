"""What a `Comparison` holds in addition where its candidate is a batch of rows."""

from typing import Annotated

import pandas as pd

from mlflow_shapalign.results.stored import AS_JSON, Result, table_with
from mlflow_shapalign.results.text import number, paragraphs

REST = "(the rest)"
INPUT_SHARES = ["shifted", "missing", "unseen", "out_of_range"]
# The rules that point to a broken input, and not to a change in the world.
FAULT_RULES = ("input_missing", "input_unseen", "input_mismatched")
_FEATURES_IN_SUMMARY = 6
_NEGLIGIBLE = 0.03  # of the largest move


class Batch(Result):
    name: str
    rows: int  # those that were looked at: a sample of a large batch
    # By output: the mean prediction or probability in the stored analysis (`baseline`) and in the
    # `batch`, and the standard `error` of their difference.
    outputs: Annotated[pd.DataFrame, table_with("baseline", "batch", "error"), AS_JSON]
    # A row per feature and a column per output, which adds up to that difference. The last row,
    # "(the rest)", is what the features' own distributions do not explain.
    moves: Annotated[pd.DataFrame, table_with(), AS_JSON]
    # A row per feature, the largest `impact` first. That is the root mean squared change in the
    # predictions if the feature is put back to its stored distribution. `importance` is its stored
    # share. `shifted` is the share of the rows that would have to change level. `missing`, `unseen`
    # and `out_of_range` are the shares by which such rows exceed those of the stored analysis.
    inputs: Annotated[
        pd.DataFrame, table_with("impact", "importance", *INPUT_SHARES, "constant"), AS_JSON
    ]

    @property
    def main_output(self) -> str:
        """The output whose mean moved most, in standard errors."""
        moved = (self.outputs["batch"] - self.outputs["baseline"]).abs()
        return str((moved / self.outputs["error"]).fillna(0).idxmax())

    def leading_moves(self, most: int) -> pd.Series:
        """The main output's largest moves. All others join the rest, so that they still add up."""
        moves = self.moves[self.main_output]
        by_size = moves.iloc[:-1].sort_values(key=abs, ascending=False, kind="stable")
        shown = by_size[by_size.abs() > _NEGLIGIBLE * moves.abs().max()].head(most)
        return pd.concat([shown, pd.Series({REST: moves.sum() - shown.sum()})])

    def __str__(self) -> str:
        moves, inputs = self.leading_moves(_FEATURES_IN_SUMMARY), self.inputs
        signed = moves.map(lambda move: "+" * (move > 0) + number(move, 2)).rename_axis(None)
        shares = inputs[[*INPUT_SHARES, "constant"]].head(_FEATURES_IN_SUMMARY).rename_axis(None)
        return paragraphs(
            f"What moved the mean output by {number(moves.sum(), 2)}:\n{signed.to_string()}",
            f"Inputs (share of rows):\n{shares.to_string(float_format='{:.0%}'.format)}",
        )
