"""`python -m projects.nhanes`."""

from typing import Any

import click
import pandas as pd
from sklearn.ensemble import RandomForestRegressor

import mlflow_shapalign as shapalign
from projects import record
from projects.charts import estimate
from projects.nhanes import figures
from projects.nhanes.cohort import Cohort
from projects.nhanes.concordance import c_statistics


@click.command(context_settings={"show_default": True})
@click.option("--data", metavar="FOLDER", default="", help="With both files. Default: download.")
@click.option("--trees", type=click.IntRange(1), default=100, help="In each random forest.")
@click.option("--background", type=click.IntRange(1), default=1_000, help="Training rows to use.")
@record.seed_option
def main(data: str, trees: int, background: int, seed: int) -> None:
    """Individual, summed and aggregated-beforehand importances for mortality in NHANES I."""
    with record.study("nhanes"):
        cohort = Cohort.read(data, seed)
        aggregate = cohort.aggregated()
        forest, aggregate_forest = fit(cohort, trees, seed), fit(aggregate, trees, seed)
        risks = {
            "individual": forest.predict(cohort.X_test),
            "aggregated": aggregate_forest.predict(aggregate.X_test),
        }
        scores = c_statistics(risks, cohort.y_test.to_numpy(), seed)
        record.table("c_statistic", "C-statistic on the test rows", scores)
        record.metrics(
            **{f"c_statistic/{row.model}": row.c_statistic for row in scores.itertuples()}
        )

        every_row = {
            "sample_sizes": (50, 100, 500, 1_000, len(cohort.X_test)),
            "background_size": background,
            "time_limit": None,
            "random_state": seed,
        }
        summed = analyze("the paper's groups", forest, cohort, groups=cohort.groups, **every_row)
        alone = {column: [column] for column in aggregate.X_test}
        before = analyze("aggregated", aggregate_forest, aggregate, groups=alone, **every_row)
        report(summed, before)
        automatic = analyze("automatic groups", forest, cohort, **every_row)
        record.table("automatic_groups", "Groups found with no help", found_groups(automatic))


def fit(cohort: Cohort, trees: int, seed: int) -> RandomForestRegressor:
    forest = RandomForestRegressor(trees, random_state=seed, n_jobs=-1)
    return forest.fit(cohort.X_train, cohort.y_train)


def analyze(name: str, model: Any, cohort: Cohort, **settings: Any) -> shapalign.Analysis:
    analysis = shapalign.analyze(
        model, cohort.X_test, cohort.y_test, background=cohort.X_train, **settings
    )
    record.analysis(name, analysis)
    return analysis


def report(summed: shapalign.Analysis, before: shapalign.Analysis) -> None:
    individual = ranked(summed.importance, "interventional")
    owen = estimate(summed.importance, "owen")
    groups = {
        "summed": ranked(summed.group_importance, "interventional"),
        "exact": ranked(summed.group_importance, "group_shapley"),
        "aggregated": ranked(before.importance, "interventional"),
    }
    record.table("individual", "Individual features", individual.reset_index())
    members = owen.join(summed.importance["group"]).sort_values("rank").reset_index()
    record.table("owen", "Individual features, by Owen values within the groups", members)
    table = pd.concat(groups, names=["method", "group"]).reset_index()
    record.table("groups", "Groups: summed, exact and aggregated beforehand", table)
    record.figure("importance", figures.importance(individual, owen, groups))


def ranked(importance: pd.DataFrame, method: str) -> pd.DataFrame:
    return estimate(importance, method).sort_values("rank")


def found_groups(analysis: shapalign.Analysis) -> pd.DataFrame:
    groups = analysis.group_importance.query("size > 1")
    members = [", ".join(analysis.groups[name]) for name in groups.index]
    shown = ["members", "outside_dependence", "outside_feature"]
    return groups.assign(members=members)[shown].reset_index()


if __name__ == "__main__":
    main()
