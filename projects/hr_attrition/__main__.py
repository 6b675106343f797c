"""`python -m projects.hr_attrition`."""

from tempfile import TemporaryDirectory
from typing import Any

import click
from sklearn.metrics import roc_auc_score

import mlflow_shapalign as shapalign
from projects import record
from projects.hr_attrition import figures, tables
from projects.hr_attrition.employees import Employees
from projects.hr_attrition.planted import analyze_planted

_METRICS = ("accuracy", "log_loss")  # the paper's, and this package's default


@click.command(context_settings={"show_default": True})
@click.option("--data", metavar="PATH", default="", help="File or its folder. Default: download.")
@click.option("--folds", type=click.IntRange(2), default=8, help="Bag folds per configuration.")
@click.option("--background", type=click.IntRange(1), default=1_000, help="Training rows to use.")
@record.seed_option
def main(data: str, folds: int, background: int, seed: int) -> None:
    """Which SHAP setting agrees with PFI on IBM's attrition data, and from how many rows?"""
    with record.study("hr_attrition"), TemporaryDirectory() as folder:
        employees = Employees.read(data, seed)
        report_correlations(employees)
        predictor = employees.fit(folder, folds, seed)
        record.table("ensemble", "The ensemble", tables.ensemble(predictor))
        risk = predictor.predict_proba(employees.X.loc[employees.test])[1]
        record.metrics(roc_auc=roc_auc_score(employees.left[employees.test], risk))
        analyses = {
            metric: analyze(predictor, employees, metric, background, seed) for metric in _METRICS
        }
        report_alignment(analyses, analyze_planted(seed))


def report_correlations(employees: Employees) -> None:
    pairs, one_hot = tables.correlated_pairs(employees.raw), tables.correlated_pairs(employees.X)
    record.table("correlations", "Table 1: correlated numeric features", pairs)
    record.table("correlations_one_hot", "The same after one-hot encoding", one_hot, show=False)
    roles = tables.role_correlations(employees.raw)
    record.table("roles", "Table 4: job roles and EnvironmentSatisfaction = 1", roles)
    record.metrics(
        columns=employees.X.shape[1],
        numeric_pairs=len(pairs),
        one_hot_pairs=len(one_hot),
        positive_one_hot_pairs=(one_hot["correlation"] > 0).sum(),
    )


def analyze(
    predictor: Any, employees: Employees, metric: str, background: int, seed: int
) -> shapalign.Analysis:
    return shapalign.analyze(
        predictor,
        employees.X,
        employees.test_labels,
        background=employees.X.loc[employees.train],
        background_size=background,
        metric=metric,
        top_k=20,
        sample_sizes=(50, 100, 500, 1_000, len(employees.X)),
        time_limit=None,
        random_state=seed,
    )


def report_alignment(analyses: dict[str, shapalign.Analysis], planted: shapalign.Analysis) -> None:
    cases = analyses | {"planted": planted}
    for name, analysis in cases.items():
        record.analysis(name, analysis)
    sizes = tables.sample_sizes(analyses)
    record.table("top_features", "Table 2: the top 10", tables.top_features(analyses))
    record.table("sample_sizes", "Table 5: top-20 overlap with PFI by sample size", sizes)
    record.table("agreement", "Agreement with PFI", tables.agreement(cases))
    record.table("conditional", "PFI and conditional PFI", tables.correlated_features(cases))
    agreement = tables.conditional_agreement(cases)
    record.table("conditional_agreement", "Agreement with conditional PFI", agreement)
    record.figure("sample_sizes", figures.sample_sizes(sizes))
    for name, analysis in cases.items():
        title = "Planted difference" if analysis is planted else "Attrition"
        record.figure(f"rankings_{name}", figures.rankings(analysis, title))


if __name__ == "__main__":
    main()
