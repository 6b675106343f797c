from itertools import permutations

import click
import numpy as np
import pytest

from projects.nhanes.__main__ import main
from projects.nhanes.cohort import GROUPS, Cohort
from projects.nhanes.concordance import c_statistics


def test_the_c_statistic_counts_only_pairs_whose_order_of_death_is_known():
    rng = np.random.default_rng(0)
    years, risk = rng.integers(1, 9, 40) * rng.choice([-1, 1], 40), rng.integers(5, size=40)
    scores = [
        (risk[first] > risk[second]) + (risk[first] == risk[second]) / 2
        for first, second in permutations(range(40), 2)
        if 0 < years[first] < abs(years[second])
    ]
    table = c_statistics({"random": risk, "oracle": -np.abs(years)}, years, 0).set_index("model")
    assert table["c_statistic"].to_dict() == pytest.approx({"random": np.mean(scores), "oracle": 1})
    assert table.loc["random", "low"] < np.mean(scores) < table.loc["random", "high"]


def test_gaps_and_aggregates_use_training_rows_only(data_folder):
    cohort = Cohort.read(str(data_folder), seed=0)
    assert (cohort.X_train.shape, cohort.X_test.shape) == ((7945, 23), (1987, 23))
    filled = cohort.X_test.query("`Systolic BP missing` == 1")["Systolic BP"]
    np.testing.assert_allclose(filled, cohort.X_train["Systolic BP"].mean())
    aggregate = cohort.aggregated()
    assert set(aggregate.X_test) == set(cohort.groups)
    np.testing.assert_allclose(aggregate.X_train[list(GROUPS)].mean(), 0, atol=1e-9)
    assert aggregate.X_train["SES"].std() == pytest.approx(1)


def test_one_file_in_place_of_the_folder_is_a_clear_error():
    with pytest.raises(click.ClickException, match="the folder with"):
        Cohort.read(__file__, seed=0)


def test_blood_pressure_outranks_poverty_as_a_group_and_is_found_unaided(run_study, data_folder):
    outcome = run_study(main, "--data", data_folder, "--trees", 8, "--background", 50)
    assert outcome.table("c_statistic")["c_statistic"].between(0.72, 0.85).all()
    table = outcome.table("groups")
    assert table["importance"].between(table["low"], table["high"]).all()
    groups = table.pivot_table("importance", "group", "method")
    assert groups.idxmax().to_dict() == dict.fromkeys(["summed", "exact", "aggregated"], "Age")
    assert (groups.loc["Blood pressure"] > groups.loc["SES"]).all()
    individual = outcome.table("individual").set_index("feature")["importance"]
    assert groups.loc["SES", "summed"] == pytest.approx(individual["Poverty index"])
    owen = outcome.table("owen").set_index("feature")["importance"]
    assert groups.loc["SES", "exact"] == pytest.approx(owen["Poverty index"])
    found = [set(names.split(", ")) for names in outcome.table("automatic_groups")["members"]]
    assert set(GROUPS["Blood pressure"]) in found
    assert outcome.figures == {"figures/importance.png"}
    statuses = [run.data.tags["shapalign_status"] for run in outcome.children.values()]
    assert statuses == ["complete"] * 3
