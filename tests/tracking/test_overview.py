import lightgbm
import mlflow
import numpy as np
import pytest

import mlflow_shapalign as shapalign
from mlflow_shapalign.report.bundle import write_bundle
from tests.cli.cases import as_json
from tests.cli.cases import shapalign as command
from tests.tracking.cases import QUICK, X, files_of, log

NOISE = np.random.default_rng(1).normal(size=len(X))
y = (3 * X.a + 2 * X.b + 2 * NOISE).rename("label")
TRAIN = X.sample(2000, replace=True, random_state=0) + np.random.default_rng(2).normal(
    0, 0.3, (2000, 4)
)


def trained(seed=0, rows=TRAIN, labels=3 * TRAIN.a + 2 * TRAIN.b):
    options = {"colsample_bynode": 0.75, "random_state": seed, "verbose": -1}
    return lightgbm.LGBMRegressor(n_estimators=80, num_leaves=6, **options).fit(rows, labels)


def run(name, model, rows=X, labels=y, nested=False, **params):
    with mlflow.start_run(run_name=name, nested=nested):
        mlflow.log_params(params)
        info = log(model, registered_model_name="churn")
        shapalign.log_analysis(shapalign.analyze(model, rows, labels, **QUICK), info.model_uri)
    return info


def test_an_experiments_best_its_ties_and_what_is_passed_over(store, tmp_path):
    seeds = [run(f"seed {seed}", trained(seed), kind="seed") for seed in range(3)]
    weak = run("<b>weak</b>", trained(labels=3 * TRAIN.c))
    leaking = X.assign(leak=y)
    leak = run("leak", trained(rows=leaking, labels=y), leaking)
    elsewhere = run("elsewhere", trained(), X[:150], y[:150] - 2 * NOISE[:150])
    with mlflow.start_run(run_name="not analysed"):
        log()

    experiment = store.get_experiment(store.get_run(weak.run_id).info.experiment_id)
    found = shapalign.overview(experiment=experiment.name)
    table = found.table
    assert (
        set(table.index[:3])
        == set(table.index[table["tied_with_best"]])
        == {s.model_id for s in seeds}
    )
    assert list(table.index[3:]) == [weak.model_id, leak.model_id, elsewhere.model_id]
    assert table["score"][leak.model_id] > table["score"][found.best]
    assert table["hold_out"].tolist() == [1, 1, 1, 1, 1, 2]
    assert set(found.odd_ones) == {weak.model_id, leak.model_id}
    assert "'c'" in found.odd_ones[weak.model_id]
    assert list(found.left_out) == ["not analysed"]
    assert (found.ranks.index[0], "leak" in found.ranks.index) == ("a", False)
    assert shapalign.Overview.model_validate_json(found.model_dump_json()) == found

    html = shapalign.render(found).html
    assert "<b>weak</b>" not in html
    assert all(f"/runs/{run_id}" in html for run_id in table["run_id"])
    assert "Passed over" in html
    write_bundle(
        found.model_copy(update={"shares": found.shares.rename(columns={"a": "model_id"})}),
        tmp_path,
    )

    narrowed = shapalign.overview(
        experiment=experiment.experiment_id, filter_string="params.kind = 'seed'"
    )
    assert narrowed.ranks.loc[["a", "b"], ["low", "high"]].to_numpy().tolist() == [[1, 1], [2, 2]]
    versions = shapalign.overview(model="churn")
    assert list(versions.table["score"]) == list(table["score"])
    assert versions.table["name"][leak.model_id] == "version 5"

    assert (
        "Best: seed"
        in command("overview", "--experiment", experiment.name, "--output", tmp_path).stdout
    )
    assert (tmp_path / "overview.html").exists()
    [stored] = store.search_runs([experiment.experiment_id], "run_name = 'shapalign overview'")
    assert {"shapalign/overview.html", "shapalign/table.csv"} <= files_of(stored.info.run_id)
    assert "<b>" not in stored.data.tags["mlflow.note.content"]
    assert f"/runs/{weak.run_id})" in stored.data.tags["mlflow.note.content"]
    assert as_json("overview", "--model", "churn", "--no-log")["table"]["index"][0] == found.best


def test_folds_give_ranks_but_no_winner_and_a_damaged_file_is_left_out(store):
    with mlflow.start_run() as parent:
        for fold in range(3):
            rows = slice(80 * fold, 80 * fold + 80)
            last = run("fold", trained(fold), X[rows], y[rows], nested=True)
    run("no child", trained())
    found = shapalign.overview(parent_run=parent.info.run_id)
    assert (len(found.table), found.best, found.table["name"].is_unique) == (3, None, True)
    assert "No two can be compared" in shapalign.render(found).html
    assert found.ranks.loc["a", ["low", "high"]].tolist() == [1, 1]

    revision = mlflow.get_logged_model(last.model_id).tags["shapalign_revision"]
    store.log_text(last.run_id, "{", revision.split("/", 2)[2])
    found = shapalign.overview(parent_run=parent.info.run_id)
    assert (len(found.table), ["damaged" in why for why in found.left_out.values()]) == (2, [True])


def test_what_cannot_be_listed_is_an_error_that_says_why(store):
    for scope, message in (
        ({}, "exactly one"),
        ({"experiment": "nowhere"}, "no experiment"),
        ({"experiment": "Default"}, "shapalign backfill"),
        ({"experiment": "Default", "filter_string": "depth is 6"}, "depth"),
    ):
        with pytest.raises(shapalign.ShapAlignError, match=message):
            shapalign.overview(**scope)
