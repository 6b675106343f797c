"""python -m projects.droppable_study [tuning | held_out]"""

import click
import pandas as pd

from projects import public_data
from projects.droppable_study.trial import LIBRARIES, trial

_FEW_ROWS = 100


@click.command()
@click.argument("role", type=click.Choice(["tuning", "held_out", "fresh"]), default="held_out")
def main(role: public_data.Role) -> None:
    """Print the means by table, by model and over all. An analysis with no list counts as 0%."""
    trials = pd.DataFrame(
        result
        for name in public_data.names(role)
        for library in LIBRARIES
        for result in trial(name, library, _FEW_ROWS)
    )
    for by in (["hold-out", "table"], ["hold-out", "model"], ["hold-out"]):
        parts = trials.groupby(by)
        means = parts.mean(numeric_only=True).assign(worst=parts["loss change"].max())
        print(means.to_string(float_format="{:.1%}".format), end="\n\n")


if __name__ == "__main__":
    main()
