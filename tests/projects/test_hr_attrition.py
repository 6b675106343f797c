import pandas as pd
import pytest

from projects.hr_attrition import tables
from projects.hr_attrition.__main__ import main
from projects.hr_attrition.employees import Employees
from projects.hr_attrition.planted import analyze_planted

PAPER_TABLE_1 = [0.95, 0.78, 0.77, 0.77, 0.77, 0.76, 0.71, 0.68, 0.63, 0.62, 0.55]
PAPER_TABLE_4 = [0.0134, 0.0125, 0.0112, 0.0020, -0.0200, -0.0405]


def test_features_tied_for_the_last_places_share_them():
    chances = tables.chance_in_top(pd.Series([5.0, 0, 0, 0, 0, -1]), depth=3)
    assert chances.tolist() == [1, 0.5, 0.5, 0.5, 0.5, 0]


def test_the_planted_difference_is_found():
    table = tables.agreement({"planted": analyze_planted(seed=0)}).set_index("setting")
    assert set(table["verdict"]) == {"interventional_better"}
    spearman = table["spearman_with_pfi"]
    assert spearman["tree_path_dependent"] < 0.5 < 0.9 < spearman["interventional"]


def test_the_planted_pair_adds_little_among_rows_that_can_occur():
    cases = {"planted": analyze_planted(seed=0)}
    table = tables.correlated_features(cases).set_index("feature")
    assert table["partner"].to_dict() == {"x0": "x1", "x1": "x0"}
    assert (table["conditional_high"] < table["permutation_low"] / 2).all()
    assert tables.conditional_agreement(cases)["conditional_above_zero"].item() == 6


def test_the_data_gives_the_papers_columns_and_correlations(data_folder):
    employees = Employees.read(str(data_folder), seed=0)
    assert employees.X.shape == (1470, 52)
    pairs = tables.correlated_pairs(employees.raw)
    assert pairs["correlation"].head(11).round(2).tolist() == PAPER_TABLE_1
    assert tables.role_correlations(employees.raw)["correlation"].round(4).tolist() == PAPER_TABLE_4


def test_no_training_row_is_scored(data_folder):
    employees = Employees.read(str(data_folder), seed=0)
    scored = employees.test_labels.dropna().index
    assert len(scored) == 294
    assert scored.intersection(employees.train).empty


def test_the_study_logs_the_papers_tables_under_both_metrics(run_study, data_folder):
    pytest.importorskip("autogluon.tabular")
    outcome = run_study(main, "--data", data_folder, "--folds", 2, "--background", 50)
    assert 0.7 < outcome.metrics["roc_auc"] < 0.9
    assert outcome.table("ensemble")["weight"].sum() == pytest.approx(1)
    assert outcome.table("top_features").loc[0, "pfi_log_loss"].startswith("OverTime")
    curves = outcome.table("sample_sizes").groupby(["metric", "perturbation"])["sample_size"]
    assert curves.agg(list).tolist() == [[50, 100, 500, 1000, 1470]] * 4
    agreement = outcome.table("agreement").set_index("case")
    assert (agreement.loc["log_loss", "spearman_of_settings"] > 0.95).all()
    assert set(outcome.children) == {"accuracy", "log_loss", "planted"}
    assert len(outcome.figures) == 4
