"""Comparing versions and listing their history, in one store with a small registry."""

import json
import logging
import shutil
from pathlib import Path
from types import SimpleNamespace

import mlflow
import pytest
from sklearn.ensemble import RandomForestRegressor

from mlflow_shapalign import Settings, ShapAlignError, analyze, compare_versions, log_analysis
from mlflow_shapalign.results.comparison import Comparison
from mlflow_shapalign.tracking.lookup import search
from mlflow_shapalign.tracking.registry.new_versions import tag_and_gate
from mlflow_shapalign.tracking.storage.tags import VersionTags
from tests.cli.cases import QUICK, TRAIN, X, Y, as_json, booster, data_options, log, shapalign
from tests.tracking.fixtures import tracking_to

NAME = "patients' progress"


def version(number):
    return f"models:/{NAME}/{number}"


def compare_new_version(name, number, settings):
    client = mlflow.MlflowClient()
    tag_and_gate(VersionTags(client, client.get_model_version(name, number)), settings)


@pytest.fixture(scope="module")
def world(migrated_database, tmp_path_factory):
    """1: the champion. 2: a forest without s5, not analysed. 3: bmi went constant. 4: as 1."""
    folder = tmp_path_factory.mktemp("versions")
    uri = f"sqlite:///{shutil.copy(migrated_database, folder)}"
    forest = RandomForestRegressor(10, max_depth=3, random_state=0)
    forest.fit(TRAIN.drop(columns=["target", "s5"]), TRAIN["target"])
    with tracking_to(uri, "versions", str(folder / "artifacts")) as client:
        models = {1: booster(), 2: forest, 3: booster("bmi")}
        logged = {number: log(model, NAME) for number, model in models.items()}
        mlflow.register_model(logged[1].model_uri, NAME)
        client.set_registered_model_alias(NAME, "champion", "1")
        for number in (1, 3):
            log_analysis(analyze(models[number], X, Y, **QUICK), version(number))
        yield SimpleNamespace(client=client, logged=logged)


@pytest.fixture(autouse=True)
def _own_folder(world, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_every_way_to_name_a_model_compares_alike_and_loads_none(world, monkeypatch):
    monkeypatch.delattr("mlflow_shapalign.tracking.analyze.load_model")
    first = world.logged[1]
    names = [
        f"models:/{NAME}@champion",
        first.model_uri,
        first.run_id,
        f"runs:/{first.run_id}/model",
    ]
    results = [compare_versions(name, version(3), log=False) for name in names]
    for result in results:
        assert (result.changed, result.basis, result.same_rows) == (True, "stored", True)
        assert result.movers.index[0] == "bmi"
        assert result.shifts.equals(results[0].shifts)
    assert (results[0].baseline_name, results[0].candidate_name) == (version(1), version(3))


def test_with_data_other_libraries_and_features_are_compared_afresh(world, tmp_path):
    result = compare_versions(version(1), version(2), (X, Y), **QUICK)
    assert (result.basis, result.same_rows, result.removed) == ("recomputed", True, ["s5"])
    assert world.client.get_model_version(NAME, "2").tags["shapalign_changed"] == "true"
    from_file = as_json("compare", version(1), version(2), "--no-log", *data_options(tmp_path))
    assert from_file == json.loads(result.model_dump_json())


def test_a_new_version_is_compared_with_the_last_analysed_one_and_keeps_the_outcome(world):
    compare_new_version(NAME, "3", Settings())
    client, logged = world.client, world.logged[3]
    tags = client.get_model_version(NAME, "3").tags
    assert (tags["shapalign_changed"], tags["shapalign_baseline"]) == ("true", version(1))
    assert json.loads(tags["shapalign_movers"])[0] == "bmi"
    assert client.get_logged_model(logged.model_id).tags["shapalign_changed"] == "true"
    assert client.get_run(logged.run_id).data.tags["shapalign_changed"] == "true"
    folder = tags["shapalign_comparison"].rpartition("/")[0]
    files = Path(mlflow.artifacts.download_artifacts(folder, dst_path="download"))
    assert {"comparison.html", "comparison.json"} == {file.name for file in files.iterdir()}
    assert Comparison.model_validate_json((files / "comparison.json").read_text()).changed


def test_an_alias_can_be_the_baseline_and_only_the_new_version_is_tagged(
    world, caplog, monkeypatch
):
    monkeypatch.setattr(logging.getLogger("mlflow.shapalign"), "handlers", [caplog.handler])
    compare_new_version(NAME, "4", Settings(compare_to="champion"))
    compare_new_version(NAME, "1", Settings())
    compare_new_version(NAME, "1", Settings(compare_to="champion"))
    compare_new_version(NAME, "1", Settings(compare_to="champoin"))
    assert world.client.get_model_version(NAME, "4").tags["shapalign_changed"] == "false"
    assert world.client.get_model_version(NAME, "1").tags["shapalign_changed"] == "unknown"
    assert "no alias 'champoin'" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [({"top_k": 3}, "Give eval_data too"), ({"eval_data": X}, r"must be a pair \(X, y\)")],
)
def test_misplaced_arguments_are_refused(arguments, cause):
    with pytest.raises(ShapAlignError, match=cause):
        compare_versions(version(1), version(3), **arguments)


def test_only_a_change_under_the_gate_exits_with_1(tmp_path):
    gate = ["compare", "--no-log", "--fail-on-change", version(1)]
    assert "bmi" in shapalign(*gate, version(3), "--output", "out", exit_code=1).stdout
    assert (tmp_path / "out" / "comparison.html").exists()
    assert not as_json(*gate, version(4), "--data", "", "--target", "")["changed"]
    assert as_json("compare", "--no-log", version(1), version(3))["changed"]
    assert "has no analysis" in shapalign(*gate, version(2), exit_code=2).stderr


def test_history_has_every_version_through_paged_replies(monkeypatch, tmp_path):
    monkeypatch.setattr(search, "PAGE_SIZE", 1)
    versions = as_json("history", NAME, "--no-plot")["versions"]
    assert [(one["version"], one["status"], one["changed"]) for one in versions] == [
        ("1", "complete", None),
        ("2", "not analysed", None),
        ("3", "complete", True),
        ("4", "complete", True),
    ]
    assert versions[0]["aliases"] == ["champion"]
    assert sum(versions[0]["shares"].values()) == pytest.approx(1)
    assert versions[0]["shares"]["bmi"] > 0.2
    assert versions[2]["shares"]["bmi"] == 0
    assert not list(tmp_path.iterdir())


def test_history_prints_a_table_and_draws_a_plot(tmp_path):
    printed = shapalign("history", NAME).stdout
    assert "1 @champion" in printed
    assert "changed: 'bmi'" in printed
    assert (tmp_path / "shapalign_history.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("name", ["plain", "both ' and \"", "50% _off_"])
def test_versions_are_ordered_by_number_whatever_the_name(world, name):
    world.client.create_registered_model(name)
    for _ in range(11):
        world.client.create_model_version(name, "file:///elsewhere/model")
    found = search.versions_named(name, world.client)
    assert [int(one.version) for one in found] == list(range(1, 12))


def test_history_goes_on_past_a_deleted_model(world):
    world.client.delete_logged_model(log(booster(), "partly deleted").model_id)
    mlflow.register_model(world.logged[3].model_uri, "partly deleted")
    versions = as_json("history", "partly deleted", "--no-plot")["versions"]
    assert [one["status"] for one in versions] == ["not analysed", "complete"]
