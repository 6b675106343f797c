import json
import math
import shutil
from pathlib import Path

import mlflow
import pytest

import mlflow_shapalign as shapalign
from mlflow_shapalign import ShapAlignError, load_analysis, log_analysis
from mlflow_shapalign.tracking.loading.flavors import load_model
from mlflow_shapalign.tracking.storage import artifacts
from tests.tracking.cases import QUICK, X, files_of, leader, log, relying_on, run_tags, status, y


def test_an_analysis_loads_by_every_name_of_its_model(store, analyses):
    with mlflow.start_run():
        info = log(registered_model_name="my model")
    store.set_registered_model_alias("my model", "champion", "1")
    stored = log_analysis(analyses["a"], "models:/my model@champion")
    path = Path(store.get_run(info.run_id).info.artifact_uri, "shapalign", "analysis.json")
    store.copy_model_version("models:/my model/1", "promoted")
    for uri in [
        *(info.run_id, f"runs:/{info.run_id}", f"runs:/{info.run_id}/model", info.model_uri),
        *("models:/my model/1", "models:/my model/latest", "models:/my model@champion"),
        *("models:/promoted/1", stored, path, str(path)),
    ]:
        assert load_analysis(uri) == analyses["a"], uri


@pytest.mark.parametrize(
    ("uri", "message"),
    [
        ("churn", "names no run or model"),
        ("models:/churn", "names no run or model"),
        ("models:/churn/1", "churn"),
        ("0" * 32, "not found"),
        ("runs:/{run}/modle", "no model named 'modle'. Its models: 'model'"),
        ("runs:/{run}/model", "has no analysis. Make one with"),
        ("runs:/{run}", "has no analysis"),
        ("nowhere/analysis.json", "No such file"),
    ],
)
def test_a_uri_without_an_analysis_gets_a_clear_error(store, uri, message):
    with mlflow.start_run():
        info = log()
    with pytest.raises(ShapAlignError, match=message):
        load_analysis(uri.format(run=info.run_id))


def test_analysing_a_model_again_replaces_its_results(store):
    def history(key):
        ordered = sorted(store.get_metric_history(info.run_id, key), key=lambda m: m.timestamp)
        return {metric.step: metric.value for metric in ordered}

    with mlflow.start_run():
        info = log()
    first = shapalign.analyze(
        relying_on("a"), X, y, sample_sizes=[50, 240], log_shap_values=True, **QUICK
    )
    second = shapalign.analyze(relying_on("a"), X[:100], y[:100], sample_sizes=[50, 100], **QUICK)
    log_analysis(first, info.model_uri)
    before = files_of(info.run_id)
    log_analysis(second, info.model_uri)
    assert load_analysis(info.run_id) == second
    assert before - files_of(info.run_id) == {"shapalign/shap_values.csv"}
    assert [Path(name).name for name in files_of(info.run_id) - before] == ["analysis.json"]
    latest = store.get_run(info.run_id).data.metrics
    assert latest["shapalign/seconds_total"] == second.scope.seconds["total"]
    curve = history("shapalign/overlap_interventional")
    assert [step for step in sorted(curve) if not math.isnan(curve[step])] == [50, 100]
    assert "shapalign_reason" not in run_tags(info)


def test_analysing_again_leaves_no_picture_of_the_earlier_groups(store):
    with mlflow.start_run():
        info = log()
        mlflow.log_text("a,b", "shapalign/mine.csv")
    for groups in ({"both": ["a", "b"]}, {"a": ["a"]}):
        before = files_of(info.run_id)
        analysis = shapalign.analyze(relying_on("a"), X, y, **QUICK | {"groups": groups})
        log_analysis(analysis, info.model_uri)
    assert before - files_of(info.run_id) == {
        "shapalign/groups.png",
        "shapalign/group_beeswarm.png",
    }


def test_a_small_file_of_very_many_values_is_refused_before_it_is_parsed(tmp_path):
    path = tmp_path / "analysis.json"
    path.write_text('{"schema_version": 1, "findings": [' + "0," * 6_000_000 + "0]}")
    with pytest.raises(ShapAlignError, match="at most 5,000,000"):
        load_analysis(path)


def test_analyses_without_a_model_go_to_the_active_run_side_by_side(store, analyses):
    with mlflow.start_run() as run:
        uris = [log_analysis(analyses[name]) for name in "aba"]
        assert mlflow.active_run().info.run_id == run.info.run_id
    assert uris[0] == uris[2] == f"runs:/{run.info.run_id}/shapalign/analysis.json"
    assert [leader(uri) for uri in (run.info.run_id, uris[1])] == ["a", "b"]


def test_an_analysis_without_model_or_run_leaves_no_run_active(store, analyses):
    assert load_analysis(log_analysis(analyses["a"])) == analyses["a"]
    assert mlflow.active_run() is None


def test_a_model_without_a_run_keeps_one_run_for_its_analyses(store, analyses):
    info = log()
    assert len({log_analysis(analyses[name], info.model_uri) for name in "ab"}) == 1
    assert leader(info.model_uri) == "b"


def test_a_model_of_a_deleted_run_is_still_analysed(store, analyses):
    with mlflow.start_run():
        info = log()
    store.delete_run(info.run_id)
    log_analysis(analyses["a"], info.model_uri)
    assert leader(info.model_uri) == "a"


