"""`python -m projects.grouped_simulation`."""

import click

from projects import record
from projects.grouped_simulation import figures, tables
from projects.grouped_simulation.simulation import EXPONENT_OF_READING, simulate


@click.command(context_settings={"show_default": True})
@click.option("--runs", type=click.IntRange(2), default=100, help="Runs per cell.")
@click.option(
    "--reading",
    type=click.Choice(list(EXPONENT_OF_READING)),
    default="sd",
    help="What the paper's 0.1 and 0.5 in N(0, 0.1) and N(0, 0.5) are.",
)
@record.seed_option
def main(runs: int, reading: str, seed: int) -> None:
    """Do group size and noise distort summed SHAP, and does the exact group value mend that?"""
    with record.study("grouped_simulation"):
        found = simulate(runs, reading, seed)
        importance = tables.importance(found, seed)
        distortion, lead = tables.distortion(found, seed), tables.lead(found, seed)
        record.table("runs", "Every run", found, show=False)
        record.table("importance", "Importance by cell and group", importance)
        record.table("lead", "G1 minus G2", lead)
        record.table("distortion", "G1 minus its prototype", distortion)
        record.figure("importance", figures.importance(importance))
        for method in tables.METHODS:
            summary = {
                "cells_where_g1_leads": (lead[method] > 0).sum(),
                "mean_distortion": distortion[method].abs().mean(),
                "largest_distortion": distortion[method].abs().max(),
            }
            record.metrics(**{f"{method}/{name}": value for name, value in summary.items()})


if __name__ == "__main__":
    main()
