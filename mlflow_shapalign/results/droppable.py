"""The test behind `Analysis.droppable`, and its words."""

from mlflow_shapalign.errors import listed
from mlflow_shapalign.results.stored import Result
from mlflow_shapalign.results.text import counted, number


class DropTest(Result):
    """The PFI of the droppable features, all shuffled as one.

    `rows` is 0 if there was nothing to shuffle, as the model uses none of them.
    """

    rows: int = 0
    cost: float = 0.0
    high: float = 0.0  # the cost is below this, with 95% confidence
    loss: float | None = None  # the model's, by the same metric; unknown for the user's own scorer
    withheld: str | None = None  # why there is no list, as a clause

    def summary(self, droppable: list[str]) -> list[str]:
        """The line for the text summary, if there is something to say."""
        if droppable:
            count = counted(len(droppable), "feature")
            return [f"{count} can be left out (.droppable): {listed(droppable, 5)}. {self.text}"]
        return [self.text] if self.withheld else []

    @property
    def text(self) -> str:
        if self.withheld:
            return f"There is no list of features to leave out, since {self.withheld}."
        if not self.rows:
            return "The model makes no use of them."
        if self.loss:
            cost = f"change the loss by {self.cost / self.loss:+z.1%}"
            cost += f" (at most {self.high / self.loss:+z.1%})"
        else:
            cost = f"have a PFI of {number(self.cost, 2)} (at most {number(self.high, 2)})"
        return f"Shuffled together on {self.rows:,} rows, they {cost}."