def test_models_in_the_layout_of_mlflow_2_are_kept_apart(store, analyses, tmp_path):
    with mlflow.start_run() as run:
        for name in "ab":
            mlflow.lightgbm.save_model(relying_on(name), tmp_path / name, pip_requirements=[])
            mlflow.log_artifacts(tmp_path / name, name)
    uris = [f"runs:/{run.info.run_id}/{name}" for name in "ab"]
    store.create_registered_model("old")
    store.create_model_version("old", f"{run.info.artifact_uri}/b", run.info.run_id)
    log_analysis(analyses["a"], uris[0])
    log_analysis(analyses["b"], "models:/old/1")
    assert [leader(uri) for uri in [*uris, "models:/old/1"]] == ["a", "b", "b"]
    assert (load_model(uris[1]).model.predict(X) == relying_on("b").predict(X)).all()


def _edited(**changes):
    return lambda text: json.dumps(json.loads(text) | changes)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: "[]", "damaged"),
        (lambda text: "[" * 100_000, "damaged"),
        (_edited(importance=7), "damaged.*importance"),
        (_edited(overlap={"index_name": None, "index": ["x"], "columns": {"a": [1, 2]}}), "dama"),
        (_edited(schema_version="1"), "damaged.*schema_version"),
        (_edited(schema_version=99, importance=7), "version 99, newer.*Upgrade"),
    ],
)
def test_a_damaged_or_newer_file_gets_a_clear_error(analyses, tmp_path, damage, message):
    path = tmp_path / "analysis.json"
    path.write_text(damage(analyses["a"].model_dump_json()))
    with pytest.raises(ShapAlignError, match=message):
        load_analysis(path)


def test_an_oversized_file_is_refused_before_it_is_downloaded(store, analyses, monkeypatch):
    with mlflow.start_run() as run:
        log_analysis(analyses["a"])
    with next(Path(run.info.artifact_uri).glob("*/revisions/*/analysis.json")).open("r+b") as file:
        file.truncate(2**31)
    monkeypatch.delattr(artifacts, "download_file")
    with pytest.raises(ShapAlignError, match=r"2,048 MiB.*at most 64 MiB"):
        load_analysis(run.info.run_id)


def test_an_analysis_too_large_to_load_is_not_stored(store, analyses, monkeypatch):
    monkeypatch.setattr(artifacts, "MAX_ANALYSIS_BYTES", 100)
    info = log()
    with pytest.raises(ShapAlignError, match="at most"):
        log_analysis(analyses["a"], info.model_uri)
    assert status(info) is None


def _analysed_in_one_run(features):
    with mlflow.start_run():
        infos = [log(relying_on(name)) for name in features]
    for info, name in zip(infos, features, strict=True):
        log_analysis(shapalign.analyze(relying_on(name), X, y, **QUICK), info.model_uri)
    return infos


def test_the_runs_table_has_the_score_and_top_feature_and_no_column_per_model(store):
    infos = _analysed_in_one_run("ab")
    [run] = mlflow.search_runs().to_dict("records")
    score = load_analysis(infos[0].model_uri).score
    assert run["metrics.shapalign/score"] == score.value
    assert run["tags.shapalign_score_metric"] == score.metric
    assert (run["tags.shapalign_top_feature"], run["tags.shapalign_model"]) == (
        "a",
        infos[0].model_id,
    )
    assert not [key for key in run if any(info.model_id in key for info in infos)]


def test_an_analysis_without_a_revision_opens_and_outlives_a_failed_second(
    store, analyses, monkeypatch
):
    """As releases before 0.3 stored it."""
    [info] = _analysed_in_one_run("a")
    shutil.rmtree(Path(store.get_run(info.run_id).info.artifact_uri, "shapalign", "revisions"))
    store.delete_tag(info.run_id, "shapalign_revision")
    store.delete_logged_model_tag(info.model_id, "shapalign_revision")
    with monkeypatch.context() as patch:
        patch.delattr(artifacts, "save")
        with pytest.raises(NameError):
            log_analysis(analyses["b"], info.model_uri)
    assert leader(info.model_uri) == leader(info.run_id) == "a"
    assert leader(log_analysis(analyses["b"], info.model_uri)) == leader(info.run_id) == "b"


def test_a_replaced_analysis_still_loads_by_its_revision(store):
    [info] = _analysed_in_one_run("a")
    revision = run_tags(info)["shapalign_revision"]
    log_analysis(shapalign.analyze(relying_on("b"), X, y, **QUICK), info.model_uri)
    assert [leader(revision), leader(info.model_uri)] == ["a", "b"]


def test_a_run_with_a_tag_for_each_models_folder_keeps_its_folders(store):
    first, second = _analysed_in_one_run("ab")
    for name in ("model", "claim_1", "claim_2"):
        store.delete_tag(first.run_id, f"shapalign_{name}")
    store.set_tag(first.run_id, f"shapalign_folder_{first.model_id}", "shapalign")
    before, again = files_of(first.run_id), shapalign.analyze(relying_on("c"), X, y, **QUICK)
    log_analysis(again, second.model_uri)
    assert load_analysis(first.run_id).importance.index[0] == "a"
    assert log_analysis(again, first.model_uri) == f"runs:/{first.run_id}/shapalign/analysis.json"
    assert all("/revisions/" in name for name in files_of(first.run_id) - before)
