"""A server on PostgreSQL that proxies artifacts to a mock of S3, and a client that uses S3."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Barrier

import boto3
import mlflow
import pytest
from moto.server import ThreadedMotoServer

import mlflow_shapalign as shapalign
from mlflow_shapalign.tracking.storage import artifacts, tags
from tests.tracking.cases import leader, model_tags
from tests.tracking.fixtures import free_port, serving, tracking_to
from tests.tracking.servers.journey import (
    log_version,
    train_compare_and_analyse_again,
    version_tags,
)


@pytest.fixture
def s3(monkeypatch):
    """A mock of S3 on loopback. Gives a function that lists the keys in its one bucket."""
    mock = ThreadedMotoServer("127.0.0.1", port := free_port(), verbose=False)
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in {
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "MLFLOW_S3_ENDPOINT_URL": f"http://127.0.0.1:{port}",
    }.items():
        monkeypatch.setenv(name, value)
    mock.start()
    client = boto3.client("s3")
    client.create_bucket(Bucket="team")
    yield lambda: [one["Key"] for one in client.list_objects_v2(Bucket="team")["Contents"]]
    mock.stop()


@pytest.fixture
def postgres():
    """The URI of a new database. PostgreSQL refuses to run as root."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not programs:
        absent = pytest.fail if os.environ.get("SHAPALIGN_NEEDS_POSTGRES") else pytest.skip
        absent("install Debian's package postgresql")
    user, port = "nobody" if os.geteuid() == 0 else None, free_port()
    with TemporaryDirectory() as folder:  # pytest's folders are closed to other users
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs.with_name(program), "--pgdata=data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--username=team", "--auth=trust", "--encoding=UTF8", "--no-sync")
        options = f"-h 127.0.0.1 -p {port} -k {folder} -F"
        run("pg_ctl", "start", "--log=log", f"--options={options}")
        try:
            yield f"postgresql+psycopg2://team@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


def test_postgres_with_proxied_artifacts_serves_a_team(
    postgres, s3, analyses, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    with serving(tmp_path, postgres, artifacts="s3://team") as url, tracking_to(url, "team"):
        first, _ = train_compare_and_analyse_again("churn", analyses)
        assert f"1/{first.run_id}/artifacts/shapalign/report.html" in s3()

        # Writers that insert the same tag at the same moment collide in the database.
        shapalign.autolog(disable=True)
        info, barrier = log_version("churn", "a"), Barrier(2)
        for owner, name in ((artifacts, "upload_revision"), (tags.ModelTags, "_send")):
            monkeypatch.setattr(owner, name, after_meeting(barrier, getattr(owner, name)))
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(shapalign.log_analysis, analyses.values(), [info.model_uri] * 2))
        winner = leader(info.model_uri)
        assert leader(model_tags(info)["shapalign_analysis"]) == winner
        assert version_tags("churn", 3)["shapalign_top_feature"] == winner


def after_meeting(barrier, function):
    calls = iter(range(barrier.parties))

    def wait_and_call(*arguments):
        if next(calls, None) is not None:
            barrier.wait(120)
        return function(*arguments)

    return wait_and_call


def test_a_client_that_writes_to_s3_itself_serves_a_team(store, s3, analyses):
    mlflow.set_experiment(experiment_id=store.create_experiment("on S3", "s3://team/direct"))
    first, _ = train_compare_and_analyse_again("churn", analyses)
    folder = f"direct/{first.run_id}/artifacts/shapalign"
    assert f"{folder}/report.html" in s3()
    assert f"{folder}/shap_values.csv" not in s3()
