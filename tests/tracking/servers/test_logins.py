"""`mlflow server --app-name basic-auth`, used by someone who may edit but not manage."""

import shutil
import sqlite3
from contextlib import closing
from uuid import uuid4

import mlflow
import pytest
from mlflow.server.auth.client import AuthServiceClient
from werkzeug.security import generate_password_hash

import mlflow_shapalign as shapalign
from tests.tracking.cases import leader, status
from tests.tracking.fixtures import serving, tracking_to
from tests.tracking.proxy import proxy_to
from tests.tracking.servers.journey import train_compare_and_analyse_again, version_tags

PASSWORD = "only for this test"
CONFIG = f"""[mlflow]
default_permission = READ
database_uri = sqlite:///logins.db
admin_username = admin
admin_password = {PASSWORD}
authorization_function = mlflow.server.auth:authenticate_request_basic_auth
"""


@pytest.fixture
def guarded(migrated_database, tmp_path, monkeypatch):
    """A proxy before the server, with the admin logged in."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "admin")
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", PASSWORD)
    (tmp_path / "logins.ini").write_text(CONFIG)
    with (
        serving(
            tmp_path,
            f"sqlite:///{shutil.copy(migrated_database, tmp_path)}",
            "--app-name=basic-auth",
            MLFLOW_AUTH_CONFIG_PATH=str(tmp_path / "logins.ini"),
            MLFLOW_FLASK_SERVER_SECRET_KEY=uuid4().hex,
        ) as url,
        proxy_to(url) as proxy,
        tracking_to(proxy.url, "team"),
    ):
        yield proxy


def add_editor(url, experiment_id, model_name):
    logins = AuthServiceClient(url)
    logins.create_user("editor", PASSWORD)
    # The server checks the password on each request, and its own hash is slow by design.
    with closing(sqlite3.connect("logins.db")) as database, database:
        cheap = generate_password_hash(PASSWORD, "pbkdf2:sha256:1")
        database.execute("UPDATE users SET password_hash = ?", [cheap])
    if hasattr(logins, "grant_user_permission"):
        logins.grant_user_permission("editor", "experiment", experiment_id, "EDIT")
        logins.grant_user_permission("editor", "registered_model", model_name, "EDIT")
    else:  # MLflow 3.1
        logins.create_experiment_permission(experiment_id, "editor", "EDIT")
        logins.create_registered_model_permission(model_name, "editor", "EDIT")


def test_an_editor_is_refused_nothing_but_the_tags_of_anothers_version(
    guarded, analyses, monkeypatch, warned
):
    client = mlflow.MlflowClient()
    client.create_registered_model("churn")
    add_editor(guarded.url, client.get_experiment_by_name("team").experiment_id, "churn")
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "editor")
    _, second = train_compare_and_analyse_again("churn", analyses)
    assert not [request for request in guarded.requests if request[2] == 403]
    assert not [message for message in warned if "Could not" in message]

    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "admin")
    client.copy_model_version("models:/churn/2", "production")
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "editor")
    shapalign.log_analysis(analyses["b"], second.model_uri)
    assert (status(second), leader("models:/production/1")) == ("complete", "b")
    assert version_tags("churn", 2)["shapalign_top_feature"] == "b"
    assert version_tags("production", 1)["shapalign_status"] == "complete"
    assert "Could not tag models:/production/1" in warned[-1]
    assert sum(request[2] == 403 for request in guarded.requests) == 1
