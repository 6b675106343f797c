"""`python -m projects.gate_study`."""

from itertools import product

import click
import pandas as pd
from joblib import Memory

from projects import public_data, record
from projects.gate_study import tables
from projects.gate_study.cases import analyse_cases, table_names
from projects.gate_study.models import LIBRARIES


@click.command(context_settings={"show_default": True})
@public_data.role_option
@click.option("--rows", type=click.IntRange(400), default=public_data.MOST_ROWS, help="Per table.")
@click.option("--splits", type=click.IntRange(1), default=1, help="Random splits of each table.")
@click.option(
    "--cache", default="", help="A folder for the analyses, so that only the gate reruns."
)
@record.seed_option
def main(role: public_data.Role, rows: int, splits: int, cache: str, seed: int) -> None:
    """How often does the gate stop a broken model, and how often a plain retrain?"""
    with record.study("gate_study"):
        analysed, found = Memory(cache or None, verbose=0).cache(analyse_cases), []
        for name, library, split in product(table_names(role), LIBRARIES, range(splits)):
            click.echo(f"{name}, {library}, split {split + 1}", err=True)
            cases = tables.judge(*analysed(name, library, rows, seed + split))
            found += [{"table": name, "library": library, "split": split} | case for case in cases]
        judged = pd.DataFrame(found)
        record.table("cases", "Every case", judged, show=False)
        record.table("by_change", "Candidates stopped, by change", tables.by_change(judged))
        record.table("summary", "Candidates stopped", tables.summary(judged))
        stopped = judged.groupby("kind")["gate"].mean()
        record.metrics(harmful_caught=stopped["harmful"], false_alarms=stopped["retrain"])


if __name__ == "__main__":
    main()
